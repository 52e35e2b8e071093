// Long work that the page starts: a run, a draft of a plan, and landing what waits.

import { call, mayAct, peek, refreshed } from "api.js";
import { h } from "dom.js";
import * as part from "parts.js";
import { route, ui } from "state.js";
import { t } from "words.js";
import { write } from "writes.js";

export const EVERY_SECOND = { every: 1000 };

/** The arguments that aim a write at the goal on screen. */
export const goalNow = () => ({ project: route.project, goal_id: route.goal });

/** {jobs, run_alive, landing_due}. It is empty in the past, in a saved page, and with an agent's rights. */
export function background() {
  const answer = (mayAct() && peek("dashboard jobs", goalNow(), EVERY_SECOND)) || { jobs: {} };
  // A job can end with no commit to the state, such as one that only moved the work branch.
  const ended = Object.values(answer.jobs).filter((job) => !job.running).map((job) => job.started_at).join();
  if (answer.ok && ended !== (ui.local.endedJobs ?? ended)) refreshed(route.project);
  if (answer.ok) ui.local.endedJobs = ended;
  return answer;
}

export const land = (goal = goalNow()) => write("dashboard land", goal, { about: goal.goal_id, done: t("Validating and landing. No turn is paid for.") });

/** After a decision, as the command line does. A run that is alive does it by itself. */
export async function landIfDue(goal) {
  const now = await call("GET", "dashboard jobs", goal).catch(() => null);
  if (now?.landing_due && !now.run_alive && !now.jobs.land?.running) land(goal);
}

/** Why a job that has ended did not succeed. */
export function failure(job) {
  if (!job || job.running || job.result?.ok) return null;
  return part.problem(job.result?.error ?? { message: t("It ended with no result, as when it is killed."), hint: job.said.at(-1) });
}

export const working = (text) => h("p.banner.accent", { role: "status" }, h("span.spinner"), h("span.grow", text));

export function landingNote() {
  const { jobs, run_alive: alive, landing_due: due } = background();
  if (jobs.land?.running) return working(t("Validating and landing. No turn is paid for."));
  return due && !alive && [
    h("div.banner.warn", part.icon("clock"), h("span.grow", t("Work waits to be validated and landed, and no run is alive.")), h("button.slim", { onclick: () => land() }, t("Land it now"))),
    failure(jobs.land),
  ];
}
