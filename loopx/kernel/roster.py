"""The rules for a goal's agents and for its authority sources, the material that defines it."""

from collections.abc import Sequence
from math import inf
from typing import Any

from loopx.errors import Refused, UsageError
from loopx.kernel import escalation, ownership
from loopx.kernel.context import require_registered
from loopx.kernel.draft import Draft
from loopx.model.agent import AgentSettings
from loopx.model.goal import AuthoritySource, Goal


def add_agents(draft: Draft, goal: Goal, agents: Sequence[str]) -> Goal:
    """Register agents with the goal. Those that it already has keep their place."""
    require_distinct(agents, goal.agents)
    draft.say(f"Register {', '.join(agents)}", goal.goal_id)
    return draft.update(goal, agents=tuple(dict.fromkeys((*goal.agents, *agents))))


def require_distinct(agents: Sequence[str], registered: Sequence[str] = ()) -> None:
    """Refuse a new name that differs from another only in case. On macOS the two would share a folder."""
    spellings = {agent.lower(): agent for agent in registered}
    for agent in agents:
        other = spellings.setdefault(agent.lower(), agent)
        if other != agent and agent not in registered:
            message = f"The agents {other} and {agent} differ only in case, so they could share a folder."
            raise Refused("name_taken", message, "Choose another name.")


def remove_agents(draft: Draft, goal: Goal, agents: Sequence[str]) -> Goal:
    """Remove agents from the goal, along with their claims and any role as its coordinator."""
    require_registered(goal, *agents)
    for todo in draft.state.todos(goal.goal_id):
        if todo.claimed_by in agents:
            ownership.assign(draft, todo, None)
    remaining = tuple(agent for agent in goal.agents if agent not in agents)
    coordinator = goal.coordinator
    if coordinator not in remaining:
        coordinator = None
    kept_settings = [
        settings.copy() for settings in goal.agent_settings if settings["agent_id"] not in agents
    ]
    for settings in kept_settings:
        if settings.get("escalate_to") in agents:
            del settings["escalate_to"]
    draft.say(f"Remove {', '.join(agents)}", goal.goal_id)
    return draft.update(goal, agents=remaining, coordinator=coordinator, agent_settings=tuple(kept_settings))


def configure(draft: Draft, goal: Goal, settings: AgentSettings) -> Goal:
    """Replace one agent's settings."""
    agent = settings["agent_id"]
    everyone = [other for other in goal.agent_settings if other["agent_id"] != agent]
    if len(settings) > 1:
        everyone.append(settings)
    everyone.sort(key=lambda each: each["agent_id"])
    goal = draft.update(goal, agent_settings=tuple(everyone))
    if agent in escalation.successors(goal, agent):
        message = f"--escalate-to: a failing todo would come back to {agent}, and never reach a person."
        raise UsageError("invalid_value", message, "Name an agent that does not escalate to this one.")
    draft.say(f"Configure {agent}", goal.goal_id)
    return goal


def ranked(goal: Goal) -> list[AuthoritySource]:
    """The goal's sources, starting with the one that wins a disagreement. Unranked ones come last."""
    return sorted(goal.authority, key=lambda source: source.get("rank", inf))


def set_source(draft: Draft, goal: Goal, source_id: str, **values: Any) -> Goal:
    """Add a source, ranked last unless given a rank, or update one. A private `ref` is stored as a hash."""
    import hashlib

    sources: list[Any] = list(goal.authority)
    source_ids = [source["source_id"] for source in sources]
    last_rank = max((source.get("rank", 0) for source in sources), default=0)
    if source_id in source_ids:
        index = source_ids.index(source_id)
    else:
        index = len(sources)
        sources.append({"source_id": source_id})
    updated = {"rank": last_rank + 1, **sources[index], **values}
    if values.get("ref"):
        updated.pop("ref_sha256", None)
    if "ref" in updated and updated.get("boundary", "public") != "public":
        updated["ref_sha256"] = hashlib.sha256(updated.pop("ref").encode()).hexdigest()
    sources[index] = updated
    draft.say(f"Set authority source {source_id}", goal.goal_id)
    return draft.update(goal, authority=tuple(sources))


def remove_source(draft: Draft, goal: Goal, source_id: str) -> Goal:
    remaining = tuple(source for source in goal.authority if source["source_id"] != source_id)
    if remaining == goal.authority:
        raise Refused("not_found", f"There is no source {source_id}.", "See `loopx authority list`.")
    draft.say(f"Remove authority source {source_id}", goal.goal_id)
    return draft.update(goal, authority=remaining)
