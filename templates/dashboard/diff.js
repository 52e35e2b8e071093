// A highlighted diff, with comments on its lines.

import { call, peek } from "api.js";
import { h, memo } from "dom.js";
import { textarea } from "drafts.js";
import * as part from "parts.js";
import { focusOn, redraw, remember, ui } from "state.js";
import { number, preferences, t } from "words.js";

const LINES = 6000;
const CHUNK = 50;
const LONG = 500; // past this, a chunk is laid out only once it is in sight, which can move what is below it
const MARKS = { "+": "added", "-": "removed", " ": "same" };

/**
 * The work as the reader first opened it, which no later change replaces unasked. `subject` aims `work diff`.
 * Returns {answer, error, stale, work, reopen, showAll}. `work` follows its status, for as long as it is that commit.
 */
export function reading(subject) {
  const name = `reading ${JSON.stringify(subject)}`;
  const opened = (ui.local[name] ??= {});
  const load = async (limit) => {
    opened.asked = true;
    try {
      const answer = await call("GET", "dashboard diff", { ...subject, limit });
      if (!opened.answer || opened.answer.commit === answer.commit) opened.answer = answer;
    } catch (error) {
      opened.error = error;
    }
    redraw();
  };
  if (!opened.asked) load(LINES);
  const { answer, error } = opened;
  const now = answer && peek("dashboard work", { ...subject, commit: answer.commit }, { every: 2000 });
  const stale = Boolean(now?.stale);
  return { answer, error, stale, work: (!stale && now?.work) || answer?.work, reopen: () => remember({ [name]: null }), showAll: () => load(0) };
}

/** The comments in a draft, as [place, text]. A place is `path:line`. */
export const lineComments = (draft) => Object.entries(draft.values).filter(([name, text]) => name !== "comment" && text?.trim());

/** All that the reader has written, in the words that `work revise --at-line` uses. */
export const allComments = (draft) => [draft.values.comment?.trim(), ...lineComments(draft).map(([place, text]) => `At ${place}: ${text.trim()}`)].filter(Boolean).join("\n\n");

export const size = (file) => (file.added == null
  ? h("span.small.muted", t("Binary"))
  : h("span.size", h("span.good", `+${number(file.added)}`), " ", h("span.bad", `−${number(file.removed)}`)));

/** Every file of a `reading`. With a `draft`, a line's number opens a comment on it. */
export function files({ answer, showAll }, draft) {
  if (!answer.files.length) return h("p.muted", t("No file changed."));
  return answer.files.map((file) => {
    const fold = `folded ${answer.commit} ${file.path}`;
    const open = !ui.local[fold];
    return h("article.file", { key: file.path, "data-path": file.path },
      h("div.file-name",
        h("button.quiet", { type: "button", "aria-expanded": String(open), onclick: () => remember({ [fold]: open }) }, h("span.chevron"), file.path),
        answer.work?.flagged.includes(file.path) && part.badge("stale", t("Test or build file")),
        file.notes.map((note) => h("span.small.muted", noteText(note))), h("span.end", size(file))),
      open && (file.hunks
        ? h("div.lines", { class: answer.line_count > LONG && "long", onclick: draft && ((event) => comment(event, draft)), onkeydown: step }, file.hunks.map((hunk, at) => hunkOf(file, hunk, at === 0, draft)))
        : h("p.more", t("The diff has {0} lines in all.", answer.line_count), h("button.quiet", { type: "button", onclick: showAll }, t("Show them all")))));
  });
}

function noteText(note) {
  const usual = { "new file mode 100644": t("New file"), "deleted file mode 100644": t("Deleted") };
  return usual[note] ?? (note.startsWith("rename from ") ? t("Renamed from {0}", note.slice("rename from ".length)) : note);
}

const placeOf = (file, [mark, old, fresh]) => (mark === "-" ? `${file.path}:${old} (removed line)` : `${file.path}:${fresh}`);

function hunkOf(file, hunk, isFirst, draft) {
  const chunks = memo(hunk, [], () => Object.values(Object.groupBy(hunk.lines, (_, at) => Math.floor(at / CHUNK))));
  const open = Object.entries(draft?.values ?? {}).filter(([place, text]) => text != null && place.startsWith(`${file.path}:`));
  return [
    h("p.hunk", hunk.heading),
    chunks.map((lines, at) => {
      const own = open.filter(([place]) => lines.some((line) => placeOf(file, line) === place));
      return memo(lines, [JSON.stringify(own), preferences.language, draft?.key], () =>
        h("div.chunk", { style: { "--lines": lines.length } }, lines.map((line, row) => lineOf(file, line, isFirst && at + row === 0, draft))));
    }),
  ];
}

function lineOf(file, line, isFirst, draft) {
  const [mark, old, fresh, spans] = line;
  const place = placeOf(file, line);
  const numbers = { "data-old": old, "data-new": fresh };
  const label = mark === "-" ? t("Comment on removed line {0}", old) : t("Comment on line {0}", fresh);
  return [
    h("div.code", { class: MARKS[mark], key: place },
      // Tab stops at a file's first line, and the arrow keys go on from there.
      draft ? h("button.at", { ...numbers, type: "button", "data-place": place, tabindex: isFirst ? 0 : -1, "aria-label": label }) : h("span.at", numbers),
      h("span.words", spans.map((span) => (typeof span === "string" ? span : h("i", { class: span[0] }, span[1]))))),
    draft?.values[place] != null && commentBox(draft, place, label),
  ];
}

function comment({ target }, draft) {
  const place = target.dataset.place;
  if (!place) return;
  draft.set({ [place]: draft.values[place] ?? "" });
  focusOn(`textarea[name="${CSS.escape(place)}"]`);
}

function commentBox(draft, place, label) {
  const leave = () => focusOn(`[data-place="${CSS.escape(place)}"]`);
  const remove = () => leave(draft.set({ [place]: undefined }));
  const onkeydown = ({ key }) => key === "Escape" && (draft.values[place] ? leave() : remove());
  return h("div.remark", { key: `remark ${place}` }, textarea(draft, place, label, { onkeydown }), h("button.quiet", { type: "button", onclick: remove }, t("Remove")));
}

function step(event) {
  const by = { ArrowDown: 1, ArrowUp: -1, PageDown: 20, PageUp: -20 }[event.key];
  if (!by || !event.target.dataset.place) return;
  event.preventDefault();
  const all = [...event.currentTarget.querySelectorAll("[data-place]")];
  all[Math.max(0, Math.min(all.length - 1, all.indexOf(event.target) + by))].focus();
}
