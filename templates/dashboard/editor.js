// Editing a todo: every field that its author sets, except the commands, which a page never writes.

import { peek, titles } from "api.js";
import { h } from "dom.js";
import { checkbox, draftOf, form, input, select, textarea } from "drafts.js";
import { agentsOf } from "moves.js";
import * as part from "parts.js";
import { changedNote, seen } from "seen.js";
import { focusOn, route, thisGoal } from "state.js";
import { rollBack } from "undo.js";
import { t, term } from "words.js";
import { write } from "writes.js";

const SUGGESTIONS = 6;

export const editDraft = (todo) => draftOf(`edit ${todo.todo_id}`);

// Each kind of field has a control, and turns what the draft holds into the field's value.
const labelled = (name, control, help) => h("label.field", { key: name }, h("strong", term(name)), control, help && h("span.small.muted", help));
const plain = (value) => value.trim() || null;

const line = (attributes) => ({
  control: (draft, name, todo) => labelled(name, input(draft, name, term(name), { value: todo[name] ?? "", placeholder: null, ...attributes })),
  parse: plain,
});
const text = {
  control: (draft, name, todo) => labelled(name, textarea(draft, name, term(name), { value: todo[name] ?? "", placeholder: t("Markdown"), rows: 8 })),
  parse: (value) => (value.trim() ? value : null),
};
const lines = {
  control: (draft, name, todo) => labelled(name, textarea(draft, name, term(name), { value: todo[name].join("\n"), placeholder: t("One on each line"), class: "line", rows: 1 })),
  parse: (value) => value.split("\n").map(plain).filter(Boolean),
};
const choice = (options) => ({
  control: (draft, name, todo) => labelled(name, select(draft, name, term(name), options(todo), { value: todo[name] ?? "" })),
  parse: plain,
});
const flag = { control: (draft, name, todo) => checkbox(draft, name, term(name), todo[name]), parse: Boolean };
const oneTodo = { control: (draft, name, todo) => picker(draft, name, todo, 1), parse: (ids) => ids[0] ?? null };
const todos = { control: (draft, name, todo) => picker(draft, name, todo, Infinity), parse: (ids) => ids };

const agents = (todo) => [["", t("Nobody")], ...[...new Set([...(agentsOf() ?? []), todo.claimed_by])].filter(Boolean).map((agent) => [agent, agent])];

const USUAL = {
  title: line({ required: true }),
  description: text,
  acceptance: lines,
  priority: choice((todo) => [...new Set(["P0", "P1", "P2", "P3", "P4", todo.priority])].map((each) => [each, each])),
  claimed_by: choice(agents),
  depends_on: todos,
  parent: oneTodo,
  labels: lines,
};
const RARE = {
  role: choice(() => [["agent", t("An agent")], ["user", t("A person")]]),
  action_kind: line(),
  links: lines,
  write_scopes: lines,
  excluded_agents: lines,
  required_capabilities: lines,
  decision_scopes: lines,
  resume_when: line({ placeholder: "resume_at:2030-01-31T09:00:00Z" }),
  cadence: line({ placeholder: "6h" }),
  optional: flag,
  repairs_base: flag,
  own_pr: flag,
};
const FIELDS = { ...USUAL, ...RARE };

export function editor({ todo, revision }) {
  const draft = editDraft(todo);
  const fields = Object.fromEntries(["status", ...Object.keys(FIELDS)].map((name) => [name, todo[name]]));
  const saw = seen(`edit ${todo.todo_id}`, revision, { [todo.todo_id]: fields }, { draft });
  const read = saw.shown[todo.todo_id];
  const news = Object.keys(fields).filter((name) => !same(read[name], todo[name])).map((name) => part.change(name, read[name], todo[name], todo.todo_id));
  const close = () => focusOn('#detail [data-focus="edit"]', saw.accept(), draft.clear());
  const save = () => {
    const { project, goal } = route;
    const asked = changes(draft, todo);
    const how = { about: todo.title, done: t("Saved"), saw, draft, undo: (answer) => rollBack(project, todo.title, answer) };
    if (asked) write("todo update", { project, goal_id: goal, todo_id: todo.todo_id, ...asked }, how);
    close();
  };
  const controls = (group) => Object.entries(group).map(([name, kind]) => kind.control(draft, name, todo));
  return form(".stack.editor", { key: "editor" }, save,
    h("h2", t("Edit the todo")),
    controls(USUAL),
    h("details", { key: "rare" }, h("summary", t("More fields")), h("div.stack", controls(RARE))),
    h("div.stack.actions", { key: "actions" },
      changedNote(saw, h("ul", news)),
      h("div.row", h("button.primary", t("Save")), h("button", { type: "button", onclick: close }, t("Discard changes")))));
}

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** The arguments of `todo update` for what was edited, or null if nothing was. A list is reset, and then added to. */
function changes(draft, todo) {
  const edited = Object.keys(FIELDS).filter((name) => name in draft.values).map((name) => [name, FIELDS[name].parse(draft.values[name])]).filter(([name, value]) => !same(value, todo[name]));
  const unset = edited.filter(([name, value]) => name !== "title" && (!value || Array.isArray(value))).map(([name]) => name);
  return edited.length ? { ...Object.fromEntries(edited.filter(([, value]) => value)), unset, add: true } : null;
}

/** Choose todos by their titles. */
function picker(draft, name, todo, most) {
  const chosen = draft.values[name] ?? [todo[name] ?? []].flat();
  const finder = `find ${name}`;
  const search = draft.values[finder]?.trim();
  const set = (ids) => focusOn(`#detail [name="${finder}"]`, draft.set({ [name]: ids.slice(-most), [finder]: "" }));
  const matches = (search && peek("todo list", { ...thisGoal(), status: "all", search, limit: SUGGESTIONS })?.todos) || [];
  const offered = matches.filter((each) => each.todo_id !== todo.todo_id && !chosen.includes(each.todo_id));
  const titleOf = (id) => titles.get(id)?.title ?? id;
  const chip = (id) => h("li.row", { key: id }, h("span.grow", titleOf(id)),
    h("button.quiet", { type: "button", "aria-label": t("Remove {0}", titleOf(id)), onclick: () => set(chosen.filter((each) => each !== id)) }, part.icon("close")));
  const offer = (each) => h("li", { key: each.todo_id }, h("button.quiet", { type: "button", onclick: () => set([...chosen, each.todo_id]) }, each.title));
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.ctrlKey || event.metaKey) return;
    event.preventDefault(); // it would save the form
    if (offered.length) set([...chosen, offered[0].todo_id]);
  };
  return h("div.field", { key: name, role: "group", "aria-label": term(name) }, h("strong", term(name)),
    h("ul.neighbours", chosen.map(chip)),
    input(draft, finder, t("Find a todo"), { onkeydown }),
    h("ul.offers", offered.map(offer)));
}
