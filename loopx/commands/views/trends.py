"""`dashboard trends`: spend and finished work over time."""

from bisect import bisect_right
from datetime import datetime, timedelta
from itertools import accumulate

from typing_extensions import TypedDict

from loopx.kernel import closings, ledger
from loopx.kernel.context import Context
from loopx.kernel.operation import Nothing, reads
from loopx.model import times
from loopx.model.goal import Goal

CHART_POINTS = 72
CHART_WINDOWS = 7  # how many quota windows the spend chart covers


class Spent(TypedDict):
    time: str
    slots: int
    usd: float


class Done(TypedDict):
    time: str
    done: int


class Total(TypedDict):
    spent_usd: float
    estimated_usd: float  # the part of `spent_usd` that no host reported


class Trends(TypedDict):
    total: Total  # since the goal began
    quota: ledger.Usage
    spend: list[Spent]  # what the sliding window held at each time
    work: list[Done]  # how many todos were done by each time


@reads("dashboard trends")
def trends(context: Context, request: Nothing) -> Trends:
    """Spend against the quota, and work done, over time."""
    goal = context.goal()
    entries = ledger.since(context.state, goal.goal_id, "", context.time)
    return {
        "total": {
            "spent_usd": ledger.dollars(entry.cost_usd for entry in entries),
            "estimated_usd": ledger.dollars(entry.cost_usd for entry in entries if entry.estimated),
        },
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
