"""Whether the kernel's own operations could have made a change to a record.

Only the records before and after count. Who made the change, and with which command, is not known here.
"""

from typing import NamedTuple

from loopx.kernel.changes import Change, homes
from loopx.kernel.state import State
from loopx.kernel.tree import object_at, record_at
from loopx.model import layout
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.layout import todo_path
from loopx.model.project import Project, Receipt
from loopx.model.record import Record, Unreadable
from loopx.model.run import Run, Spend
from loopx.model.submission import Submission
from loopx.model.todo import Lease, Todo

APPEND_ONLY = "runs and spends are append-only"


class Violation(NamedTuple):
    rule: str
    path: str
    message: str


def find_violation(new: State, change: Change, now: str) -> Violation | None:
    """The rule that one step breaks, if any. `new` is the state after the step."""
    path, before, after = change
    if isinstance(after, Unreadable):
        return Violation("unreadable_record", path, f"Cannot read {after}.")
    if before is None:
        first = after and _twin(new, after)
        if first:
            return Violation("duplicate_id", path, f"{path} is a second file for the record in {first}.")
        return None
    if after is None and _twin(new, before):
        return None

    gone = "deleted"
    # Only todos and gates are looked for by id wherever they are, so any other record is lost by a move.
    if after and after.found_at not in (None, before.path) and not isinstance(after, Todo | Gate):
        gone = f"moved to {path}"
        path = before.path
        after = None
        change = Change(path, before, None)

    if isinstance(before, Run | Spend):
        if after is None:
            return Violation("history_changed", path, f"{path} is {gone}, and {APPEND_ONLY}.")
        if _rewrites_history(change, now):
            return Violation("history_changed", path, f"{path} is rewritten, and {APPEND_ONLY}.")
    if after is None and isinstance(before, Project | Goal | Todo | Gate | Receipt):
        return Violation("record_dropped", path, f"{path} is {gone}, where loopx would close or keep it.")
    if isinstance(before, Project) and isinstance(after, Project) and after.format < before.format:
        message = f"{path} goes back to format {after.format}, whose releases would misread this state."
        return Violation("illegal_transition", path, message)
    if _unlands(change):
        return Violation("illegal_transition", path, f"{path} denies a landing, and the code stays.")
    stolen = _stolen_lease(new, change, now)
    if stolen:
        return Violation("lease_stolen", path, f"{stolen.owner}'s live lease on {stolen.todo_id} is taken.")
    if _reverses(change):
        was, is_now = change.fields()["status"]
        message = f"{path} goes from {was} to {is_now} without `reopen`, or a new `reopened_at`."
        return Violation("illegal_transition", path, message)
    return None


def _twin(state: State, record: Record) -> str | None:
    """Another file for the same id, in a place where loopx would keep it."""
    others = (path for path in homes(record) if path != record.path)
    return next((path for path in others if object_at(state.tree, path)), None)


def _rewrites_history(change: Change, now: str) -> bool:
    """A run or spend may change only to lose a leak, and a run also to correct a date that is yet to come."""
    changed = change.fields()
    if not changed or (change.before and change.before.leaks):
        return False
    if isinstance(change.before, Run) and changed.keys() == {"created_at"}:
        was, is_now = changed["created_at"]
        corrects_future_date = is_now <= now < was
        return not corrects_future_date
    return True


def _reverses(change: Change) -> bool:
    """Whether closed work or a decided gate changes its status with no record of a reopening."""
    before = change.before
    changed = change.fields()
    if "status" not in changed:
        return False
    stamped = {name for name, (_, value) in changed.items() if value is not None}
    if "reopened_at" in stamped:
        return False
    if isinstance(before, Gate):
        return before.status != "open" and "decided_at" not in stamped
    return isinstance(before, Todo) and before.closed


def _unlands(change: Change) -> bool:
    """Whether landed work goes back to waiting. Only a later turn's submission may wait in its place."""
    _, before, after = change
    if not (isinstance(before, Submission) and isinstance(after, Submission)):
        return False
    same_turn = before.turn["turn_id"] == after.turn["turn_id"]
    return same_turn and before.status == "landed" and after.waiting


def _stolen_lease(new: State, change: Change, now: str) -> Lease | None:
    """The live lease that a change takes away, or whose claim it gives to another agent."""
    _, before, after = change
    if isinstance(after, Todo) and after.claimed_by and "claimed_by" in change.fields():
        lease = record_at(new.tree, layout.lease_path(after.goal_id, after.todo_id))
        if isinstance(lease, Lease) and lease.live(now) and lease.owner != after.claimed_by:
            return lease
    if isinstance(before, Lease) and before.live(now) and not _is_lease_step(new, before, after):
        return before
    return None


def _is_lease_step(new: State, before: Lease, after: Record | None) -> bool:
    """Whether a live lease was released, renewed, transferred, or taken after it ran out."""
    todo = record_at(new.tree, todo_path(before.goal_id, before.todo_id, False))
    if not isinstance(after, Lease) or after.released:
        closed = object_at(new.tree, todo_path(before.goal_id, before.todo_id, True))
        if closed or (isinstance(todo, Todo) and todo.status != "open"):
            return True
        return isinstance(after, Lease) and after.version > before.version

    next_version = after.version > before.version
    if after.owner == before.owner:
        extended = before.clone in (None, after.clone) and after.expires_at >= before.expires_at
        return extended or next_version
    transferred = after.clone is None and isinstance(todo, Todo) and todo.claimed_by == after.owner
    ran_out = (after.acquired_at or "") >= before.expires_at
    return next_version and (transferred or ran_out)
