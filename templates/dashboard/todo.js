// One todo in full, in a panel beside whichever view is open.

import { mayAct, read } from "api.js";
import { history } from "channel.js";
import { h } from "dom.js";
import { draftOf, form, textarea } from "drafts.js";
import { editDraft, editor } from "editor.js";
import { markdown } from "markdown.js";
import { mover, standing } from "moves.js";
import * as part from "parts.js";
import { extensions } from "registry.js";
import { changedNote, seen } from "seen.js";
import { focusOn, here, route, thisGoal } from "state.js";
import { t, term, translated } from "words.js";
import { write } from "writes.js";

const PAGE = 10;
const FACTS = ["action_kind", "labels", "links", "write_scopes", "excluded_agents", "required_capabilities", "decision_scopes", "resume_when", "cadence", "reason", "evidence", "commit"];

export function todoPanel() {
  const close = here({ todo: null });
  const onkeydown = ({ key, target }) => key === "Escape" && !target.value && location.assign(close);
  const draw = () => detail(read("dashboard todo", { ...thisGoal(), todo_id: route.todo, limit: part.limit(PAGE, route.todo) }));
  return h("section.panel", { id: "detail", role: "dialog", key: route.todo, "data-focus": "panel", tabindex: 0, "aria-label": t("Todo"), onkeydown },
    h("div.row", h("code", route.todo), part.copyButton(location.href, t("Copy link")), h("a.button.quiet.end", { href: close, "aria-label": t("Close") }, part.icon("close"))),
    part.guarded(draw));
}

function detail(answer) {
  const { todo, hold, description } = answer;
  if (mayAct() && editDraft(todo).values.editing) return editor(answer);
  const edit = () => focusOn("#detail [name=title]", editDraft(todo).set({ editing: true }));
  return [
    h("div.row.spread.headline", h("h2", todo.title), mayAct() && h("button.slim", { "data-focus": "edit", onclick: edit }, t("Edit"))),
    h("p.row", part.badge(todo.priority), part.badge(todo.status), todo.role === "user" && part.badge("task", t("Your task")), todo.optional && part.badge("optional"), todo.claimed_by && part.person(todo.claimed_by)),
    !todo.closed_at && todo.role !== "user" && h("div.holds", part.icon(hold ? "lock" : "check"), h("p", hold ? part.sentenceOf(hold.reason) : t("An agent can run it now"))),
    mayAct() && moves(answer),
    Object.entries(answer.neighbours).map(neighbours),
    part.whole(`description ${todo.todo_id}`, todo.description, markdown(description)),
    todo.acceptance.length > 0 && section("acceptance", h("ul.bullets", todo.acceptance.map((line) => h("li", line)))),
    extensions("todo", answer),
    facts(answer),
    section("notes", notes(answer), mayAct() && noteForm(todo)),
    section("history", part.guarded(() => history({ record: todo.todo_id }, PAGE, `history ${todo.todo_id}`))),
  ];
}

const section = (name, ...content) => h("section.stack", { key: name }, h("h3", term(name)), content);

function moves({ todo, revision }) {
  const saw = seen(`panel ${todo.todo_id}`, revision, standing(todo));
  return [changedNote(saw), mover(todo, saw, () => focusOn("#detail"))];
}

function neighbours([relation, { todos, matched_count }]) {
  const row = (todo) => h("li.row", { key: todo.todo_id }, h("span.grow", part.todoLink(todo)), part.badge(todo.status));
  return matched_count > 0 && section(relation, h("ul.neighbours", todos.map(row)), part.more(todos.length, matched_count, route.todo));
}

const valueOf = (todo, name) => (name === "reason" ? translated(todo.reason) : part.spelt(todo[name]));

function facts({ todo, lease, required_validators: validators }) {
  const row = (name, ...value) => [h("dt", name), h("dd.text", value)];
  const answers = todo.rulings.filter((ruling) => ruling.answer);
  return h("dl", { key: "facts" },
    FACTS.filter((name) => todo[name]?.length > 0).map((name) => row(term(name), part.whole(`${name} ${todo.todo_id}`, valueOf(todo, name)))),
    validators.length > 0 && row(t("Validators"), validators.map((each) => h("p", h("code", each)))),
    todo.probe && row(t("Probe"), h("code", todo.probe)),
    answers.length > 0 && row(t("Answers"), answers.map((ruling) => h("p", part.named(ruling.gate_id), " ", ruling.answer))),
    lease?.status === "active" && row(t("Lease"), lease.owner, " · ", t("ends"), " ", part.when(lease.expires_at)),
    todo.created_at && row(t("Created"), part.when(todo.created_at), todo.created_by && ` · ${todo.created_by}`));
}

function notes({ todo, notes: rendered }) {
  const note = ({ by, at, text }, place) =>
    h("li", { key: `note ${place}` }, h("p.row.small.muted", by && part.person(by), part.when(at)), part.whole(`note ${place} ${todo.todo_id}`, text, markdown(rendered[place])));
  const all = todo.notes.map(note);
  return all.length > PAGE ? part.unfolding(`notes ${todo.todo_id}`, h("ul.rows", all.slice(-PAGE)), h("ul.rows", all)) : h("ul.rows", all);
}

function noteForm(todo) {
  const draft = draftOf(`note ${todo.todo_id}`);
  const add = () => write("todo update", { project: route.project, goal_id: route.goal, todo_id: todo.todo_id, note: draft.values.text }, { about: todo.title, done: t("Note added"), draft });
  return form(".row.answer", { key: "note" }, add, textarea(draft, "text", t("Add a note"), { class: "grow line", rows: 1, required: true }), h("button", t("Add")));
}
