"""What `turn run-once` returns, and what a run hears from each of its turns."""

from typing import Any

from typing_extensions import TypedDict

from loopx.kernel.context import Context
from loopx.kernel.summaries import TodoSummary, todo_summary
from loopx.kernel.turn_results import VALIDATED
from loopx.model.run import Run
from loopx.model.values import clip

SUBMITTED = "submitted"  # stands for the result kind until the landing queue has one


class TurnResult(TypedDict):
    route: str
    result_kind: str | None  # null if no turn was taken
    replayed: bool
    state: str
    action: str
    reason: str | None
    goal_id: str
    agent_id: str
    turn_id: str | None
    todo: TodoSummary | None
    summary: str | None
    commit: str | None
    gate_id: str | None
    flagged: list[str]
    slots: int
    cost_usd: float
    cost_known: bool
    estimated_usd: float  # the part of `cost_usd` that no host reported
    tokens: int
    excuse: str | None
    reset_at: str | None  # when the host's limit ends, if it said
    escalated_to: str | None
    denied: list[str]  # what the host or its sandbox refused to run
    child_receipts: Any
    agent_context: Any


def blank(goal_id: str, agent_id: str, route: str, action: str) -> TurnResult:
    return {
        "route": route,
        "result_kind": None,
        "replayed": False,
        "state": "eligible",
        "action": action,
        "reason": None,
        "goal_id": goal_id,
        "agent_id": agent_id,
        "turn_id": None,
        "todo": None,
        "summary": None,
        "commit": None,
        "gate_id": None,
        "flagged": [],
        "slots": 0,
        "cost_usd": 0.0,
        "cost_known": True,
        "estimated_usd": 0.0,
        "tokens": 0,
        "excuse": None,
        "reset_at": None,
        "escalated_to": None,
        "denied": [],
        "child_receipts": None,
        "agent_context": None,
    }


def with_run(context: Context, result: TurnResult, run: Run) -> TurnResult:
    """The result, with what the turn's run says."""
    assert run.turn
    turn = run.turn
    return {
        **with_todo(context, result, run.todo_id),
        "result_kind": run.classification,
        "reason": turn.get("reason"),
        "turn_id": turn["turn_id"],
        "summary": clip(run.summary, 500),
        "commit": turn.get("commit"),
        "gate_id": turn.get("gate_id"),
        "escalated_to": turn.get("escalated_to"),
        "flagged": list(turn.get("flagged", ())),
        "slots": int(run.classification in VALIDATED and "verdict" not in turn),
        "cost_usd": turn["cost_usd"],
        "cost_known": turn.get("cost_known", True),
        "tokens": turn.get("tokens", 0),
    }


def with_todo(context: Context, result: TurnResult, todo_id: str | None) -> TurnResult:
    todo = None
    if todo_id:
        todo = context.state.todo(result["goal_id"], todo_id)
    if todo is None:
        return result
    return {**result, "todo": todo_summary(todo)}


def run_of(context: Context, goal_id: str, turn_id: str, since: str) -> Run | None:
    """The latest run of a turn that began no earlier than `since`."""
    for run in context.state.runs(goal_id):
        if run.created_at < since:
            break
        if run.turn and run.turn["turn_id"] == turn_id:
            return run
    return None
