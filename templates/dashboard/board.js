// The Kanban board.

import { mayAct, peek, read, recorded } from "api.js";
import { h } from "dom.js";
import { draftOf, form, input } from "drafts.js";
import { drag } from "dragging.js";
import { agentsOf, choose, moveDraft, mover, standing } from "moves.js";
import * as part from "parts.js";
import { register } from "registry.js";
import { found, searchBox, searchText } from "search.js";
import { changedNote, seen } from "seen.js";
import { focusOn, here, remember, route, thisGoal, ui } from "state.js";
import { toast } from "toasts.js";
import { rollBack } from "undo.js";
import { number, t, term, translated } from "words.js";
import { beingWritten, write } from "writes.js";

const PAGE = 20;
const PLAIN_HOLDS = ["done", "cancelled", "user_todo"]; // the lane says as much

register({ name: "board", title: () => t("Board"), scope: "goal", order: 10, saved: true, draw: boardView });

function boardView() {
  const board = part.guarded(() => lanes(read("board", { ...thisGoal(), projection: ui.local.projection, limit: part.limit(PAGE) })));
  return [
    h("div.row", { key: "tools" }, mayAct() && adder(), !recorded && [searchBox(), projections()]),
    searchText() && !recorded ? part.guarded(found) : board,
  ];
}

function lanes(board) {
  if (!board.matched_count) return [part.warnings(board), part.empty(t("No todos yet"), t("Add one with `loopx todo add TITLE`, or bring a backlog in with `loopx import`."))];
  const held = heldCard(board);
  return [
    part.warnings(board),
    h("div.board", { key: "board", tabindex: 0, role: "group", "aria-label": t("Lanes") }, board.lanes.map((each) => lane(board, each, held))),
    held?.dragged && [
      h("div.card.carried", { key: "carried", "aria-hidden": "true" }, held.card.title),
      // On a phone the lanes are too far apart to reach.
      h("div.dock", { key: "dock", "aria-hidden": "true" }, board.lanes.filter((each) => each.move).map((each) =>
        h("span", { "data-drop": each.lane, class: `${each.lane} ${ui.local.over === each.lane ? "over" : ""}` }, t(each.title)))),
    ],
  ];
}

/** A capability may lay the same todos out in lanes of its own. */
function projections() {
  const fixing = peek("capability list", { ...thisGoal(), limit: 0 })?.capabilities.some((each) => each.capability_id === "issue_fix" && each.enabled);
  const option = (projection) => h("button.quiet", { "aria-pressed": String((ui.local.projection ?? "work") === projection), onclick: () => remember({ projection }) }, term(projection));
  return fixing && h("div.segments", { role: "group", "aria-label": t("Lanes") }, ["work", "issue_fix"].map(option));
}

function adder() {
  const draft = draftOf("new todo");
  const { project, goal } = route;
  const add = () => {
    const title = draft.values.title.trim();
    const open = ({ todo }) => location.assign(here({ project, goal, todo: todo.todo_id }));
    write("todo add", { project, goal_id: goal, title }, { about: title, done: t("Todo added"), draft, open, undo: (answer) => rollBack(project, title, answer) });
  };
  return form(".row.adder", { key: "adder" }, add, input(draft, "title", t("Add a todo"), { class: "grow", required: true }), h("button", t("Add")));
}

/** The card that is being dragged, or whose moves are open. It stays where it was, whatever becomes of its todo. */
function heldCard(board) {
  const held = ui.local.held;
  if (!held || !mayAct()) return null;
  const live = board.lanes.flatMap((each) => each.cards).find((card) => card.todo_id === held.card.todo_id);
  held.saw = seen("held card", board.revision, standing(live ?? held.card));
  held.card = live ?? held.card;
  return held;
}

function hold(board, card, from, dragged) {
  ui.local.held?.saw?.accept();
  const place = board.lanes.find((each) => each.lane === from).cards.findIndex((each) => each.todo_id === card.todo_id);
  remember({ held: { card, from, place, dragged, saw: seen("held card", board.revision, standing(card)) } });
  agentsOf(); // ahead of a claim
}

function letGo() {
  const { card, saw, dragged } = ui.local.held;
  saw.accept();
  remember({ held: null, over: null });
  if (!dragged) focusOn(`[data-todo="${CSS.escape(card.todo_id)}"] .move`);
}

function lane(board, { lane: name, title, cards, matched_count: count }, held) {
  const shown = cards.filter((card) => card.todo_id !== held?.card.todo_id);
  if (held?.from === name) shown.splice(held.place, 0, held.card);
  // A lane that would fold away beneath the pointer keeps its width.
  const bare = !count && !shown.length && !document.querySelector(`[data-lane="${name}"]:not(.bare):hover`);
  const state = [name, bare && "bare", ui.local.over === name && "over"].filter(Boolean).join(" ");
  return h("section.lane", { key: name, class: state, "data-lane": name, "data-drop": name },
    h("h2", h("span.dot"), t(title), h("span.count", number(count))),
    h("ul.stack", { steady: true }, shown.map((card) => cardOf(board, card, name, held?.card === card && held))),
    part.more(cards.length, count));
}

function cardOf(board, card, from, held) {
  const movable = mayAct() && board.lanes.some((each) => each.move);
  const open = Boolean(held && !held.dragged);
  const toggle = () => {
    if (open) return letGo();
    hold(board, card, from, false);
    focusOn(".todo .mover :is(input, select, button)");
  };
  const onpointerdown = (event) => movable && !open && drag(event, {
    lift: () => hold(board, card, from, true),
    hover: (over) => over !== ui.local.over && remember({ over }),
    drop: (name) => ui.local.held && dropOn(board.lanes.find((each) => each.lane === name)),
  });
  const state = [card.status, movable && "movable", held?.dragged && "lifted", beingWritten(card.todo_id) && "saving"].filter(Boolean).join(" ");
  return h("li.card.todo", { key: card.todo_id, "data-todo": card.todo_id, "data-focus": `card ${card.todo_id}`, tabindex: -1, class: state, onpointerdown, onkeydown: ({ key }) => key === "Escape" && open && letGo() },
    h("div.row.small",
      part.badge(card.priority), h("span.id.clip", card.todo_id),
      movable && h("button.quiet.end.move", { "aria-label": t("Move {0}", card.title), "aria-expanded": String(open), "data-focus": `move ${card.todo_id}`, onclick: toggle }, part.icon("more"))),
    h("p.name", part.todoLink(card)),
    card.hold && !PLAIN_HOLDS.includes(card.hold.code) && h("p.small.muted.why", why(card.hold)),
    h("p.row.small", card.claimed_by && part.person(card.claimed_by), card.stale_claim && part.badge("stale"),
      card.awaiting_validation && part.badge("awaiting_validation"), card.status === "cancelled" && part.badge("cancelled")),
    open && [changedNote(held.saw), mover(card, held.saw, letGo)]);
}

function why({ code, reason, ref }) {
  if (code === "dependency") return [t("After:"), " ", part.named(ref)];
  if (code === "gate" && !reason.includes("was rejected")) return t("Waits for an answer");
  return ["blocked", "deferred"].includes(code) ? translated(reason.replace(/^it is \w+(: |$)/, "")) : part.sentenceOf(reason);
}

function dropOn(target) {
  const held = ui.local.held;
  const { card, from, saw } = held;
  const refuse = (message, hint) => letGo(toast({ about: card.title, error: { message, hint } }));
  if (!target || target.lane === from) return letGo();
  // A todo that is reopened goes to whichever of these lanes the rules give it.
  const to = target.move || card.status === "open" ? target.lane : "ready";
  if (!target.move && to !== "ready") return refuse(t("A todo cannot be put in {0}.", t(target.title)), t("That lane follows from gates, dependencies and quota."));
  if (to === "ready" && card.status === "open" && !card.claimed_by) return refuse(t("It is not ready."), card.hold?.reason);
  choose(card, to, saw, letGo);
  if (ui.local.held && moveDraft(card).values.to) remember({ held: { ...held, dragged: false }, over: null });
}
