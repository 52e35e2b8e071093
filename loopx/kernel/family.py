"""Parents and children among a goal's open todos: whom a parent waits for, and which work is optional.

A child is a *part* of its parent if the parent's work includes it. A part is *pending* while it is open or
blocked.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain

from typing_extensions import TypedDict

from loopx.kernel.graph import cyclic_components, reachable
from loopx.kernel.state import State
from loopx.kernel.tree import Tree, record_at
from loopx.model import layout
from loopx.model.todo import Todo, waits_for


def is_part(child: Todo) -> bool:
    """Whether a todo is some of its parent's work. An optional todo, a monitor and a follow-up are not."""
    if child.parent is None or child.optional or child.cadence:
        return False
    return child.parent not in waits_for(child)


def is_pending_part(child: Todo) -> bool:
    return child.status in ("open", "blocked") and is_part(child)


class Outline(TypedDict):
    """The links among open todos, as ids alone. It is cached, and far quicker to load than the todos."""

    ids: list[str]
    pending_parts: dict[str, str]  # by pending part, its parent
    waits: dict[str, tuple[str, ...]]  # by todo, the todos that must be done first, if there are any
    closing_parents: list[str]  # the todos that close with their children


def outline_of(todos: Iterable[Todo]) -> Outline:
    outline = Outline(ids=[], pending_parts={}, waits={}, closing_parents=[])
    for todo in todos:
        if todo.closed:
            continue
        outline["ids"].append(todo.todo_id)
        if todo.parent and is_pending_part(todo):
            outline["pending_parts"][todo.todo_id] = todo.parent
        if waits_for(todo):
            outline["waits"][todo.todo_id] = waits_for(todo)
        if todo.closes_with_children:
            outline["closing_parents"].append(todo.todo_id)
    return outline


def goal_outline(state: State, goal_id: str) -> Outline:
    """The outline of a goal's open todos. After a write, only the changed folders are read again."""
    outline = state.tree.memo(layout.todos_folder(goal_id), _folder_outline)
    # A todo that was reopened by hand may still be in the archive.
    archive = layout.archive_folder(goal_id)
    misplaced = [
        record_at(state.tree, path) for _, path in state.misplaced(goal_id) if path.startswith(archive)
    ]
    if not misplaced:
        return outline
    return _combine([outline, outline_of(todo for todo in misplaced if isinstance(todo, Todo))])


def _folder_outline(tree: Tree, folder: str) -> Outline:
    _, subfolders = tree.listing(folder)
    outlines = [tree.memo(layout.join(folder, name), _folder_outline) for name in subfolders]
    return _combine([outline_of(_todos_in(tree, folder)), *outlines])


def _combine(outlines: Iterable[Outline]) -> Outline:
    total = outline_of([])
    for outline in outlines:
        total["ids"] += outline["ids"]
        total["waits"].update(outline["waits"])
        total["closing_parents"] += outline["closing_parents"]
        total["pending_parts"].update(outline["pending_parts"])
    return total


class Family:
    """The parents and children among some open todos.

    `load_todos` is called only when the outline cannot answer. `replacement` maps a todo's id to the id of
    whatever superseded it, or else to itself.
    """

    def __init__(
        self, outline: Outline, load_todos: Callable[[], Iterable[Todo]], replacement: Callable[[str], str]
    ) -> None:
        self.outline = outline
        self._open_ids = set(outline["ids"])
        self._load_todos = load_todos
        self._replacement = replacement

    @classmethod
    def of(cls, todos: list[Todo], replacement: Callable[[str], str]) -> "Family":
        """The family of todos that are already loaded."""
        return cls(outline_of(todos), lambda: todos, replacement)

    @cached_property
    def todos(self) -> dict[str, Todo]:
        return {todo.todo_id: todo for todo in self._load_todos()}

    @cached_property
    def children(self) -> dict[str, list[Todo]]:
        """By open parent, all of its open children, parts or not."""
        children: dict[str, list[Todo]] = {}
        for todo in self.todos.values():
            if todo.parent in self.todos:
                children.setdefault(todo.parent, []).append(todo)
        return children

    @cached_property
    def awaited(self) -> dict[str, list[str]]:
        """By open parent, the pending parts that it waits for.

        A part that itself waits for the parent, however indirectly, is left out, so these waits never
        deadlock.
        """
        awaited: dict[str, list[str]] = {}
        for part, parent in self.outline["pending_parts"].items():
            if parent in awaited:
                awaited[parent].append(part)
            elif parent in self._open_ids:
                awaited[parent] = [part]
        needs = {todo_id: self._needs(todo_id) for todo_id in self.outline["waits"]}

        # The search for cycles is the costly step. It starts only at parents that something waits for, and
        # skips the todos that wait for nothing, since no other todo can lead back to a parent.
        waiting = {*awaited, *needs}

        def edges(todo_id: str) -> set[str]:
            return waiting.intersection([*awaited.get(todo_id, ()), *needs.get(todo_id, ())])

        needed = set(chain.from_iterable(needs.values()))
        starts = [parent for parent in awaited if parent in needed or parent in self.outline["pending_parts"]]
        for component in list(cyclic_components(starts, edges)):
            self._break_cycles(component, awaited)
        return awaited

    def _break_cycles(self, component: set[str], awaited: dict[str, list[str]]) -> None:
        """Drop the waits of parents that would close a cycle. The innermost parents keep theirs first."""
        waiters: dict[str, list[str]] = {todo_id: [] for todo_id in component}
        for todo_id in component:
            for needed in component.intersection(self._needs(todo_id)):
                waiters[needed].append(todo_id)
        for parent in self._innermost_first(component.intersection(self.children)):
            waiting_for_parent = reachable([parent], waiters.__getitem__)
            awaited[parent] = [part for part in awaited.get(parent, ()) if part not in waiting_for_parent]
            for part in component.intersection(awaited[parent]):
                waiters[part].append(parent)

    def _innermost_first(self, parents: set[str]) -> list[str]:
        order = sorted(parent for parent in parents if self.todos[parent].parent not in parents)
        for parent in order:  # breadth first: the loop also visits what it appends
            order.extend(sorted(parents.intersection(self._child_ids(parent))))
        # What is left lies on or below a cycle of parents, which only a hand edit makes.
        order.extend(sorted(parents.difference(order)))
        return order[::-1]

    @cached_property
    def unasked(self) -> set[str]:
        """The optional todos and their descendants, less those that are claimed or that other work needs."""

        def required_by(todo_id: str) -> list[str]:
            children = self.children.get(todo_id, ())
            return [child.todo_id for child in children if not child.optional] + self._needs(todo_id)

        todos = self.todos.values()
        optional = reachable([todo.todo_id for todo in todos if todo.optional], self._child_ids)
        asked = [todo.todo_id for todo in todos if todo.claimed_by or todo.todo_id not in optional]
        return optional - reachable(asked, required_by)

    def _child_ids(self, todo_id: str) -> list[str]:
        return [child.todo_id for child in self.children.get(todo_id, ())]

    def _needs(self, todo_id: str) -> list[str]:
        """The open todos that this one depends on, or resumes after."""
        needs = []
        for needed in self.outline["waits"].get(todo_id, ()):
            if needed in self._open_ids:
                needs.append(needed)
            elif self._replacement(needed) in self._open_ids:
                needs.append(self._replacement(needed))
        return needs


def closed_children(state: State, goal_id: str) -> dict[str, list[str]]:
    """By parent, the ids of its closed children. They come from the cache, with no todo loaded."""
    archive = layout.archive_folder(goal_id)
    _, shards = state.tree.listing(archive)
    children: dict[str, list[str]] = {}
    for shard in shards:
        for child, parent in state.tree.memo(layout.join(archive, shard), _parents_of_closed).items():
            children.setdefault(parent, []).append(child)
    return children


def _parents_of_closed(tree: Tree, folder: str) -> dict[str, str]:
    return {todo.todo_id: todo.parent for todo in _todos_in(tree, folder) if todo.parent and todo.closed}


def last_landed(state: State, goal_id: str, todo_id: str) -> str:
    """The id of the todo whose commit holds a done todo's work: itself, or the last of its parts to land."""
    folder = layout.todo_folder(goal_id, todo_id, closed=True)
    return state.tree.memo(folder, _last_landed_parts).get(todo_id, todo_id)


def _last_landed_parts(tree: Tree, folder: str) -> dict[str, str]:
    return {todo.todo_id: todo.last_landed_part for todo in _todos_in(tree, folder) if todo.last_landed_part}


def _todos_in(tree: Tree, folder: str) -> Iterator[Todo]:
    return (record for record in tree.records(folder).values() if isinstance(record, Todo))
