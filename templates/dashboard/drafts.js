// What the reader has typed or chosen and not yet saved. It belongs to a record, and outlives elements, views and reloads.

import { h } from "dom.js";
import { redraw, route } from "state.js";
import { forTab } from "storage.js";

const drafts = new Map(JSON.parse(forTab.get("drafts") ?? "[]"));

function store(key, values) {
  if (Object.keys(values).length) drafts.set(key, values);
  else drafts.delete(key);
  forTab.set("drafts", JSON.stringify([...drafts]));
  redraw();
}

/** The draft called `name`, such as `answer gate-1f`, in a project and goal: those on screen unless given. */
export function draftOf(name, { project, goal } = route) {
  const key = [project, goal, name].join(" ");
  const draft = {
    key,
    get values() {
      return drafts.get(key) ?? {};
    },
    set: (values) => store(key, { ...draft.values, ...values }),
    clear: () => store(key, {}),
  };
  return draft;
}

/** The attributes that tie a control to one value of a draft. `value` is what it shows until it is edited. */
function tied(draft, name, label, { value = "", ...attributes } = {}) {
  const oninput = ({ target }) => draft.set({ [name]: target.value });
  const key = `${draft.key} ${name}`;
  return { key, name, "data-focus": key, "aria-label": label, value: draft.values[name] ?? value, oninput, ...attributes };
}

export const input = (draft, name, label, attributes) => h("input", { placeholder: label, autocomplete: "off", ...tied(draft, name, label, attributes) });

export const textarea = (draft, name, label, attributes) => h("textarea", { placeholder: label, rows: 3, ...tied(draft, name, label, attributes) });

/** `options` are [value, text] pairs. */
export const select = (draft, name, label, options, attributes) =>
  h("select", tied(draft, name, label, attributes), options.map(([value, text]) => h("option", { key: value, value }, text)));

export function checkbox(draft, name, label, checked = false) {
  const oninput = ({ target }) => draft.set({ [name]: target.checked });
  return h("label.switch", h("input", { type: "checkbox", name, "data-focus": `${draft.key} ${name}`, checked: draft.values[name] ?? checked, oninput }), label);
}

/** A form whose buttons submit it, as does Ctrl+Enter. `act` gets the pressed button's value. */
export function form(selector, attributes, act, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    act(event.submitter?.value);
  };
  const onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.currentTarget.querySelector("button:not([type=button])")?.click();
  };
  return h(`form${selector}`, { onsubmit, onkeydown, ...attributes }, children);
}

/** First in a form of decisions: Enter in its text field must not pick one. */
export const noDefault = () => h("button", { disabled: true, hidden: true });
