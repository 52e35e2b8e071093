// The Kanban board. A move is a request to the kernel, which may refuse it.

import { mayWrite, peek, read, recorded } from "api.js";
import { h } from "dom.js";
import { completed } from "home.js";
import * as part from "parts.js";
import { register } from "registry.js";
import { focusOn, remember, route, thisGoal, ui } from "state.js";
import { toast } from "toasts.js";
import { number, sentence, t, term } from "words.js";
import { write as queue } from "writes.js";

const write = (operation, args, done) => queue(operation, args, { about: operation, done });

const PAGE = 20;
const PLAIN_HOLDS = ["done", "cancelled", "user_todo"]; // the lane says as much

export function boardView() {
  const board = read("board", { ...thisGoal(), projection: ui.local.projection, limit: part.limit(PAGE) });
  if (mayWrite()) agentsOf(); // ahead of the first claim
  const nothing = !board.matched_count && part.empty(t("No todos yet"), t("Add one with `loopx todo add TITLE`, or bring a backlog in with `loopx import`."));
  return [
    part.warnings(board),
    h("div.row", { key: "tools" }, mayWrite() && adder(), !nothing && !recorded && searcher(), projections(board)),
    nothing || (ui.local.search && part.guarded(found)) || h("div.board", { key: "board", tabindex: 0, role: "group", "aria-label": t("Lanes") }, board.lanes.map((each) => lane(board, each))),
  ];
}

function searcher() {
  const oninput = ({ target }) => remember({ search: target.value.trim() });
  return part.field("search", t("Search todos"), { key: "search", type: "search", class: "search end", oninput });
}

function found() {
  const { todos, matched_count } = read("todo list", { ...thisGoal(), status: "all", search: ui.local.search, limit: part.limit(PAGE) });
  if (!matched_count) return part.empty(t("No todo matches"));
  const row = (todo) => h("li.row", part.badge(todo.priority), h("span.grow", part.todoLink(todo)), h("span.id", todo.todo_id), part.badge(todo.status));
  return [h("ul.card.rows.found", todos.map(row)), part.more(todos.length, matched_count)];
}

/** A capability may lay the same todos out in lanes of its own. */
function projections(board) {
  const fixing = peek("capability list", { ...thisGoal(), limit: 0 })?.capabilities.some((each) => each.capability_id === "issue_fix" && each.enabled);
  const option = (projection) => h("button.quiet", { "aria-pressed": String(board.projection === projection), onclick: () => remember({ projection }) }, term(projection));
  return fixing && h("div.segments", { role: "group", "aria-label": t("Lanes") }, ["work", "issue_fix"].map(option));
}

function adder() {
  const add = async (_, { title }, form) => {
    if (await write("todo add", { project: route.project, goal_id: route.goal, title }, t("Todo added"))) form.reset();
  };
  return part.form(".row.adder", { key: "adder" }, add, part.field("title", t("Add a todo"), { class: "grow", required: true }), h("button", t("Add")));
}

function lane(board, { lane: name, title, cards, matched_count: count }) {
  const ondragover = (event) => {
    if (!ui.local.dragged) return;
    event.preventDefault();
    if (ui.local.over !== name) remember({ over: name });
  };
  const ondrop = (event) => {
    event.preventDefault();
    const { card, from } = ui.local.dragged;
    remember({ dragged: null, over: null });
    if (from !== name) choose(board, card, board.lanes.find((each) => each.lane === name));
  };
  const state = [name, !count && "bare", ui.local.over === name && "over"].filter(Boolean).join(" ");
  return h("section.lane", { key: name, class: state, "data-lane": name, ondragover, ondrop },
    h("h2", h("span.dot"), t(title), h("span.count", number(count))),
    h("ul.stack", cards.map((card) => cardOf(board, card, name))),
    part.more(cards.length, count));
}

function cardOf(board, card, from) {
  const open = ui.local.moving === card.todo_id;
  const movable = mayWrite() && board.lanes.some((each) => each.move);
  const dragging = movable && !open && {
    draggable: "true",
    ondragstart: (event) => {
      event.dataTransfer.setData("text/plain", card.todo_id);
      ui.local.dragged = { card, from };
    },
    ondragend: () => remember({ dragged: null, over: null }),
  };
  const toggle = () => {
    if (open) return close(card);
    remember({ moving: card.todo_id, asking: null });
    focusOn(".mover button");
  };
  const onkeydown = ({ key }) => key === "Escape" && open && close(card);
  return h("li.card.todo", { key: card.todo_id, "data-todo": card.todo_id, class: card.status, onkeydown, ...dragging },
    h("div.row.small",
      part.badge(card.priority), h("span.id.clip", card.todo_id),
      movable && h("button.quiet.end.move", { "aria-label": t("Move {0}", card.title), "aria-expanded": String(open), onclick: toggle }, part.icon("more"))),
    h("p.name", part.todoLink(card)),
    card.hold && !PLAIN_HOLDS.includes(card.hold.code) && h("p.small.muted.why", { title: card.hold.reason }, why(board, card.hold)),
    h("p.row.small", card.claimed_by && part.person(card.claimed_by), card.stale_claim && part.badge("stale"),
      card.awaiting_validation && part.badge("awaiting_validation"), card.status === "cancelled" && part.badge("cancelled")),
    open && movable && (ui.local.asking ? details(board, card, ui.local.asking) : targets(board, card, from)));
}

function why(board, { code, reason, ref }) {
  const awaited = () => board.lanes.flatMap((each) => each.cards).find((card) => card.todo_id === ref);
  if (code === "dependency") return t("After: {0}", awaited()?.title ?? ref);
  if (code === "gate") return t("Waits for an answer");
  return sentence(reason.replace(/^it is (blocked|deferred)(: |$)/, ""));
}

function targets(board, card, from) {
  const others = board.lanes.filter((each) => each.move && each.lane !== from);
  return h("div.mover", { role: "group", "aria-label": t("Move to") }, h("p.small.muted", t("Move to")),
    others.map((each) => h("button", { onclick: () => choose(board, card, each) }, each.lane === "done" ? t("Done") : t(each.title))));
}

/** Start a move. Some need a word more: who takes it, or why it stops. */
function choose(board, card, to) {
  if (!to.move) {
    const error = { message: t("A todo cannot be put in {0}.", t(to.title)), hint: t("That lane follows from gates, dependencies and quota.") };
    refuse(card, error);
  } else if (to.move === "todo claim" && agentsOf()?.length === 0) {
    refuse(card, { message: t("No agents yet"), hint: t("Register one: `loopx agent add NAME --goal-id {0}`", route.goal) });
  } else if (["todo claim", "todo block", "todo defer"].includes(to.move)) {
    remember({ moving: card.todo_id, asking: to });
    focusOn(".mover input, .mover select");
  } else if (to.lane !== "ready" || card.status !== "open") {
    move(board, card, to.move, {});
  } else if (card.hold) {
    refuse(card, { message: t("{0} is not ready.", card.todo_id), hint: t("Cannot run: {0}", card.hold.reason) });
  } else {
    move(board, card, "todo release", {});
  }
}

function refuse(card, error) {
  toast({ about: card.title, error });
  close(card);
}

const agentsOf = () => peek("agent list", { ...thisGoal(), limit: 0 })?.agents;

function details(board, card, to) {
  const agents = agentsOf() ?? [];
  const asked = to.move === "todo claim"
    ? h("select", { name: "agent_id", required: true, "aria-label": t("Agent") }, agents.map((agent) => h("option", agent)))
    : part.field("reason", t("Reason (optional)"));
  return part.form(".mover", {}, (_, fields) => move(board, card, to.move, fields),
    h("p.small.muted", t("Move to"), " ", h("strong", t(to.title))), asked,
    h("button.primary", t("Move")), h("button", { type: "button", onclick: () => close(card) }, t("Cancel")));
}

async function move(board, card, operation, fields) {
  const done = operation === "todo complete" ? completed : ({ todo }) => `${todo.todo_id}: ${operation === "todo claim" ? t("In progress") : term(todo.status)}`;
  await write(operation, { project: route.project, goal_id: route.goal, todo_id: card.todo_id, if_revision: board.revision, ...fields }, done);
  close(card);
}

function close(card) {
  remember({ moving: null, asking: null });
  focusOn(`[data-todo="${CSS.escape(card.todo_id)}"] .move`);
}

register({ name: "board", title: () => t("Board"), scope: "goal", order: 10, saved: true, draw: boardView });
