"""The first screen: each goal's counts, who must act, and whether the state is healthy."""

from typing_extensions import TypedDict

from loopx.attention import next_actor
from loopx.attention.health import Diagnostic, diagnose
from loopx.kernel import ledger
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import Counted, Listing
from loopx.kernel.summaries import RunSummary, run_summary
from loopx.kernel.verdict import is_finished
from loopx.model.goal import Goal
from loopx.model.todo import STATUSES
from loopx.model.values import clip

SHOWN_CLAIMS = 10
SHOWN_DIAGNOSTICS = 8


class Claim(TypedDict):
    todo_id: str
    title: str
    owner: str
    lease_expires_at: str | None
    stale: bool


class GoalStatus(TypedDict):
    goal_id: str
    objective: str
    status: str
    terminal: bool
    agent_count: int
    todo_counts: dict[str, int]
    ready_count: int
    open_gate_count: int
    claim_count: int
    claims: list[Claim]
    quota: ledger.Usage
    latest_run: RunSummary | None


class Queue(Counted):
    items: list[next_actor.Item]


class Contract(TypedDict):
    ok: bool
    error_count: int
    warning_count: int
    error_diagnostics: list[Diagnostic]
    warning_diagnostics: list[Diagnostic]


class Status(Counted):
    goals: list[GoalStatus]
    attention_queue: Queue
    contract: Contract


def status(context: Context, request: Listing) -> Status:
    facts = [Eligibility(context, goal) for goal in _readable_goals(context)]
    diagnostics = diagnose(context, facts)
    errors = [each for each in diagnostics if each["severity"] == "error"]
    items = [found for each in facts if (found := next_actor.item(each, diagnostics))]
    shown = {each.goal_id for each in context.state.goals()}
    for error in errors:
        for goal_id in {*error["goal_ids"]} - shown:  # a goal too broken to evaluate still gets its row
            shown.add(goal_id)
            items.append(next_actor.row(goal_id, next_actor.repair(error)))
    items.sort(
        key=lambda each: (
            next_actor.SEVERITIES.index(each["severity"]),
            each["waiting_on"] != next_actor.USER,
        )
    )
    most = SHOWN_DIAGNOSTICS if request.limit else None
    return {
        "goals": [goal_status(each) for each in request.cut(facts)],
        **request.counted(len(facts)),
        "attention_queue": {"items": list(request.cut(items)), **request.counted(len(items))},
        "contract": {
            "ok": not errors,
            "error_count": len(errors),
            "warning_count": len(diagnostics) - len(errors),
            "error_diagnostics": errors[:most],
            "warning_diagnostics": diagnostics[len(errors) :][:most],
        },
    }


def _readable_goals(context: Context) -> list[Goal]:
    """Status reports a broken goal that was asked for by name, where other commands refuse."""
    broken = {*context.state.goal_ids()} - {goal.goal_id for goal in context.state.goals()}
    return [] if context.goal_id in broken else context.goals()


def goal_status(facts: Eligibility) -> GoalStatus:
    goal, agent = facts.goal, facts.context.actor.agent_id
    claimed = sorted(
        (todo for todo in facts.unordered if todo.claimed_by),
        key=lambda todo: (not facts.stale_claim(todo), todo.order),
    )
    free = (todo for todo in facts.unordered if not todo.claimed_by)
    stopped = facts.goal_hold or facts.quota_hold
    run = facts.state.latest_run(goal.goal_id)
    return {
        "goal_id": goal.goal_id,
        "objective": clip(goal.objective),
        "status": goal.status,
        "terminal": goal.status in ("completed", "archived") or is_finished(facts),
        "agent_count": len(goal.agents),
        "todo_counts": {each: facts.folder_stats["counts"].get(each, 0) for each in STATUSES},
        "ready_count": 0 if stopped else sum(not facts.work_hold(todo, agent) for todo in free),
        "open_gate_count": sum(gate.status == "open" for gate in facts.gates),
        "claim_count": len(claimed),
        "claims": [
            {
                "todo_id": todo.todo_id,
                "title": clip(todo.title, 80),
                "owner": str(todo.claimed_by),
                "lease_expires_at": lease.expires_at if lease and not lease.released else None,
                "stale": facts.stale_claim(todo),
            }
            for todo in claimed[:SHOWN_CLAIMS]
            for lease in [facts.leases.get(todo.todo_id)]
        ],
        "quota": facts.usage,
        "latest_run": run and run_summary(run, 160),
    }
