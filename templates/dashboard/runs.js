// The runs: what each came to and cost, with its reward.

import { mayAct, read, recorded } from "api.js";
import { h } from "dom.js";
import { draftOf, input } from "drafts.js";
import { goalNow } from "jobs.js";
import { markdown } from "markdown.js";
import { cost } from "money.js";
import * as part from "parts.js";
import { register } from "registry.js";
import { remember, thisGoal } from "state.js";
import { editedTests, workLink } from "submission.js";
import { t, term, translated } from "words.js";
import { write } from "writes.js";

const PAGE = 30;
const REWARDS = ["positive", "mixed", "negative"];

register({ name: "runs", title: () => t("Runs"), scope: "goal", order: 60, saved: true, draw: runsView });

function runsView() {
  const answer = read("dashboard runs", { ...thisGoal(), limit: part.limit(PAGE) });
  if (!answer.runs.length) return [part.warnings(answer), part.empty(t("No runs yet"), t("Each turn of an agent leaves one. Start with `loopx run`."))];
  const older = () => remember({ "pages ": part.limit(2) });
  return [
    part.warnings(answer),
    h("ol.card.listing.reading", { key: "runs", steady: true }, answer.runs.map(runRow)),
    answer.truncated && h("p.more.reading", recorded ? t("Older runs are not in this file.") : h("button.quiet", { onclick: older }, t("Show more"))),
  ];
}

function runRow(run) {
  const turn = run.details.turn;
  const said = run.summary || part.reworded(run.operator_gate_resume_contract?.question ?? "");
  const commit = turn?.commit ?? turn?.kept;
  const who = run.agent_id ?? run.actor ?? "?";
  return h("li.ran", { key: run.run_id, "data-run": run.run_id },
    h("div.row.small", h("strong", part.person(who)), part.badge(run.classification), h("span.muted", part.when(run.created_at)),
      turn && h("span.muted.end", cost(turn.cost_usd, turn.cost_known === false && turn.cost_usd))),
    run.todo_id && h("p.name", part.todoLink(run, run.title ?? run.todo_id)),
    turn?.reason && h("div.banner", { class: run.failed ? "bad" : "plain" }, part.icon("alert"), part.whole(`reason ${run.run_id}`, turn.reason, h("p.text", part.sentenceOf(turn.reason)))),
    said && h("div", { class: run.failed && "claimed" }, run.failed && h("p.small.muted", t("The agent's own account, which was not borne out:")), part.whole(run.run_id, said, account(run, said))),
    editedTests(turn?.flagged ?? []),
    (commit || run.files.length > 0) && h("p.row.small.muted",
      commit && h("code", { title: commit }, part.short(commit)),
      run.files.length > 0 && h("span", run.files.join(", "), run.file_count > run.files.length && ` ${t("and {0} more", run.file_count - run.files.length)}`),
      !recorded && run.todo_id && h("a.subject", { href: workLink(run.todo_id) }, t("The todo's latest work"))),
    run.next_action && h("p.small.muted.text", t("Next: {0}", run.next_action)),
    mayAct() ? rewarding(run) : run.human_reward && h("p.row.small.muted", part.badge(run.human_reward.reward), run.human_reward.reason_summary));
}

/** A run that no turn left may be LoopX's own sentence. */
function account(run, said) {
  const own = !run.details.turn && translated(said) !== said;
  return own ? h("p", translated(said)) : markdown(run.report) || undefined;
}

function rewarding(run) {
  const given = run.human_reward;
  const draft = draftOf(`reward ${run.run_id}`);
  const reason = (draft.values.reason ?? given?.reason_summary ?? "").trim();
  const reworded = given && reason !== (given.reason_summary ?? "").trim();
  const judge = (reward) => {
    if (reward === given?.reward && !reworded) return;
    write("reward", { ...goalNow(), run_id: run.run_id, reward, reason_summary: reason }, { about: run.title ?? run.summary, done: t("Reward recorded"), draft });
  };
  const button = (reward) => h("button.quiet", { "aria-pressed": String(given?.reward === reward), onclick: () => judge(reward) }, term(reward));
  return h("div.row.rewarding", { key: "reward" },
    h("div.segments", { role: "group", "aria-label": t("Reward") }, REWARDS.map(button)),
    input(draft, "reason", t("Reason (optional)"), { class: "grow", value: given?.reason_summary ?? "" }),
    reworded && h("button.slim", { onclick: () => judge(given.reward) }, t("Save")));
}
