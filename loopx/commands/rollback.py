"""`rollback`: plan the undoing of one state commit, then let an operator apply it as a new commit."""

from collections.abc import Iterator
from typing import Any, cast

from typing_extensions import TypedDict

from loopx.attention.health import diagnose
from loopx.attention.inbox_rows import boundary_facts
from loopx.kernel.call import Revision
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import argument, option, request, runs, writes
from loopx.model.rollback import Rollback, Step, Trigger
from loopx.model.values import Lines, Ref, Text
from loopx.session import Session
from loopx.sharing import rollback
from loopx.text import Result, paint, renders


class PlannedStep(Step):
    step_id: str
    requires_gate: bool
    destructive: bool
    automatable_by_agent: bool
    manual: bool  # for a person: `rollback apply` does not do it


class Packet(TypedDict):
    schema_version: str
    packet_id: str
    status: str
    goal_id: str | None
    trigger: str
    reason: str | None
    subject: str
    scope: dict[str, list[str]]
    decision: dict[str, Any]
    plan: list[PlannedStep]
    todo_compensation: dict[str, list[str]]
    validation: list[str]
    boundary: dict[str, bool]


class PacketResult(TypedDict):
    packet: Packet


class Outcome(PacketResult):
    kept: list[str]
    conflicts: list[str]


@request
class Plan:
    revision: Revision = argument("The state commit to undo; see `loopx log`.", label="REV")
    trigger: Trigger | None = option("What went wrong.", default=None)
    reason: Text | None = option("Why, for whoever decides.", default=None)
    steps: Lines = option("Something else that a person must do.", default=(), flag="--step")


@runs("rollback plan", "write")
def plan(session: Session, request: Plan) -> Outcome:
    """Record how one state commit would be undone. Nothing else changes until it is applied."""
    revision = session.store.revision(request.revision)

    def decide(draft: Draft) -> Outcome:
        report = rollback.plan(
            session,
            draft,
            revision,
            _health_problems,
            trigger=request.trigger,
            reason=request.reason,
            extra_steps=request.steps,
        )
        return _outcome(report)

    return cast(Outcome, session.transact(decide))


@request
class PacketRef:
    packet_id: Ref = argument("The packet, or a prefix of its id.", label="PACKET_ID")


@runs("rollback apply", "write", one_winner=True)
def apply(session: Session, request: PacketRef) -> Outcome:
    """Approve a packet: undo its change with a new commit. Steps outside the state are left to you."""

    def decide(draft: Draft) -> Outcome:
        return _outcome(rollback.apply(session, draft, request.packet_id, _health_problems))

    return cast(Outcome, session.transact(decide))


@writes("rollback discard", one_winner=True)
def discard(draft: Draft, request: PacketRef) -> PacketResult:
    """Turn a packet down. The change that it would undo stays."""
    return {"packet": _packet(rollback.discard(draft, request.packet_id))}


def _health_problems(context: Context, goals: list[Eligibility]) -> set[str]:
    """What `loopx check` would report. A claim goes stale with time alone, whatever is undone."""
    return {problem["message"] for problem in diagnose(context, goals) if problem["code"] != "stale_claim"}


def _outcome(report: rollback.Report) -> Outcome:
    return {"packet": _packet(report.packet), "kept": report.kept, "conflicts": report.conflicts}


def _packet(packet: Rollback) -> Packet:
    """A stored packet in the `rollback_packet_v0` format."""
    return {
        "schema_version": "rollback_packet_v0",
        "packet_id": packet.packet_id,
        "status": packet.status,
        "goal_id": rollback.first_goal(packet),
        "trigger": packet.trigger,
        "reason": packet.reason,
        "subject": packet.subject,
        "scope": {"commits": [packet.undoes], "goal_ids": list(packet.goals), "todo_ids": list(packet.todos)},
        "decision": {
            "owner": "user",
            "required": True,
            "safe_default": "Change nothing.",
            "decided_by": packet.decided_by,
        },
        "plan": [_planned_step(number, step) for number, step in enumerate(packet.steps, 1)],
        # A rollback only restores todos. The other three keys are part of the format.
        "todo_compensation": {"restore": list(packet.todos), "complete": [], "add": [], "supersede": []},
        "validation": ["loopx check"],
        "boundary": boundary_facts(),
    }


def _planned_step(number: int, step: Step) -> PlannedStep:
    return {
        "step_id": f"step-{number}",
        **step,
        "requires_gate": True,
        "destructive": step["kind"] == "history_rewrite",
        "automatable_by_agent": False,
        "manual": step["kind"] != "state_compensation",
    }


@renders("rollback plan", "rollback apply", "rollback discard")
def render_packet(result: Result) -> Iterator[str]:
    packet = result["packet"]
    undoes = f"undo {packet['scope']['commits'][0][:8]}, {packet['subject']}"
    yield f"{paint(packet['packet_id'], 'cyan')}  {paint(packet['status'], 'bold')}: {undoes}"
    if packet["status"] == "discarded":
        return
    automatic = [step["action"] for step in packet["plan"] if not step["manual"]]
    manual = [step["action"] for step in packet["plan"] if step["manual"]]
    if not automatic and not result["conflicts"]:
        automatic = ["There is nothing to undo."]
    yield from _section("In the state", automatic)
    yield from _section("Left as it is", result["kept"])
    yield from _section("For you to do; loopx runs none of these", manual)
    yield from _section("It cannot be applied while later changes overlap", result["conflicts"])
    if packet["status"] == "planned":
        verb = "apply"
        if result["conflicts"]:
            verb = "discard"
        yield ""
        yield f"An operator decides: loopx rollback {verb} {packet['packet_id']}"


def _section(title: str, lines: list[str]) -> Iterator[str]:
    if lines:
        yield ""
        yield paint(title, "bold")
    for line in lines:
        yield f"  {line}"
