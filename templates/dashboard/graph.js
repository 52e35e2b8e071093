// The dependency graph, left to right: a box comes after whatever it waits for.

import { read, recorded } from "api.js";
import { h, memo } from "dom.js";
import * as part from "parts.js";
import { register } from "registry.js";
import { here, link, remember, route, thisGoal, ui } from "state.js";
import { number, preferences, t, term } from "words.js";

const [PAGE, MOST_BOXES] = [80, 300];
const [SMALLEST, LARGEST, LEGIBLE, STEP] = [0.1, 2, 0.7, 1.25];
const MARGIN = 24;
const SHOWN_STEPS = 5;

register({ name: "graph", title: () => t("Graph"), scope: "goal", order: 40, saved: true, draw: graphView });

function graphView() {
  const graph = read("dashboard graph", { ...thisGoal(), around: route.item, limit: part.limit(PAGE) });
  if (!route.item && !graph.matched_count && !graph.holding_most.length) {
    return [part.warnings(graph), part.empty(t("Nothing waits for anything"), t("Link two todos with `loopx todo update ID --depends-on OTHER`."))];
  }
  return [
    part.warnings(graph),
    h("div.graphing",
      h("div.stack", graph.sheet ? drawing(graph) : [everything(), graph.matched_count > 0 && missingLibrary()]),
      h("div.stack", holders(graph), criticalPath(graph))),
  ];
}

const missingLibrary = () => part.problem({ message: t("The drawing needs pygraphviz, which is not installed."), command: "pipx inject loopx-git pygraphviz" });
const everything = () => route.item && h("a.button.slim", { href: here({ item: null }) }, t("Show the whole graph"));

function title(node) {
  if (node.kind === "gate") return recorded ? node.title : h("a", { href: link({}) }, node.title);
  return node.lane ? part.todoLink({ todo_id: node.id }, node.title) : node.title;
}

/** A link to the graph of all that a node waits for and holds. */
const around = (node, ...words) => (recorded || !node.lane
  ? h("span.around", words)
  : h("a.around", { href: here({ item: node.id, todo: null }), draggable: "false", title: t("Show only what is linked to it") }, words));

function holders({ holding_most: nodes }) {
  const row = (node) => h("li", { key: node.id, class: node.lane },
    h("p.name", title(node)),
    h("div.row.small", h("span.id.clip", node.id), h("div.bar.grow", h("i", { style: { width: `${(100 * node.holds) / (nodes[0].holds || 1)}%` } })), around(node, t("Holds {0}", node.holds))));
  return nodes.length > 0 && h("div.card.ranking", { key: "holders" }, h("h2", t("Holds the most work")), h("ol", { steady: true }, nodes.map(row)));
}

function criticalPath({ critical_path: steps, critical_path_count: count }) {
  const shown = recorded ? steps : steps.slice(0, part.limit(SHOWN_STEPS, "steps"));
  return count > 0 && h("div.card.ranking", { key: "path" }, part.heading(t("Critical path"), count),
    h("p.small.muted", t("The longest chain of open work, first to last.")),
    h("ol.steps", shown.map((node) => h("li", { key: node.id, class: node.lane }, h("span.dot"), h("p.name", title(node))))),
    shown.length < steps.length ? part.more(shown.length, count, "steps") : count > shown.length && h("p.more", t("and {0} more", count - shown.length), around(shown.at(-1), t("Go on from here"))));
}

function drawing({ sheet, matched_count: total }) {
  const scale = ui.local.scale ?? 1;
  const [width, height] = sheet.size.map((side) => side + 2 * MARGIN);
  const key = (kind, text) => h("span.row", h("svg.key", { viewBox: "0 0 28 8", "aria-hidden": "true" }, h("path.edge", { class: kind, d: "M0 4H28" })), text);
  const fit = () => Math.min(1, frame().clientWidth / width, frame().clientHeight / height);
  const mounted = () => {
    zoom(Math.max(fit(), LEGIBLE));
    const first = frame().querySelector(".chosen") ?? frame().querySelector(".node.critical");
    if (first) frame().scrollTo(first.offsetLeft * ui.local.scale - frame().clientWidth / 4, first.offsetTop * ui.local.scale - frame().clientHeight / 3);
  };
  const full = part.limit(PAGE) >= MOST_BOXES;
  return [
    h("div.row.spread", { key: "tools" },
      h("p.row.small.muted.legend", key("critical", t("Critical path")), key("depends_on", t("Must be done first")), key("part", t("Is a part of")), key("gate", t("Holds until answered"))),
      h("div.row", everything(),
        h("button.slim", { "aria-label": t("Zoom out"), onclick: () => zoom(scale / STEP) }, "−"), h("span.small.muted.scale", `${Math.round(scale * 100)}%`),
        h("button.slim", { "aria-label": t("Zoom in"), onclick: () => zoom(scale * STEP) }, "+"), h("button.slim", { onclick: () => zoom(fit()) }, t("Fit")))),
    h("div.card.graph", { key: `graph ${route.item}`, tabindex: 0, role: "group", "aria-label": t("Graph"), mounted, onwheel, onkeydown, onpointermove },
      h("div.extent", { style: { "--width": `${width}px`, "--height": `${height}px` } }, memo(sheet, [preferences.language, route.todo], () => drawn(sheet)))),
    full ? sheet.boxes.length < total && h("p.more", t("{0} of {1}. A box's link shows what is around it.", sheet.boxes.length, total)) : part.more(sheet.boxes.length, total),
  ];
}

const frame = () => document.querySelector(".graph");

/** Change the scale, and keep one point of the frame in its place: the middle, unless given. */
function zoom(wanted, [x, y] = [frame().clientWidth / 2, frame().clientHeight / 2]) {
  const scale = Math.min(LARGEST, Math.max(SMALLEST, wanted));
  const ratio = scale / (ui.local.scale ?? 1);
  const [left, top] = [(frame().scrollLeft + x) * ratio - x, (frame().scrollTop + y) * ratio - y];
  frame().style.setProperty("--scale", scale); // now, so that there is room to scroll
  frame().scrollTo(left, top);
  remember({ scale });
}

/** A touchpad reports a pinch as the wheel with Ctrl. */
function onwheel(event) {
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  const { left, top } = frame().getBoundingClientRect();
  zoom(ui.local.scale * STEP ** Math.max(-1, Math.min(1, -event.deltaY / 40)), [event.clientX - left, event.clientY - top]);
}

function onkeydown({ key, ctrlKey, metaKey }) {
  const by = { "+": STEP, "=": STEP, "-": 1 / STEP }[key];
  if (by && !ctrlKey && !metaKey) zoom(ui.local.scale * by);
}

function onpointermove({ pointerType, buttons, movementX, movementY, target }) {
  if (pointerType === "mouse" && buttons === 1 && target !== frame() && !target.closest("a")) frame().scrollBy(-movementX, -movementY);
}

function drawn({ boxes, arrows, box_size: [width, height] }) {
  const titles = new Map(boxes.map((node) => [node.id, node.title]));
  const incoming = Map.groupBy(arrows, (arrow) => arrow.target);
  const box = (node) => {
    const state = node.kind === "gate" ? t("Question") : term(node.status === "open" ? node.lane : node.status);
    const style = { left: `${node.corner[0]}px`, top: `${node.corner[1]}px`, width: `${width}px`, height: `${height}px` };
    const figures = [node.holds > 0 && t("Holds {0}", node.holds), node.undrawn_count > 0 && `+${number(node.undrawn_count)}`].filter(Boolean);
    const classes = [node.lane ?? "blocked", node.critical && "critical", node.id === route.item && "chosen"];
    return h("li.node", { key: node.id, "data-node": node.id, class: classes.filter(Boolean).join(" "), title: `${node.id}: ${node.title}`, style },
      h("p.row.small.muted", h("span.dot"), h("span.clip", state), figures.length > 0 && around(node, figures.join(" · "))),
      h("p.name", title(node)),
      incoming.has(node.id) && h("span.unseen", t("Waits for {0}", incoming.get(node.id).map((arrow) => titles.get(arrow.source)).join("; "))));
  };
  return h("div.sheet", { style: { "--margin": `${MARGIN}px` } }, h("svg", { "aria-hidden": "true" }, arrows.map(edge)), h("ul", boxes.map(box)));
}

function edge({ source, target, kind, critical, curve: [start, ...rest], tip }) {
  const end = rest.at(-1);
  const angle = (Math.atan2(tip[1] - end[1], tip[0] - end[0]) * 180) / Math.PI;
  const classes = critical ? `${kind} critical` : kind;
  return [
    h("path.edge", { class: classes, "data-source": source, "data-target": target, d: `M${start}C${rest.join(" ")}` }),
    h("path.edge.tip", { class: classes, d: "M0 0l-7 -3.5v7z", transform: `translate(${tip}) rotate(${angle})` }),
  ];
}
