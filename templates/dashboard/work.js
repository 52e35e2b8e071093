// The agents' work: the branch, and each todo's submission.

import { peek, read } from "api.js";
import { branchCard, branchView } from "branch.js";
import { h } from "dom.js";
import { landingNote } from "jobs.js";
import { cost } from "money.js";
import * as part from "parts.js";
import { register } from "registry.js";
import { route, thisGoal } from "state.js";
import { BRANCH, status, submissionView, workLink } from "submission.js";
import { t } from "words.js";

const PAGE = 30;

const count = () => peek("work list", { ...thisGoal(), status: "held", limit: 1 })?.matched_count;
register({ name: "work", title: () => t("Work"), scope: "goal", order: 20, count, draw: workView });

function workView() {
  if (route.item) return route.item === BRANCH ? branchView() : submissionView(route.item);
  const answer = read("work list", { ...thisGoal(), limit: part.limit(PAGE) });
  return h("div.stack.reading",
    part.guarded(branchCard),
    landingNote(),
    answer.submissions.length
      ? [part.heading(t("Submissions"), answer.matched_count), h("ul.card.listing", { steady: true }, answer.submissions.map(row))]
      : part.empty(t("No work has been submitted"), t("When an agent finishes a todo, its changes appear here."), "review"),
    part.more(answer.submissions.length, answer.matched_count));
}

const row = (work) => h("li", { key: work.todo_id },
  h("div.row", h("a.subject.grow", { href: workLink(work.todo_id), "data-work": work.todo_id }, work.title ?? work.todo_id), status(work.status)),
  h("p.row.small.muted", part.person(work.agent_id), h("span", t("Files: {0}", work.file_count)), h("span", cost(work.cost_usd, work.estimated_usd)), work.commit && h("code", part.short(work.commit))),
  work.reason && h("p.small.muted.why", part.sentenceOf(work.reason)));
