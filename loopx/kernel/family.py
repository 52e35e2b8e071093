"""How a goal's open todos hang together: which children a parent waits for, and what is optional."""

from collections.abc import Callable, Iterable
from functools import cached_property

from loopx.kernel.graph import knots, reachable
from loopx.kernel.state import State
from loopx.kernel.tree import Tree
from loopx.model.record import shard
from loopx.model.todo import Todo, waits_for


def is_part(child: Todo) -> bool:
    """Whether a todo is some of its parent's work, as opposed to an extra or a follow-up."""
    if child.parent is None or child.optional or child.cadence:
        return False
    return child.parent not in waits_for(child)


def is_pending_part(child: Todo) -> bool:
    return child.status in ("open", "blocked") and is_part(child)


class Family:
    """`replacement` gives the id of whatever has superseded a todo, or else the same id."""

    def __init__(self, todos: Iterable[Todo], replacement: Callable[[str], str]) -> None:
        self.todos = {todo.todo_id: todo for todo in todos}
        self._replacement = replacement
        self.children: dict[str, list[Todo]] = {}
        for todo in self.todos.values():
            if todo.parent in self.todos:
                self.children.setdefault(todo.parent, []).append(todo)

    @cached_property
    def awaited(self) -> dict[str, list[str]]:
        """By parent, the children that it waits for.

        A child that itself waits for the parent, however indirectly, is left out. So these waits never
        close a cycle.
        """
        awaited = {
            parent: [child.todo_id for child in children if is_pending_part(child)]
            for parent, children in self.children.items()
        }

        def edges(todo_id: str) -> list[str]:
            return [*awaited.get(todo_id, ()), *self._needs(todo_id)]

        for knot in list(knots(awaited, edges)):
            self._untie(knot, awaited)
        return awaited

    def _untie(self, knot: set[str], awaited: dict[str, list[str]]) -> None:
        """Drop the waits that close a cycle. The innermost parents choose first, so they keep theirs."""
        waiters: dict[str, list[str]] = {todo_id: [] for todo_id in knot}
        for todo_id in knot:
            for needed in knot.intersection(self._needs(todo_id)):
                waiters[needed].append(todo_id)
        for parent in self._innermost_first(knot.intersection(awaited)):
            behind = reachable([parent], waiters.__getitem__)
            awaited[parent] = [child for child in awaited[parent] if child not in behind]
            for child in knot.intersection(awaited[parent]):
                waiters[child].append(parent)

    def _innermost_first(self, parents: set[str]) -> list[str]:
        order = sorted(each for each in parents if self.todos[each].parent not in parents)
        for parent in order:  # it grows as we go, a level at a time
            order.extend(sorted(parents.intersection(child.todo_id for child in self.children[parent])))
        # What is left lies on or below a cycle of parents, which only a hand edit makes.
        order.extend(sorted(parents.difference(order)))
        return order[::-1]

    @cached_property
    def unasked(self) -> set[str]:
        """The optional todos, with their children, that nobody has claimed and no other work waits for."""

        def children(todo_id: str) -> list[str]:
            return [child.todo_id for child in self.children.get(todo_id, ())]

        def required_by(todo_id: str) -> list[str]:
            required = [child for child in children(todo_id) if not self.todos[child].optional]
            return [*required, *self._needs(todo_id)]

        optional = reachable([todo.todo_id for todo in self.todos.values() if todo.optional], children)
        asked = [
            todo.todo_id for todo in self.todos.values() if todo.claimed_by or todo.todo_id not in optional
        ]
        return optional - reachable(asked, required_by)

    def _needs(self, todo_id: str) -> list[str]:
        """The open todos that this one names as waits."""
        needed = map(self._replacement, waits_for(self.todos[todo_id]))
        return [each for each in needed if each in self.todos]


def closed_children(state: State, goal_id: str) -> dict[str, list[str]]:
    """By parent, the ids of its closed children. No closed todo is loaded for this."""
    archive = f"goals/{goal_id}/archive"
    found: dict[str, list[str]] = {}
    for name in state.tree.listing(archive)[1]:
        for child, parent in state.tree.memo(f"{archive}/{name}", _parents).items():
            found.setdefault(parent, []).append(child)
    return found


def _parents(tree: Tree, folder: str) -> dict[str, str]:
    todos = (each for each in tree.records(folder).values() if isinstance(each, Todo))
    return {todo.todo_id: todo.parent for todo in todos if todo.parent and todo.closed}


def last_landed(state: State, goal_id: str, todo_id: str) -> str:
    """The todo whose commit stands for a done one's work: itself, or the last of its parts to land."""
    by_parent = state.tree.memo(f"goals/{goal_id}/archive/{shard(todo_id)}", _last_landed_parts)
    return by_parent.get(todo_id, todo_id)


def _last_landed_parts(tree: Tree, folder: str) -> dict[str, str]:
    todos = (each for each in tree.records(folder).values() if isinstance(each, Todo))
    return {todo.todo_id: todo.last_landed_part for todo in todos if todo.last_landed_part}
