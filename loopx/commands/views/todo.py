"""A todo's panel: `todo show --full`, with its Markdown rendered and its neighbours by name."""

from collections.abc import Iterable

from typing_extensions import TypedDict

from loopx.attention import markdown
from loopx.commands.todo.show import Detail, Show, show
from loopx.kernel.context import Context
from loopx.kernel.operation import Counted, Listing, reads, request
from loopx.kernel.requests import TodoRef
from loopx.model.todo import Todo, waits_for


class Neighbour(TypedDict):
    todo_id: str
    title: str
    status: str


class Neighbours(Counted):
    todos: list[Neighbour]


class Panel(Detail):
    description: markdown.Tree
    notes: list[markdown.Tree]
    neighbours: dict[str, Neighbours]  # by how they relate to it


@request
class Opened(Listing, TodoRef):
    pass


@reads("dashboard todo")
def panel(context: Context, request: Opened) -> Panel:
    """A todo in full, with what it waits for and what it holds."""
    todo = context.todo(request.todo_id)
    others = context.state.todos(todo.goal_id)
    related = {
        "waits_for": waits_for(todo),
        "holds": _in_order(other for other in others if todo.todo_id in waits_for(other)),
        "parent": tuple(filter(None, [todo.parent])),
        "open_parts": _in_order(other for other in others if other.parent == todo.todo_id),
        "successors": todo.successors,
        "superseded_by": tuple(filter(None, [todo.superseded_by])),
    }
    neighbours: dict[str, Neighbours] = {}
    for relation, ids in related.items():
        shown = [_neighbour(context, todo.goal_id, todo_id) for todo_id in request.cut(ids)]
        neighbours[relation] = {"todos": shown, **request.counted(len(ids))}
    return {
        **show(context, Show(todo_id=todo.todo_id, full=True)),
        "description": markdown.tree(todo.description),
        "notes": [markdown.tree(note["text"]) for note in todo.notes],
        "neighbours": neighbours,
    }


def _in_order(todos: Iterable[Todo]) -> tuple[str, ...]:
    return tuple(todo.todo_id for todo in sorted(todos, key=lambda todo: todo.order))


def _neighbour(context: Context, goal_id: str, todo_id: str) -> Neighbour:
    todo = context.state.todo(goal_id, todo_id)
    if todo is None:
        return {"todo_id": todo_id, "title": todo_id, "status": "missing"}
    return {"todo_id": todo_id, "title": todo.title, "status": todo.status}
