"""A goal's closed todos by time, without loading the whole archive."""

from collections.abc import Iterable, Iterator

from loopx.kernel.state import State
from loopx.kernel.tree import Tree, record_at
from loopx.model.record import Record
from loopx.model.todo import Todo

Closing = tuple[str, str, str, str | None]  # time, path, status, claimer


def latest_first(state: State, goal_id: str) -> Iterator[Closing]:
    """A folder of the archive is opened only when its newest entry is due."""
    tree, top = state.tree, f"goals/{goal_id}/archive"
    waiting = sorted((tree.memo(f"{top}/{name}", _newest), f"{top}/{name}") for name in tree.listing(top)[1])
    pool = _of(record_at(tree, path) for _, path in state.strays(goal_id))
    while waiting or pool:
        if waiting and (not pool or waiting[-1][0] >= pool[-1][0]):
            pool = sorted([*pool, *tree.memo(waiting.pop()[1], _closings)])
        else:
            yield pool.pop()


def _of(records: Iterable[Record | None]) -> list[Closing]:
    todos = (each for each in records if isinstance(each, Todo) and each.closed)
    return sorted((t.closed_at or t.updated_at or "", t.path, t.status, t.claimed_by) for t in todos)


def _closings(tree: Tree, folder: str) -> list[Closing]:
    return _of(each for each in tree.records(folder).values() if not each.found_at)


def _newest(tree: Tree, folder: str) -> str:
    return max((closing[0] for closing in tree.memo(folder, _closings)), default="")
