// A draft plan: asking for one, reading it, and deciding on it.

import { mayAct, peek, read } from "api.js";
import { h } from "dom.js";
import { draftOf, form, input, textarea } from "drafts.js";
import { background, failure, goalNow, working } from "jobs.js";
import { cost } from "money.js";
import * as part from "parts.js";
import { plannedTodos, unsavedCount } from "planned.js";
import { register } from "registry.js";
import { changedNote, seen } from "seen.js";
import { focusOn, here, link, remember, route, ui } from "state.js";
import { t } from "words.js";
import { write } from "writes.js";

const USUAL_BUDGET = 5;

const count = () => mayAct() && Number(Boolean(peek("plan show", goalNow())?.plan));
register({ name: "plan", title: () => t("Plan"), scope: "goal", order: 25, count, draw: planView });

function planView() {
  if (!mayAct()) return part.empty(t("A draft has no past"), t("Approved todos are on the board."), "clock");
  const answer = read("dashboard plan", goalNow());
  const job = background().jobs.plan;
  if (!answer.plan) return h("div.stack.reading", approved(), asking(answer, job));
  const saw = seen("plan", answer.revision, { plan: { revision: answer.revision } });
  // Every write names the draft that was read, so the server refuses it if the draft has changed.
  const sight = { ...goalNow(), if_revision: saw.shown.plan.revision };
  return h("div.reviewing",
    h("div.stack", changedNote(saw), summary(answer), plannedTodos(answer, sight)),
    h("div.stack.deciding", deciding(answer, sight, saw.changed || job?.running), asking(answer, job)));
}

const approved = () => ui.local.approved && h("p.banner.good", { key: "approved", role: "status" }, part.icon("check"),
  h("span.grow", t("The plan is approved.")), h("a", { id: "next", href: here({ view: "agents" }) }, t("Start a run")));

function summary({ plan, todos }) {
  return h("article.card", { key: "summary" },
    h("div.row", h("h2.headline.grow", plan.objective), part.badge("waiting", t("Draft"))),
    h("p.row.small.muted", h("span", t("Todos: {0}", todos.length)), h("span", t("Drafting it cost {0}", cost(plan.cost_usd, plan.estimated_usd)))),
    h("dl.facts",
      h("dt", t("Agents")), h("dd.row", plan.agents.map(part.person)),
      plan.setup && [h("dt", t("Set-up")), h("dd", h("code", plan.setup))],
      h("dt", t("Every todo must pass")), h("dd.row", plan.validators.length ? plan.validators.map((command) => h("code", command)) : t("Nothing, so you sign off each todo that has no check of its own.")),
      plan.other_changes.length > 0 && [h("dt", t("It also")), h("dd", h("ul.points", plan.other_changes.map((change) => h("li", part.sentenceOf(change)))))],
      plan.asked && [h("dt", t("Asked for, and not drafted yet")), h("dd.text", plan.asked)]),
    !plan.approve_plans && h("p.small.muted", t("Later plans by a run will start without approval.")));
}

function deciding({ plan, todos }, sight, held) {
  const unsaved = unsavedCount(todos) > 0;
  const draft = draftOf("rejecting the plan");
  const approve = async () => {
    if (await write("plan approve", sight, { about: plan.objective, done: t("The plan is approved.") })) focusOn("#next", remember({ approved: true }));
  };
  const reject = () => write("plan reject", { ...sight, reason: draft.values.reason }, { about: plan.objective, done: t("The plan is rejected."), draft }).then(() => remember({ rejecting: false }));
  return h("div.card.stack", { key: "deciding" },
    h("h2", t("Nothing in it runs until you approve it")),
    plan.commands.length > 0 && h("div.banner.warn", h("div.stack.close", h("strong", t("Approval lets these commands run here, with your rights:")), plan.commands.map((command) => h("code.text", command)))),
    unsaved && h("p.small.muted", t("Save or cancel your edits first.")),
    ui.local.rejecting
      ? h("div.stack.close", { key: "rejecting" }, input(draft, "reason", t("Reason (optional)"), { id: "why" }),
        h("div.row", h("button", { onclick: () => remember({ rejecting: false }) }, t("Keep it")), h("button.danger", { disabled: held, onclick: reject }, t("Reject it"))))
      : h("div.row", { key: "verbs" }, h("button.primary", { disabled: held || unsaved, onclick: approve }, t("Approve the plan")),
        h("button.danger", { disabled: held, onclick: () => focusOn("#why", remember({ rejecting: true })) }, t("Reject…"))));
}

/** The form for a first draft, for changes to one, or for an answer to the planner. */
function asking({ plan, questions }, job) {
  const draft = draftOf("asking for a plan");
  const sent = draftOf("last asked of the planner");
  const failed = failure(job);
  // The words come back if the job fails, which can be before it has stored them.
  const { text = (failed && sent.values.text) || "", budget = USUAL_BUDGET } = draft.values;
  const label = plan ? t("What should change?") : t("What do you want done?");
  const ask = () => {
    remember({ approved: false });
    sent.set({ text });
    write("dashboard start-plan", { ...goalNow(), text, max_usd: Number(budget) }, { about: text, done: t("An agent is drafting the plan."), draft });
  };
  return form(".card.stack", { key: "asking" }, ask,
    h("h2", { class: !plan && "headline" }, label),
    !plan && h("p.muted", t("An agent reads the code and drafts todos, for you to edit and approve.")),
    job?.running && [working(t("An agent is drafting the plan.")), h("p.small", h("a.subject", { href: link({ ...route, view: "agents" }) }, t("Watch it")))],
    failed,
    !job?.running && questions.map((question) => h("p.banner.warn", part.icon("alert"), h("span.text", t("The planner asks: {0}", question)))),
    textarea(draft, "text", label, { value: text, placeholder: "" }),
    h("div.starter",
      h("label.labelled", t("Budget in US dollars"), input(draft, "budget", t("Budget in US dollars"), { type: "number", inputmode: "decimal", min: 0.01, step: "any", required: true, value: USUAL_BUDGET, placeholder: "" })),
      h("button", { class: !plan && "primary", disabled: !text.trim() || job?.running }, plan ? t("Ask for changes") : t("Draft a plan"))));
}
