// What a goal keeps for later briefs: lessons and decisions.

import { mayAct, read } from "api.js";
import { h } from "dom.js";
import { draftOf, form, input, select, textarea } from "drafts.js";
import * as part from "parts.js";
import { register } from "registry.js";
import { lingering } from "seen.js";
import { remember, route, thisGoal, ui } from "state.js";
import { rollBack } from "undo.js";
import { t, term } from "words.js";
import { write } from "writes.js";

const PAGE = 30;

register({ name: "lessons", title: () => t("Lessons"), scope: "goal", order: 80, draw: lessonsView });

function lessonsView() {
  const status = ui.local.status ?? "active";
  const filter = (each) => h("button.quiet", { "aria-pressed": String(status === each), onclick: () => remember({ status: each }) }, each === "active" ? t("In use") : t("Retired"));
  return h("div.stack.narrow",
    mayAct() && adder(),
    h("div.row.spread", h("p.muted", t("Agents get these in their briefs, a person's first.")), h("div.segments", { role: "group", "aria-label": t("Lessons") }, ["active", "retired"].map(filter))),
    part.guarded(() => list(status)));
}

function list(status) {
  const { lessons, matched_count } = read("lesson list", { ...thisGoal(), status, limit: part.limit(PAGE) });
  const listed = lingering(`lessons ${status} ${route.at}`, lessons, (lesson) => lesson.lesson_id);
  if (!listed.length) return part.empty(t("No lessons here"));
  return [h("ul.stack", { key: status, steady: true }, listed.map(card)), part.more(lessons.length, matched_count)];
}

function change(operation, args, about, done, draft) {
  const { project, goal } = route;
  write(operation, { project, goal_id: goal, ...args }, { about, done, draft, undo: (answer) => rollBack(project, about, answer) });
}

function adder() {
  const draft = draftOf("new lesson");
  const add = () => {
    const { text, kind, paths = "" } = draft.values;
    change("remember", { text, kind, paths: paths.split(",").map((each) => each.trim()).filter(Boolean) }, text, t("Remembered"), draft);
  };
  return form(".card.stack", { key: "adder" }, add,
    textarea(draft, "text", t("What later turns should know"), { required: true, rows: 2 }),
    h("div.row",
      select(draft, "kind", t("Kind"), ["lesson", "decision"].map((kind) => [kind, term(kind)]), { value: "lesson" }),
      input(draft, "paths", t("Files that it is about, with commas (optional)"), { class: "grow" }),
      h("button.primary", t("Remember"))));
}

function card({ item: lesson, gone }) {
  const retire = () => change("lesson retire", { lesson_id: lesson.lesson_id }, lesson.text, t("Retired"));
  return h("li.card.stack.lesson", { key: lesson.lesson_id, class: gone && "gone", keepHeight: gone, "data-focus": lesson.lesson_id, tabindex: -1 },
    h("div.row.small",
      part.badge(lesson.kind), lesson.by && part.person(lesson.by), lesson.agent_id && part.badge("agent"), h("span.muted", part.when(lesson.created_at)),
      gone ? h("span.end", part.badge("gone", t("No longer here"))) : mayAct() && lesson.status === "active" && h("button.slim.end", { onclick: retire }, t("Retire"))),
    part.whole(lesson.lesson_id, lesson.text),
    h("p.row.small.muted", lesson.paths.map((path) => h("code", path)), lesson.todo_id && part.named(lesson.todo_id), lesson.reason));
}
