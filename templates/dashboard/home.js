// The first screen: what needs the reader, in every project, and how each goal stands.

import { LOADING, mayAct, mayWrite, peek, read, recorded } from "api.js";
import { h } from "dom.js";
import { decidedCard, gateCard, wordingOf } from "gate.js";
import { completed } from "moves.js";
import * as part from "parts.js";
import { register } from "registry.js";
import { changedNote, lingering, seen, tidy, tidyButton } from "seen.js";
import { link, route, ui } from "state.js";
import { rollBack } from "undo.js";
import { t } from "words.js";
import { write } from "writes.js";

const PAGE = 20;
const PROPOSED = ["proposal", "suggestion"];
const SHOWN_CLAIMS = 4;

export function homeOf(project, get = read) {
  const beside = get("projects")?.projects.find((each) => each.name === project)?.beside;
  return get("dashboard home", { project, beside, limit: route.goal || route.view ? PAGE : part.limit(PAGE) });
}

/** The sum of one figure over the first screens that have been read. */
export const acrossProjects = (figure) => (peek("projects")?.projects ?? []).map(({ name }) => homeOf(name, peek)).reduce((sum, home) => sum + (home ? figure(home) : 0), 0);
export const isProposed = (item) => PROPOSED.includes(item.kind);
const waitingCount = () => acrossProjects((home) => home.needs.matched_count);

register({ name: "", title: () => t("Needs you"), scope: "top", icon: "inbox", order: 10, saved: true, count: waitingCount, draw: homeView });

function homeView() {
  const projects = read("projects").projects.map((each) => each.name);
  const homes = projects.map((project) => [project, homeOf(project, peek)]).filter(([, home]) => home);
  const goals = homes.flatMap(([project, home]) => home.goals.map((goal) => goalCard(project, goal)));
  const clear = !waitingCount() && homes.length === projects.length;
  const scope = recorded ? t("In {0}", projects[0]) : t("Across all your projects");
  const start = t("In a repository, run `loopx bootstrap --goal-id ID --objective TEXT`.");
  return [
    h("header.title", h("h1", t("Needs you")), h("p.muted", scope, waitingCount() > 0 && [" · ", t("{0} waiting", waitingCount())])),
    h("div.columns",
      h("section.stack", { "aria-label": t("Needs you") },
        needs(projects, homes),
        part.warnings(read("projects")),
        projects.map((project) => part.guarded(() => part.warnings(homeOf(project)), project)),
        !projects.length && part.empty(t("No project yet"), start),
        clear && goals.length > 0 && part.empty(t("Nothing needs you"), !recorded && t("Questions from agents appear here as they are asked."), "check"),
        clear && !goals.length && projects.length > 0 && part.empty(t("No goal yet"), start)),
      goals.length > 0 && h("section.stack", { "aria-label": t("Goals") }, part.heading(t("Goals"), goals.length), h("div.stack", { steady: true }, goals))),
  ];
}

const urgent = (item) => item.severity === "high";
const notices = (test) => (home) => home.notices.filter(test).map((item) => ({ id: item.need_id, item, draw: notice, drawGone: goneNotice }));

/** The kinds of card, most pressing first. Each is listed for every project before the next. */
const KINDS = [
  notices(urgent),
  (home) => home.gates.map((item) => ({ id: `${item.goal_id} ${item.gate_id}`, item, draw: gateCard, drawGone: decidedCard })),
  notices((item) => !urgent(item) && isProposed(item)),
  (home) => home.user_todos.map((item) => ({ id: `${item.goal_id} ${item.todo_id}`, item, draw: task, drawGone: goneTask })),
  notices((item) => !urgent(item) && !isProposed(item)),
];

function needs(projects, homes) {
  const waiting = KINDS.flatMap((kind) => homes.flatMap(([project, home]) => kind(home).map((need) => ({ ...need, project, revision: home.revision }))));
  const keyOf = (need) => `${need.project} ${need.id}`;
  // Places are given out once every project has answered, so that they go by urgency and not by speed.
  ui.local.answered ||= projects.every(hasAnswered);
  if (!ui.local.answered) tidy("needs");
  const listed = lingering("needs", waiting, keyOf);
  const card = ({ item: need, gone }) =>
    h("article.card.need", { key: keyOf(need), class: gone && "gone", keepHeight: gone, "data-gate": need.item.gate_id, "data-focus": keyOf(need), tabindex: -1 },
      (gone ? need.drawGone : need.draw)(need.project, need.item, need.revision));
  return [
    h("div.row.spread.lead", h("h2", t("Decisions and tasks")), tidyButton("needs", listed)),
    h("div.stack", { key: "needs", steady: true }, listed.map(card)),
    part.more(waiting.length, waitingCount()),
  ];
}

function hasAnswered(project) {
  try {
    return Boolean(homeOf(project));
  } catch (error) {
    return error !== LOADING;
  }
}

function task(project, todo, revision) {
  const saw = seen(todo.todo_id, revision, { [todo.todo_id]: wordingOf(todo) }, { project });
  const how = { about: todo.title, done: completed, saw, undo: (answer) => rollBack(project, todo.title, answer) };
  const finish = () => write("todo complete", { project, goal_id: todo.goal_id, todo_id: todo.todo_id }, how);
  return [
    part.origin(project, todo.goal_id, part.badge("task", t("Your task"))),
    changedNote(saw),
    h("div.row.spread", h("h3.grow", part.todoLink(todo, todo.title, project)), mayAct() && h("button", { onclick: finish }, t("Mark done"))),
  ];
}

function goneTask(project, todo) {
  const status = peek("todo show", { project, goal_id: todo.goal_id, todo_id: todo.todo_id })?.todo.status;
  return [
    part.origin(project, todo.goal_id, status && status !== "open" ? part.badge(status) : part.badge("gone", t("No longer waits"))),
    h("h3", part.todoLink(todo, todo.title, project)),
  ];
}

/** For the notices that one write deals with: its operation, its label, and the argument that names the subject. */
const REMEDIES = {
  paused: () => [["goal resume", t("Resume")]],
  gate_rejected: () => [["gate reopen", t("Ask it again"), "gate_id"]],
  planned_rollback: () => [["rollback apply", t("Undo it"), "packet_id"], ["rollback discard", t("Discard"), "packet_id"]],
};

function notice(project, item) {
  const label = urgent(item) ? part.badge("blocked", t("Problem")) : isProposed(item) ? part.badge("proposal", t("Proposal")) : part.badge("notice", t("Notice"));
  const ways = mayAct() ? waysOut(project, item) : [];
  return [
    part.origin(project, item.goal_id, label),
    why(project, item),
    ways.length > 0 && h("div.row", ways),
    item.command && !(ways.length && mayWrite()) && part.command(part.inProject(project, item.command)),
  ];
}

function why(project, item) {
  return part.whole(`${project} ${item.need_id}`, item.why, h("h3.text", item.kind === "proposal" ? proposed(item) : part.sentenceOf(item.why)));
}

const proposed = (item) => [h("code", item.about), " ", part.sentenceOf(item.why.slice(`Proposal ${item.about} `.length))];

function waysOut(project, item) {
  const visit = (to, label) => [h("a.button", { href: link(to) }, label)];
  const goal = { project, goal: item.goal_id };
  if (isProposed(item)) return visit({ view: "review" }, t("Review"));
  if (item.kind.includes("conflict")) return visit({ view: "review" }, t("Settle it"));
  if (["held_work", "queued_work"].includes(item.kind)) return visit({ ...goal, view: "work", item: item.about }, t("See the work"));
  if (["plan", "needs_plan"].includes(item.kind)) return visit({ ...goal, view: "plan" }, t("See the plan"));
  if (item.kind.startsWith("unmerged")) return visit({ ...goal, view: "work", item: "*" }, t("See the work"));
  if (item.about.startsWith("todo-")) return visit({ ...goal, todo: item.about }, t("Open the todo"));
  return (REMEDIES[item.kind]?.() ?? []).map(([operation, label, subject]) => {
    const args = { project, goal_id: item.goal_id, ...(subject && { [subject]: item.about }) };
    return h("button", { onclick: () => write(operation, args, { about: `${project} / ${item.goal_id}: ${label}`, done: t("Done") }) }, label);
  });
}

const goneNotice = (project, item) => [part.origin(project, item.goal_id, part.badge("gone", t("No longer waits"))), why(project, item)];

function goalCard(project, goal) {
  const claims = goal.claims.slice(0, SHOWN_CLAIMS);
  return h("article.card.goal", { key: `${project} ${goal.goal_id}` },
    h("div.row.spread",
      h("h3", h("a", { href: link({ project, goal: goal.goal_id }) }, h("span.muted", `${project} / `), goal.goal_id)),
      part.badge(part.goalState(goal))),
    h("p.muted.why", goal.objective),
    h("div.meters", part.progress(goal), part.spending(goal.quota)),
    claims.length > 0 && h("ul.claims",
      claims.map((claim) => h("li", part.person(claim.owner), h("span.clip.muted", claim.title), claim.stale && part.badge("stale"))),
      goal.claim_count > claims.length && h("li.muted", t("and {0} more", goal.claim_count - claims.length))));
}
