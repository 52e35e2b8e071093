// Proposals to accept or reject, and conflicts to settle, in every project.

import { mayWrite, peek, read } from "api.js";
import { h } from "dom.js";
import * as part from "parts.js";
import { register } from "registry.js";
import { sentence, t } from "words.js";
import { write as queue } from "writes.js";

const write = (operation, args, done) => queue(operation, args, { about: operation, done });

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

const proposals = (project, answer) => [
  answer.proposals.map(({ name }) => h("article.card", { key: `${project} ${name}`, "data-proposal": name }, part.guarded(() => proposal(project, name), name))),
  part.more(answer.proposals.length, answer.matched_count),
];

function proposal(project, name) {
  const { proposal: card, changes, conflicts, matched_count } = read("proposal diff", { project, name, limit: part.limit(PAGE) });
  // `head` ties the acceptance to the changes on screen.
  const accept = () => write("proposal accept", { project, name, head: card.head }, t("Accepted"));
  const reject = () => write("proposal reject", { project, name }, t("Rejected. The state is as it was."));
  const entry = (each) => h("li", h("p", sentence(each.summary)),
    h("ul.row.small", each.fields.map(({ field, before, after }) => part.change(field, before, after))));
  return [
    h("div.row", h("h3", name), h("span.small.muted", project), h("span.end.row.small.muted", part.person(card.proposed_by), part.when(card.updated_at))),
    changes.length > 0 && h("ul.diff", changes.map(entry)),
    part.more(changes.length, matched_count),
    conflicts.map((each) => part.problem({ message: t("The state has also changed {0} of {1}.", each.field, each.path), hint: each.cause })),
    mayWrite() && h("div.row", h("button.primary", { onclick: accept, disabled: conflicts.length > 0 }, t("Accept")), h("button", { onclick: reject }, t("Reject"))),
  ];
}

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

register({ name: "review", title: () => t("Review"), scope: "top", icon: "review", order: 20, draw: reviewView });
