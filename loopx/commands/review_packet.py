"""`review-packet`."""

from typing_extensions import TypedDict

from loopx.attention import review_packet as view
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import option, reads, request


@request
class Brief:
    handoff_only: bool = option("Only the part to forward to the working agent.", default=False)


class Packet(TypedDict):
    goal_id: str
    handoff_only: bool
    packet: view.Review | None
    handoff: str
    grants_approval: bool


@reads("review-packet")
def review_packet(context: Context, request: Brief) -> Packet:
    """Brief a person on one goal: the question, the evidence, and the command that answers it."""
    facts = Eligibility(context, context.goal())
    return {
        "goal_id": facts.goal.goal_id,
        "handoff_only": request.handoff_only,
        "packet": None if request.handoff_only else view.review(facts),
        "handoff": view.handoff(facts),
        "grants_approval": False,
    }
