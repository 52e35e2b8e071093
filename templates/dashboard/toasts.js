// The outcome of each act. A toast names its subject, and expires.

import { h } from "dom.js";
import * as part from "parts.js";
import { redraw } from "state.js";
import { t } from "words.js";

const [BRIEF_MS, LONG_MS] = [8000, 30_000];
const MOST = matchMedia("(max-width: 760px)").matches ? 1 : 4; // of those that only report success
const toasts = new Map();
let count = 0;

/**
 * Show a toast, or replace the one with that `id`, and return its id.
 * It has `about`, and `text` or `error`. It may have a write's `answer`, and `actions` as [label, function] pairs.
 * One that `stays` holds something that is nowhere else, so only the reader dismisses it.
 */
export function toast(content, id = ++count) {
  clearTimeout(toasts.get(id)?.timer);
  const lasts = content.error || content.answer?.warnings?.length ? LONG_MS : BRIEF_MS;
  toasts.set(id, { ...content, timer: content.stays ? null : setTimeout(expire, lasts, id) });
  const passing = [...toasts].filter(([, each]) => !each.stays && !each.error);
  for (const [old] of passing.slice(0, -MOST)) toasts.delete(old);
  redraw();
  return id;
}

export const dismiss = (id) => redraw(toasts.delete(id));

function expire(id) {
  const inUse = document.querySelector(`[data-toast="${id}"]`)?.matches(matchMedia("(hover)").matches ? ":hover, :focus-within" : ":focus-within");
  if (inUse) toast(toasts.get(id), id);
  else dismiss(id);
}

export const toastList = () => h("div.notices", { role: "status", steady: true }, [...toasts].map(([id, content]) => drawn(id, content)));

function drawn(id, { about, text, error, answer, actions = [], waiting }) {
  const action = ([label, act]) => h("button.slim", { key: label, onclick: () => act(dismiss(id)) }, label);
  return h("div.toast", { key: id, "data-toast": id, class: error ? "bad" : waiting ? "waiting" : "good" },
    part.icon(error ? "alert" : waiting ? "clock" : "check"),
    h("div.grow",
      h("p.row.small.muted", h("span.clip", { title: about }, about), answer && proof(answer)),
      error ? part.explained(error) : h("strong", part.prose(text)),
      answer?.warnings?.map(part.warning)),
    actions.map(action),
    !waiting && h("button.quiet", { key: "dismiss", "aria-label": t("Dismiss"), onclick: () => dismiss(id) }, part.icon("close")));
}

function proof({ changed, replayed, revision }) {
  if (changed === false && !replayed) return h("span.end", t("Nothing changed."));
  return revision && h("span.end", t("Commit"), " ", h("code", { title: revision }, part.short(revision)));
}
