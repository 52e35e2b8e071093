// The whole work branch: what it would bring, and the ways to take it.

import { mayAct, read } from "api.js";
import { allComments, reading } from "diff.js";
import { h } from "dom.js";
import { draftOf, form } from "drafts.js";
import { background, failure, goalNow, land, working } from "jobs.js";
import * as part from "parts.js";
import { previewButton, pullRequest } from "publishing.js";
import { focusOn, remember, thisGoal, ui } from "state.js";
import { backLink, BRANCH, comments, editedTests, reviewLayout, staleNote, unread, workLink } from "submission.js";
import { t } from "words.js";
import { write } from "writes.js";

const PAGE = 20;

const shownBranch = () => read("work show", { ...thisGoal(), limit: part.limit(PAGE, "commits") });
const names = (shown) => h("h2.headline", h("code", shown.branch), "→", h("code", shown.base));

const standing = (shown) => [
  h("p.muted", shown.matched_count ? t("Commits that {0} lacks: {1}", shown.base, shown.matched_count) : t("Nothing waits to be merged into {0}.", shown.base)),
  shown.elsewhere_count + shown.fetched_count > 0 && h("p.muted", t("More work has landed in another clone, and is not shown.")),
  shown.disagreements.map((each) => part.problem({ message: each.message })),
];

export function branchCard() {
  const shown = shownBranch();
  return h("article.card", { key: "branch" },
    h("div.row", h("div.grow.stack.close", names(shown), standing(shown)), shown.matched_count > 0 && h("a.button", { href: workLink(BRANCH) }, t("Review and merge"))));
}

export function branchView() {
  const opened = reading(thisGoal());
  const shown = shownBranch();
  const draft = draftOf("review of the branch");
  return [backLink(), unread(opened) ?? reviewLayout(opened, draft, summary(shown), mayAct() && [taking(opened, shown), followUp(shown, draft)])];
}

function summary(shown) {
  const commit = (each) => h("li.row", { key: each.commit }, h("code", part.short(each.commit)),
    each.todo_id ? h("a.subject.grow", { href: workLink(each.todo_id) }, each.title) : h("span.grow", each.title),
    h("span.row.small.muted", each.agent_id && part.person(each.agent_id), part.when(each.time)));
  return h("article.card", { key: "summary" }, names(shown), standing(shown),
    editedTests([...new Set(shown.commits.flatMap((each) => each.flagged))]),
    h("ul.rows", shown.commits.map(commit)), part.more(shown.commits.length, shown.matched_count, "commits"));
}

function taking(opened, shown) {
  const { jobs } = background();
  const saw = { ...goalNow(), commit: opened.answer.commit };
  const merged = ui.local[`merged ${saw.commit}`];
  const blocked = opened.stale || !shown.matched_count || shown.disagreements.length > 0;
  const behind = shown.matched_count > 0 && (shown.behind_count > 0 || shown.update_first);
  const merge = async () => {
    remember({ [`merged ${saw.commit}`]: await write("work merge", saw, { about: shown.branch, done: t("Merged into {0}", shown.base) }) });
    focusOn("#merged");
  };
  return h("div.card.stack", { key: "taking" },
    h("h2", t("Take the work")),
    merged && h("p.banner.good", { key: "merged", id: "merged", tabindex: -1 }, part.icon("check"), t("Merged into {0}", merged.base)),
    staleNote(opened),
    jobs.land?.running ? working(t("Validating and landing. No turn is paid for.")) : (behind || shown.disagreements.length > 0) && [
      behind && h("p", t("{0} has moved on. The work has to be validated with it before a merge.", shown.base)),
      shown.conflicts.length > 0 && h("p.small.muted", t("They conflict in {0}. Updating adds a todo for an agent to resolve that.", shown.conflicts.join(", "))),
      h("button", { onclick: () => land() }, t("Update the branch")),
      failure(jobs.land), jobs.land?.result && part.warnings(jobs.land.result),
    ],
    !merged && [
      h("div.row", h("button.primary", { disabled: blocked || behind, onclick: merge }, t("Merge into {0}", shown.base)), previewButton(saw, blocked)),
      h("p.small.muted", t("A merge moves {0} in this clone, and pushes nothing.", shown.base)),
      pullRequest(saw, blocked),
    ]);
}

/** Comments on the whole branch belong to no one todo, so they become a new one. */
function followUp(shown, draft) {
  const said = allComments(draft);
  const title = `Address the review of ${shown.branch}`;
  const add = () => write("todo add", { ...goalNow(), title, description: said, priority: "P0" }, { about: title, done: t("Todo added"), draft });
  return form(".card.stack", { key: "follow up" }, add,
    h("h2", t("Your review")), comments(draft), h("div.row", h("button", { disabled: !said }, t("Add a todo with these comments"))));
}
