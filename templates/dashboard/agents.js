// A goal's agents, each with its claims and leases.

import { read } from "api.js";
import { h } from "dom.js";
import * as part from "parts.js";
import { route, thisGoal } from "state.js";
import { dollars, sentence, t } from "words.js";

export function agentsView() {
  const { agents } = read("dashboard agents", thisGoal());
  if (!agents.length) return part.empty(t("No agents yet"), t("Register one: `loopx agent add NAME --goal-id {0}`", route.goal));
  return h("div.grid", agents.map(agentCard));
}

function agentCard(agent) {
  const next = agent.next_todo && !agent.next_todo.claimed_by && agent.next_todo;
  // Money that the agent's own turn has reserved holds only its next turn.
  const working = agent.state === "throttled" && agent.cost.reserved_usd > 0;
  return h("article.card.agent", { key: agent.agent_id },
    h("div.row.spread", h("h2", part.person(agent.agent_id)), part.badge(working ? "active" : agent.state)),
    !working && !agent.next_todo && h("p.muted", sentence(agent.reason)),
    cost(agent.cost),
    h("ul.rows", agent.claims.map(claim), next && h("li", h("p.small.muted", t("Would take next")), part.todoLink(next))),
    agent.claim_count > agent.claims.length && h("p.small.muted", t("and {0} more", agent.claim_count - agent.claims.length)));
}

function cost({ spent_usd: spent, estimated_usd: estimated, reserved_usd: reserved }) {
  if (!spent && !reserved) return null;
  const figures = [t("{0} spent", dollars(spent))];
  if (estimated) figures.push(t("{0} estimated", dollars(estimated)));
  if (reserved) figures.push(t("{0} reserved", dollars(reserved)));
  return h("p.small.muted", figures.join(" · "));
}

function claim({ todo, lease, stale }) {
  const terms = lease
    ? [part.icon("lock"), t("Lease v{0}", lease.version), "·", lease.status === "active" ? t("ends") : t("ended"), part.when(lease.expires_at)]
    : t("Claimed, with no lease");
  return h("li", h("p.row.small.muted", terms, stale && part.badge("stale")), part.todoLink(todo),
    lease?.write_scopes.length > 0 && h("p.row.small", lease.write_scopes.map((scope) => h("code", scope))));
}
