// The pieces that several views are made of.

import { Failure, LOADING, peek, recorded, titles } from "api.js";
import { h } from "dom.js";
import { apart, ID, named, prose, sentenceOf, worded } from "sentences.js";
import { link, remember, ui } from "state.js";
import { ago, clock, dollars, number, preferences, t, term, translated } from "words.js";

export { named, prose, reworded, sentenceOf, todoLink } from "sentences.js";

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

/** A saved page gives the time itself, since "2m ago" would stay that way for ever. */
export function when(time) {
  return time && h("time", { datetime: time, title: clock(time) }, recorded ? clock(time, { dateStyle: "medium", timeStyle: "short" }) : ago(time, Date.now()));
}

export function avatar(name) {
  const hue = [...name].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0) * 47) % 360, 0);
  const initials = [...name][0].toUpperCase() + (name.match(/\D(\d)$/)?.[1] ?? ""); // agent-1 and agent-2 differ
  return h("span.avatar", { style: { "--hue": hue }, "aria-hidden": "true" }, initials);
}
export const person = (name) => h("span.person", avatar(name), name);

export const titleOf = (id) => titles.get(id)?.title;

/** The first line of a card that may be of any project: what it is, where it is from, and who made it when. */
export function origin(project, goal, label, author, time) {
  const place = goal ? h("a.muted", { href: link({ project, goal }) }, `${project} / ${goal}`) : h("span.muted", project);
  return h("div.row.small", { key: "origin" }, label, place, h("span.end.row.muted", author && person(author), when(time)));
}

export const empty = (title, help, name = "inbox") => h("div.empty", icon(name), h("strong", title), help && h("p", prose(help)));

export function copyButton(text, label = t("Copy")) {
  const copy = () => navigator.clipboard.writeText(text).then(() => remember({ copied: text }));
  return h("button.quiet", { type: "button", onclick: copy }, ui.local.copied === text ? t("Copied") : label);
}

/** A command to paste. */
export const command = (text) => h("div.command", h("code", text), copyButton(text));

/** The command as it works from any folder. */
export function inProject(project, text) {
  const name = peek("projects")?.projects.find((each) => each.name === project)?.listed_as;
  return name ? text.replace("loopx ", () => `loopx --project ${/^[\w./-]+$/.test(name) ? `@${name}` : shellWord(`@${name}`)} `) : text;
}

export const shellWord = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

export function explained(error, subject) {
  const [message, hint, advice] = worded(error);
  return [
    h("strong", subject && `${subject}: `, sentenceOf(message)),
    error.command ? command(error.command) : hint && h("p", sentenceOf(hint)),
    !error.command && forATerminal(advice),
  ];
}

const forATerminal = (advice) => advice && h("details.small", h("summary", t("In a terminal")), h("p", { lang: "en" }, prose(advice)));

export function warning(text) {
  const [news, advice] = apart(text);
  return [h("p.small", sentenceOf(news)), forATerminal(advice)];
}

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

/** The one way to cut anything short: `brief`, with a button that shows `full` in its place. */
export function unfolding(name, brief, full, label = t("Show the rest")) {
  const open = Boolean(ui.local[`unfolded ${name}`]);
  const toggle = () => remember({ [`unfolded ${name}`]: !open });
  return h("div.whole", { key: `whole ${name}` },
    h("div", open ? full : brief),
    h("button.quiet", { type: "button", "aria-expanded": String(open), onclick: toggle }, open ? t("Show less") : label));
}

/** The whole of `text`, or of what is `drawn` from it. If it is long, it is folded. */
export function whole(name, text, drawn = h("p.text", text)) {
  if (!text) return null;
  if (text.length <= LONG_TEXT && text.split("\n").length <= MANY_LINES) return drawn;
  const onfocusin = () => remember({ [`unfolded ${name}`]: true }); // the keyboard has reached a link in it
  return unfolding(name, h("div.folded", { onfocusin }, drawn), h("div", drawn));
}

const [SHORT_VALUE, CONTEXT] = [160, 50];

/** A value, to be told from `other`. Of a long one, the part that differs is shown and marked. */
export function contrasted(name, value, other) {
  const [text, rival] = [value, other].map(spelt);
  if (text.length <= SHORT_VALUE) return h("div.text", text.split(ID).map((piece, at) => (at % 2 ? named(piece) : piece)));
  const [ours, theirs] = [[...text], [...rival]];
  let [start, end] = [0, 0];
  while (start < ours.length && ours[start] === theirs[start]) start += 1;
  while (end < Math.min(ours.length, theirs.length) - start && ours.at(-1 - end) === theirs.at(-1 - end)) end += 1;
  const [before, differing, after] = [ours.slice(0, start), ours.slice(start, ours.length - end), ours.slice(ours.length - end)];
  const marked = (part) => (start || end ? h("mark", part) : part);
  const first = (letters, most) => letters.slice(0, most).join("") + (letters.length > most ? "…" : "");
  const brief = [start > CONTEXT && "…", before.slice(-CONTEXT).join(""), marked(first(differing, SHORT_VALUE)), differing.length <= SHORT_VALUE && first(after, CONTEXT)];
  return unfolding(name, h("div.text", brief), h("div.text", before.join(""), marked(differing.join("")), after.join("")));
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
    quota.estimated_usd > 0 && h("p.muted", t("{0} of it estimated", dollars(quota.estimated_usd))),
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
  if (typeof value === "string" && /^[0-9a-f]{40}$/.test(value)) return short(value);
  return typeof value === "object" ? Object.values(value).map(spelt).join(" · ") : String(value);
}

/** A field by the name that the state gives it, or in Chinese if there is a word for it. */
export const fieldName = (name) => h("code", preferences.language !== "en" && /[^ -~]/.test(term(name)) ? term(name) : name);

const TRANSLATED_VALUES = { status: (name) => (preferences.language === "en" ? name : term(name)), reason: translated };

/** One field's change. Of a list, it shows the items that went and came. */
export function change(field, before, after, name = "") {
  const only = (items, others) => items.filter((item) => !others.some((other) => spelt(other) === spelt(item)));
  const lists = Array.isArray(before) && Array.isArray(after);
  const [went, came] = lists ? [only(before, after), only(after, before)] : [before, after];
  const [old, fresh] = lists && !went.length && !came.length ? [before, after] : [went, came];
  const said = (value) => (typeof value === "string" && TRANSLATED_VALUES[field]?.(value)) || value;
  const lost = old != null && (!lists || old.length > 0);
  return h("li.change", fieldName(field),
    lost ? [h("del", contrasted(`${name} ${field} before`, said(old), said(fresh))), "→"] : lists && "+",
    h("ins", contrasted(`${name} ${field} after`, said(fresh), said(old))));
}
