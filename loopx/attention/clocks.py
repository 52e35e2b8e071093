"""Find stored times that only a clock far ahead could have written. Each holds work until it arrives."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import chain
from shlex import quote

from loopx.attention.problem import Problem
from loopx.kernel import ledger
from loopx.kernel.eligibility import Eligibility
from loopx.model import layout, times
from loopx.model.todo import LONGEST_LEASE, Todo

TOLERANCE = timedelta(minutes=15)


def dated_ahead(facts: Eligibility) -> Iterator[Problem]:
    """Yield a problem for each of the goal's records that is dated in the future."""
    limit = times.stamp(facts.context.now + TOLERANCE)
    yield from _spends(facts, limit)
    yield from _leases(facts, limit)
    yield from _work_in_flight(facts, limit)
    for todo in facts.unordered:
        if todo.claimed_by or todo.next_due_at or todo.waiting_since:
            yield from _claim_and_waits(facts, todo, limit)
    yield from _additions_and_closings(facts, limit)
    for run in facts.state.runs(facts.goal.goal_id):
        if run.created_at <= limit:
            break
        command = f"loopx edit {quote(run.path)}"
        yield _problem(run.run_id, run.created_at, "it hides every later run", run.path, command)


def _problem(what: str, time: str, effect: str, path: str, command: str) -> Problem:
    message = f"{what} is dated {time[:16]}Z, far ahead of this machine's clock, and until then {effect}."
    return Problem("dated_ahead", message, path, command)


def _field_problem(todo: Todo, field: str, effect: str) -> Problem:
    command = f"loopx edit {todo.todo_id}"
    return _problem(f"{field} of {todo.todo_id}", getattr(todo, field), effect, todo.path, command)


def _spends(facts: Eligibility, limit: str) -> Iterator[Problem]:
    goal_id = facts.goal.goal_id
    for time, spend_id, slots, tokens, usd, *_ in ledger.since(facts.state, goal_id, limit):
        if slots or tokens or usd:
            path = layout.spend_path(goal_id, spend_id, time)
            command = f"loopx quota void-slot {spend_id}"
            yield _problem(spend_id, time, "it counts against the quota", path, command)


def _leases(facts: Eligibility, limit: str) -> Iterator[Problem]:
    latest_expiry = times.stamp(facts.context.now + TOLERANCE + LONGEST_LEASE)
    for lease in facts.leases.values():
        is_plausible = (lease.acquired_at or "") <= limit and lease.expires_at <= latest_expiry
        if lease.released or is_plausible:
            continue
        what = f"The end of {lease.owner}'s lease on {lease.todo_id}"
        command = f"loopx task-lease release {lease.todo_id}"
        if facts.state.status_of(lease.goal_id, lease.todo_id) is None:  # its todo was deleted by hand
            command = f"loopx edit {quote(lease.path)}"
        yield _problem(what, lease.expires_at, "nobody else can take the work", lease.path, command)


def _work_in_flight(facts: Eligibility, limit: str) -> Iterator[Problem]:
    for reservation in facts.state.reservations(facts.goal.goal_id):
        if reservation.created_at and reservation.created_at > limit:
            what = f"The end of {reservation.agent_id}'s reservation"
            command = f"loopx edit {quote(reservation.path)}"
            if reservation.expires_at > limit:
                effect = "it counts against the quota"
                yield _problem(what, reservation.expires_at, effect, reservation.path, command)
    for submission in facts.submissions.values():
        if submission.waiting and min(submission.submitted_at, submission.expires_at) > limit:
            what = f"The work submitted on {submission.todo_id}"
            command = f"loopx edit {quote(submission.path)}"
            yield _problem(what, submission.submitted_at, "it cannot expire", submission.path, command)


def _claim_and_waits(facts: Eligibility, todo: Todo, limit: str) -> Iterator[Problem]:
    last_active = max(todo.claimed_at or "", todo.updated_at or "")
    if todo.claimed_by and last_active > limit:
        what = f"{todo.claimed_by}'s claim on {todo.todo_id}"
        yield _problem(
            what, last_active, "it cannot go stale", todo.path, f"loopx todo release {todo.todo_id}"
        )
    # Only a poll sets the next look from a clock. Before the first one, somebody chose the date.
    if todo.cadence and todo.next_due_at and todo.result_hash:
        latest_look = times.stamp(facts.context.now + TOLERANCE + times.span(todo.cadence))
        if todo.next_due_at > latest_look:
            problem = _field_problem(todo, "next_due_at", "the monitor takes no look")
            # A cadence that was shortened since the last look has the same effect, with no clock at fault.
            if last_active <= limit:
                problem = problem._replace(severity="warning")
            yield problem
    if (todo.resume_when or "").startswith("monitor_changed:") and (todo.waiting_since or "") > limit:
        yield _field_problem(todo, "waiting_since", "no change in the monitor resumes it")


def _additions_and_closings(facts: Eligibility, limit: str) -> Iterator[Problem]:
    """Whether a goal is finished depends on which came last: an addition, or a closing with no follow-up."""
    latest = facts.folder_stats["latest"]
    if max(latest.get("added", ""), latest.get("closed_out", "")) <= limit:
        return
    for todo in chain(facts.unordered, facts.state.closed_todos(facts.goal.goal_id)):
        fields = ["created_at"]
        if todo.reopened_at:
            fields = ["reopened_at"]
        if todo.no_follow_up:
            fields.append("closed_at")
        for field in fields:
            if (getattr(todo, field) or "") > limit:
                yield _field_problem(todo, field, "loopx cannot tell when the goal is finished")
