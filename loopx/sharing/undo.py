"""Drafting the inverse of one state commit on today's state.

Like `git revert`, this is a three-way merge: the commit is the base, its parent is our side, and today's
state is theirs. Where a sync would keep a clash as a conflict record, an undo is refused.
"""

from collections.abc import Callable, Iterator
from typing import Any

from loopx.kernel import ownership
from loopx.kernel.changes import Change, change, changed_records, first_record, record_key
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.merging import merge_field
from loopx.kernel.state import State
from loopx.kernel.tree import object_at, walk
from loopx.model import layout
from loopx.model.gate import Gate
from loopx.model.policy import DEFAULT_POLICY
from loopx.model.project import Receipt
from loopx.model.record import Document, Record, Unreadable
from loopx.model.reservation import Reservation
from loopx.model.rollback import Rollback
from loopx.model.run import Run, Spend
from loopx.model.submission import Submission
from loopx.model.todo import Lease, Todo, waits_for
from loopx.sharing.merge_text import merge_lines_both_ways
from loopx.store.snapshot import Snapshot

# Returns a message for each problem of these goals.
HealthCheck = Callable[[Context, list[Eligibility]], set[str]]

# The kinds of record that an undo leaves alone, and what it tells the user about each.
KEPT: dict[object, str | None] = {
    Spend: "Spend is never refunded; `loopx quota void-slot` takes back a slot that was booked by mistake.",
    Run: "Runs stay in the history.",
    Lease: "A lease is not restored, and ends with its claim.",
    Submission: "Submitted work keeps its status, since the code is not moved; see `loopx work list`.",
    Reservation: "A turn's reservation ends with the turn.",
    Receipt: None,
    Rollback: None,
}


class Undo:
    """Drafts the inverse of the commit from `old` to `new`. `tip` is what the draft builds on.

    If there are `conflicts`, the draft must not be committed.
    """

    def __init__(
        self, draft: Draft, old: Snapshot, new: Snapshot, tip: Snapshot, health_check: HealthCheck
    ) -> None:
        self.draft = draft
        self.old = old
        self.new = new
        self.tip = tip
        self.health_check = health_check
        self.changes: list[Change] = []  # those of the commit that are to be undone
        # Sentences for the user.
        self.done: list[str] = []
        self.kept: list[str] = []
        self.conflicts: list[str] = []

        later_paths = {record_key(paths[0]): paths for paths in changed_records(new, tip)}
        for paths in changed_records(old, new):
            mistake = change(old, new, paths)
            kind = layout.kind_of(paths[0])
            if kind not in KEPT or _damages_history(kind, mistake):
                self.changes.append(mistake)
                self._undo_record(mistake, paths, later_paths.get(record_key(paths[0]), []))
                continue
            explanation = KEPT[kind]
            if explanation and explanation not in self.kept:
                self.kept.append(explanation)
        if not self.conflicts:
            for goal_id in self.goal_ids:
                self._check_goal(goal_id)

    @property
    def goal_ids(self) -> list[str]:
        """The goals that the undo changes, sorted."""
        goal_ids = {layout.goal_of(mistake.path) for mistake in self.changes}
        return sorted(goal_id for goal_id in goal_ids if goal_id)

    def _undo_record(self, mistake: Change, paths: list[str], later_paths: list[str]) -> None:
        """`paths` are the record's files that the commit changed, `later_paths` those changed since."""
        all_paths = [*paths, *later_paths]
        current = first_record(self.tip, all_paths)
        readable = _has_fields(mistake.after) and _has_fields(current)
        if readable and current and _has_fields(mistake.before) and mistake.fields():
            self._undo_fields(mistake, current)
            return
        added_and_untouched = (
            mistake.before is None and readable and not Change(mistake.path, mistake.after, current).fields()
        )
        if not later_paths or added_and_untouched:
            self._restore_file(_name(mistake), all_paths, current)
            return
        already_undone = all(object_at(self.old, path) == object_at(self.tip, path) for path in all_paths)
        if not already_undone:
            self._undo_lines(mistake)

    def _restore_file(self, name: str, paths: list[str], current: Record | None) -> None:
        """Put back the earlier file, byte for byte, or remove one that had no earlier version."""
        restored = False
        for path in set(paths):
            if object_at(self.tip, path):
                self.draft.remove(Document(location=path))
        for path in dict.fromkeys(paths):
            content = self.old.content(path)
            if content is not None:
                self._put(path, content)
                restored = True
        if restored:
            self.done.append(f"Restore {name}.")
            return
        if isinstance(current, Todo):
            lease = ownership.lease_on(self.draft, current)
            if lease:
                self.draft.remove(lease)
        self.done.append(f"Remove {name}.")

    def _undo_lines(self, mistake: Change) -> None:
        """Take the commit's edit out of today's text, unless a later edit touches the same lines."""
        base, ours, theirs = (side.content(mistake.path) for side in (self.new, self.old, self.tip))
        if base is not None and ours is not None and theirs is not None:
            favouring_ours, favouring_theirs = merge_lines_both_ways(base, ours, theirs)
            if favouring_ours == favouring_theirs:
                self._put(mistake.path, favouring_ours)
                self.done.append(f"Undo the edit to {_name(mistake)}.")
                return
        self.conflicts.append(f"{_name(mistake)} has changed since.")

    def _put(self, path: str, content: bytes) -> None:
        record: Record = Document(location=path)
        if layout.kind_of(path):
            record = self.tip.decode(path, content)
        self.draft.put_file(content, record)

    def _undo_fields(self, mistake: Change, current: Record) -> None:
        name = _name(mistake)
        values = {}
        for field, (before, after) in mistake.fields().items():
            now = getattr(current, field)
            # A field's own policy would pick a winner silently, where an undo must refuse.
            value, clash = merge_field(field, DEFAULT_POLICY, base=after, ours=before, theirs=now)
            if clash or _same_items_changed(before, after, now):
                self.conflicts.append(f"{name}: {field} has changed since.")
            elif value != now:
                values[field] = value
        closed_since = _is_closed(current) and not _is_closed(mistake.after)
        if closed_since and values.keys() & {"claimed_by", "rulings"}:
            self.conflicts.append(f"{name} has been closed since.")
        if self.conflicts or not values:
            return

        phrases = [_describe(field, value) for field, value in values.items() if not field.endswith("_at")]
        if _is_closed(current) and _is_open(values.get("status")):
            values["reopened_at"] = self.draft.time  # or a sync would let "closed" win
        if isinstance(current, Todo) and values.keys() & {"claimed_by", "status"}:
            lease = ownership.lease_on(self.draft, current)
            if lease:
                ownership.end_lease(self.draft, lease)
            if values.get("claimed_by"):
                values["claimed_at"] = self.draft.time
        self.draft.update(current, **values)
        self.done.append(f"In {name}, restore {', '.join(phrases or values)}.")

    def _check_goal(self, goal_id: str) -> None:
        """Later work may depend on what is undone without having touched it."""
        state = self.draft.state
        if object_at(state.tree, layout.goal_path(goal_id)) is None:
            if next(walk(state.tree, layout.goal_folder(goal_id), Record), None):
                self.conflicts.append(f"Goal {goal_id} has work or history now; archive it instead.")
            return
        removed_ids = {
            after.todo_id
            for _, before, after in self.changes
            if before is None and isinstance(after, Todo) and after.goal_id == goal_id
        }
        for referrer, todo_id in _references(state, goal_id):
            if todo_id in removed_ids:
                self.conflicts.append(f"{referrer} refers to {todo_id}.")
        for submission in state.submissions(goal_id).values():
            if submission.waiting and submission.todo_id in removed_ids:
                self.conflicts.append(f"{submission.todo_id} has submitted work now; cancel it instead.")
        if self.conflicts:
            return
        problems = self._problems(state, goal_id)
        problems -= self._problems(self.draft.base, goal_id)
        problems -= self._problems(self.old.store.state(self.old), goal_id)
        self.conflicts += sorted(problems)

    def _problems(self, state: State, goal_id: str) -> set[str]:
        context = Context(state, self.draft.actor, self.draft.now, goal_id)
        goals = [Eligibility(context, goal) for goal in state.goals() if goal.goal_id == goal_id]
        problems = self.health_check(context, goals)
        for eligibility in goals:
            for todo in eligibility.todos:
                if todo.claimed_by not in (None, *eligibility.goal.agents):
                    problems.add(f"{todo.claimed_by} holds {todo.todo_id}, and would not be registered.")
        return problems


def _references(state: State, goal_id: str) -> Iterator[tuple[str, str | None]]:
    """The id of each todo and gate, paired with the id of each todo that it names."""
    for todo in state.todos(goal_id):
        for todo_id in (*waits_for(todo), todo.parent):
            yield todo.todo_id, todo_id
    for gate in state.gates(goal_id):
        for todo_id in gate.blocks:
            yield gate.gate_id, todo_id


def _damages_history(kind: object, mistake: Change) -> bool:
    """Whether someone used plain git to edit or delete a run or a spend, or to put a leak into a run."""
    _, before, after = mistake
    if kind is Run:
        return bool(before or (after and after.leaks))
    return isinstance(before, Spend) and not before.voids and not isinstance(after, Spend)


def _same_items_changed(before: Any, after: Any, now: Any) -> bool:
    """Whether a later edit of a list touched the commit's items. Merging as sets would hide that."""
    if not isinstance(now, tuple) or now in (before, after):
        return False
    added = [item for item in after if item not in before]
    removed = [item for item in before if item not in after]
    if not added and not removed:
        return True  # the commit only reordered the list
    return any(item not in now for item in added) or any(item in now for item in removed)


def _has_fields(record: Record | None) -> bool:
    return record is not None and not isinstance(record, Document | Unreadable)


def _is_open(status: object) -> bool:
    return status in ("open", "blocked", "deferred")


def _is_closed(record: Record | None) -> bool:
    return isinstance(record, Todo | Gate) and not _is_open(record.status)


def _name(mistake: Change) -> str:
    if isinstance(mistake.after or mistake.before, Todo | Gate):
        return layout.stem(mistake.path)
    return mistake.path


def _describe(field: str, value: object) -> str:
    if isinstance(value, str | int | float) and len(str(value)) < 60:
        return f"{field} to {value}"
    return field
