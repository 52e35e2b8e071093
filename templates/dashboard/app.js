// The frame around every view, and the loop that draws it.

import { follow, loading, peek, recorded, rights } from "api.js";
import { h } from "dom.js";
import { entrance } from "entrance.js";
import { goalView } from "goal.js";
import { homeOf } from "home.js";
import * as part from "parts.js";
import { viewCalled, viewsOf } from "registry.js";
import { render } from "render.js";
import { link, remember, route, ui } from "state.js";
import { toastList } from "toasts.js";
import { todoPanel } from "todo.js";
import { ago, clock, number, prefer, preferences, t, term } from "words.js";
import { writing } from "writes.js";

const THEMES = ["auto", "light", "dark"];
const root = document.getElementById("app");

function draw() {
  const view = route.goal ? goalView : viewCalled("top", route.view).draw;
  const place = route.goal ? [route.project, route.goal].join() : route.view;
  const shut = ui.connection === "expired";
  // The server answers in turn, so what the reader is looking at asks first.
  const content = shut ? entrance() : part.guarded(view);
  const panel = route.goal && route.todo && !recorded && !shut && todoPanel();
  const projects = (peek("projects")?.projects ?? []).map(({ name }) => ({ name, home: homeOf(name, peek) }));
  const waiting = viewCalled("top").count();
  render(root, [
    sidebar(projects),
    h("main", { key: place, tabindex: -1 }, banner(), h("div.view", { key: "view" }, content)),
    panel,
    toastList(),
  ]);
  root.setAttribute("aria-busy", String(writing() || loading()));
  document.title = `${waiting ? `(${waiting}) ` : ""}${route.goal ? `${route.goal} · ` : ""}LoopX`;
  document.documentElement.lang = preferences.language;
  document.documentElement.dataset.theme = preferences.theme;
  // Until the reads have settled, the element may yet arrive.
  const wanted = ui.focus && document.querySelector(ui.focus);
  wanted?.focus();
  if (wanted || !loading()) ui.focus = null;
}

function sidebar(projects) {
  const entry = (to, current, lead, text, count) =>
    h("a", { key: link(to), href: link(to), "aria-current": current && "page", onclick: () => remember({ menu: false }) },
      lead, h("span.clip", text), count > 0 && h("span.pill", number(count)));
  const goals = ({ name, home }) => [
    h("p.group.clip", name),
    sharing(peek("dashboard sharing", { project: name })?.sharing),
    home?.goals.map((goal) => {
      const dot = h("span.dot", { class: part.tone(part.goalState(goal)) });
      return entry({ project: name, goal: goal.goal_id }, route.project === name && route.goal === goal.goal_id, dot, goal.goal_id, goal.open_gate_count);
    }),
  ];
  const open = Boolean(ui.local.menu);
  return h("header.sidebar", { class: open && "unfolded" },
    h("div.row",
      h("a.brand", { href: "#" }, h("span.logo"), "LoopX"),
      h("span.end.row.small.muted", { id: "connection" }, !recorded && [h("span.dot", { class: ui.connection }), term(ui.connection)]),
      h("button.quiet.menu", { "aria-label": t("Menu"), "aria-expanded": String(open), onclick: () => remember({ menu: !open }) }, part.icon("menu"))),
    h("nav", { "aria-label": t("Projects") },
      viewsOf("top").map((view) => entry({ view: view.name }, !route.goal && view === viewCalled("top", route.view), part.icon(view.icon), view.title(), view.count?.())),
      projects.map(goals)),
    h("div.foot", h("p.small.muted", part.prose(standing())), h("div.row", settings())));
}

function sharing(shared) {
  if (!shared) return null;
  const synced = shared.last_synced_at ? [t("synced"), " ", part.when(shared.last_synced_at)] : t("never synced");
  return h("p.shared", shared.remote, " · ", shared.ahead_count > 0 && [t("{0} to push", shared.ahead_count), " · "], synced);
}

function standing() {
  if (recorded) return "";
  if (rights().operator === false) return t("This link has an agent's rights. To decide here, serve with `--as-operator`.");
  return rights().allow_writes === false ? t("Read-only. To act here, serve with `--allow-writes`.") : "";
}

function settings() {
  const english = preferences.language === "en";
  const theme = THEMES[(THEMES.indexOf(preferences.theme) + 1) % THEMES.length];
  return [
    h("button.quiet", { lang: english ? "zh-CN" : "en", onclick: () => prefer("language", english ? "zh-CN" : "en") }, english ? "中文" : "English"),
    h("button.quiet", { onclick: () => prefer("theme", theme) }, t("Theme: {0}", term(preferences.theme))),
  ];
}

function banner() {
  const shown = (role, said) => h("p.banner", { role, key: "banner" }, part.icon(recorded ? "clock" : "alert"), h("span", part.prose(said)));
  if (recorded) return shown("note", t("A copy from {0} ({1}), at commit `{2}`. It does not update.", clock(recorded.time), ago(recorded.time, Date.now()), part.short(recorded.revision)));
  return ui.connection === "lost" && shown("alert", t("The server is not answering, so this may be out of date. Trying again… If it was stopped, run `loopx serve` and open its new link."));
}

for (const act of ["keydown", "pointerdown"]) addEventListener(act, () => (ui.focus = null), { capture: true });
addEventListener("redraw", draw);
draw();
if (!recorded) follow();
