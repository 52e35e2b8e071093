// One goal: its heading, its tabs, and the slider through its past.

import { peek, read, recorded } from "api.js";
import { h } from "dom.js";
import { homeOf } from "home.js";
import * as part from "parts.js";
import { viewCalled, viewsOf } from "registry.js";
import { here, link, route, thisGoal } from "state.js";
import { clock, number, t } from "words.js";

export function goalView() {
  const current = viewCalled("goal", route.view);
  const tab = (view) => {
    const count = view.count?.();
    const href = link({ project: route.project, goal: route.goal, at: route.at, view: view.name });
    return h("a", { key: view.name, href, "aria-current": view === current && "page" }, view.title(), count > 0 && h("span.pill", number(count)));
  };
  const content = part.guarded(current.draw);
  const title = part.guarded(summary);
  if (title.attributes?.role === "alert") return [title, route.at && past()]; // each view would only say it again
  return [
    h("header.title.split", { key: "title" }, title),
    h("div.toolbar", { key: "tabs" }, h("nav.tabs", { "aria-label": t("Views") }, viewsOf("goal").map(tab)), !recorded && slider()),
    route.at && past(),
    h("section.stack", { key: current.name, "aria-label": current.title() }, content),
  ];
}

function summary() {
  const find = (report) => report.goals.find((each) => each.goal_id === route.goal);
  const listed = !route.at && find(homeOf(route.project));
  const goal = listed || find(read("status", thisGoal()));
  const title = h("div.row", h("h1", route.goal), goal && part.badge(part.goalState(goal)),
    !route.at && goal?.open_gate_count > 0 && h("a.badge.warn", { href: link({}) }, t("Questions for you: {0}", goal.open_gate_count)));
  return [
    h("div", h("p.small.muted", route.project), title, goal && part.whole("objective", goal.objective, h("p.muted.text", goal.objective))),
    goal && h("div.meters", part.progress(goal), part.spending(goal.quota)),
  ];
}

function slider() {
  const revisions = peek("dashboard revisions", { project: route.project, goal_id: route.goal })?.revisions.toReversed() ?? [];
  const last = revisions.length - 1;
  if (last < 1) return null;
  const found = revisions.findIndex((each) => each.revision === route.at);
  const value = route.at ? Math.max(found, 0) : last;
  // Replaced, so that one drag is not a hundred steps of the Back button.
  const oninput = ({ target }) => location.replace(here({ at: Number(target.value) < last && revisions[target.value].revision }));
  return h("label.slider", { key: "slider" }, part.icon("clock"),
    h("input", { type: "range", min: 0, max: last, value, oninput, "aria-label": t("Revision"), "aria-valuetext": clock(revisions[value].time) }),
    h("span.small.muted", route.at ? part.when(revisions[value].time) : t("Now")));
}

function past() {
  const event = peek("dashboard channel", { ...thisGoal(), limit: 1 })?.events[0];
  return h("p.banner.past", { key: "past" }, part.icon("clock"),
    h("span.grow", t("Looking back at"), " ", h("code", part.short(route.at)), event && [` · ${clock(event.time)} · `, part.sentenceOf(event.subject)]),
    h("a", { href: here({ at: null }) }, t("Back to now")));
}
