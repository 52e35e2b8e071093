// Search of a goal's todos, notes, runs, gates and lessons.

import { read } from "api.js";
import { h } from "dom.js";
import { draftOf, input } from "drafts.js";
import * as part from "parts.js";
import { here, thisGoal } from "state.js";
import { t, term } from "words.js";

const PAGE = 20;
const VIEWS = { run: "runs", lesson: "lessons", gate: "channel" };

export const searchText = () => draftOf("search").values.text?.trim();
export const searchBox = () => input(draftOf("search"), "text", t("Search"), { type: "search", class: "search end" });

export function found() {
  const { matches, matched_count } = read("search", { ...thisGoal(), text: searchText(), limit: part.limit(PAGE, "found") });
  if (!matched_count) return part.empty(t("Nothing matches"), t("Todos, notes, runs, questions and lessons were searched."));
  return [h("ul.card.rows.found", { key: searchText(), steady: true }, matches.map(row)), part.more(matches.length, matched_count, "found")];
}

function row(match, at) {
  const title = marked(match.title);
  const isTodo = ["todo", "note"].includes(match.kind);
  return h("li", { key: `${match.kind} ${match.id} ${match.kind === "note" ? at : ""}` },
    h("p.row",
      part.badge("kind", term(match.kind)),
      h("span.grow", isTodo ? part.todoLink({ todo_id: match.id }, title) : h("a", { href: here({ view: VIEWS[match.kind], item: match.kind === "gate" && match.id, todo: null }) }, title)),
      h("span.id", match.id), match.kind !== "note" && part.badge(match.status)),
    match.snippet && match.snippet !== match.title && h("p.small.muted", marked(match.snippet)));
}

function marked(text) {
  const words = searchText().split(/\s+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return text.split(new RegExp(`(${words.join("|")})`, "i")).map((piece, at) => (at % 2 ? h("mark", piece) : piece));
}
