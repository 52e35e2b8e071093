// Changing a todo's status, from the board or from its panel. A move is a request to the kernel, which may refuse it.

import { peek } from "api.js";
import { h } from "dom.js";
import { draftOf, form, input, select } from "drafts.js";
import * as part from "parts.js";
import { focusOn, route, thisGoal } from "state.js";
import { toast } from "toasts.js";
import { rollBack } from "undo.js";
import { t, term } from "words.js";
import { write } from "writes.js";

const OPERATIONS = { in_progress: "todo claim", blocked: "todo block", deferred: "todo defer", done: "todo complete", cancelled: "todo cancel" };
const PLACES = ["ready", ...Object.keys(OPERATIONS)];
const isClosed = (todo) => ["done", "cancelled"].includes(todo.status);

export const completed = (answer) =>
  answer.awaiting_validation ? t("Not done yet: its validators must pass. Run `loopx todo complete {0}`.", answer.todo.todo_id) : t("Done");

export const agentsOf = () => peek("agent list", { ...thisGoal(), limit: 0 })?.agents;
export const moveDraft = (todo) => draftOf(`move ${todo.todo_id}`);

/** The fields that a move rests on, for `seen`. */
export const standing = ({ todo_id, title, status, claimed_by, priority }) => ({ [todo_id]: { title, status, claimed_by, priority } });

function placeOf(todo) {
  if (todo.status !== "open") return todo.status;
  return todo.claimed_by ? "in_progress" : "ready";
}

function label(todo, place) {
  if (place === "cancelled") return t("Cancel it");
  if (place === "ready") return todo.status === "open" ? t("Release") : t("Reopen");
  return { in_progress: t("Assign"), blocked: t("Block"), deferred: t("Defer"), done: t("Mark done") }[place];
}

/** The buttons for each move, or the form of the one that was chosen. `finish` is called once it is made or given up. */
export function mover(todo, saw, finish) {
  const draft = moveDraft(todo);
  const offered = PLACES.filter((place) => place !== placeOf(todo) && !(place === "in_progress" && todo.role === "user"));
  if (offered.includes(draft.values.to)) return details(todo, saw, finish);
  return h("div.mover", { key: "moves", role: "group", "aria-label": t("Move to") },
    offered.map((place) => h("button", { key: place, onclick: () => choose(todo, place, saw, finish) }, label(todo, place))));
}

/** Start a move. Some need a word more: who takes it, why it stops, or a yes to losing its code. */
export function choose(todo, to, saw, finish) {
  if (to === "in_progress" && agentsOf()?.length === 0) {
    toast({ about: todo.title, error: { message: t("No agents yet"), command: part.inProject(route.project, `loopx agent add NAME --goal-id ${route.goal}`) } });
    finish();
  } else if (["ready", "done"].includes(to) && todo.status !== "done") {
    move(todo, to, {}, saw);
    finish();
  } else {
    moveDraft(todo).set({ to });
    focusOn(`[data-move="${CSS.escape(todo.todo_id)}"] :is(input, select)`);
  }
}

function details(todo, saw, finish) {
  const draft = moveDraft(todo);
  const agents = agentsOf() ?? [];
  const { to, reason, agent = todo.claimed_by ?? agents[0] } = draft.values;
  const detail = peek("todo show", { ...thisGoal(), todo_id: todo.todo_id });
  const mayRevert = to === "cancelled" || todo.status === "done";
  const hasWork = detail?.todo.commit || detail?.submission;
  const submit = () => finish(move(todo, to, to === "in_progress" ? { agent_id: agent } : { reason }, saw, draft));
  return form(".mover", { key: "details", "data-move": todo.todo_id }, submit,
    to === "in_progress"
      ? select(draft, "agent", t("Agent"), agents.map((each) => [each, each]), { value: agent, required: true })
      : input(draft, "reason", t("Reason (optional)")),
    mayRevert && hasWork && h("p.small.caution", t("Its code comes off the work branch, unless it has been merged.")),
    h("button.primary", { disabled: mayRevert && !detail }, label(todo, to)),
    h("button", { type: "button", onclick: () => finish(draft.clear()) }, t("Never mind")));
}

/** The writes that take a todo to a place. One that is not open is reopened on the way, if it has to be. */
function steps(todo, to, said) {
  const stopped = ["blocked", "deferred"].includes(todo.status);
  const reopen = to === "cancelled" ? todo.status === "done" : isClosed(todo) || (stopped && !["blocked", "deferred"].includes(to));
  if (to !== "ready") return [reopen && ["todo reopen", {}], [OPERATIONS[to], said]].filter(Boolean);
  return [reopen && ["todo reopen", said], todo.claimed_by && !isClosed(todo) && ["todo release", {}]].filter(Boolean);
}

async function move(todo, to, said, saw, draft) {
  const { project, goal } = route;
  const answers = [];
  const undo = () => rollBack(project, todo.title, ...answers);
  const all = steps(todo, to, said);
  for (const [at, [operation, args]] of all.entries()) {
    const last = at === all.length - 1;
    const done = to === "done" ? completed : to === "ready" ? (todo.status === "open" ? t("Released") : t("Reopened")) : term(to);
    const how = { about: todo.title, saw, ...(last && { done, draft, undo }) };
    const answer = await write(operation, { project, goal_id: goal, todo_id: todo.todo_id, ...args }, how);
    if (!answer) return;
    answers.push(answer);
  }
}
