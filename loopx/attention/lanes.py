"""A goal's lanes. A lane is the work that one agent could be offered."""

from loopx.kernel.eligibility import Eligibility
from loopx.kernel.verdict import Verdict, verdict
from loopx.model.todo import Todo


def lane_verdicts(facts: Eligibility) -> dict[str | None, Verdict]:
    """Return each agent's verdict. A goal with no agents gets one, under None, for whoever comes."""
    return {agent: verdict(facts, agent) for agent in facts.goal.agents or (None,)}


def visible_todos(facts: Eligibility) -> list[Todo]:
    """Return the goal's open todos, or only those in the acting agent's lane."""
    agent = facts.context.actor.agent_id
    if not agent:
        return facts.todos
    return [todo for todo in facts.lane(agent) if agent not in todo.excluded_agents]
