// One todo's work: what it is for, what it passed, its diff, and the decision on it.

import { call, mayAct, peek } from "api.js";
import { allComments, files, lineComments, reading, size } from "diff.js";
import { h } from "dom.js";
import { draftOf, form, textarea } from "drafts.js";
import { goalNow, landIfDue } from "jobs.js";
import { markdown } from "markdown.js";
import { cost } from "money.js";
import * as part from "parts.js";
import { previewButton, pullRequest } from "publishing.js";
import { extend } from "registry.js";
import { focusOn, link, remember, route, thisGoal, ui } from "state.js";
import { t, term } from "words.js";
import { write } from "writes.js";

export const BRANCH = "*"; // in the address, in place of a todo's id
const TONES = { landed: "good", held: "warn", returned: "bad", validating: "accent", in_review: "accent", queued: "accent", published: "accent" };

export const status = (name) => h("span.badge", { class: TONES[name] ?? "plain" }, name === "held" ? t("Held") : term(name));
export const workLink = (item, { project, goal, at } = route) => link({ project, goal, at, view: "work", item });
export const backLink = () => h("p.small", h("a.subject", { href: workLink() }, "← ", t("All work")));
export const editedTests = (paths) => paths.length > 0 && h("p.banner.warn", part.icon("alert"), h("span", t("It edited tests or build files: {0}", paths.join(", "))));

extend("todo", ({ todo, submission }) => (submission || todo.commit) && h("p", h("a.button", { href: workLink(todo.todo_id) }, t("Review its work"))));
extend("gate", signOff);

/** What stands in for a diff that has not come, or else null. */
export function unread({ answer, error, reopen }) {
  if (error) return [part.problem(error), h("p", h("button", { onclick: reopen }, t("Try again")))];
  return answer ? null : h("div.skeleton", { role: "status", "aria-label": t("Loading") });
}

export const staleNote = ({ stale, reopen }) => stale && h("div.banner.warn", { key: "stale", role: "status" }, part.icon("alert"),
  h("strong.grow", t("The work has changed since you opened it.")), h("button.slim", { type: "button", onclick: reopen }, t("Show it as it is now")));

/** The summary and the files, with the decision beside them. */
export const reviewLayout = (opened, draft, about, decision) => h("div.reviewing",
  h("div.stack", about, files(opened, mayAct() && draft)),
  h("div.stack.deciding", decision, opened.answer.files.length > 1 && index(opened.answer.files)));

function index(changed) {
  const go = (path) => document.querySelector(`[data-path="${CSS.escape(path)}"] button`).focus();
  return h("div.card.index", part.heading(t("Files"), changed.length),
    h("ul", changed.map((file) => h("li", { key: file.path }, h("button.quiet", { onclick: () => go(file.path) }, h("span.grow", file.path), size(file))))));
}

/** The box for a comment on all of the work, under those on its lines. */
export const comments = (draft) => [
  h("ul.remarks", lineComments(draft).map(([place, text]) =>
    h("li.small", { key: place }, h("div.grow", h("code", place), h("p.text", text)),
      h("button.quiet", { type: "button", "aria-label": t("Remove the comment at {0}", place), onclick: () => draft.set({ [place]: undefined }) }, part.icon("close"))))),
  textarea(draft, "comment", t("Comment"), { placeholder: t("Comment here, or press a line's number") }),
];

export function submissionView(todoId) {
  const opened = reading({ ...thisGoal(), todo_id: todoId });
  const draft = draftOf(`review ${todoId}`);
  return [backLink(), unread(opened) ?? reviewLayout(opened, draft, summary(opened), mayAct() && [decision(opened, draft), ownRequest(opened)])];
}

/** For work that is on a branch of its own. */
function ownRequest({ answer, work, stale }) {
  const saw = { ...goalNow(), todo_id: work.todo_id, commit: answer.commit };
  return work.status === "published" && h("div.card.stack", { key: "request" }, h("h2", t("Take the work")), h("div.row", previewButton(saw, stale)), pullRequest(saw, stale));
}

function summary({ answer, work }) {
  const check = ({ command, passed }) => h("li.row", part.badge(passed ? "done" : "plain", passed ? t("Passed") : t("Has not passed")), h("code", command));
  return h("article.card", { key: "summary" },
    h("div.row", h("h2.headline.grow", part.todoLink(work)), status(work.status)),
    h("p.row.small.muted", work.agent_id && part.person(work.agent_id), h("span", cost(work.cost_usd, work.estimated_usd)), answer.commit && h("code", { title: answer.commit }, part.short(answer.commit))),
    work.reason && part.whole("reason", work.reason, h("p.text", part.sentenceOf(work.reason))),
    editedTests(work.flagged),
    h("dl.facts",
      work.summary && [h("dt", t("The agent says")), h("dd", part.whole("summary", work.summary, markdown(answer.summary)))],
      work.acceptance.length > 0 && [h("dt", t("Acceptance")), h("dd", h("ul.points", work.acceptance.map((sentence) => h("li", sentence))))],
      h("dt", t("Checks")), h("dd", work.checks.length ? h("ul.stack.close", work.checks.map(check)) : h("span.muted", t("No validator applies to it.")))));
}

function decision(opened, draft) {
  const { answer, work, stale } = opened;
  if (work.status === "dropped") return staleNote(opened);
  const said = allComments(draft);
  const goal = goalNow();
  const [from, list] = [location.hash, workLink()];
  // Work that changed no file has no commit, so the state's revision stands for it.
  const saw = { ...goal, todo_id: work.todo_id, commit: answer.commit, if_revision: answer.commit ? null : answer.revision };
  const verbs = {
    approve: [{}, t("Approved")],
    revise: [{ comment: said }, t("Sent back with your comments")],
    drop: [{ reason: said || "The user does not want this work." }, t("Dropped, and its todo cancelled")],
  };
  const decide = async (verb) => {
    const [more, done] = verbs[verb];
    if (!(await write(`work ${verb}`, { ...saw, ...more }, { about: work.title, done, draft }))) return;
    if (location.hash === from) {
      location.hash = list;
      focusOn(`[data-work="${CSS.escape(work.todo_id)}"]`);
    }
    landIfDue(goal);
  };
  const awaited = ["held", "in_review"].includes(work.status);
  return form(".card.stack", { key: "decision" }, decide,
    h("h2", t("Your review")), staleNote(opened), comments(draft),
    ui.local.dropping ? dropping(ui.local.dropping, stale, () => decide("drop")) : h("div.row",
      h("button", { value: "revise", class: said && "primary", disabled: stale || !said }, t("Ask for changes")),
      awaited && h("button", { value: "approve", class: !said && "primary", disabled: stale || Boolean(said) }, t("Approve")),
      h("button.danger", { key: "ask", type: "button", disabled: stale, onclick: () => askToDrop({ ...saw, ...verbs.drop[0] }) }, t("Drop…"))),
    awaited && said && h("p.small.muted", t("An approval carries no comments. Remove them to approve.")),
    work.status === "landed" && h("p.small.muted", t("It is on the work branch. Asking for changes or dropping it takes it off.")));
}

/** A dry run names the todos that depend on it. If that is refused, so is the drop, which then says why. */
async function askToDrop(args) {
  const rehearsed = await call("POST", "work drop", { ...args, dry_run: true }).catch(() => ({ dependents: [] }));
  remember({ dropping: rehearsed });
  focusOn("#keep");
}

function dropping({ dependents }, stale, drop) {
  return h("div.stack.close", { key: "dropping", role: "group", "aria-label": t("Drop…") },
    h("strong", t("Give this work up, and cancel its todo?")),
    dependents.length > 0 && [h("p.small", t("These todos depend on it:")), h("ul.points.small", dependents.map((todo) => h("li", todo.title)))],
    h("div.row",
      h("button", { id: "keep", type: "button", onclick: () => remember({ dropping: false }) }, t("Keep it")),
      h("button.danger", { type: "button", disabled: stale, onclick: drop }, t("Drop it"))));
}

/** On a question that signs work off: the work. */
function signOff(gate, project) {
  if (!mayAct() || gate.blocks.length !== 1) return null;
  const subject = { project, goal_id: gate.goal_id, todo_id: gate.blocks[0] };
  const held = peek("work list", { project, goal_id: gate.goal_id, status: "held", limit: 0 })?.submissions;
  if (!held?.some((work) => work.todo_id === subject.todo_id)) return null;
  const opened = reading(subject);
  return h("div.stack.close", { key: "work" },
    unread(opened) ?? [staleNote(opened), editedTests(opened.answer.work.flagged), h("div.stack.excerpt", { tabindex: 0, role: "group", "aria-label": t("Files") }, files(opened))],
    h("p.small", h("a.subject", { href: workLink(subject.todo_id, { project, goal: gate.goal_id }) }, t("Review its work"), " →")));
}
