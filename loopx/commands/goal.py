"""Goals, and how their quota stands."""

from typing_extensions import TypedDict

from loopx.attention.health import unreadable_warnings
from loopx.attention.lanes import lane_verdicts
from loopx.kernel import ledger
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.goals import GoalRef, GoalResult, goal_result
from loopx.kernel.operation import Counted, Listing, reads
from loopx.model.todo import STATUSES
from loopx.model.values import clip

STATE_ORDER = (
    "eligible",
    "throttled",
    "focus_wait",
    "operator_gate",
    "blocked_health",
    "paused",
    "waiting",
    "terminal",
)


class GoalRow(TypedDict):
    goal_id: str
    status: str
    objective: str
    agent_count: int
    todo_counts: dict[str, int]


class Goals(Counted):
    goals: list[GoalRow]
    warnings: list[str]


@reads("goal list")
def list_goals(context: Context, request: Listing) -> Goals:
    """List the goals, the archived ones last."""
    context.require_known_agent()
    goals = sorted(context.state.goals(), key=lambda goal: goal.status == "archived")
    rows: list[GoalRow] = [
        {
            "goal_id": goal.goal_id,
            "status": goal.status,
            "objective": clip(goal.objective),
            "agent_count": len(goal.agents),
            "todo_counts": {
                each: context.state.folder_stats(goal.goal_id)["counts"].get(each, 0) for each in STATUSES
            },
        }
        for goal in request.cut(goals)
    ]
    return {"goals": rows, **request.counted(len(goals)), "warnings": unreadable_warnings(context)}


class GoalDetail(GoalResult):
    quota: ledger.Usage
    state_markdown: str | None


@reads("goal show")
def show(context: Context, request: GoalRef) -> GoalDetail:
    """Show a goal's settings and its STATE.md."""
    goal = context.goal(request.goal)
    document = context.state.document(goal.goal_id)
    usage = ledger.usage(context.state, goal, context.now)
    return {**goal_result(goal), "quota": usage, "state_markdown": document and clip(document.text, 20_000)}


class PlanRow(TypedDict):
    goal_id: str
    state: str
    reason: str
    compute: float
    quota: ledger.Usage


class Plan(Counted):
    next_automatic_turn: str | None
    groups: dict[str, list[str]]
    goals: list[PlanRow]
    warnings: list[str]


@reads("quota plan")
def plan(context: Context, request: Listing) -> Plan:
    """Group the goals by state, and advise which should get the next turn."""
    rows: list[PlanRow] = []
    for goal in context.goals():
        facts = Eligibility(context, goal)
        verdicts = (
            found for agent, found in lane_verdicts(facts).items() if context.actor.agent_id in (None, agent)
        )
        best = min(verdicts, key=lambda found: STATE_ORDER.index(found.state))
        rows.append(
            PlanRow(
                goal_id=goal.goal_id,
                state=best.state,
                reason=best.reason,
                compute=goal.quota_compute,
                quota=facts.usage,
            )
        )
    rows.sort(key=lambda row: (STATE_ORDER.index(row["state"]), -row["compute"], row["quota"]["spent_slots"]))
    groups: dict[str, list[str]] = {}
    for row in request.cut(rows):
        groups.setdefault(row["state"], []).append(row["goal_id"])
    return {
        "next_automatic_turn": next(iter(groups.get("eligible", ())), None),
        "groups": groups,
        "goals": list(request.cut(rows)),
        **request.counted(len(rows)),
        "warnings": unreadable_warnings(context),
    }
