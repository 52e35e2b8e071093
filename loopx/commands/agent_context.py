"""`agent-context`: what a coordinator would be told at a phase of its next turn."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx.capabilities.agent_context import AgentContext, Moment, Phase, agent_context
from loopx.capabilities.children import Child, admit
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import option, reads, request
from loopx.kernel.requests import Capable
from loopx.kernel.verdict import verdict
from loopx.text import Result, fields, paint, renders, table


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
    eligibility = Eligibility(context, context.goal(), request.available_capabilities)
    agent = context.actor.agent_id
    todo = verdict(eligibility, agent).selected
    children = []
    if request.phase == "before_delegate":
        children = admit(eligibility, agent, todo)
    return {
        "goal_id": eligibility.goal.goal_id,
        "phase": request.phase,
        "agent_context": agent_context(Moment(request.phase, eligibility, agent, todo, children)),
        "children": children,
        "read_only": True,
        "host_receipts_observed": False,
    }


@renders("agent-context")
def render_agent_context(result: Result) -> Iterator[str]:
    projected = result["agent_context"]
    if not projected:
        yield f"No context for {result['phase']}: no provider is on, or none has anything to say."
        hint = "To allow children: loopx goal configure --orchestration multi_subagent --spawn-allowed"
        yield paint(hint, "dim")
        return
    note = paint(f"guidance only; {projected['context_id'][:12]}", "dim")
    yield f"{paint(projected['phase'], 'bold')}  {note}"
    for contribution in projected["contributions"]:
        yield f"\n{paint(contribution['provider_id'], 'cyan')}"
        yield from (f"  - {line}" for line in contribution["guidance"])
        yield from fields(contribution["facts"], indent="  ")
    for failure in projected["failures"]:
        yield f"\n{paint(failure['provider_id'], 'red')}  {failure['code']}"
    if result["children"]:
        yield "\nAdmitted children"
        rows = (
            (child["child_id"], child["access"], child["domain"], child["title"])
            for child in result["children"]
        )
        yield from table(rows, "  ")
