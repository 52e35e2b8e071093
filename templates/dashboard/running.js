// Starting a run with a budget, stopping it, and what it came to.

import { peek } from "api.js";
import { h } from "dom.js";
import { checkbox, draftOf, form, input } from "drafts.js";
import { background, failure, goalNow } from "jobs.js";
import { cost } from "money.js";
import * as part from "parts.js";
import { route, thisGoal } from "state.js";
import { dollars, t } from "words.js";
import { write } from "writes.js";

export function runCard({ run_alive: alive, agents }) {
  const job = background().jobs.run;
  const total = peek("dashboard trends", thisGoal())?.total;
  const running = alive || job?.running;
  const budget = job?.running && job.options.find((word) => word.startsWith("--max-usd="))?.split("=")[1];
  return h("article.card.run", { key: "run" },
    h("div.row", h("h2", h("span.dot", { class: alive ? "good" : "plain" }), alive ? t("A run is alive") : running ? t("The run is starting") : t("No run is alive in this clone")),
      budget && h("span.small.muted", t("Budget: {0}", dollars(Number(budget)))),
      total && h("span.small.muted.end", t("All that the goal has cost: {0}", cost(total.spent_usd, total.estimated_usd)))),
    running ? stopper(alive) : starter(agents),
    !running && job && (failure(job) ?? outcome(job.result)),
    job?.said.length > 0 && (job.running || !alive) && h("details", { key: "said" }, h("summary.small.muted", t("What the run printed last")),
      h("div.log", { tabindex: 0, role: "group", "aria-label": t("What the run printed last") }, h("p.text", job.said.join("\n")))));
}

function stopper(alive) {
  const done = ({ stopping }) => (stopping.length ? t("The run ends once its turns have.") : t("No run is alive in this clone"));
  const stop = () => write("dashboard stop-run", goalNow(), { about: route.goal, done });
  return h("div.row", { key: "stop" }, h("button", { "data-focus": "run", disabled: !alive, onclick: stop }, t("Stop the run")), h("span.small.muted", t("It goes on if you close this page.")));
}

function starter(agents) {
  const hostless = agents.filter((agent) => !agent.host);
  if (hostless.length) {
    return h("div.stack.close", { key: "hostless" }, h("p.muted", t("To start a run from here, store a host for each agent first:")),
      hostless.map((agent) => part.command(`loopx agent configure ${agent.agent_id} --goal-id ${route.goal} --host claude`)));
  }
  const draft = draftOf("run");
  const { budget, until, planning } = draft.values;
  const start = () => write("dashboard start-run", { ...goalNow(), max_usd: Number(budget), until: until?.trim(), until_idle: !planning }, { about: route.goal, done: t("The run is starting"), draft });
  return form(".starter", { key: "start" }, start,
    h("label.labelled", t("Budget in US dollars"), input(draft, "budget", t("Budget in US dollars"), { type: "number", inputmode: "decimal", min: 0.01, step: "any", required: true, placeholder: "" })),
    h("label.labelled", t("Start no turn after"), input(draft, "until", t("Start no turn after"), { placeholder: t("07:30 or 8h (optional)") })),
    checkbox(draft, "planning", t("Wait and plan when nothing is runnable")),
    h("button.primary", { "data-focus": "run" }, t("Start a run")));
}

function outcome(result) {
  const endings = {
    until: t("The time was up."),
    max_usd: t("What was left of the budget did not cover a turn."),
    idle: t("Nothing was runnable."),
    terminal: t("The goal was finished."),
    stop: t("It was asked to stop."),
  };
  const figures = t("The last run cost {2}. Turns: {1}. Todos done: {0}.", result.completed_count, result.turn_count, cost(result.cost_usd, result.estimated_usd));
  return h("p.muted", { key: "outcome" }, figures, " ", endings[result.stopped_by]);
}
