"""The reads that only the dashboard makes. They are operations, but the command line does not offer them."""

from bisect import bisect_right
from datetime import datetime, timedelta
from itertools import accumulate

from typing_extensions import TypedDict

from loopx.git import history
from loopx.kernel import closings, costs, ledger
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import Nothing, reads, runs
from loopx.kernel.summaries import (
    LeaseSummary,
    TodoSummary,
    lease_summary,
    todo_summary,
)
from loopx.kernel.verdict import verdict
from loopx.model import layout, times
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.session import Session
from loopx.sharing import remote

SHOWN_CLAIMS = 8
SHOWN_REVISIONS = 500
CHART_POINTS = 72
CHART_WINDOWS = 7  # how many quota windows the spend chart covers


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
    cost: costs.Cost  # in the goal's window


class Agents(TypedDict):
    agents: list[Agent]


@reads("dashboard agents")
def agents(context: Context, request: Nothing) -> Agents:
    """Each agent of a goal: whether it may run, what it holds, and what it has cost."""
    facts = Eligibility(context, context.goal())
    spent = costs.by_agent(context.state, facts.goal, facts.goal.agents, context.now)
    return {"agents": [_agent(facts, agent, spent[agent]) for agent in facts.goal.agents]}


def _agent(facts: Eligibility, agent: str, cost: costs.Cost) -> Agent:
    judged = verdict(facts, agent)
    claimed = [todo for todo in facts.lane(agent) if todo.claimed_by]
    return {
        "agent_id": agent,
        "state": judged.state,
        "reason": judged.reason,
        "next_todo": judged.selected and todo_summary(judged.selected),
        "claims": [_claim(facts, todo) for todo in claimed[:SHOWN_CLAIMS]],
        "claim_count": len(claimed),
        "cost": cost,
    }


def _claim(facts: Eligibility, todo: Todo) -> Claim:
    claim: Claim = {"todo": todo_summary(todo), "lease": None, "stale": facts.stale_claim(todo)}
    lease = facts.leases.get(todo.todo_id)
    if lease and not lease.released:
        claim["lease"] = lease_summary(lease, facts.context.lease_time)
    return claim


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
    return {
        "quota": ledger.usage(context.state, goal, context.now),
        "spend": _spend_chart(context, goal),
        "work": _work_chart(context, goal),
    }


def _spend_chart(context: Context, goal: Goal) -> list[Spent]:
    window = times.span(goal.quota_window)
    earliest = context.now - window * CHART_WINDOWS
    entries = ledger.since(context.state, goal.goal_id, times.stamp(earliest - window), context.time)
    spent_at = [time for time, *_ in entries]
    # With running totals, the spend in any window is one subtraction.
    slots_so_far = [0, *accumulate(entry.slots for entry in entries)]
    usd_so_far = [0.0, *accumulate(entry.cost_usd for entry in entries)]
    first_activity = min([goal.created_at or context.time, *spent_at[:1]])
    points = []
    for moment in _chart_moments(max(first_activity, times.stamp(earliest)), context.now):
        first = bisect_right(spent_at, times.stamp(moment - window))
        last = bisect_right(spent_at, times.stamp(moment))
        slots = slots_so_far[last] - slots_so_far[first]
        usd = round(usd_so_far[last] - usd_so_far[first], 6)
        points.append(Spent(time=times.stamp(moment), slots=slots, usd=usd))
    return points


def _work_chart(context: Context, goal: Goal) -> list[Done]:
    closed = closings.latest_first(context.state, goal.goal_id)
    done_at = sorted(time for time, _, status, _ in closed if status == "done")
    start = min([goal.created_at or context.time, *filter(None, done_at)])
    stamps = [times.stamp(moment) for moment in _chart_moments(start, context.now)]
    return [Done(time=time, done=bisect_right(done_at, time)) for time in stamps]


def _chart_moments(start: str, end: datetime) -> list[datetime]:
    span = max(end - times.moment(start), timedelta(seconds=1))
    return [end - span * steps / CHART_POINTS for steps in range(CHART_POINTS, -1, -1)]


class Revision(TypedDict):
    revision: str
    time: str


class Revisions(TypedDict):
    revision: str | None
    revisions: list[Revision]


@runs("dashboard revisions", "read")
def revisions(session: Session, request: Nothing) -> Revisions:
    """The latest commits that changed a goal, newest first. Unlike `log`, it compares no records."""
    context = session.context()
    folder = layout.goal_folder(context.goal().goal_id)
    tip = str(context.state.revision)
    commits = []
    for commit in history.walk(session.repo, "--first-parent", tip, paths=[folder], limit=SHOWN_REVISIONS):
        commits.append(Revision(revision=commit.id, time=times.from_seconds(commit.time)))
    return {"revision": context.state.revision, "revisions": commits}


class Shared(TypedDict):
    revision: str | None
    sharing: remote.Sharing | None


@runs("dashboard sharing", "read")
def sharing(session: Session, request: Nothing) -> Shared:
    """How far this clone is ahead of its declared remote, if it has one."""
    return {"revision": session.store.tip().revision, "sharing": remote.sharing(session.store)}
