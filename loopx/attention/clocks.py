"""Stored times that only a clock far ahead could have written. Each would hold work until it came."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import chain, takewhile
from shlex import quote
from typing import NamedTuple

from loopx.kernel import ledger
from loopx.kernel.eligibility import Eligibility
from loopx.model import times
from loopx.model.run import Spend
from loopx.model.todo import LONGEST_LEASE, Todo

TOLERANCE = timedelta(minutes=15)


class Ahead(NamedTuple):
    message: str
    hint: str  # the command that corrects it
    path: str
    severity: str = "error"


def dated_ahead(facts: Eligibility) -> Iterator[Ahead]:
    """The goal's spends, leases, runs and todos whose times are yet to come."""
    limit = times.stamp(facts.context.now + TOLERANCE)
    yield from _spends(facts, limit)
    yield from _leases(facts, limit)
    yield from _todos(facts, limit)
    for run in takewhile(lambda run: run.created_at > limit, facts.state.runs(facts.goal.goal_id)):
        message = _message(run.run_id, run.created_at, "it hides every later run")
        yield Ahead(message, f"loopx edit {quote(run.path)}", run.path)


def _message(what: str, time: str, effect: str) -> str:
    return f"{what} is dated {time[:16]}Z, far ahead of this machine's clock, and until then {effect}."


def _spends(facts: Eligibility, limit: str) -> Iterator[Ahead]:
    goal_id = facts.goal.goal_id
    for time, spend_id, slots, tokens, usd, _ in ledger.since(facts.state, goal_id, limit):
        if slots or tokens or usd:
            path = Spend(goal_id=goal_id, spend_id=spend_id, created_at=time).path
            message = _message(spend_id, time, "it counts against the quota")
            yield Ahead(message, f"loopx quota void-slot {spend_id}", path)


def _leases(facts: Eligibility, limit: str) -> Iterator[Ahead]:
    latest_expiry = times.stamp(facts.context.now + TOLERANCE + LONGEST_LEASE)
    for lease in facts.leases.values():
        if lease.released or ((lease.acquired_at or "") <= limit and lease.expires_at <= latest_expiry):
            continue
        what = f"The end of {lease.owner}'s lease on {lease.todo_id}"
        hint = f"loopx task-lease release {lease.todo_id}"
        if facts.state.status_of(lease.goal_id, lease.todo_id) is None:  # a planning turn's has no todo
            hint = f"loopx edit {quote(lease.path)}"
        yield Ahead(_message(what, lease.expires_at, "nobody else can take the work"), hint, lease.path)


def _todos(facts: Eligibility, limit: str) -> Iterator[Ahead]:
    for todo in facts.unordered:
        if todo.claimed_by or todo.next_due_at or todo.waiting_since:
            yield from _waits(facts, todo, limit)
    # Whether a goal is finished depends on which came last: an addition, or a completion with no follow-up.
    latest = facts.folder_stats["latest"]
    if max(latest.get("added", ""), latest.get("closed_out", "")) <= limit:
        return
    for todo in chain(facts.unordered, facts.state.closed_todos(facts.goal.goal_id)):
        if todo.reopened_at:
            stamps = {"reopened_at": todo.reopened_at}
        else:
            stamps = {"created_at": todo.created_at or ""}
        if todo.no_follow_up:
            stamps["closed_at"] = todo.closed_at or ""
        for field, time in stamps.items():
            if time > limit:
                yield _field(todo, field, "loopx cannot tell when the goal is finished")


def _waits(facts: Eligibility, todo: Todo, limit: str) -> Iterator[Ahead]:
    active = max(todo.claimed_at or "", todo.updated_at or "")
    if todo.claimed_by and active > limit:
        message = _message(f"{todo.claimed_by}'s claim on {todo.todo_id}", active, "it cannot go stale")
        yield Ahead(message, f"loopx todo release {todo.todo_id}", todo.path)
    # Only a poll sets the next look from a clock. Before the first one, somebody chose the date.
    if todo.cadence and todo.next_due_at and todo.result_hash:
        latest_look = times.stamp(facts.context.now + TOLERANCE + times.span(todo.cadence))
        if todo.next_due_at > latest_look:
            # A cadence that was shortened since the last look has the same effect, with no clock at fault.
            severity = "error" if active > limit else "warning"
            yield _field(todo, "next_due_at", "the monitor takes no look")._replace(severity=severity)
    if (todo.resume_when or "").startswith("monitor_changed:") and (todo.waiting_since or "") > limit:
        yield _field(todo, "waiting_since", "no change in the monitor resumes it")


def _field(todo: Todo, field: str, effect: str) -> Ahead:
    message = _message(f"{field} of {todo.todo_id}", getattr(todo, field), effect)
    return Ahead(message, f"loopx edit {todo.todo_id}", todo.path)
