"""The reads that only the dashboard makes. They are operations, but not commands."""

from bisect import bisect_right
from datetime import datetime, timedelta
from itertools import accumulate

from typing_extensions import TypedDict

from loopx.attention import next_actor, status
from loopx.kernel import closings, ledger
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import Listing, Nothing, reads
from loopx.kernel.summaries import (
    GateSummary,
    LeaseSummary,
    TodoSummary,
    gate_summary,
    lease_summary,
    todo_summary,
)
from loopx.kernel.verdict import verdict
from loopx.model import times
from loopx.model.gate import Gate

SHOWN_HELD = 4
SHOWN_CLAIMS = 8
POINTS = 72
SPEND_WINDOWS = 7


class Question(GateSummary):
    held: list[TodoSummary]
    held_count: int


class Home(status.Status):
    gates: list[Question]
    gate_count: int
    user_todos: list[TodoSummary]
    user_todo_count: int
    conflict_count: int


@reads("dashboard home")
def home(context: Context, request: Listing) -> Home:
    """Status, with the gates and todos that wait for a person. Deferred gates come last."""
    report = status.status(context, Listing(limit=0))
    live = (each for each in report["goals"] if each["status"] not in ("completed", "archived"))
    goals = [Eligibility(context, context.goal(each["goal_id"])) for each in live]
    gates = [(facts, gate) for facts in goals for gate in facts.gates if gate.status == "open"]
    gates.sort(key=lambda pair: (pair[1].decision == "defer", pair[1].created_at or "~"))
    mine = [todo for facts in goals for todo in next_actor.user_todos(facts)]
    return {
        **report,
        "gates": [_question(*pair) for pair in request.cut(gates)],
        "gate_count": len(gates),
        "user_todos": [*map(todo_summary, request.cut(mine))],
        "user_todo_count": len(mine),
        "conflict_count": len(context.state.conflicts()),
    }


def _question(facts: Eligibility, gate: Gate) -> Question:
    held = facts.held_by(gate)
    return {**gate_summary(gate), "held": [*map(todo_summary, held[:SHOWN_HELD])], "held_count": len(held)}


class Claim(TypedDict):
    todo: TodoSummary
    lease: LeaseSummary | None
    stale: bool


class Agent(TypedDict):
    agent_id: str
    state: str
    reason: str
    next_todo: TodoSummary | None
    claims: list[Claim]
    claim_count: int


class Agents(TypedDict):
    agents: list[Agent]


@reads("dashboard agents")
def agents(context: Context, request: Nothing) -> Agents:
    """Each agent of a goal: whether it may run, and what it holds."""
    facts = Eligibility(context, context.goal())
    return {"agents": [_agent(facts, agent) for agent in facts.goal.agents]}


def _agent(facts: Eligibility, agent: str) -> Agent:
    found = verdict(facts, agent)
    held = [todo for todo in facts.lane(agent) if todo.claimed_by]
    return {
        "agent_id": agent,
        "state": found.state,
        "reason": found.reason,
        "next_todo": found.selected and todo_summary(found.selected),
        "claims": [
            {
                "todo": todo_summary(todo),
                "lease": lease_summary(lease, facts.context.lease_time)
                if lease and not lease.released
                else None,
                "stale": facts.stale_claim(todo),
            }
            for todo in held[:SHOWN_CLAIMS]
            for lease in [facts.leases.get(todo.todo_id)]
        ],
        "claim_count": len(held),
    }


class Spent(TypedDict):
    time: str
    slots: int
    usd: float


class Done(TypedDict):
    time: str
    done: int


class Trends(TypedDict):
    quota: ledger.Usage
    spend: list[Spent]  # what the sliding window held at each time
    work: list[Done]  # how many todos were done by each time


@reads("dashboard trends")
def trends(context: Context, request: Nothing) -> Trends:
    """Spend against the quota, and work done, over time."""
    goal = context.goal()
    window = times.span(goal.quota_window)
    born = goal.created_at or context.time
    earliest = times.stamp(context.now - window * SPEND_WINDOWS)
    entries = ledger.since(context.state, goal.goal_id, times.stamp(times.moment(earliest) - window))
    when = [entry[0] for entry in entries]
    slots = [0, *accumulate(entry[2] for entry in entries)]
    usd = [0.0, *accumulate(entry[4] for entry in entries)]
    spend = []
    for moment in _moments(max(min([born, *when[:1]]), earliest), context.now):
        first, last = (bisect_right(when, times.stamp(each)) for each in (moment - window, moment))
        money = round(usd[last] - usd[first], 6)
        spend.append(Spent(time=times.stamp(moment), slots=slots[last] - slots[first], usd=money))
    closed = closings.latest_first(context.state, goal.goal_id)
    done = sorted(time for time, _, outcome, _ in closed if outcome == "done")
    stamps = map(times.stamp, _moments(min([born, *filter(None, done)]), context.now))
    work = [Done(time=time, done=bisect_right(done, time)) for time in stamps]
    return {"quota": ledger.usage(context.state, goal, context.now), "spend": spend, "work": work}


def _moments(start: str, end: datetime) -> list[datetime]:
    span = max(end - times.moment(start), timedelta(seconds=1))
    return [end - span * left / POINTS for left in range(POINTS, -1, -1)]
