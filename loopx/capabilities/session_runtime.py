"""Goal-level projections of another platform's sessions, from its compact summaries. A pure function."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NotRequired, TypeVar

from typing_extensions import TypedDict

from loopx.model.run import Verdict
from loopx.model.values import MANY, WORD, Count, Line, Text, Time, clip

MOST_POINTERS = 10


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
    reward: NotRequired[Verdict]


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
    ordered = sorted(items, key=lambda each: each["at"]) if all("at" in each for each in items) else items
    latest: dict[str, T] = {}
    for each in reversed(ordered):
        latest.setdefault(each["id"], each)
    return list(latest.values())


def _card(item: Summary | None, *more: str) -> Projection | None:
    if item is None:
        return None
    values = {name: item.get(name) for name in ("id", "at", "summary", *more)}
    return {name: clip(value, 300) if isinstance(value, str) else value for name, value in values.items()}


def _gate(approvals: list[Approval]) -> Approval | None:
    """The oldest open question, or else a "no". Approving something else does not lift that."""
    pending = [each for each in approvals if each["status"] == "pending"]
    return pending[-1] if pending else next((a for a in approvals if a["status"] == "rejected"), None)


def _decide(
    sessions: list[SessionSummary], gate: Approval | None, last: Outcome | None, quota: Quota | None
) -> tuple[str, str, str]:
    """The quota state, who is awaited, and why: the first that applies."""
    statuses = {each["status"] for each in sessions}
    if gate:
        return "operator_gate", "operator", f"approval {gate['id']} is {gate['status']}"
    if not sessions:
        return "waiting", "runtime", "no session was reported"
    if sessions[0]["status"] == "paused":
        return "paused", "operator", f"session {sessions[0]['id']} is paused"
    if last and last["status"] == "blocked":
        return "waiting", "operator", f"outcome {last['id']} is blocked"
    if "running" in statuses:
        return "waiting", "agent", "a session is running"
    if statuses == {"completed"} and last and last["status"] == "validated" and "next_action" not in last:
        return "terminal", "nobody", "every session is complete, and the last outcome is validated"
    if quota and quota["spent_slots"] >= quota["allowed_slots"]:
        return "throttled", "quota", f"all {quota['allowed_slots']} slots are used"
    return "eligible", "agent", "nothing holds the work"


def _suggestion(failed: list[Outcome]) -> Projection | None:
    if len(failed) < 2:
        return None
    return {
        "kind": "dreaming_exploration_proposal",
        "title": f"Find what {len(failed)} failed or blocked outcomes have in common",
        "evidence": [each["id"] for each in failed[:MOST_POINTERS]],
        "authority": "proposal_only_until_promoted",
    }


def project(given: Summaries) -> Projections:
    sessions, outcomes = _latest_first(given.get("sessions", ())), _latest_first(given.get("outcomes", ()))
    events, artifacts = _latest_first(given.get("events", ())), _latest_first(given.get("artifacts", ()))
    gate, last = _gate(_latest_first(given.get("approvals", ()))), next(iter(outcomes), None)
    state, waiting_on, reason = _decide(sessions, gate, last, given.get("quota"))
    failed = [each for each in outcomes if each["status"] in ("failed", "blocked")]
    validated = _card(next((each for each in outcomes if each["status"] == "validated"), None))
    blocker = _card(last if last in failed else None)
    next_action = clip(last["next_action"], 300) if last and "next_action" in last else None
    goal, go = {"goal_id": given["goal_id"]}, state == "eligible"
    lane = "repair" if blocker else "validation" if last and last["status"] == "unvalidated" else "delivery"
    objective = clip(given.get("objective", ""), 300) or None
    return {
        "schema_version": "session_runtime_readonly_projection_v0",
        "read_only": True,
        "first_screen": {
            "waiting_on": waiting_on,
            "agent_may_continue": go,
            "gate_id": gate["id"] if gate else None,
            "last_validated": validated,
            "blocker": blocker,
        },
        "attention_item": {**goal, "reason": reason} if waiting_on == "operator" else None,
        "goal_state": {**goal, "objective": objective, "state": state, "waiting_on": waiting_on},
        "run_projection": {
            "session_count": len(sessions),
            "event_count": len(events),
            "outcome_count": len(outcomes),
            "latest_session": _card(next(iter(sessions), None), "status"),
            "latest_event": _card(next(iter(events), None)),
            "latest_outcome": _card(last, "status"),
        },
        "operator_gate": _card(gate, "status"),
        "human_reward": _card(next((each for each in outcomes if "reward" in each), None), "reward"),
        "work_lane_contract": {
            "lane": lane if go else "none",
            "must_attempt": go,
            "next_action": next_action,
        },
        "quota_decision": {"should_run": go, "state": state, "reason": reason, "quota": given.get("quota")},
        "handoff_packet": {
            **goal,
            "next_action": next_action,
            "last_validated": validated,
            "blocker": blocker,
            "artifact_count": len(artifacts),
            "artifacts": [_card(each) for each in artifacts[:MOST_POINTERS]],
        },
        "dreaming_proposal": _suggestion(failed),
    }
