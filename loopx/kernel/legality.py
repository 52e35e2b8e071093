"""Whether the kernel's own operations could have made a change to a record."""

from typing import NamedTuple

from loopx.kernel import review
from loopx.kernel.changes import Change
from loopx.kernel.state import State
from loopx.kernel.tree import object_at, record_at
from loopx.model.gate import Gate, gate_path
from loopx.model.goal import Goal
from loopx.model.layout import stem
from loopx.model.project import Project, Receipt
from loopx.model.record import Record, Unreadable
from loopx.model.run import Run, Spend
from loopx.model.todo import Lease, Todo, todo_path

# An operator's ways to change or remove any record.
OVERRIDING = ("edit", "conflict resolve", "rollback apply", "import loopx", "hold")


class Author(NamedTuple):
    """What a commit that loopx made on the state says of itself."""

    operation: str
    actor: str
    agent: bool

    @property
    def overrides(self) -> bool:
        return not self.agent and self.operation in OVERRIDING


class Violation(NamedTuple):
    rule: str
    path: str
    message: str


def judge(old: State, new: State, change: Change, now: str, by: Author | None = None) -> Violation | None:
    """The rule that one step breaks. With no author, it was made by plain git or on a forge."""
    before, after, path = change.before, change.after, change.path
    if isinstance(after, Unreadable):
        return Violation("unreadable_record", path, f"Cannot read {after}.")
    if before is None and after and (first := _twin(new, after)):
        return Violation("duplicate_id", path, f"{path} is a second file for the record in {first}.")
    if after is None and before and _twin(new, before):
        return None
    gone = "deleted"
    if before and after and after.found_at not in (None, before.path) and not isinstance(after, Todo | Gate):
        # Only todos and gates are looked for by id wherever they are.
        gone, after, change = f"moved to {path}", None, Change(path := before.path, before, None)
    if isinstance(before, Run | Spend) and (after is None or (change.fields() and not before.leaks)):
        what = f"{gone if after is None else 'rewritten'}, and runs and spends are append-only"
        return Violation("history_changed", path, f"{path} is {what}.")
    if after is None and isinstance(before, Project | Goal | Todo | Gate | Receipt):
        return Violation("record_dropped", path, f"{path} is {gone}, where loopx would close or keep it.")
    if stolen := _stolen(old, new, change, now, by):
        return Violation("lease_stolen", path, f"{stolen.owner}'s live lease on {stolen.todo_id} is taken.")
    if by is None and _reverses(change):
        was, is_now = change.fields()["status"]
        message = f"{path} goes from {was} to {is_now} without `reopen`, or a new `reopened_at`."
        return Violation("illegal_transition", path, message)
    if by and by.agent and (topics := review.needed(old, [change])):
        return Violation("needs_review", path, f"Agent {by.actor} changed the {topics[0]} without review.")
    return None


def _twin(state: State, record: Record) -> str | None:
    """Another file for the same id, in a place where loopx would keep it."""
    homes = [record.home()]
    if isinstance(record, Todo | Gate):
        place = todo_path if isinstance(record, Todo) else gate_path
        homes = [place(record.goal_id, stem(record.path), closed) for closed in (False, True)]
    return next((path for path in homes if path != record.path and object_at(state.tree, path)), None)


def _reverses(change: Change) -> bool:
    before, changed = change.before, change.fields()
    if "status" not in changed or "reopened_at" in changed:
        return False
    if isinstance(before, Gate):
        return before.status != "open" and "decided_at" not in changed
    return isinstance(before, Todo) and before.closed


def _stolen(old: State, new: State, change: Change, now: str, by: Author | None) -> Lease | None:
    before, after = change.before, change.after
    if isinstance(after, Todo) and by is None and "claimed_by" in change.fields():
        lease = record_at(old.tree, f"goals/{after.goal_id}/leases/{after.todo_id}.yaml")
        live = isinstance(lease, Lease) and lease.live(now) and after.claimed_by not in (None, lease.owner)
        return lease if live and isinstance(lease, Lease) else None
    if not isinstance(before, Lease) or not before.live(now):
        return None
    going_on = after if isinstance(after, Lease) and not after.released else None
    if going_on is None:
        # A lease ends through loopx, or along with its work.
        parked = record_at(new.tree, todo_path(before.goal_id, before.todo_id, False))
        closed = record_at(new.tree, todo_path(before.goal_id, before.todo_id, True))
        return None if by or closed or getattr(parked, "status", "open") != "open" else before
    if going_on.owner == before.owner:
        kept = before.clone in (None, going_on.clone) and going_on.expires_at >= before.expires_at
        return None if kept or by else before
    if by is None:
        return before
    handed_over = going_on.clone is None and (not by.agent or by.actor == before.owner)
    return None if handed_over or (going_on.acquired_at or "") >= before.expires_at else before
