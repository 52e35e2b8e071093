"""What waits for what: open todos, the todos that they name, and the gates that hold them."""

from collections import deque
from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx.attention.board import lane_of, visible
from loopx.attention.health import unreadable_warnings
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import Counted, Listing, argument, option, reads, request
from loopx.model.gate import Gate
from loopx.model.todo import Todo, waits_for
from loopx.model.values import Count, Ref, clip

Key = tuple[str, str]  # goal and id: an imported id can be in two goals
Link = tuple[Key, Key, str]


class Node(TypedDict):
    id: str
    goal_id: str
    kind: str  # todo or gate
    title: str
    status: str  # "missing" for a todo that is named but cannot be read
    lane: str | None  # as on the board
    claimed_by: str | None


class Edge(TypedDict):
    """`target` waits for `source`; for `parent`, it is a part of it."""

    source: str
    target: str
    goal_id: str
    kind: str  # depends_on, parent or gate


class Graph(Counted):
    nodes: list[Node]
    edges: list[Edge]
    warnings: list[str]


@request
class Around(Listing):
    todo_id: Ref | None = argument("Only what is linked to this todo.", default=None, label="ID")
    limit: Count = option("How many nodes to return; 0 for all.", default=20)


@reads("graph")
def graph(context: Context, request: Around) -> Graph:
    """Draw the dependency graph, as Mermaid. Takes --format mermaid and --format dot too."""
    goals = {goal.goal_id: Eligibility(context, goal) for goal in context.goals()}
    links = [link for facts in goals.values() for link in _links(facts)]
    near: dict[Key, list[Key]] = {}
    for source, target, _ in links:
        near.setdefault(target, []).append(source)
        near.setdefault(source, []).append(target)
    gates = {(gate.goal_id, gate.gate_id): gate for facts in goals.values() for gate in facts.gates}
    if request.todo_id:
        todo = context.todo(request.todo_id)
        goals.setdefault(todo.goal_id, Eligibility(context, context.goal(todo.goal_id)))
        starts = [(todo.goal_id, todo.todo_id)]
    else:
        starts = [*near, *gates, *((t.goal_id, t.todo_id) for f in goals.values() for t in visible(f))]
    keys = _reached(starts, near)
    shown = dict.fromkeys(request.cut(keys))
    return {
        "nodes": [_node(goals[key[0]], key[1], gates.get(key)) for key in shown],
        "edges": [
            {"source": source[1], "target": target[1], "goal_id": source[0], "kind": kind}
            for source, target, kind in links
            if source in shown and target in shown
        ],
        **request.counted(len(keys)),
        "warnings": unreadable_warnings(context),
    }


def _links(facts: Eligibility) -> Iterator[Link]:
    goal, todos = facts.goal.goal_id, {todo.todo_id: todo for todo in visible(facts)}
    for todo in todos.values():
        for needed in dict.fromkeys(waits_for(todo)):
            yield (goal, needed), (goal, todo.todo_id), "depends_on"
        if todo.parent:
            yield (goal, todo.parent), (goal, todo.todo_id), "parent"
    for gate in facts.gates:
        held = (todo.todo_id for todo in facts.held_by(gate) if todo.todo_id in todos)
        yield from (((goal, gate.gate_id), (goal, todo_id), "gate") for todo_id in held)


def _reached(starts: list[Key], near: dict[Key, list[Key]]) -> list[Key]:
    """Breadth first, so that a cut graph still hangs together."""
    seen: dict[Key, None] = {}
    for start in starts:
        queue = deque([start])
        while queue:
            if (key := queue.popleft()) not in seen:
                seen[key] = None
                queue += near.get(key, ())
    return list(seen)


def _node(facts: Eligibility, node_id: str, gate: Gate | None) -> Node:
    goal_id = facts.goal.goal_id
    todo: Todo | None = None
    if not gate and facts.state.status_of(goal_id, node_id):
        todo = facts.state.todo(goal_id, node_id)
    return {
        "id": node_id,
        "goal_id": goal_id,
        "kind": "gate" if gate else "todo",
        "title": clip(gate.question if gate else todo.title if todo else node_id, 80),
        "status": gate.status if gate else todo.status if todo else "missing",
        "lane": "needs_you" if gate else todo and lane_of(facts, todo),
        "claimed_by": todo and todo.claimed_by,
    }
