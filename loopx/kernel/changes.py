"""What differs between two revisions, by record and by field."""

from typing import Any, NamedTuple

from loopx.kernel.tree import Tree, changed_paths, record_at
from loopx.model import layout
from loopx.model.gate import Gate, gate_path
from loopx.model.record import Record
from loopx.model.todo import Todo, todo_path

BOOKKEEPING = ("updated_at",)


class Change(NamedTuple):
    """One record. A todo that moved to the archive is one change, at its new path."""

    path: str
    before: Record | None
    after: Record | None

    def fields(self) -> dict[str, tuple[Any, Any]]:
        """Old and new value of each field that differs; empty unless the record is in both."""
        if self.before is None or self.after is None or type(self.before) is not type(self.after):
            return {}
        names = {**self.before.written(), **self.after.written()}
        pairs = {name: (getattr(self.before, name), getattr(self.after, name)) for name in names}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1] and name not in BOOKKEEPING}

    def newly_cut_short(self) -> list[tuple[str, int]]:
        """The field and line of each text that a comment cuts short, unless it was so already."""
        if self.after is None:
            return []
        known = {field for field, _ in self.before.cut_short} if self.before else set()
        known -= self.fields().keys()
        return [(field, line) for field, line in self.after.cut_short if field not in known]


def record_key(path: str) -> str:
    """What stays the same when a record moves between folders."""
    kind = layout.kind_of(path)
    return f"{layout.goal_of(path)} {kind.__name__} {layout.stem(path)}" if kind and kind.ID else path


def homes(record: Record) -> list[str]:
    """Where loopx keeps a record. A todo or gate has one place while it is open, and one in the archive."""
    if isinstance(record, Todo):
        return [todo_path(record.goal_id, record.todo_id, closed) for closed in (False, True)]
    if isinstance(record, Gate):
        return [gate_path(record.goal_id, record.gate_id, closed) for closed in (False, True)]
    return [record.home()]


def changed_records(old: Tree, new: Tree) -> list[list[str]]:
    """The paths that differ, grouped by record. Nothing is decoded yet."""
    groups: dict[str, list[str]] = {}
    for path in changed_paths(old, new):
        groups.setdefault(record_key(path), []).append(path)
    return list(groups.values())


def change(old: Tree, new: Tree, paths: list[str]) -> Change:
    before, after = (
        next(filter(None, (record_at(tree, path) for path in paths)), None) for tree in (old, new)
    )
    found = after or before
    return Change(found.path if found else paths[0], before, after)
