"""A goal's closed todos in order of closing, without loading the whole archive."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from loopx.kernel.state import State
from loopx.kernel.tree import Tree, record_at, subfolders_of
from loopx.model import layout
from loopx.model.record import Record
from loopx.model.todo import Todo


class Closing(NamedTuple):
    """When and how a todo was closed."""

    time: str
    path: str
    status: str
    claimed_by: str | None


_Row = tuple[str, str, str, str | None]  # a `Closing` as the cache holds it


def latest_first(state: State, goal_id: str) -> Iterator[Closing]:
    """The goal's closings, newest first. A shard of the archive is read only once its newest is next."""
    tree = state.tree
    archive = layout.archive_folder(goal_id)
    shards = [layout.join(archive, name) for name in subfolders_of(tree, archive)]
    # Both lists are sorted oldest first, and are used up from the end.
    unread = sorted((tree.memo(shard, _newest_time), shard) for shard in shards)
    pending = _rows(record_at(tree, path) for _, path in state.misplaced(goal_id))
    for newest_time, shard in reversed(unread):
        while pending:
            closing = Closing._make(pending[-1])
            if closing.time <= newest_time:
                break
            pending.pop()
            yield closing
        pending = sorted([*pending, *tree.memo(shard, _shard_rows)])
    yield from map(Closing._make, reversed(pending))


def _rows(records: Iterable[Record | None]) -> list[_Row]:
    rows = []
    for todo in records:
        if isinstance(todo, Todo) and todo.closed:
            rows.append((todo.closed_at or todo.updated_at or "", todo.path, todo.status, todo.claimed_by))
    return sorted(rows)


def _shard_rows(tree: Tree, folder: str) -> list[_Row]:
    """Misplaced todos are left out, because `latest_first` adds them wherever they are."""
    return _rows(record for record in tree.records(folder).values() if not record.found_at)


def _newest_time(tree: Tree, folder: str) -> str:
    return max((time for time, *_ in tree.memo(folder, _shard_rows)), default="")
