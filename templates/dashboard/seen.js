// What the reader has seen of a record. A write carries this, so that it never acts on what they have not read.

import { h } from "dom.js";
import { icon } from "parts.js";
import { redraw, route } from "state.js";
import { t } from "words.js";
import { beingWritten, shownWrites } from "writes.js";

const sights = new Map();
const lists = new Map();

addEventListener("navigated", () => {
  sights.clear();
  lists.clear();
});
document.addEventListener("visibilitychange", () => document.hidden && redraw(lists.clear()));

/**
 * Note what is drawn of some records, and return what the reader saw of them first. Pass that to `write` as `saw`.
 *
 * `shown` is {ID_OR_PATH: {field: value}}, with the records' own field names. The server refuses the write if one of
 * those fields has changed since `revision`, other than by this page. It minds no other change. No fields means all.
 * With a `draft`, what was seen lasts as long as what is typed does, through other views and reloads.
 */
export function seen(name, revision, shown, { project = route.project, draft } = {}) {
  const key = [project, route.at, name].join(" ");
  const { saw: kept, ...typed } = draft?.values ?? {};
  const begun = Object.values(typed).some(Boolean);
  if (!sights.has(key)) sights.set(key, begun && kept ? { ...sight(kept.revision, kept.shown), since: 0 } : sight(revision, shown));
  const saw = sights.get(key);
  if (Object.keys(shown).some(beingWritten) && !saw.refused) saw.shown = shown; // the reader's own change is no news to them
  if (begun && !kept) draft.set({ saw: { revision: saw.revision, shown: saw.shown } });
  saw.changed = saw.refused || JSON.stringify(shown) !== JSON.stringify(saw.shown);
  saw.accept = () => {
    if (draft?.values.saw) draft.set({ saw: null });
    redraw(sights.delete(key));
  };
  return saw;
}

/** The same, for an act that has a start of its own, such as a drag. */
export const sight = (revision, shown) => ({ revision, shown, since: shownWrites(), refused: false });

/** Says that the record changed under the reader. Writes are refused until they have taken note. */
export const changedNote = (saw, ...details) =>
  saw.changed && h("div.banner.warn", { key: "changed", role: "status" }, icon("alert"),
    h("div.grow", h("strong", t("This changed while you were reading it.")), details),
    h("button.slim", { type: "button", onclick: saw.accept }, t("I have read it")));

/**
 * A list of things to decide, as [{item, gone}]. Until the reader leaves the view, each keeps its place, even once it
 * is gone, and new ones come last. Draw one that is gone with `keepHeight`, and say what became of it.
 */
export function lingering(name, items, keyOf) {
  const known = lists.get(name) ?? lists.set(name, new Map()).get(name);
  for (const entry of known.values()) entry.gone = true;
  for (const item of items) known.set(keyOf(item), { item, gone: false });
  return [...known.values()];
}

/** Let go of what is gone from that list. */
export const tidy = (name) => lists.delete(name);

export const tidyButton = (name, listed) =>
  listed.some((entry) => entry.gone) && h("button.quiet", { onclick: () => redraw(tidy(name)) }, t("Clear what is finished"));
