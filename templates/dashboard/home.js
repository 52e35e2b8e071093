// The first screen: what needs the reader, in every project, and how each goal stands.

import { mayWrite, peek, read, recorded, rights } from "api.js";
import { h } from "dom.js";
import * as part from "parts.js";
import { register } from "registry.js";
import { link } from "state.js";
import { sentence, t } from "words.js";
import { write as queue } from "writes.js";

const write = (operation, args, done) => queue(operation, args, { about: operation, done });

const PAGE = 20;
const PROPOSED = ["proposal", "suggestion"];

export const homeOf = (project, get = read) => get("dashboard home", { project, limit: part.limit(PAGE) });
export const proposalsOf = (project, get = peek) => get("proposal list", { project, limit: part.limit(PAGE) });
export const proposalCount = (project) => proposalsOf(project)?.matched_count ?? 0;

export const needCount = (home) => home.needs.matched_count;

export function homeView() {
  const projects = read("projects").projects.map((each) => each.name);
  const homes = projects.map((project) => homeOf(project, peek));
  const waiting = homes.reduce((sum, home) => sum + (home ? needCount(home) : 0), 0);
  const clear = !waiting && homes.every(Boolean);
  const goals = projects.flatMap((project, at) => homes[at]?.goals.map((goal) => goalCard(project, goal)) ?? []);
  return [
    h("header.title", h("h1", t("Needs you")), h("p.muted", waiting ? t("{0} waiting, across all your projects", waiting) : t("Across all your projects"))),
    h("div.columns",
      h("section.stack", { "aria-label": t("Needs you") },
        h("h2", t("Decisions and tasks")),
        part.warnings(read("projects")),
        !projects.length && part.empty(t("No project yet"), t("In a repository, run `loopx bootstrap --goal-id ID --objective TEXT`.")),
        projects.map((project) => part.guarded(() => [homeOf(project), proposalsOf(project, read) ?? {}].map(part.warnings), project)),
        NEEDS.map((cards) => projects.map((project, at) => homes[at] && cards(project, homes[at]))),
        clear && projects.length > 0 && (goals.length
          ? part.empty(t("Nothing needs you"), t("Questions from agents appear here as they are asked."), "check")
          : part.empty(t("No goal yet"), t("In a repository, run `loopx bootstrap --goal-id ID --objective TEXT`."))),
      ),
      goals.length > 0 && h("section.stack", { "aria-label": t("Goals") }, part.heading(t("Goals"), goals.length), goals),
    ),
  ];
}

const urgent = (item) => item.severity === "high";
const isProposed = (item) => PROPOSED.includes(item.kind);

/** The kinds of card, most pressing first. Each is drawn for every project before the next. */
const NEEDS = [
  (project, home) => home.notices.filter(urgent).map((item) => notice(project, item)),
  (project, home) => [home.gates.map((gate) => gateCard(project, gate, home.revision)), part.more(home.gates.length, home.gate_count)],
  (project, home) => home.notices.filter(isProposed).map((item) => proposed(project, item)),
  (project, home) => [home.user_todos.map((todo) => task(project, todo, home.revision)), part.more(home.user_todos.length, home.user_todo_count)],
  (project, home) => home.notices.filter((item) => !urgent(item) && !isProposed(item)).map((item) => notice(project, item)),
  (project, home) => part.more(home.notices.length, home.notice_count),
];

/** A saved page has no review screen, and shows the command instead. */
function proposed(project, item) {
  const proposal = !recorded && proposalsOf(project)?.proposals.find((each) => item.need_id.endsWith(`:${each.name}`));
  return h("article.card.need",
    origin("proposal", t("Proposal"), project, null, proposal && h("span.end.row.muted", part.person(proposal.proposed_by), part.when(proposal.updated_at))),
    h("div.row.spread", h("h3.grow", proposal ? sentence(proposal.summary) : item.why), !recorded && h("a.button", { href: link({ view: "review" }) }, t("Review"))),
    recorded && command(project, item.command));
}

/** A command to paste. One for another project than the server's own says which. */
function command(project, text) {
  const own = read("projects").projects.some((each) => each.name === project && each.own);
  return h("code.command", own ? text : text.replace("loopx ", `loopx --project @${project} `));
}

function origin(kind, label, project, goal, ...rest) {
  const place = goal ? h("a.muted", { href: link({ project, goal }) }, `${project} / ${goal}`) : h("span.muted", project);
  return h("div.row.small", part.badge(kind, label), place, rest);
}

function gateCard(project, gate, revision) {
  const deferred = gate.decision === "defer";
  const decide = (verb, fields) => {
    const done = { approve: t("Approved"), reject: t("Rejected"), defer: t("Deferred") }[verb];
    // Beside a choice the text says why. Alone, it is the answer that a "yes" carries.
    const said = fields.choice || verb !== "approve" ? { answer: fields.choice, reason: fields.text } : { answer: fields.text };
    write(`gate ${verb}`, { project, goal_id: gate.goal_id, gate_id: gate.gate_id, if_revision: revision, ...said }, done);
  };
  const choices = gate.options.map((value) => h("label.choice", { key: value }, h("input", { type: "radio", name: "choice", value }), value));
  return h("article.card.need", { key: `${project} ${gate.goal_id} ${gate.gate_id}`, "data-gate": gate.gate_id },
    origin(deferred ? "deferred" : "gate", deferred ? t("Deferred") : t("Question"), project, gate.goal_id,
      h("span.end.row.muted", gate.asked_by && part.person(gate.asked_by), part.when(gate.created_at))),
    h("h3.text", gate.question),
    gate.reason && h("p.muted.text", gate.reason),
    h("div.holds", part.icon("lock"), h("ul", held(project, gate).map((each) => h("li", each)))),
    mayWrite()
      ? part.form(".stack", {}, decide,
          part.noDefault(),
          choices.length > 0 && h("div.row", { role: "radiogroup", "aria-label": t("Choices") }, choices),
          h("div.row",
            part.field("text", t("Answer or reason (optional)"), { class: "grow" }),
            h("button.primary", { value: "approve" }, t("Approve")),
            h("button", { value: "reject", formnovalidate: true }, t("Reject")),
            h("button", { value: "defer", formnovalidate: true }, t("Defer"))))
      : [h("div.row", gate.options.map((each) => h("span.choice", each))), command(project, `loopx gate approve ${gate.gate_id} --goal-id ${gate.goal_id}${gate.options.length ? " --answer TEXT" : ""}`)],
  );
}

function held(project, gate) {
  if (gate.goal_wide) return [t("Holds the whole goal")];
  return [
    ...gate.held.map((todo) => part.todoLink(todo, todo.title, project)),
    gate.held_count > gate.held.length && t("and {0} more", gate.held_count - gate.held.length),
    ...gate.blocks_agents.map((agent) => t("All work of {0}", agent)),
    ...gate.decision_scopes.map((scope) => t("Work in the scope {0}", scope)),
  ].filter(Boolean);
}

function task(project, todo, revision) {
  const finish = () => write("todo complete", { project, goal_id: todo.goal_id, todo_id: todo.todo_id, if_revision: revision }, completed);
  return h("article.card.need", { key: `${project} ${todo.goal_id} ${todo.todo_id}` },
    origin("task", t("Your task"), project, todo.goal_id),
    h("div.row.spread", h("h3.grow", part.todoLink(todo, todo.title, project)), mayWrite() && h("button", { onclick: finish }, t("Mark done"))));
}

export const completed = (answer) =>
  answer.awaiting_validation ? t("Not done yet: its validators must pass. Run `loopx todo complete {0}`.", answer.todo.todo_id) : t("Done");

function notice(project, item) {
  const settle = item.kind.includes("conflict") && !recorded && rights().operator;
  return h("article.card.need",
    origin(item.severity === "high" ? "blocked" : "notice", item.severity === "high" ? t("Problem") : t("Notice"), project, item.goal_id),
    h("h3.text", item.why),
    settle ? h("a", { href: link({ view: "review" }) }, t("Settle it")) : item.command && command(project, item.command));
}

function goalCard(project, goal) {
  return h("article.card.goal", { key: `${project} ${goal.goal_id}` },
    h("div.row.spread",
      h("h3", h("a", { href: link({ project, goal: goal.goal_id }) }, h("span.muted", `${project} / `), goal.goal_id)),
      part.badge(part.goalState(goal))),
    h("p.muted", goal.objective),
    h("div.meters", part.progress(goal), part.spending(goal.quota)),
    goal.claims.length > 0 && h("ul.claims", goal.claims.slice(0, 4).map((claim) =>
      h("li", part.person(claim.owner), h("span.clip.muted", claim.title), claim.stale && part.badge("stale")))));
}

register({ name: "", title: () => t("Needs you"), scope: "top", icon: "inbox", order: 10, saved: true, draw: homeView, count: () => (peek("projects")?.projects ?? []).reduce((sum, { name }) => sum + (homeOf(name, peek)?.needs.matched_count ?? 0), 0) });
