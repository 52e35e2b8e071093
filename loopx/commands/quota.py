"""`quota`: asking whether to run, recording what was spent, and choosing among goals."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx.commands.todo_text import todo_row
from loopx.kernel import ledger, spending
from loopx.kernel.context import Context
from loopx.kernel.decision import Decision
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import Counted, Listing, argument, option, reads, request, writes
from loopx.kernel.requests import Capable
from loopx.model.goal import Goal
from loopx.model.run import Spend
from loopx.model.values import Amount, Count, Line, Name, Text
from loopx.planning.should_run import should_run as decide
from loopx.text import count, paint, renders, table

# From the nearest to running to the furthest.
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


@request
class ShouldRun(Capable):
    runtime_profile: Line | None = option(
        "The kind of host that asks. All get the same answer.", default=None
    )
    exit_code: bool = option('Exit 1 when the answer is "no".', default=False)


def _exit_code(request: ShouldRun, result: Decision) -> int:
    if request.exit_code and not result["should_run"]:
        return 1
    return 0


@reads("quota should-run", exit_code=_exit_code)
def should_run(context: Context, request: ShouldRun) -> Decision:
    """Say whether an agent should take a turn now, on what, and when to ask again."""
    return decide(context, request.available_capabilities)


@renders("quota should-run")
def render_decision(result: Decision) -> Iterator[str]:
    answer = paint("No", "yellow")
    if result["should_run"]:
        answer = paint("Yes", "green")
    yield f"{answer} ({result['state']}): {result['reason']}"
    if result["selected_todo"]:
        yield from table([todo_row(result["selected_todo"])], "  ")
    for gate in result["gate_answers"]:
        question = " ".join((gate["question"] or "").split())
        yield f"Gate {gate['gate_id']}: {question}"
        if gate["answer"]:
            yield f"  {gate['decision']}: {gate['answer']}"
        else:
            yield f"  {gate['decision']}"
    for said in result.get("messages", ()):
        yield f"Message from {said['by'] or 'the user'}: {said['text']}"
    yield f"Spent {ledger.describe(result['quota'])}."

    contract = result["interaction_contract"]
    seconds = result["scheduler_hint"]["interval_seconds"]
    if result["should_run"]:
        yield contract["agent_channel"]["primary_action"]
        for command in contract["cli_channel"]["next_cli_actions"]:
            yield paint(f"  {command}", "dim")
    elif seconds and seconds > 90:
        yield f"Ask again in {count(seconds // 60, 'minute')}."
    elif seconds:
        yield f"Ask again in {count(seconds, 'second')}."


class SpendSummary(TypedDict):
    spend_id: str
    todo_id: str | None
    slots: int
    tokens: int
    cost_usd: float
    estimated: bool
    voids: str | None


class Spent(TypedDict):
    spend: SpendSummary
    quota: ledger.Usage


@request
class SpendSlot:
    todo_id: Name | None = option("The todo that it was spent on.", default=None)
    slots: Count = option("How many slots.", default=1)
    tokens: Count = option("Model tokens used.", default=0)
    cost_usd: Amount = option("Money used, in US dollars.", default=0.0)
    estimated: bool = option("The cost is an estimate, and no host reported it.", default=False)


@writes("quota spend-slot", one_winner=True)
def spend_slot(draft: Draft, request: SpendSlot) -> Spent:
    """Record a turn's cost. Slots past the allowance are refused; money is always recorded."""
    spend = spending.spend(
        draft, request.slots, request.tokens, request.cost_usd, request.todo_id, request.estimated
    )
    return _spent(draft, spend)


@request
class Void:
    spend_id: Name | None = argument("The spend; your latest unless given.", default=None, label="ID")
    reason: Text | None = option("Why.", default=None)


@writes("quota void-slot", one_winner=True)
def void_slot(draft: Draft, request: Void) -> Spent:
    """Take back the slots of a spend. Its money stays on record, from now if it was dated ahead."""
    return _spent(draft, spending.void(draft, request.spend_id, request.reason))


def _spent(draft: Draft, spend: Spend) -> Spent:
    summary = SpendSummary(
        spend_id=spend.spend_id,
        todo_id=spend.todo_id,
        slots=spend.slots,
        tokens=spend.tokens,
        cost_usd=spend.cost_usd,
        estimated=spend.estimated,
        voids=spend.voids,
    )
    return {"spend": summary, "quota": ledger.usage(draft.state, draft.goal(spend.goal_id), draft.now)}


@renders("quota spend-slot", "quota void-slot")
def render_spent(result: Spent) -> Iterator[str]:
    spend = result["spend"]
    done = f"Recorded {spend['spend_id']}"
    if spend["voids"]:
        done = f"Voided {spend['voids']}"
    yield f"{done}. Spent {ledger.describe(result['quota'])}."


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
    from loopx.attention.health import unreadable_warnings  # kept off should-run's path

    rows = sorted((_plan_row(context, goal) for goal in context.goals()), key=_turn_order)
    shown = list(request.cut(rows))
    groups: dict[str, list[str]] = {}
    for row in shown:
        groups.setdefault(row["state"], []).append(row["goal_id"])
    next_goal = None
    if "eligible" in groups:
        next_goal = groups["eligible"][0]
    return {
        "next_automatic_turn": next_goal,
        "groups": groups,
        "goals": shown,
        **request.counted(len(rows)),
        "warnings": unreadable_warnings(context),
    }


def _plan_row(context: Context, goal: Goal) -> PlanRow:
    """A goal's state for the acting agent or, if there is none, for the agent nearest to running."""
    from loopx.attention.lanes import lane_verdicts  # kept off should-run's path

    facts = Eligibility(context, goal)
    lanes = lane_verdicts(facts)
    verdicts = [verdict for agent, verdict in lanes.items() if context.actor.agent_id in (None, agent)]
    best = min(verdicts, key=lambda verdict: STATE_ORDER.index(verdict.state))
    return PlanRow(
        goal_id=goal.goal_id,
        state=best.state,
        reason=best.reason,
        compute=goal.quota_compute,
        quota=facts.usage,
    )


def _turn_order(row: PlanRow) -> tuple[int, float, int]:
    """By state, then the larger share of compute, then the fewer slots spent."""
    return STATE_ORDER.index(row["state"]), -row["compute"], row["quota"]["spent_slots"]


@renders("quota plan")
def render_plan(result: Plan) -> Iterator[str]:
    yield from table(
        (paint(goal["goal_id"], "bold"), goal["state"], ledger.describe(goal["quota"]), goal["reason"])
        for goal in result["goals"]
    )
    yield f"Next automatic turn: {result['next_automatic_turn'] or 'none'}."
