"""What a todo or an agent has cost, and what the next turn is likely to cost."""

from collections.abc import Collection
from datetime import datetime

from typing_extensions import TypedDict

from loopx.kernel import ledger
from loopx.kernel.state import State
from loopx.model import times
from loopx.model.goal import Goal

RECENT_TURNS = 10  # the dearest of this many stands for the next
SEARCHED_DAYS = 7  # of those on which anything was spent


class Cost(TypedDict):
    spent_usd: float
    estimated_usd: float  # the part of `spent_usd` that no host reported
    reserved_usd: float
    spent_tokens: int


def of_todo(state: State, goal_id: str, todo_id: str, now: datetime) -> Cost:
    """All that was ever spent on a todo."""
    time = times.stamp(now)
    running = [
        held.usd for held in state.reservations(goal_id) if held.todo_id == todo_id and held.live(time)
    ]
    return _cost(ledger.on_todo(state, goal_id, todo_id, time), running)


def by_agent(state: State, goal: Goal, agents: Collection[str], now: datetime) -> dict[str, Cost]:
    """What each agent has spent in the goal's current window."""
    time = times.stamp(now)
    entries: dict[str | None, list[ledger.Entry]] = {}
    for entry in ledger.in_window(state, goal, now):
        entries.setdefault(entry.agent_id, []).append(entry)
    running = [held for held in state.reservations(goal.goal_id) if held.live(time)]
    return {
        agent: _cost(entries.get(agent, []), [held.usd for held in running if held.agent_id == agent])
        for agent in agents
    }


def _cost(entries: list[ledger.Entry], reserved: list[float]) -> Cost:
    return {
        "spent_usd": ledger.dollars(entry.cost_usd for entry in entries),
        "estimated_usd": ledger.dollars(entry.cost_usd for entry in entries if entry.estimated),
        "reserved_usd": ledger.dollars(reserved),
        "spent_tokens": sum(entry.tokens for entry in entries),
    }


def describe(cost: Cost) -> str:
    """Such as "$1.20 ($0.20 estimated), $5.00 reserved"."""
    return ledger.describe_money(cost["spent_usd"], cost["estimated_usd"], cost["reserved_usd"])


def likely_turn_usd(state: State, goal: Goal, agent: str | None, only_over_cap: bool = False) -> float:
    """The cost of the dearest recent turn on the agent's host and model, or else on any. 0 if none is known.

    It is never more than the whole quota, or one dear turn would stop the goal for good.
    """
    measured = [entry for entry in ledger.latest(state, goal.goal_id, SEARCHED_DAYS) if _is_measured(entry)]
    alike = [entry for entry in measured if _engine(goal, entry.agent_id) == _engine(goal, agent)]
    recent = (alike or measured)[-RECENT_TURNS:]
    dearest = max((entry.cost_usd for entry in recent if entry.over_cap or not only_over_cap), default=0.0)
    if goal.quota_usd is None:
        return dearest
    return min(dearest, goal.quota_usd)


def _is_measured(entry: ledger.Entry) -> bool:
    """A turn that was booked at its reservation says nothing of what turns cost."""
    is_guess = entry.turn_id is not None and entry.estimated and not entry.tokens
    return entry.cost_usd > 0 and not is_guess


def _engine(goal: Goal, agent: str | None) -> tuple[str | None, ...]:
    settings = goal.settings_of(agent)
    return settings.get("host"), settings.get("host_command"), settings.get("model")


def free_agents(state: State, goal: Goal, now: datetime) -> set[str]:
    """The agents with a cap of 0, less any that has booked a cost since the goal's money ran out."""
    free = {agent for agent in goal.agents if goal.settings_of(agent).get("turn_usd") == 0}
    if not free or goal.quota_usd is None:
        return free
    spent = 0.0
    for entry in ledger.in_window(state, goal, now):
        if entry.cost_usd and spent >= goal.quota_usd:
            free.discard(str(entry.agent_id))
        spent = round(spent + entry.cost_usd, 6)
    return free


def shortfall(used: ledger.Usage, needed_usd: float) -> str | None:
    """Why the goal's money does not cover a turn that needs this much, or None if it does."""
    allowed = used["allowed_usd"]
    free = ledger.free_usd(used)
    if allowed is None or free is None or (free > 0 and free >= needed_usd):
        return None
    unspent = round(allowed - used["spent_usd"], 6)
    if unspent <= 0:
        return f"the ${allowed:,.2f} of this {used['window']} is used"
    if unspent >= needed_usd:
        return f"running turns have reserved ${used['reserved_usd']:,.2f} of the ${unspent:,.2f} that is left"
    return f"the ${unspent:,.2f} that is left does not cover a turn of ${needed_usd:,.2f}"
