"""How long an evaluation of a goal stays true if nobody writes."""

from collections.abc import Iterator
from datetime import timedelta

from loopx.kernel import ledger
from loopx.kernel.eligibility import Eligibility
from loopx.model import times

NEVER = "9999"


def later(time: str, span: timedelta) -> str:
    return times.stamp(times.moment(time) + span)


def next_change(facts: Eligibility) -> str:
    """The first moment at which the clock alone could change a hold, a verdict or a stale claim."""
    return min((moment for moment in _moments(facts) if moment >= facts.context.time), default=NEVER)


def _moments(facts: Eligibility) -> Iterator[str]:
    context, goal = facts.context, facts.goal
    for lease in facts.leases.values():
        yield from (lease.expires_at, later(lease.expires_at, context.grace))
    for entry in ledger.in_window(context.state, goal, context.now)[:1]:
        yield later(entry[0], times.span(goal.quota_window))
    patience = times.span(goal.claim_stale_after)
    for todo in facts.todos:
        if todo.next_due_at:
            yield todo.next_due_at
        if todo.resume_when and todo.resume_when.startswith("resume_at:"):
            yield todo.resume_when.partition(":")[2]
        if todo.claimed_by:
            active = filter(None, (todo.claimed_at, todo.updated_at, todo.next_due_at))
            yield from (later(time, patience) for time in active)
