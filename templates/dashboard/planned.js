// The todos of a draft plan, each of which can be edited, moved or removed.

import { h } from "dom.js";
import { checkbox, draftOf, form, input, select, textarea } from "drafts.js";
import { markdown } from "markdown.js";
import * as part from "parts.js";
import { focusOn } from "state.js";
import { t, term } from "words.js";
import { write } from "writes.js";

const NEW = { id: "new", todo_id: "new", title: "", description: "", acceptance: [], priority: "P1", depends_on: [], write_scopes: [], validators: [] };
const PRIORITIES = ["P0", "P1", "P2", "P3", "P4"];
// A card gives these a place of their own, and lists a todo's other fields by name.
const PLACED = new Set([...Object.keys(NEW), "goal_id", "status", "parent", "blocked"]);

const draftFor = (todo) => draftOf(`planned ${todo.todo_id}`);
const isOpen = (todo) => Boolean(draftFor(todo).values.open);
const lines = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);

export const unsavedCount = (todos) => [...todos, NEW].filter(isOpen).length;

export function plannedTodos({ todos, descriptions }, sight) {
  const save = (changed, about, draft) => write("plan edit", { ...sight, document: JSON.stringify({ todos: changed }) }, { about, done: t("The draft is saved"), draft });
  const card = (todo, at) => h("li.card.planned", { key: todo.todo_id, "data-planned": todo.id },
    h("span.ordinal", todo.id), isOpen(todo) ? editor(todo, todos, save) : shown(todo, descriptions[at], todos, save));
  return [
    h("ol.stack", { key: "todos" }, todos.map(card)),
    isOpen(NEW)
      ? h("div.card", { key: "new" }, editor(NEW, todos, save))
      : h("p", { key: "add" }, h("button", { "data-edit": NEW.todo_id, onclick: () => open(NEW) }, t("Add a todo"))),
  ];
}

function open(todo) {
  const draft = draftFor(todo);
  draft.set({ open: true });
  focusOn(`[data-focus="${CSS.escape(`${draft.key} title`)}"]`);
}

function shown(todo, description, todos, save) {
  const name = (id) => todos.filter((other) => other.todo_id === id).map((other) => `${other.id}. ${other.title}`)[0] ?? id;
  const fact = (label, values, drawn = (value) => value) => values.length > 0 && [h("dt", label), h("dd", h("ul", { class: values.length > 1 && "points" }, values.map((value) => h("li", drawn(value)))))];
  const code = (value) => h("code", value);
  const others = Object.entries(todo).filter(([field, value]) => !PLACED.has(field) && value && value.length !== 0 && value !== "agent");
  const at = todos.indexOf(todo);
  const move = (by) => save(todos.toSpliced(at, 1).toSpliced(at + by, 0, todo), todo.title);
  const mover = (by, label, mark) => h("button.quiet", { "aria-label": label, disabled: !todos[at + by], onclick: () => move(by) }, mark);
  return h("div.stack.close", { key: "shown" },
    h("div.row", h("h3.grow", todo.title), part.badge(todo.priority, todo.priority),
      h("span.row.tools", mover(-1, t("Move {0} up", todo.title), "↑"), mover(1, t("Move {0} down", todo.title), "↓"),
        h("button.slim", { "data-edit": todo.todo_id, "aria-label": t("Edit {0}", todo.title), onclick: () => open(todo) }, t("Edit")))),
    todo.blocked && h("p.banner.bad", part.icon("alert"), h("span", t("Blocked: {0}", todo.blocked))),
    markdown(description),
    h("dl.facts.small",
      fact(t("Acceptance"), todo.acceptance), fact(t("Depends on"), todo.depends_on, name), fact(t("Parent"), todo.parent ? [todo.parent] : [], name),
      fact(t("Write scopes"), todo.write_scopes, code), fact(t("Checks"), todo.validators, code),
      others.map(([field, value]) => fact(term(field), [value === true ? t("On") : part.spelt(value)]))));
}

function editor(todo, todos, save) {
  const draft = draftFor(todo);
  const others = todos.filter((other) => other !== todo);
  const close = () => focusOn(`[data-edit="${CSS.escape(todo.todo_id)}"]`);
  const candidates = [...others.map((other) => [other.todo_id, `${other.id}. ${other.title}`]), ...todo.depends_on.filter((id) => !others.some((other) => other.todo_id === id)).map((id) => [id, id])];
  const submit = () => {
    const typed = draft.values;
    const edited = {
      ...todo,
      title: typed.title ?? todo.title,
      description: typed.description ?? todo.description,
      priority: typed.priority ?? todo.priority,
      blocked: typed.blocked ?? todo.blocked,
      acceptance: typed.acceptance == null ? todo.acceptance : lines(typed.acceptance),
      write_scopes: typed.write_scopes == null ? todo.write_scopes : lines(typed.write_scopes),
      depends_on: candidates.map(([id]) => id).filter((id) => typed[`after ${id}`] ?? todo.depends_on.includes(id)),
      validators: todo.validators.filter((command) => typed[`check ${command}`] ?? true),
    };
    close(save(todo === NEW ? [...todos, edited] : todos.with(todos.indexOf(todo), edited), edited.title, draft));
  };
  // What waited for a removed todo now waits for what that one did.
  const without = (other) => ({
    ...other,
    parent: other.parent === todo.todo_id ? todo.parent : other.parent,
    depends_on: [...new Set(other.depends_on.flatMap((id) => (id === todo.todo_id ? todo.depends_on : id)))],
  });
  const field = (control, name, label, value, more) => h("label.labelled", label, control(draft, name, label, { value: value ?? "", placeholder: "", ...more }));
  return form(".stack", { key: "editor" }, submit,
    field(input, "title", t("Title"), todo.title, { required: true }),
    field(textarea, "description", t("Description"), todo.description),
    field(textarea, "acceptance", t("Acceptance, one sentence a line"), todo.acceptance.join("\n")),
    h("div.settings",
      h("label.labelled", t("Priority"), select(draft, "priority", t("Priority"), PRIORITIES.map((each) => [each, each]), { value: todo.priority })),
      field(input, "blocked", t("Blocked, because"), todo.blocked)),
    field(textarea, "write_scopes", t("Write scopes, one a line"), todo.write_scopes.join("\n")),
    candidates.length > 0 && h("fieldset", h("legend", t("Depends on")), candidates.map(([id, words]) => checkbox(draft, `after ${id}`, words, todo.depends_on.includes(id)))),
    todo.validators.length > 0 && h("fieldset", h("legend", t("Checks")), todo.validators.map((command) => checkbox(draft, `check ${command}`, h("code", command), true))),
    h("div.row", h("button.primary", t("Save")), h("button", { type: "button", onclick: () => close(draft.clear()) }, t("Cancel")),
      todo !== NEW && others.length > 0 && h("button.danger.end", { type: "button", onclick: () => save(others.map(without), todo.title, draft) }, t("Remove from the plan"))));
}
