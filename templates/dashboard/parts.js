// The pieces that several views are made of.

import { Failure, LOADING, recorded } from "api.js";
import { h } from "dom.js";
import { link, remember, route, ui } from "state.js";
import { ago, clock, dollars, number, t, term } from "words.js";

const ICONS = {
  check: "M5 12.5l4.5 4.5L19 7.5",
  close: "M6 6l12 12M18 6L6 18",
  menu: "M4 7h16M4 12h16M4 17h16",
  more: "M5 12h.5M12 12h.5M19 12h.5",
  inbox: "M4 13l2.5-8h11l2.5 8v6H4zM4 13h5l1 2.5h4l1-2.5h5",
  review: "M7 8v8M7 4a2 2 0 100 4 2 2 0 000-4zM7 16a2 2 0 100 4 2 2 0 000-4zM17 16a2 2 0 100 4 2 2 0 000-4zM17 16V9a3 3 0 00-3-3h-2",
  alert: "M12 4l9 16H3zM12 10v4M12 17v.2",
  clock: "M12 4a8 8 0 100 16 8 8 0 000-16zM12 8v4l3 2",
  lock: "M6 11h12v9H6zM8.5 11V8a3.5 3.5 0 017 0v3",
};
export const icon = (name) => h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: ICONS[name] }));

const TONES = {
  good: "active eligible done ready approved positive added validated_progress validated_completion operator_gate_approved",
  warn: "operator_gate waiting throttled focus_wait paused mixed gate operator_gate_deferred stale",
  bad: "blocked blocked_health rejected negative removed expired P0 operator_gate_rejected validation_failed host_failure repair_required",
};
export const tone = (name) => Object.keys(TONES).find((each) => TONES[each].split(" ").includes(name)) ?? "plain";
export const badge = (name, text = term(name)) => h("span.badge", { class: tone(name) }, text);

export const short = (revision) => revision?.slice(0, 8);
export const heading = (text, count) => h("h2", text, count != null && h("span.count", number(count)));

export function when(time) {
  const now = recorded ? new Date(recorded.time) : Date.now();
  return time && h("time", { datetime: time, title: clock(time) }, ago(time, now));
}

export function avatar(name) {
  const hue = [...name].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0) * 47) % 360, 0);
  const initials = [...name][0].toUpperCase() + (name.match(/\D(\d)$/)?.[1] ?? ""); // agent-1 and agent-2 differ
  return h("span.avatar", { style: { "--hue": hue }, "aria-hidden": "true" }, initials);
}
export const person = (name) => h("span.person", avatar(name), name);

/** A link to a todo's panel. A saved page has no panels. */
export function todoLink(todo, text = todo.title, project = route.project) {
  const view = route.goal ? route : { project, goal: todo.goal_id };
  return recorded ? h("span", text) : h("a", { href: link({ ...view, todo: todo.todo_id }), draggable: "false" }, text);
}

/** Text in which `backticks` mark a command. */
export const prose = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", part) : part));

export const empty = (title, help, name = "inbox") => h("div.empty", icon(name), h("strong", title), help && h("p", prose(help)));

/** A sentence that the server wrote, in the reader's language. */
export const sentenceOf = (text) => prose(t(text));

/** A command to paste. */
export function command(text) {
  const copy = () => navigator.clipboard.writeText(text).then(() => remember({ copied: text }));
  return h("div.command", h("code", text), h("button.quiet", { type: "button", onclick: copy }, ui.local.copied === text ? t("Copied") : t("Copy")));
}

export const explained = (error, subject) => [
  h("strong", subject && `${subject}: `, sentenceOf(error.message)),
  error.command ? command(error.command) : error.hint && h("p", sentenceOf(error.hint)),
];

export const problem = (error, subject) => h("div.problem", { role: "alert" }, icon("alert"), h("div", explained(error, subject)));

/** Draw a part that reads. A failure is shown as one, and never as an empty list. */
export function guarded(draw, subject) {
  try {
    return draw();
  } catch (error) {
    if (error === LOADING) return h("div.skeleton", { role: "status", "aria-label": t("Loading") });
    if (!(error instanceof Failure)) reportError(error);
    return problem(error, subject);
  }
}

export const warnings = (answer) => answer.warnings?.map((message) => problem({ message }));

/** How many rows a list asks for; `more` raises it. A view with several lists names each. */
export const limit = (page, list = "") => page * (ui.local[`pages ${list}`] ?? 1);

export function more(shown, total, list = "") {
  const next = () => remember({ [`pages ${list}`]: limit(2, list) });
  return shown < total && h("p.more", t("{0} of {1}", shown, total), !recorded && h("button.quiet", { onclick: next }, t("Show more")));
}

const [LONG_TEXT, MANY_LINES] = [700, 10];

/** The whole of `text`, or of what is `drawn` from it. If it is long, it is folded, with a button for the rest. */
export function whole(name, text, drawn = h("p.text", text)) {
  if (!text) return null;
  const long = text.length > LONG_TEXT || text.split("\n").length > MANY_LINES;
  const open = Boolean(ui.local[`unfolded ${name}`]);
  const show = (wanted) => remember({ [`unfolded ${name}`]: wanted });
  return h("div.whole", { key: `whole ${name}` },
    h("div", { class: long && !open && "folded", onfocusin: () => show(true) }, drawn),
    long && h("button.quiet", { type: "button", "aria-expanded": String(open), onclick: () => show(!open) }, open ? t("Show less") : t("Show the rest")));
}

function meter(label, value, most, say, kind = value >= most ? "warn" : "accent") {
  const filled = h("i", { class: kind, style: { width: `${Math.min(100, (100 * value) / (most || 1))}%` } });
  return h("div.meter", h("p.muted", label), h("p", h("strong", say(value)), h("span.muted", ` / ${say(most)}`)), h("div.bar", filled));
}

export function progress({ todo_counts: counts }) {
  const all = counts.open + counts.blocked + counts.deferred + counts.done;
  return meter(t("Todos done"), counts.done, all, number, "good");
}

function money(quota) {
  const label = t("Cost in {0}", quota.window);
  const figure = quota.allowed_usd == null
    ? h("div.meter", h("p.muted", label), h("p", h("strong", dollars(quota.spent_usd))))
    : meter(label, quota.spent_usd, quota.allowed_usd, dollars);
  return h("div.meter", figure.children,
    quota.estimated_usd > 0 && h("p.muted", t("{0} estimated", dollars(quota.estimated_usd))),
    quota.reserved_usd > 0 && h("p.muted", t("{0} reserved", dollars(quota.reserved_usd))));
}

export const spending = (quota) => [
  (quota.allowed_usd != null || quota.spent_usd > 0 || quota.reserved_usd > 0) && money(quota),
  meter(t("Slots in {0}", quota.window), quota.spent_slots, quota.allowed_slots, number),
];

export const goalState = (goal) => (goal.terminal && goal.status === "active" ? "finished" : goal.status);

/** A value from a record, as text. */
export function spelt(value) {
  if (value == null || value.length === 0) return "∅";
  if (Array.isArray(value)) return value.map(spelt).join(", ");
  if (/^[0-9a-f]{40}$/.test(value)) return short(String(value));
  return typeof value === "object" ? Object.values(value).map(spelt).join(" · ") : String(value);
}

export const change = (name, before, after) => h("li.change", h("code", name), before != null && [h("del", spelt(before)), "→"], h("ins", spelt(after)));

/** A form whose buttons submit it: `act` gets the pressed button's value and the fields. */
export function form(selector, attributes, act, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    act(event.submitter?.value, Object.fromEntries(new FormData(event.target)), event.target);
  };
  return h(`form${selector}`, { ...attributes, onsubmit }, children);
}

export const field = (name, label, attributes) => h("input", { name, "aria-label": label, placeholder: label, autocomplete: "off", ...attributes });

/** For a form of decisions: Enter in its text field must not pick one. */
export const noDefault = () => h("button", { disabled: true, hidden: true });
