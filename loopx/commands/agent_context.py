"""`agent-context`: what a coordinator would be told at a phase of its next turn."""

from typing_extensions import TypedDict

from loopx.capabilities.agent_context import AgentContext, Moment, Phase, agent_context
from loopx.capabilities.children import Child, admit
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import option, reads, request
from loopx.kernel.requests import Capable
from loopx.kernel.verdict import verdict


@request
class Ask(Capable):
    phase: Phase = option("The point in the turn.", default="before_plan")


class Projected(TypedDict):
    goal_id: str
    phase: str
    agent_context: AgentContext | None
    children: list[Child]
    read_only: bool
    host_receipts_observed: bool


@reads("agent-context")
def show(context: Context, request: Ask) -> Projected:
    """Show the guidance that an agent gets as coordinator of its own children. It writes nothing."""
    facts, agent = (
        Eligibility(context, context.goal(), request.available_capabilities),
        context.actor.agent_id,
    )
    todo = verdict(facts, agent).selected
    children = admit(facts, agent, todo) if request.phase == "before_delegate" else []
    return {
        "goal_id": facts.goal.goal_id,
        "phase": request.phase,
        "agent_context": agent_context(Moment(request.phase, facts, agent, todo, children)),
        "children": children,
        "read_only": True,
        "host_receipts_observed": False,
    }
