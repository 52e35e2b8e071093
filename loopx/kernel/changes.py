"""What differs between two revisions, by record and by field."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from loopx.kernel.tree import Tree, changed_paths, record_at
from loopx.model import layout
from loopx.model.gate import Gate
from loopx.model.layout import gate_path, todo_path
from loopx.model.record import Record
from loopx.model.todo import Todo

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
        differing = {}
        for name in {**self.before.written(), **self.after.written()}:
            old = getattr(self.before, name)
            new = getattr(self.after, name)
            if old != new and name not in BOOKKEEPING:
                differing[name] = (old, new)
        return differing

    def newly_cut_short(self) -> list[tuple[str, int]]:
        """The field and line of each text that a YAML comment cuts short, unless it was so already."""
        if self.after is None:
            return []
        known = set()
        if self.before:
            known = {field for field, _ in self.before.cut_short} - self.fields().keys()
        return [(field, line) for field, line in self.after.cut_short if field not in known]


def record_key(path: str) -> str:
    """A key that stays the same when the record at `path` moves between folders."""
    kind = layout.kind_of(path)
    if kind and kind.ID:
        return f"{layout.goal_of(path)} {kind.__name__} {layout.stem(path)}"
    return path


def homes(record: Record) -> list[str]:
    """Where loopx keeps a record. A todo, gate or submission has a second place in the archive."""
    if isinstance(record, Todo):
        return [todo_path(record.goal_id, record.todo_id, closed) for closed in (False, True)]
    if isinstance(record, Gate):
        return [gate_path(record.goal_id, record.gate_id, closed) for closed in (False, True)]
    if type(record).__name__ == "Submission":  # by name, since every write imports this module
        goal_id = str(layout.goal_of(record.path))
        return [layout.submission_path(goal_id, layout.stem(record.path), closed) for closed in (False, True)]
    return [record.home()]


def group_by_record(paths: Iterable[str]) -> list[list[str]]:
    """Group the paths that hold one record, such as a todo's open and archived files."""
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault(record_key(path), []).append(path)
    return list(groups.values())


def changed_records(old: Tree, new: Tree) -> list[list[str]]:
    """The paths that differ, grouped by record. Nothing is decoded yet."""
    return group_by_record(changed_paths(old, new))


def changes_between(old: Tree, new: Tree) -> Iterator[Change]:
    """The change to each record that differs."""
    for paths in changed_records(old, new):
        yield change(old, new, paths)


def change(old: Tree, new: Tree, paths: list[str]) -> Change:
    """The change to the one record that is stored at any of these paths."""
    before = first_record(old, paths)
    after = first_record(new, paths)
    record = after or before
    if record is None:
        return Change(paths[0], None, None)
    return Change(record.path, before, after)


def first_record(tree: Tree, paths: list[str]) -> Record | None:
    """The record at the first of these paths that holds one."""
    for path in paths:
        record = record_at(tree, path)
        if record:
            return record
    return None
