"""Drafting the inverse of one state commit on today's state, record by record and field by field."""

from typing import Any

from loopx.attention.health import diagnose
from loopx.kernel import ownership
from loopx.kernel.changes import Change, change, changed_records, record_key
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.tree import object_at, walk
from loopx.model import layout
from loopx.model.gate import Gate
from loopx.model.project import Receipt
from loopx.model.record import Document, Record, Unreadable
from loopx.model.rollback import Rollback
from loopx.model.run import Run, Spend
from loopx.model.todo import Lease, Todo, waits_for
from loopx.sharing.merge_text import merge_lines
from loopx.store.snapshot import Snapshot

# What happened stays recorded. A lease is not brought back either: its holder has moved on.
KEPT: dict[object, str | None] = {
    Spend: "Spend is never refunded; `loopx quota void-slot` takes back a slot that was booked by mistake.",
    Run: "Runs stay in the history.",
    Lease: "A lease is not restored, and ends with its claim.",
    Receipt: None,
    Rollback: None,
}


class Undo:
    """`old` and `new` are the two sides of the commit; `tip` is what the draft builds on.

    If there are `conflicts`, the draft must not be committed.
    """

    def __init__(self, draft: Draft, old: Snapshot, new: Snapshot, tip: Snapshot) -> None:
        self.draft, self.old, self.new, self.tip = draft, old, new, tip
        self.changes: list[Change] = []
        self.done: list[str] = []
        self.kept: list[str] = []
        self.conflicts: list[str] = []
        later = {record_key(paths[0]): paths for paths in changed_records(new, tip)}
        for paths in changed_records(old, new):
            made = change(old, new, paths)
            if (kind := layout.kind_of(paths[0])) not in KEPT or _damages_history(kind, made):
                self._record(made, paths, later.get(record_key(paths[0]), []))
            elif (why := KEPT[kind]) and why not in self.kept:
                self.kept.append(why)
        if not self.conflicts:
            self._check_what_is_left()

    def _record(self, made: Change, paths: list[str], later: list[str]) -> None:
        now = change(self.new, self.tip, [*paths, *later]).after
        self.changes.append(made)
        name = _name(made)
        typed = [each for each in (made.before, made.after, now) if _has_fields(each)]
        if len(typed) == 3 and now and made.fields():
            self._fields(made, now)
        elif not later or (made.before is None and len(typed) == 2 and not Change("", *typed).fields()):
            self._restore(name, [*paths, *later], now)
        elif all(object_at(self.old, path) == object_at(self.tip, path) for path in (*paths, *later)):
            return
        elif (text := self._without_lines(made.path)) is not None:
            self._put(made.path, text)
            self.done.append(f"Undo the edit to {name}.")
        else:
            self.conflicts.append(f"{name} has changed since.")

    def _restore(self, name: str, paths: list[str], now: Record | None) -> None:
        """Put back the earlier file, byte for byte, or remove one that had no earlier version."""
        earlier = {path: content for path in paths if (content := self.old.content(path)) is not None}
        for path in {*paths}:
            if object_at(self.tip, path):
                self.draft.remove(Document(location=path))
        for path, content in earlier.items():
            self._put(path, content)
        if isinstance(now, Todo) and not earlier and (lease := ownership.lease_on(self.draft, now)):
            self.draft.remove(lease)
        self.done.append(f"{'Restore' if earlier else 'Remove'} {name}.")

    def _put(self, path: str, content: bytes) -> None:
        decoded = self.tip.decode(path, content) if layout.kind_of(path) else Document(location=path)
        self.draft.put_file(content, decoded)

    def _without_lines(self, path: str) -> bytes | None:
        """Today's text less the commit's edit, if no later edit touches the same lines."""
        sides = [tree.content(path) for tree in (self.new, self.tip, self.old)]
        texts = [side for side in sides if side is not None]
        if len(texts) < len(sides):
            return None
        merged = merge_lines(texts[0], texts[1], texts[2], "ours")
        return merged if merged == merge_lines(texts[0], texts[1], texts[2], "theirs") else None

    def _fields(self, made: Change, now: Record) -> None:
        name, values = _name(made), {}
        for field, (before, after) in made.fields().items():
            current = getattr(now, field)
            if current == after:
                values[field] = before
            elif (items := _without_items(before, after, current)) is not None:
                values[field] = items
            elif current != before:
                self.conflicts.append(f"{name}: {field} has changed since.")
        closed_since = _closed(now) and not _closed(made.after)
        if closed_since and values.keys() & {"claimed_by", "rulings"}:
            self.conflicts.append(f"{name} has been closed since.")
        if self.conflicts or not values:
            return
        told = [_told(field, value) for field, value in values.items() if not field.endswith("_at")]
        if _closed(now) and _is_open(values.get("status")):
            values["reopened_at"] = self.draft.time  # or a sync would let "closed" win
        if isinstance(now, Todo) and values.keys() & {"claimed_by", "status"}:
            if lease := ownership.lease_on(self.draft, now):
                ownership.end_lease(self.draft, lease)
            if values.get("claimed_by"):
                values["claimed_at"] = self.draft.time
        self.draft.update(now, **values)
        self.done.append(f"In {name}, restore {', '.join(told or values)}.")

    def _check_what_is_left(self) -> None:
        """Later work may lean on what is undone without having touched it."""
        draft = self.draft
        gone = {
            (t.goal_id, t.todo_id) for c in self.changes if isinstance(t := c.after, Todo) and not c.before
        }
        for goal_id in sorted({goal for each in self.changes if (goal := layout.goal_of(each.path))}):
            if object_at(draft.state.tree, f"goals/{goal_id}/goal.yaml") is None:
                if next(walk(draft.state.tree, f"goals/{goal_id}", Record), None):
                    self.conflicts.append(f"Goal {goal_id} has work or history now; archive it instead.")
                continue
            named = [(t.todo_id, (*waits_for(t), t.parent)) for t in draft.state.todos(goal_id)]
            for holder, others in (*named, *((g.gate_id, g.blocks) for g in draft.state.gates(goal_id))):
                self.conflicts += [
                    f"{holder} refers to {each}." for each in others if (goal_id, each) in gone
                ]
            before = _faults(Context(draft.base, draft.actor, draft.now, goal_id))
            after = _faults(Context(draft.state, draft.actor, draft.now, goal_id))
            was = _faults(Context(self.old.store.state(self.old), draft.actor, draft.now, goal_id))
            self.conflicts += [] if self.conflicts else sorted(after - before - was)


def _damages_history(kind: object, made: Change) -> bool:
    """With plain git a person can also edit or delete history, or put a leak into it."""
    if kind is Run:
        return bool(made.before or (made.after and made.after.leaks))
    return isinstance(made.before, Spend) and not made.before.voids and not isinstance(made.after, Spend)


def _faults(context: Context) -> set[str]:
    goals = [goal for goal in context.state.goals() if goal.goal_id == context.goal_id]
    facts = [Eligibility(context, goal) for goal in goals]
    found = {each["message"] for each in diagnose(context, facts) if each["code"] != "stale_claim"}
    return found | {
        f"{todo.claimed_by} holds {todo.todo_id}, and would not be registered."
        for each in facts
        for todo in each.todos
        if todo.claimed_by not in (None, *each.goal.agents)
    }


def _without_items(before: Any, after: Any, current: Any) -> tuple[Any, ...] | None:
    """A list with one change taken out, if that change's items are still as it left them."""
    if not isinstance(current, tuple):
        return None
    came, went = (
        [each for each in after if each not in before],
        [each for each in before if each not in after],
    )
    if (
        not (came or went)
        or any(each not in current for each in came)
        or any(each in current for each in went)
    ):
        return None
    return (*(each for each in current if each not in came), *went)


def _has_fields(record: Record | None) -> bool:
    return record is not None and not isinstance(record, Document | Unreadable)


def _is_open(status: object) -> bool:
    return status in ("open", "blocked", "deferred")


def _closed(record: Record | None) -> bool:
    return isinstance(record, Todo | Gate) and not _is_open(record.status)


def _name(made: Change) -> str:
    record = made.after or made.before
    return layout.stem(made.path) if isinstance(record, Todo | Gate) else made.path


def _told(field: str, value: object) -> str:
    return f"{field} to {value}" if isinstance(value, str | int | float) and len(str(value)) < 60 else field
