"""`agent`: the agents that are registered with a goal."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx.kernel import roster
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.operation import Counted, Listing, argument, reads, request, writes
from loopx.model.values import Names
from loopx.text import renders


class Agents(TypedDict):
    goal_id: str
    agents: list[str]


class AgentList(Agents, Counted):
    pass


@request
class Roster:
    agents: Names = argument("Agent ids.", label="AGENT")


@writes("agent add", proposable=True)
def add_agents(draft: Draft, request: Roster) -> Agents:
    """Register agents with the goal. All are peers."""
    goal = roster.add_agents(draft, draft.goal(), request.agents)
    return {"goal_id": goal.goal_id, "agents": list(goal.agents)}


@writes("agent remove", proposable=True)
def remove_agents(draft: Draft, request: Roster) -> Agents:
    """Remove agents, and release what they had claimed."""
    goal = roster.remove_agents(draft, draft.goal(), request.agents)
    return {"goal_id": goal.goal_id, "agents": list(goal.agents)}


@reads("agent list")
def list_agents(context: Context, request: Listing) -> AgentList:
    """List the goal's agents."""
    goal = context.goal()
    return {
        "goal_id": goal.goal_id,
        "agents": list(request.cut(goal.agents)),
        **request.counted(len(goal.agents)),
    }


@renders("agent add", "agent remove", "agent list")
def render_agents(result: Agents) -> Iterator[str]:
    yield f"Agents of {result['goal_id']}: {', '.join(result['agents']) or 'none'}"
