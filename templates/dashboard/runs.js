// The runs, with their rewards.

import { agentsView } from "agents.js";
import { mayWrite, read } from "api.js";
import { h } from "dom.js";
import { graphView } from "graph.js";
import * as part from "parts.js";
import { plotsView } from "plots.js";
import { register } from "registry.js";
import { route, thisGoal } from "state.js";
import { t, term } from "words.js";
import { write } from "writes.js";

const PAGE = 30;
const REWARDS = ["positive", "mixed", "negative"];

register({ name: "graph", title: () => t("Graph"), scope: "goal", order: 40, saved: true, draw: graphView });
register({ name: "agents", title: () => t("Agents"), scope: "goal", order: 30, saved: true, draw: agentsView });
register({ name: "trends", title: () => t("Trends"), scope: "goal", order: 70, saved: true, draw: plotsView });
register({ name: "runs", title: () => t("Runs"), scope: "goal", order: 60, saved: true, draw: runsView });

function runsView() {
  const answer = read("history", { ...thisGoal(), limit: part.limit(PAGE) });
  // A reward is stored as a run of its own, and shown on the run that it judges.
  const runs = answer.runs.filter((run) => run.classification !== "human_reward");
  if (!answer.runs.length) return [part.warnings(answer), part.empty(t("No runs yet"), t("Each turn of an agent leaves one. Start with `loopx run`."))];
  return [part.warnings(answer), h("ol.card.channel", runs.map(runRow)), part.more(answer.runs.length, answer.matched_count)];
}

function runRow(run) {
  const given = run.human_reward;
  const judge = (reward) => write("reward", { project: route.project, goal_id: route.goal, run_id: run.run_id, reward }, { about: run.summary, done: t("Reward recorded") });
  const button = (reward) => h("button.quiet", { "aria-pressed": String(given?.reward === reward), onclick: () => judge(reward) }, term(reward));
  const who = run.agent_id ?? run.actor ?? "?";
  return h("li.message", { key: run.run_id }, part.avatar(who),
    h("div.grow",
      h("div.row.small", h("strong", who), part.badge(run.classification), h("span.muted", part.when(run.created_at)),
        mayWrite()
          ? h("div.end.segments", { role: "group", "aria-label": t("Reward") }, REWARDS.map(button))
          : given && h("span.end", part.badge(given.reward))),
      h("p.text", run.summary || run.operator_gate_resume_contract?.question),
      run.todo_id && h("p.small.muted", part.todoLink(run, run.todo_id)),
      run.next_action && h("p.small.muted.text", t("Next: {0}", run.next_action)),
      given?.reason_summary && h("p.small.muted.text", t("Reward: {0}", given.reason_summary))));
}
