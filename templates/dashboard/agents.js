// Watching and steering: the run, what each agent is doing, and the landing queue.

import { mayAct, read, recorded } from "api.js";
import { h } from "dom.js";
import { draftOf, form, input } from "drafts.js";
import { EVERY_SECOND, goalNow, landingNote } from "jobs.js";
import { cost } from "money.js";
import * as part from "parts.js";
import { register } from "registry.js";
import { runCard } from "running.js";
import { sight } from "seen.js";
import { focusOn, link, remember, route, thisGoal, ui } from "state.js";
import { status, workLink } from "submission.js";
import { clock, dollars, t, term } from "words.js";
import { write } from "writes.js";

const PAGE = 20;
const KINDS = ["said", "ran", "edited", "denied"];

register({ name: "agents", title: () => t("Agents"), scope: "goal", order: 30, saved: true, draw: agentsView });

function agentsView() {
  const answer = read("dashboard agents", { ...thisGoal(), limit: part.limit(PAGE) }, route.at ? {} : EVERY_SECOND);
  if (!answer.agents.length) return part.empty(t("No agents yet"), t("Register one: `loopx agent add NAME --goal-id {0}`", route.goal));
  const watched = answer.agents.find((agent) => agent.agent_id === ui.local.watched);
  return [
    mayAct() && runCard(answer),
    h("div.grid.agents", { key: "agents", steady: true }, answer.agents.map((agent) => agentCard(agent, answer.revision))),
    watched && mayAct() && logCard(watched),
    mayAct() && h("div.card", { key: "tell" }, tellForm(null)),
    landingNote(),
    answer.queue.length > 0 && [
      part.heading(t("Landing queue"), answer.matched_count),
      h("ul.card.listing", { key: "queue", steady: true }, answer.queue.map(queued)),
      part.more(answer.queue.length, answer.matched_count),
    ],
  ];
}

/** The tone and the word for what an agent is doing, and why. */
function standing(agent) {
  if (agent.state === "working") return ["good", t("Working"), agent.reason];
  if (agent.state === "resting") return ["warn", t("Resting"), agent.reason];
  if (agent.turn_id) return ["bad", t("Cut short"), agent.reason];
  if (agent.lacks === "answer") return ["warn", t("Waits for you"), null];
  if (agent.lacks) return ["warn", agent.lacks === "money" ? t("Out of money") : t("Out of slots"), agent.hold];
  if (agent.state === "idle") return ["plain", t("Idle"), agent.hold ?? agent.reason];
  return ["plain", mayAct() ? t("Not in a run") : t("Not in a turn"), agent.hold];
}

function agentCard(agent, revision) {
  const [tone, word, why] = standing(agent);
  const next = !agent.turn_id && agent.next_todo && !agent.next_todo.claimed_by && agent.next_todo;
  const claims = agent.claims.filter(({ todo }) => todo.todo_id !== agent.todo_id);
  return h("article.card.agent", { key: agent.agent_id, "data-agent": agent.agent_id },
    h("div.row", h("h2", part.person(agent.agent_id)), h("span.id", agent.host), h("span.badge.end", { class: tone }, word)),
    agent.turn_id && turn(agent),
    why && h("p.muted", part.sentenceOf(why)),
    !agent.turn_id && agent.lacks === "answer" && h("p", h("a.subject", { href: link({}) }, t("A question holds its work"))),
    agent.until && h("p.small.muted", t("Back"), " ", part.when(agent.until)),
    h("ul.rows", claims.map(claim), next && h("li", h("p.small.muted", t("Would take next")), part.todoLink(next))),
    agent.claim_count > agent.claims.length && h("p.small.muted", t("and {0} more", agent.claim_count - agent.claims.length)),
    h("div.stack.close.last", spending(agent.cost), mayAct() && [tellForm(agent.agent_id), controls(agent, revision)]));
}

function turn(agent) {
  const [kind, ...words] = agent.activity?.split(" ") ?? [];
  const spent = agent.cost_usd == null ? t("No cost reported yet") : cost(agent.cost_usd, agent.cost_estimated && agent.cost_usd);
  return h("div.turn", { key: "turn" },
    h("p.name", agent.todo_id ? part.todoLink(agent) : part.sentenceOf(agent.title)),
    h("p.row.small.muted", agent.state === "working" && mayAct() && [part.icon("clock"), elapsed(agent.since), " · "], spent),
    h("p.latest.clip", KINDS.includes(kind) ? [h("b", term(kind)), " ", words.join(" ")] : agent.activity ?? "…"));
}

function elapsed(since) {
  const seconds = Math.max(0, Math.floor((Date.now() - new Date(since)) / 1000));
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  const two = (value) => String(value).padStart(2, "0");
  return hours ? `${hours}:${two(minutes)}:${two(seconds % 60)}` : `${minutes}:${two(seconds % 60)}`;
}

function spending({ spent_usd: spent, estimated_usd: estimated, reserved_usd: reserved }) {
  const figures = [t("{0} spent", dollars(spent))];
  if (estimated) figures.push(t("{0} of it estimated", dollars(estimated)));
  if (reserved) figures.push(t("{0} reserved", dollars(reserved)));
  return h("p.small.muted", figures.join(" · "));
}

function claim({ todo, lease, stale }) {
  const terms = lease
    ? [part.icon("lock"), t("Lease v{0}", lease.version), " · ", lease.status === "active" ? t("ends") : t("ended"), part.when(lease.expires_at)]
    : t("Claimed, with no lease");
  return h("li", { key: todo.todo_id }, h("p.row.small.muted", terms, stale && part.badge("stale")), part.todoLink(todo),
    lease?.write_scopes.length > 0 && h("p.row.small", lease.write_scopes.map((scope) => h("code", scope))));
}

function tellForm(to) {
  const draft = draftOf(`tell ${to ?? ""}`);
  const text = draft.values.text?.trim();
  const label = to ? t("Message to {0}", to) : t("Message to every agent");
  const done = ({ running, returns }) => [
    running.length ? t("It goes to the turn of {0}.", running.join(", ")) : t("The next turn gets it."),
    returns.length > 0 && t("Waiting work that goes back with it: {0}", returns.length),
  ].filter(Boolean).join(" ");
  return form(".tell", { key: "tell" }, () => write("tell", { ...goalNow(), text, to }, { about: label, done, draft }),
    input(draft, "text", label), h("button", { disabled: !text }, t("Tell")));
}

function controls(agent, revision) {
  const name = agent.agent_id;
  const asked = ui.local.stopping;
  const watching = ui.local.watched === name;
  const watch = () => focusOn("#log", remember({ watched: !watching && name }));
  // The question is about one turn. It goes when that turn ends, and the server checks the same.
  const ask = () => focusOn("#go-on", remember({ stopping: { turn: agent.turn_id, saw: sight(revision, { [agent.turn_record]: { turn_id: agent.turn_id } }) } }));
  const stop = () => {
    remember({ stopping: null });
    write("turn stop", { ...goalNow(), agent: name }, { about: agent.title, saw: asked.saw, done: t("The turn is ending. Its work is kept, and its todo is blocked until you reopen it.") });
  };
  const retire = () => write("dashboard stop-run", { ...goalNow(), agents: [name] }, { about: name, done: t("It leaves the run after its turn.") });
  if (asked && asked.turn === agent.turn_id) {
    return h("div.row", { key: "stopping" }, h("strong.small", t("End this turn now?")),
      h("button.slim", { id: "go-on", onclick: () => remember({ stopping: null }) }, t("Let it go on")), h("button.slim.danger", { onclick: stop }, t("End it")));
  }
  return h("div.row", { key: "controls" },
    h("button.slim", { key: "log", "aria-pressed": String(watching), onclick: watch }, t("Activity")),
    agent.in_a_run && h("button.slim", { key: "retire", onclick: retire }, t("Leave the run")),
    agent.state === "working" && agent.turn_id && h("button.slim.danger", { key: "stop", onclick: ask }, t("Stop the turn…")));
}

/** The agent's latest turn, newest line last. A reversed column keeps the end in sight as it grows. */
function logCard({ agent_id: name }) {
  const entry = ({ time, kind, text }) => h("li", h("time.muted", { datetime: time }, clock(time, { timeStyle: "medium" })), h("b", { class: kind === "denied" && "bad" }, term(kind)), h("span.text", text));
  const log = () => {
    const turn = read("turn log", { ...goalNow(), turn: name, full: Boolean(ui.local.wholeLog) }, EVERY_SECOND);
    const raw = ui.local.rawLog || turn.shows === "output";
    return [
      h("div.row.small", h("span.grow", turn.title), !turn.running && h("span.muted", t("This turn has ended.")),
        (raw ? turn.cut : turn.activity_cut) && h("button.quiet", { key: "whole", onclick: () => remember({ wholeLog: true }) }, t("Show the rest")),
        turn.shows === "activity" && h("button.quiet", { key: "raw", "aria-pressed": String(raw), onclick: () => remember({ rawLog: !raw }) }, t("The host's output"))),
      h("div.log", { key: "lines", tabindex: 0, role: "group", "aria-label": t("Activity") }, raw ? h("p.text", turn.output) : h("ol", turn.activity.map(entry))),
      turn.detail && [h("h3.small", t("What the next turn is told")), part.whole("detail", turn.detail)],
    ];
  };
  return h("article.card", { key: "log", id: "log", tabindex: -1 }, h("h2", t("The latest turn of {0}", name)), part.guarded(log));
}

const queued = (work) => h("li", { key: work.todo_id },
  h("div.row", h(recorded ? "span.grow" : "a.subject.grow", { href: !recorded && workLink(work.todo_id) }, work.title ?? work.todo_id), status(work.status)),
  h("p.row.small.muted", part.person(work.agent_id), part.when(work.since), work.reason && h("span", part.sentenceOf(work.reason))));
