"""When the passing of time alone could change what the rules say about a goal."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from loopx.kernel import ledger
from loopx.kernel.eligibility import Eligibility
from loopx.model import times
from loopx.model.todo import Todo

NEVER = "9999"  # sorts after every stored time


def later(time: str, span: timedelta) -> str:
    """The stored form of the time that is `span` after `time`."""
    return times.stamp(times.moment(time) + span)


def next_change(facts: Eligibility) -> str:
    """The first time at which any hold, verdict or stale claim of the goal could change, or `NEVER`."""
    return _first(
        facts,
        *_expiries(facts),
        *_oldest_spend_expiry(facts),
        *_due_times(facts.todos),
        *_stale_claim_times(facts),
    )


def end_of_wait(facts: Eligibility, agent: str | None, throttled: bool) -> str:
    """The first time at which an agent that was told to wait could get another answer, or `NEVER`.

    It leaves out what cannot end the wait. Otherwise an agent with no work would be woken each time
    that an old spend left the window.
    """
    if throttled:
        return _first(facts, *_expiries(facts), *_oldest_spend_expiry(facts))
    return _first(facts, *_expiries(facts), *_due_times(facts.lane(agent)))


def _first(facts: Eligibility, *moments: str) -> str:
    return min((moment for moment in moments if moment >= facts.context.time), default=NEVER)


def _expiries(facts: Eligibility) -> Iterator[str]:
    """When leases, reservations and submissions end. Quota is free at once, and work after the grace."""
    ends = [lease.expires_at for lease in facts.leases.values() if not lease.released]
    ends += [reservation.expires_at for reservation in facts.state.reservations(facts.goal.goal_id)]
    ends += [submission.expires_at for submission in facts.submissions.values() if submission.waiting]
    for end in ends:
        yield end
        yield later(end, facts.context.grace)


def _oldest_spend_expiry(facts: Eligibility) -> Iterator[str]:
    entries = ledger.in_window(facts.state, facts.goal, facts.context.now)
    if entries:
        yield later(entries[0].time, times.span(facts.goal.quota_window))


def _due_times(todos: Iterable[Todo]) -> Iterator[str]:
    """When monitors are due, and when deferred todos resume."""
    for todo in todos:
        if todo.next_due_at:
            yield todo.next_due_at
        if todo.resume_when and todo.resume_when.startswith("resume_at:"):
            yield todo.resume_when.removeprefix("resume_at:")


def _stale_claim_times(facts: Eligibility) -> Iterator[str]:
    stale_after = times.span(facts.goal.claim_stale_after)
    for todo in facts.todos:
        if not todo.claimed_by:
            continue
        for last_active in (todo.claimed_at, todo.updated_at, todo.next_due_at):
            if last_active:
                yield later(last_active, stale_after)
