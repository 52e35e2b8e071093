"""How todos that arrive together relate to each other, and to those that are stored."""

from collections.abc import Iterable, Iterator
from functools import partial

from loopx.kernel.graph import cycles
from loopx.kernel.state import State
from loopx.kernel.tree import folders
from loopx.model import layout
from loopx.model.todo import Todo, waits_for


def stored_ids(state: State, goal_id: str) -> dict[str, str]:
    """The id of each of a goal's todos, by its lower case, without reading any of them."""
    ids = {}
    for section in (layout.TODOS, layout.ARCHIVE):
        for folder in folders(state.tree, layout.section_folder(goal_id, section)):
            if layout.folder_kind(folder) is Todo:
                for name in state.tree.listing(folder)[0]:
                    todo_id = layout.stem(name)
                    ids[todo_id.lower()] = todo_id
    return ids


def new_cycles(state: State, goal_id: str, arriving: Iterable[Todo]) -> Iterator[tuple[str, list[str]]]:
    """Each cycle that the arriving todos would be part of, with its kind: dependency or parent."""
    new = {todo.todo_id: todo for todo in arriving}

    def edges(kind: str, todo_id: str) -> tuple[str, ...]:
        todo = new.get(todo_id) or state.todo(goal_id, todo_id)
        if todo is None:
            return ()
        if kind == "dependency":
            return waits_for(todo)
        if todo.parent:
            return (todo.parent,)
        return ()

    for kind in ("dependency", "parent"):
        for cycle in cycles(new, partial(edges, kind)):
            if any(each in new for each in cycle):
                yield kind, cycle
