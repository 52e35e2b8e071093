// What the server says, as the page says it: in the reader's language, with titles for ids, and with no advice about flags.

import { recorded, titles } from "api.js";
import { h } from "dom.js";
import { link, route } from "state.js";
import { sentence, t, term, translated } from "words.js";

export const ID = /\b((?:todo|gate)-[0-9a-z]{12})\b/;
const NAMED = new RegExp(`(?:\\b(?:todo|gate) )?${ID.source}( “[^”]*”|: .*)?`, "gs");
const FOR_A_TERMINAL = /(^|\s|`)(--[a-z]|loopx )/;

/** Text in which `backticks` mark a command. */
export const prose = (text, plain = (piece) => piece) => text.split("`").map((piece, at) => (at % 2 ? h("code", piece) : plain(piece)));

/** A link to a todo's panel. A saved page has no panels. */
export function todoLink(todo, text = todo.title, project = route.project) {
  const view = route.goal ? route : { project, goal: todo.goal_id };
  return recorded ? h("span", text) : h("a", { href: link({ ...view, todo: todo.todo_id }), draggable: "false" }, text);
}

/** A todo or gate by its title, if a response has given one. */
export function named(id) {
  const known = titles.get(id);
  if (!known) return h("span.id", id);
  return h("q", id.startsWith("todo-") ? todoLink({ todo_id: id, goal_id: known.goal_id }, known.title, known.project) : known.title);
}

export function sentenceOf(text) {
  const once = withoutLastTitle(reworded(text)).split("`").map((piece, at) => (at % 2 ? piece : piece.replace(NAMED, withoutTitle))).join("`");
  const said = translated(once);
  return prose(said !== once || ID.exec(said)?.index === 0 ? said : sentence(said), (piece) => piece.split(ID).map((each, at) => (at % 2 ? named(each) : each)));
}

/** A sentence often gives a title after an id. The id alone will become that title. */
function withoutTitle(mention, id, tail = "") {
  const known = titles.get(id);
  if (!known) return mention;
  const repeats = tail.slice(2).replace(/[”.]$/, "") === known.title;
  return repeats ? id : id + tail;
}

/** As in "Lease ID to a: TITLE". */
function withoutLastTitle(text) {
  const known = titles.get(ID.exec(text)?.[0]);
  return known && text.endsWith(`: ${known.title}`) ? text.slice(0, -known.title.length - 2) : text;
}

const SIGN_OFF = /^Is "(.*?)" done\? No validator can tell; approve to accept it\. (?:No file changed\.|See the work with `loopx work diff [\w-]+`, in the clone where (.+?) ran \S+\.) (\S+) says: ?([^]*)$/;

/** Stored text that was written for a terminal, in the page's own words. */
export function reworded(text) {
  if (/^Accept plan-\S+: /.test(text)) return t("Approve the plan");
  const [, title, person, agent, summary] = SIGN_OFF.exec(text) ?? [];
  if (!agent) return text;
  const report = person ? t("{0}, run by {1}, says: {2}", agent, person, summary) : t("No file changed. {0} says: {1}", agent, summary);
  return [t("Is “{0}” done?", title), t("No validator can tell; approve to accept it."), report].join("\n");
}

/** A warning's [news, advice for a terminal]. The advice starts with the first later sentence that names a command. */
export function apart(text) {
  const sentences = text.split(/(?<=\.) /);
  const start = sentences.findIndex((each, at) => at > 0 && FOR_A_TERMINAL.test(each));
  return start < 0 ? [text] : [sentences.slice(0, start).join(" "), sentences.slice(start).join(" ")];
}

/** The refusals that the page has words of its own for, as [message, hint]. */
const OWN_WORDS = {
  stale_revision: () => [t("Not saved: it changed after you read it."), t("Read it again, and decide on what it says now.")],
  writes_disabled: () => [t("This server is read-only. To do it, paste this in a terminal:")],
  operator_only: () => [t("This link has an agent's rights. To do it, paste this in a terminal:")],
  unauthorized: () => [t("The server was restarted."), t("Open its new link, and try again.")],
  answer_required: () => [t("Choose an option, or type an answer.")],
  rollback_overlap: () => [t("It cannot be undone, because it has been changed again since.")],
  gate: (error) => [error.message, t("Answer the question under Needs you first.")],
  dependency: (error) => [error.message, t("Finish that first, or edit what this one waits for.")],
  claimed: (error) => [error.message, t("Move it to Ready first, or give it to another agent in its editor.")],
  cycle: (error) => [error.message, t("Leave this link out, or drop another one first.")],
};

/** A failure's [message, hint, advice for a terminal]. */
export function worded(error) {
  const own = OWN_WORDS[error.code]?.(error);
  if (own && (error.command || !["writes_disabled", "operator_only"].includes(error.code))) return own;
  const message = error.message.replace(/^(?:--)?([a-z]+(?:[-_][a-z]+)*): /, (_, field) => `${term(field)}: `);
  return FOR_A_TERMINAL.test(error.hint ?? "") && error.code !== "offline" ? [message, null, error.hint] : [message, error.hint];
}
