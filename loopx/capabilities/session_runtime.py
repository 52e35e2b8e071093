"""Describing another platform's sessions as a LoopX goal, from the summaries that it exports."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypeVar

from typing_extensions import TypedDict

from loopx.kernel import gates
from loopx.kernel.draft import Draft
from loopx.model.record import digest
from loopx.model.run import Rating
from loopx.model.values import MANY, WORD, Count, Line, Text, Time, clip

MAX_LISTED = 10
MAX_GATES = 20  # opened at once
APPROVAL_SCOPE = "session:action:approval"  # covers no todo, so a gate with it holds none


class Summary(TypedDict):
    """Only the declared fields are read, so a transcript that came along is never copied."""

    id: Line
    at: NotRequired[Time]
    summary: NotRequired[Text]


class SessionSummary(Summary):
    status: Annotated[Literal["running", "idle", "paused", "completed", "failed"], WORD]


class Approval(Summary):
    status: Annotated[Literal["pending", "approved", "rejected"], WORD]


class Outcome(Summary):
    status: Annotated[Literal["validated", "unvalidated", "failed", "blocked"], WORD]
    next_action: NotRequired[Text]
    reward: NotRequired[Rating]


class Quota(TypedDict):
    allowed_slots: Count
    spent_slots: Count


class Summaries(TypedDict):
    goal_id: Line
    objective: NotRequired[Text]
    quota: NotRequired[Quota]
    sessions: NotRequired[Annotated[tuple[SessionSummary, ...], MANY]]
    events: NotRequired[Annotated[tuple[Summary, ...], MANY]]
    approvals: NotRequired[Annotated[tuple[Approval, ...], MANY]]
    outcomes: NotRequired[Annotated[tuple[Outcome, ...], MANY]]
    artifacts: NotRequired[Annotated[tuple[Summary, ...], MANY]]


Projection = dict[str, Any]


class Projections(TypedDict):
    schema_version: str
    read_only: bool
    first_screen: Projection
    attention_item: Projection | None
    goal_state: Projection
    run_projection: Projection
    operator_gate: Projection | None
    human_reward: Projection | None
    work_lane_contract: Projection
    quota_decision: Projection
    handoff_packet: Projection
    dreaming_proposal: Projection | None


T = TypeVar("T", bound=Summary)


def _latest_first(items: Sequence[T]) -> list[T]:
    """By time if all have one, or else by place in the file. A later entry replaces one with its id."""
    if all("at" in item for item in items):
        items = sorted(items, key=lambda item: item["at"])
    latest: dict[str, T] = {}
    for item in reversed(items):
        latest.setdefault(item["id"], item)
    return list(latest.values())


def _first(items: Iterable[T]) -> T | None:
    return next(iter(items), None)


def _brief(item: Summary | None, *extra_fields: str) -> Projection | None:
    """An item's common fields and the extra ones, with long text clipped."""
    if item is None:
        return None
    brief = {}
    for name in ("id", "at", "summary", *extra_fields):
        value = item.get(name)
        if isinstance(value, str):
            value = clip(value, 300)
        brief[name] = value
    return brief


def _gate(approvals: list[Approval]) -> Approval | None:
    """The oldest open question, or else a "no". Approving something else does not lift that."""
    pending = [approval for approval in approvals if approval["status"] == "pending"]
    if pending:
        return pending[-1]
    return _first(approval for approval in approvals if approval["status"] == "rejected")


class _Standing(NamedTuple):
    state: str
    waiting_on: str
    reason: str


def _decide(
    sessions: list[SessionSummary], gate: Approval | None, last: Outcome | None, quota: Quota | None
) -> _Standing:
    """Whether work may go on. The first rule that applies decides."""
    statuses = {session["status"] for session in sessions}
    if gate:
        return _Standing("operator_gate", "operator", f"approval {gate['id']} is {gate['status']}")
    if not sessions:
        return _Standing("waiting", "runtime", "no session was reported")
    if sessions[0]["status"] == "paused":
        return _Standing("paused", "operator", f"session {sessions[0]['id']} is paused")
    if last and last["status"] == "blocked":
        return _Standing("waiting", "operator", f"outcome {last['id']} is blocked")
    if "running" in statuses:
        return _Standing("waiting", "agent", "a session is running")
    if statuses == {"completed"} and last and last["status"] == "validated" and "next_action" not in last:
        return _Standing("terminal", "nobody", "every session is complete, and the last outcome is validated")
    if quota and quota["spent_slots"] >= quota["allowed_slots"]:
        return _Standing("throttled", "quota", f"all {quota['allowed_slots']} slots are used")
    return _Standing("eligible", "agent", "nothing holds the work")


def _suggestion(failed: list[Outcome]) -> Projection | None:
    if len(failed) < 2:
        return None
    return {
        "kind": "dreaming_exploration_proposal",
        "title": f"Find what {len(failed)} failed or blocked outcomes have in common",
        "evidence": [outcome["id"] for outcome in failed[:MAX_LISTED]],
        "authority": "proposal_only_until_promoted",
    }


def _work_kind(may_continue: bool, last: Outcome | None) -> str:
    """What the next piece of work should be, going by the last outcome."""
    if not may_continue:
        return "none"
    if last and last["status"] in ("failed", "blocked"):
        return "repair"
    if last and last["status"] == "unvalidated":
        return "validation"
    return "delivery"


def project(given: Summaries) -> Projections:
    """Every view of the goal that the summaries support."""
    sessions = _latest_first(given.get("sessions", ()))
    outcomes = _latest_first(given.get("outcomes", ()))
    events = _latest_first(given.get("events", ()))
    artifacts = _latest_first(given.get("artifacts", ()))
    gate = _gate(_latest_first(given.get("approvals", ())))
    last = _first(outcomes)
    state, waiting_on, reason = _decide(sessions, gate, last, given.get("quota"))
    may_continue = state == "eligible"
    failed = [outcome for outcome in outcomes if outcome["status"] in ("failed", "blocked")]
    validated = _brief(_first(outcome for outcome in outcomes if outcome["status"] == "validated"))
    goal = {"goal_id": given["goal_id"]}
    blocker = None
    if last in failed:
        blocker = _brief(last)
    next_action = None
    if last and "next_action" in last:
        next_action = clip(last["next_action"], 300)
    gate_id = None
    if gate:
        gate_id = gate["id"]
    attention_item = None
    if waiting_on == "operator":
        attention_item = {**goal, "reason": reason}
    objective = clip(given.get("objective", ""), 300) or None
    return {
        "schema_version": "session_runtime_readonly_projection_v0",
        "read_only": True,
        "first_screen": {
            "waiting_on": waiting_on,
            "agent_may_continue": may_continue,
            "gate_id": gate_id,
            "last_validated": validated,
            "blocker": blocker,
        },
        "attention_item": attention_item,
        "goal_state": {**goal, "objective": objective, "state": state, "waiting_on": waiting_on},
        "run_projection": {
            "session_count": len(sessions),
            "event_count": len(events),
            "outcome_count": len(outcomes),
            "latest_session": _brief(_first(sessions), "status"),
            "latest_event": _brief(_first(events)),
            "latest_outcome": _brief(last, "status"),
        },
        "operator_gate": _brief(gate, "status"),
        "human_reward": _brief(_first(outcome for outcome in outcomes if "reward" in outcome), "reward"),
        "work_lane_contract": {
            "lane": _work_kind(may_continue, last),
            "must_attempt": may_continue,
            "next_action": next_action,
        },
        "quota_decision": {
            "should_run": may_continue,
            "state": state,
            "reason": reason,
            "quota": given.get("quota"),
        },
        "handoff_packet": {
            **goal,
            "next_action": next_action,
            "last_validated": validated,
            "blocker": blocker,
            "artifact_count": len(artifacts),
            "artifacts": [_brief(artifact) for artifact in artifacts[:MAX_LISTED]],
        },
        "dreaming_proposal": _suggestion(failed),
    }


def ask_in_inbox(draft: Draft, given: Summaries, blocks: tuple[str, ...]) -> dict[str, list[str]]:
    """Open a gate for each pending approval, once, and withdraw those that were answered elsewhere."""
    goal, _ = draft.goal_of_todo(next(iter(blocks), None))
    draft.goal_id = goal.goal_id
    scopes: tuple[str, ...] = ()
    if not blocks:
        scopes = (APPROVAL_SCOPE,)
    sessions = _latest_first(given.get("sessions", ()))
    where = "its own session"
    if len(sessions) == 1:
        where = f"session {clip(sessions[0]['id'], 60)}"
    open_gates = {gate.gate_id: gate for gate in draft.state.gates(goal.goal_id) if gate.status == "open"}
    opened: list[str] = []
    withdrawn = []
    for approval in reversed(_latest_first(given.get("approvals", ()))):
        gate_id = f"gate-{digest(goal.goal_id, 'session', approval['id'], size=12)}"
        if approval["status"] != "pending":
            if gate_id in open_gates and (
                draft.actor.operator or open_gates[gate_id].asked_by == draft.actor.name
            ):
                gates.withdraw(draft, goal.goal_id, gate_id)
                withdrawn.append(gate_id)
        elif len(opened) < MAX_GATES and draft.state.gate(goal.goal_id, gate_id) is None:
            asked = clip(approval.get("summary") or f"Approval {approval['id']} is pending.", 300)
            question = f"{asked} (It waits in {where}, which a decision here does not reach.)"
            gates.open_gate(draft, question, blocks=blocks, decision_scopes=scopes, gate_id=gate_id)
            opened.append(gate_id)
    return {"opened": opened, "withdrawn": withdrawn}
