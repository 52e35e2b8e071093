// Proposals to accept or reject, and conflicts to settle, in every project.

import { mayAct, peek, read } from "api.js";
import { fieldChanges, recordName } from "channel.js";
import { h } from "dom.js";
import { acrossProjects, isProposed } from "home.js";
import * as part from "parts.js";
import { register } from "registry.js";
import { changedNote, lingering, seen, tidyButton } from "seen.js";
import { preferences, t } from "words.js";
import { write } from "writes.js";

const PAGE = 20;
const count = () => acrossProjects((home) => home.conflict_count + home.notices.filter(isProposed).length);

register({ name: "review", title: () => t("Review"), scope: "top", icon: "review", order: 20, count, draw: reviewView });

const SECTIONS = [
  {
    name: "proposals",
    operation: "proposal list",
    title: () => t("Proposals"),
    none: () => part.empty(t("No proposals"), t("Changes that an agent may only propose wait here."), "review"),
    idOf: (item) => item.name,
    draw: proposal,
    drawGone: closedProposal,
  },
  {
    name: "conflicts",
    operation: "dashboard conflicts",
    title: () => t("Conflicts"),
    none: () => part.empty(t("No conflicts"), t("When two clones change the same field, both values are kept here."), "check"),
    idOf: (item) => item.conflict_id,
    draw: conflict,
    drawGone: (project, item) => [part.origin(project, item.goal_id, part.badge("gone", t("Settled"))), disputed(project, item)],
  },
];

function reviewView() {
  const projects = read("projects").projects.map((each) => each.name);
  return [h("header.title", h("h1", t("Review")), h("p.muted", t("Changes that wait for your word"))), SECTIONS.map((each) => section(each, projects))];
}

function section({ name, operation, title, none, idOf, draw, drawGone }, projects) {
  const answerOf = (project, get) => get(operation, { project, limit: part.limit(PAGE, name) });
  const answers = projects.map((project) => answerOf(project, peek));
  const waiting = projects.flatMap((project, at) => answers[at]?.[name].map((item) => ({ project, item, revision: answers[at].revision })) ?? []);
  const keyOf = ({ project, item }) => `${project} ${idOf(item)}`;
  const listed = lingering(name, waiting, keyOf);
  const card = ({ item: each, gone }) =>
    h("article.card", { key: keyOf(each), class: gone && "gone", keepHeight: gone, "data-proposal": each.item.name, "data-focus": keyOf(each), tabindex: -1 },
      part.guarded(() => (gone ? drawGone : draw)(each.project, each.item, each.revision)));
  return h("section.stack.narrow", { key: name },
    h("div.row.spread.lead", h("h2", title()), tidyButton(name, listed)),
    h("div.stack", { key: "cards", steady: true }, listed.map(card)),
    part.more(waiting.length, answers.reduce((sum, answer) => sum + (answer?.matched_count ?? 0), 0), name),
    projects.map((project) => part.guarded(() => part.warnings(answerOf(project, read)), project)),
    !listed.length && answers.every(Boolean) && none());
}

function proposal(project, { name }) {
  const { proposal: card, changes, conflicts, untrusted, matched_count, revision } = read("dashboard proposal", { project, name, limit: part.limit(PAGE, name) });
  // A proposal is a branch and no record, so the head that was read ties each decision to it.
  const saw = seen(`proposal ${name}`, revision, { tip: card.head }, { project });
  const trust = part.inProject(project, "loopx trust");
  const accepted = untrusted.length ? t("Accepted. Turns wait until you run `{0}`.", trust) : t("Accepted");
  const accept = () => write("proposal accept", { project, name, head: saw.shown.tip }, { about: name, done: accepted });
  const reject = () => write("proposal reject", { project, name, if_revision: saw.shown.tip }, { about: name, done: t("Rejected. The state is as it was.") });
  const entry = (each) => h("li", { key: each.path },
    h("p", preferences.language === "en" ? part.sentenceOf(each.summary) : recordName(each)), h("div.small", fieldChanges(each, `${name} ${each.path}`)));
  return [
    part.origin(project, null, h("h3", name), card.proposed_by, card.updated_at),
    changedNote(saw),
    changes.length > 0 && h("ul.diff", changes.map(entry)),
    part.more(changes.length, matched_count, name),
    conflicts.map((each) => clash(project, each)),
    untrusted.length > 0 && h("div.banner.warn", { key: "trust" }, part.icon("lock"),
      h("div.stack", h("p", t("It brings commands that this clone has not run. Once it is accepted, turns wait until you trust them in a terminal.")),
        untrusted.map((command) => h("p", h("code", command))), part.command(trust))),
    mayAct() && h("div.row", { key: "buttons" }, h("button.primary", { onclick: accept, disabled: conflicts.length > 0 }, t("Accept")), h("button", { onclick: reject }, t("Reject"))),
  ];
}

function closedProposal(project, { name }) {
  const status = peek("proposal diff", { project, name, limit: 1 })?.proposal.status;
  const outcome = { merged: part.badge("approved", t("Accepted")), rejected: part.badge("rejected") }[status] ?? part.badge("gone", t("No longer waits"));
  return part.origin(project, null, [h("h3", name), outcome]);
}

const disputed = (project, item) => h("h3", item.todo_id ? part.named(item.todo_id) : item.path, " ", part.fieldName(item.field));

const side = (item, take, heading, other, ...rest) =>
  h("div.side", { key: take, "data-side": take }, h("p.row.small.muted", heading), part.contrasted(`${item.conflict_id} ${take}`, item[take], item[other]), rest);

function clash(project, item) {
  return h("div.stack", { key: item.conflict_id },
    part.problem({ message: t("The state has changed this too, so the proposal cannot be accepted."), hint: item.cause }),
    disputed(project, item),
    h("div.settings", side(item, "ours", t("Proposed"), "theirs"), side(item, "theirs", t("In the state"), "ours")));
}

function conflict(project, item, revision) {
  const inForce = "current" in item ? "current" : item.stands;
  const isTodo = item.todo_id && !item.path.includes("/leases/");
  const saw = seen(item.conflict_id, revision, { [isTodo ? item.todo_id : item.path]: item.field === "file" ? {} : { [item.field]: item[inForce] } }, { project });
  const offer = (take, other) => {
    const settle = () => write("conflict resolve", { project, conflict_id: item.conflict_id, take }, { about: `${part.titleOf(item.todo_id) ?? item.path} · ${item.field}`, done: t("Settled"), saw });
    const author = take === "current" ? t("Edited since") : part.person(item[`${take}_by`] ?? take);
    return side(item, take, [author, inForce === take && part.badge("in_force")], other, mayAct() && h("button", { onclick: settle }, t("Keep this")));
  };
  return [
    part.origin(project, item.goal_id, item.holds_work && part.badge("blocked", t("Holds work"))),
    changedNote(saw),
    disputed(project, item),
    item.cause && h("p.muted", part.sentenceOf(item.cause)),
    h("div.settings", offer("ours", "theirs"), offer("theirs", "ours"), inForce === "current" && offer("current", item.stands)),
  ];
}
