// What happened: the channel of commits, and the runs with their rewards.

import { mayWrite, read, write } from "api.js";
import { h } from "dom.js";
import * as part from "parts.js";
import { route, thisGoal } from "state.js";
import { clock, t, term } from "words.js";

const PAGE = 30;
const OWN_ID = /\b((?:todo|gate|run)-[0-9a-z]{12}:?)/;
const REWARDS = ["positive", "mixed", "negative"];
const day = (event) => clock(event.time, { dateStyle: "full" });

export function activityView() {
  const { events, matched_count } = read("log", { ...thisGoal(), limit: part.limit(PAGE) });
  const lines = events.map((event, at) => [(!at || day(event) !== day(events[at - 1])) && h("li.day", day(event)), message(event)]);
  return [h("ol.card.channel", lines), part.more(events.length, matched_count)];
}

function message(event) {
  const telling = event.changes.filter((each) => !each.path.includes("/leases/")); // the subject says what became of a lease
  const fields = telling.flatMap((each) => Object.entries(each.fields)).filter(([name]) => !name.endsWith("_at"));
  return h("li.message", { key: event.revision }, part.avatar(event.actor || "?"),
    h("div.grow",
      h("p.row.small", h("strong", event.actor), event.role === "operator" && part.badge("operator"), !event.operation && part.badge("by_hand"),
        h("span.muted", part.when(event.time)), h("code.end", part.short(event.revision))),
      h("p", event.subject.split(OWN_ID).map((piece, at) => (at % 2 ? h("span.id", piece) : piece))),
      fields.length > 0 && h("ul.row.small", fields.slice(0, 4).map(([name, pair]) => part.change(name, ...pair)))));
}

export function runsView() {
  const answer = read("history", { ...thisGoal(), limit: part.limit(PAGE) });
  // A reward is stored as a run of its own, and shown on the run that it judges.
  const runs = answer.runs.filter((run) => run.classification !== "human_reward");
  if (!answer.runs.length) return [part.warnings(answer), part.empty(t("No runs yet"), t("Each turn of an agent leaves one. Start with `loopx run`."))];
  return [part.warnings(answer), h("ol.card.channel", runs.map(runRow)), part.more(answer.runs.length, answer.matched_count)];
}

function runRow(run) {
  const given = run.human_reward;
  const judge = (reward) => write("reward", { project: route.project, goal_id: route.goal, run_id: run.run_id, reward }, t("Reward recorded"));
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
