"""`review-packet`: one goal's brief, for a person or an agent."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx.attention import review_packet as view
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import option, reads, request
from loopx.text import Result, ago, block, paint, renders, table


@request
class PacketRequest:
    handoff_only: bool = option("Only the part to forward to the working agent.", default=False)


class PacketResult(TypedDict):
    goal_id: str
    handoff_only: bool
    packet: view.Packet | None
    handoff: str
    grants_approval: bool


@reads("review-packet")
def review_packet(context: Context, request: PacketRequest) -> PacketResult:
    """Brief a person on one goal: the question, the evidence, and the command that answers it."""
    facts = Eligibility(context, context.goal())
    packet = None
    if not request.handoff_only:
        packet = view.packet(facts)
    return {
        "goal_id": facts.goal.goal_id,
        "handoff_only": request.handoff_only,
        "packet": packet,
        "handoff": view.handoff(facts),
        "grants_approval": False,
    }


@renders("review-packet")
def render_packet(result: Result) -> Iterator[str]:
    packet = result["packet"]
    if not packet:
        yield result["handoff"]
        return
    yield f"{paint(result['goal_id'], 'bold')}  {' '.join(packet['objective'].split())}"
    yield from ("", paint(f"To review ({packet['kind']})", "bold"), *block(packet["question"]))
    yield f"  Suggested: {packet['suggested_decision']}"
    if packet["command"]:
        yield paint(f"  {packet['command']}", "cyan")
    yield from ("", paint("Evidence", "bold"), *table(_evidence(packet["evidence"]), "  "))
    yield from ("", paint("Handoff for the agent", "bold"), *block(result["handoff"]))


def _evidence(evidence: Result) -> Iterator[tuple[str, str]]:
    yield (
        "Todos",
        ", ".join(f"{number:,} {status}" for status, number in evidence["todo_counts"].items()) or "none",
    )
    yield from (("Gate", f"{gate['gate_id']}  {gate['question']}") for gate in evidence["open_gates"])
    yield from (("Health", problem["message"]) for problem in evidence["diagnostics"])
    unseen = evidence["open_gate_count"] + evidence["diagnostic_count"]
    unseen -= len(evidence["open_gates"]) + len(evidence["diagnostics"])
    if unseen:
        yield "", f"and {unseen:,} more; see `loopx gate list` and `loopx check`"
    for run in evidence["recent_runs"]:
        yield "Run", f"{ago(run['created_at'])}  {run['classification']}  {run['summary']}"
