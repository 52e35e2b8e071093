// Proposals to accept or reject, and conflicts to settle, in every project.

import { mayWrite, peek, read, write } from "api.js";
import { h } from "dom.js";
import * as part from "parts.js";
import { t } from "words.js";

const PAGE = 20;

export function reviewView() {
  const projects = read("projects").projects.map((each) => each.name);
  const section = (title, operation, cards, none) => {
    const args = (project) => ({ project, limit: part.limit(PAGE) });
    const clear = projects.every((project) => peek(operation, args(project))?.matched_count === 0);
    return h("section.stack.narrow", h("h2", title), clear && none,
      projects.map((project) => part.guarded(() => cards(project, read(operation, args(project))), project)));
  };
  return [
    h("header.title", h("h1", t("Review")), h("p.muted", t("Changes that wait for your word"))),
    section(t("Proposals"), "proposal list", proposals, part.empty(t("No proposals"), t("A write with `--propose NAME` waits here for review."), "review")),
    section(t("Conflicts"), "conflict list", conflicts, part.empty(t("No conflicts"), t("When two clones change the same field, both values are kept here."), "check")),
  ];
}

const proposals = (project, answer) => [];

const conflicts = (project, answer) => [
  answer.conflicts.map((each) => conflictCard(project, each, answer.revision)),
  part.more(answer.conflicts.length, answer.matched_count),
];

function conflictCard(project, conflict, revision) {
  const side = (take) => {
    const settle = () => write("conflict resolve", { project, conflict_id: conflict.conflict_id, take, if_revision: revision }, t("Settled"));
    return h("div.side", { "data-side": take },
      h("p.row.small.muted", part.person(conflict[`${take}_by`] ?? take), conflict.stands === take && part.badge("in_force")),
      h("p.text", part.spelt(conflict[take])),
      mayWrite() && h("button", { onclick: settle }, t("Keep this")));
  };
  const subject = conflict.todo_id ? part.todoLink(conflict, conflict.todo_id, project) : conflict.path;
  return h("article.card", { key: `${project} ${conflict.conflict_id}` },
    h("div.row.small", conflict.holds_work && part.badge("blocked", t("Holds work")), h("span.muted", [project, conflict.goal_id].filter(Boolean).join(" / "))),
    h("h3", subject, " ", h("code", conflict.field)),
    conflict.cause && h("p.muted", conflict.cause),
    h("div.settings", side("ours"), side("theirs")));
}
