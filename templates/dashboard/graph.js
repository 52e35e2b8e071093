// The dependency graph, left to right: a node comes after whatever it waits for.

import { read } from "api.js";
import { h } from "dom.js";
import * as part from "parts.js";
import { thisGoal } from "state.js";
import { t, term } from "words.js";

const PAGE = 120;
const [WIDTH, HEIGHT, COLUMN, ROW] = [216, 72, 272, 86];

export function graphView() {
  const graph = read("graph", { ...thisGoal(), limit: part.limit(PAGE) });
  if (!graph.edges.length) {
    return [part.warnings(graph), part.empty(t("Nothing waits for anything"), t("Link two todos with `loopx todo update ID --depends-on OTHER`."))];
  }
  const nodes = new Map(graph.nodes.map((node) => [node.id, node]));
  const families = layout(graph.edges);
  const linked = families.reduce((sum, places) => sum + places.size, 0);
  const key = (kind, text) => h("span.row", h("svg.key", { viewBox: "0 0 28 8", "aria-hidden": "true" }, h("path.edge", { class: kind, d: "M0 4H28" })), text);
  return [
    part.warnings(graph),
    h("p.row.small.muted.legend", key("depends_on", t("Must be done first")), key("gate", t("Holds until answered")), key("parent", t("Is made up of"))),
    h("div.card.graph", { tabindex: 0, role: "group", "aria-label": t("Graph") }, families.map((places) => sheet(places, nodes, graph.edges))),
    // Linked todos come first, so once there are others the rest would add nothing.
    linked >= nodes.size - 1 && part.more(nodes.size, graph.matched_count),
  ];
}

function sheet(places, nodes, edges) {
  const size = (axis, extra) => `${Math.max(...[...places.values()].map((place) => place[axis])) + extra}px`;
  const own = edges.filter((edge) => places.has(edge.source));
  return h("div.sheet", { style: { width: size("x", WIDTH), height: size("y", HEIGHT) } },
    h("svg", { "aria-hidden": "true" }, own.map((edge) => curve(places.get(edge.source), places.get(edge.target), edge.kind))),
    h("ul", [...places].map(([id, place]) => box(nodes.get(id), place, own))));
}

/** The places of each family of linked nodes. Columns go by the longest chain before a node, rows depth first. */
function layout(edges) {
  const [before, after] = ["target", "source"].map((end) => Map.groupBy(edges, (edge) => edge[end]));
  const depths = new Map();
  const depth = (id) => {
    if (!depths.has(id)) {
      depths.set(id, 0); // a cycle, which only an edit by hand can make, ends here
      depths.set(id, Math.max(-1, ...(before.get(id) ?? []).map((edge) => depth(edge.source))) + 1);
    }
    return depths.get(id);
  };
  const place = (id, wanted, places, nextRow) => {
    if (places.has(id)) return places;
    const row = Math.max(wanted, nextRow[depth(id)] ?? 0);
    nextRow[depth(id)] = row + 1;
    places.set(id, { x: depth(id) * COLUMN, y: row * ROW });
    const later = (after.get(id) ?? []).map((edge) => edge.target).sort((a, b) => depth(a) - depth(b));
    for (const next of [...later, ...(before.get(id) ?? []).map((edge) => edge.source)]) place(next, row, places, nextRow);
    return places;
  };
  const families = [];
  for (const { source } of edges.toSorted((a, b) => depth(a.source) - depth(b.source))) {
    if (!families.some((places) => places.has(source))) families.push(place(source, 0, new Map(), []));
  }
  return families;
}

function curve(from, to, kind) {
  const [x0, y0, x1, y1] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x - 2, to.y + HEIGHT / 2];
  const bend = (COLUMN - WIDTH) / 2;
  return [
    h("path.edge", { class: kind, d: `M${x0} ${y0}H${x1 - 2 * bend}C${x1 - bend} ${y0} ${x1 - bend} ${y1} ${x1 - 6} ${y1}H${x1}` }),
    h("path.edge.tip", { class: kind, d: `M${x1 - 5} ${y1 - 4}l5 4-5 4` }),
  ];
}

function box(node, { x, y }, edges) {
  const sources = edges.filter((edge) => edge.target === node.id && edge.kind !== "parent").map((edge) => edge.source);
  const state = node.kind === "gate" ? t("Question") : term(node.status === "open" ? node.lane : node.status);
  return h("li.node", { key: node.id, class: node.lane ?? "blocked", title: node.title, style: { left: `${x}px`, top: `${y}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` } },
    h("p.row.small.muted", h("span.dot"), state, h("span.id.clip.end", node.id)),
    h("p.name", node.kind === "todo" && node.lane ? part.todoLink({ todo_id: node.id }, node.title) : node.title),
    sources.length > 0 && h("span.unseen", t("Waits for {0}", sources.join(", "))));
}
