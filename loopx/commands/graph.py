"""`graph`: what waits for what: open todos, the todos that they name, and the gates that hold them."""

import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from typing_extensions import TypedDict

from loopx.attention.board import Placer, work_placer
from loopx.attention.health import unreadable_warnings
from loopx.attention.lanes import visible_todos
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import Counted, Listing, argument, option, reads, request
from loopx.model.gate import Gate
from loopx.model.todo import waits_for
from loopx.model.values import Count, Ref, clip
from loopx.text import Result, harmless, renders

MERMAID_BRACKETS = {"gate": ("{{", "}}"), "todo": ("[", "]")}
MERMAID_ARROWS = {"parent": "-.->"}
DOT_SHAPES = {"gate": "hexagon", "todo": "box"}
DOT_EDGE_STYLES = {"parent": " [style=dashed]"}
FILLS = {
    "ready": "#d3f9d8",
    "in_progress": "#d0ebff",
    "needs_you": "#fff3bf",
    "blocked": "#ffe3e3",
    "done": "#e9ecef",
}


class Key(NamedTuple):
    """Identifies a node. An imported id can be in two goals."""

    goal_id: str
    node_id: str


class Link(NamedTuple):
    source: Key
    target: Key
    kind: str


class Node(TypedDict):
    id: str
    goal_id: str
    kind: str  # todo or gate
    title: str
    status: str  # "missing" for a todo that is named but cannot be read
    lane: str | None  # its column on the board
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
class GraphRequest(Listing):
    todo_id: Ref | None = argument("Only what is linked to this todo.", default=None, label="ID")
    limit: Count = option("How many nodes to return; 0 for all.", default=20)


@reads("graph")
def graph(context: Context, request: GraphRequest) -> Graph:
    """Draw the dependency graph, as Mermaid. Takes --format mermaid and --format dot too."""
    goals = {goal.goal_id: Eligibility(context, goal) for goal in context.goals()}
    links = [link for facts in goals.values() for link in _links(facts)]
    neighbours: dict[Key, list[Key]] = {}
    for link in links:
        neighbours.setdefault(link.target, []).append(link.source)
        neighbours.setdefault(link.source, []).append(link.target)
    gates = {Key(gate.goal_id, gate.gate_id): gate for facts in goals.values() for gate in facts.gates}
    if request.todo_id:
        todo = context.todo(request.todo_id)
        goals.setdefault(todo.goal_id, Eligibility(context, context.goal(todo.goal_id)))
        starts = [Key(todo.goal_id, todo.todo_id)]
    else:
        starts = [*neighbours, *gates]  # linked nodes first, so that the limit cuts the lone ones
        starts += [
            Key(todo.goal_id, todo.todo_id) for facts in goals.values() for todo in visible_todos(facts)
        ]
    keys = _reachable(starts, neighbours)
    placers = {goal_id: work_placer(facts) for goal_id, facts in goals.items()}
    nodes = {key: _node(context, key, gates.get(key), placers[key.goal_id]) for key in request.cut(keys)}
    return {
        "nodes": list(nodes.values()),
        "edges": [
            {"source": source.node_id, "target": target.node_id, "goal_id": source.goal_id, "kind": kind}
            for source, target, kind in links
            if source in nodes and target in nodes
        ],
        **request.counted(len(keys)),
        "warnings": unreadable_warnings(context),
    }


def _links(facts: Eligibility) -> Iterator[Link]:
    goal_id = facts.goal.goal_id
    todos = {todo.todo_id: todo for todo in visible_todos(facts)}
    for todo in todos.values():
        for needed in dict.fromkeys(waits_for(todo)):
            yield Link(Key(goal_id, needed), Key(goal_id, todo.todo_id), "depends_on")
        if todo.parent:
            yield Link(Key(goal_id, todo.parent), Key(goal_id, todo.todo_id), "parent")
    for gate in facts.gates:
        for todo in facts.held_by(gate):
            if todo.todo_id in todos:
                yield Link(Key(goal_id, gate.gate_id), Key(goal_id, todo.todo_id), "gate")


def _reachable(starts: list[Key], neighbours: dict[Key, list[Key]]) -> list[Key]:
    """Walk breadth first, so that a graph that is cut short still hangs together."""
    seen: dict[Key, None] = {}
    for start in starts:
        queue = deque([start])
        while queue:
            key = queue.popleft()
            if key not in seen:
                seen[key] = None
                queue += neighbours.get(key, ())
    return list(seen)


def _node(context: Context, key: Key, gate: Gate | None, place: Placer) -> Node:
    node: Node = {
        "id": key.node_id,
        "goal_id": key.goal_id,
        "kind": "todo",
        "title": clip(key.node_id, 80),
        "status": "missing",
        "lane": None,
        "claimed_by": None,
    }
    if gate:
        return {
            **node,
            "kind": "gate",
            "title": clip(gate.question, 80),
            "status": gate.status,
            "lane": "needs_you",
        }
    todo = None
    if context.state.status_of(key.goal_id, key.node_id):
        todo = context.state.todo(key.goal_id, key.node_id)
    if todo is None:
        return node
    return {
        **node,
        "title": clip(todo.title, 80),
        "status": todo.status,
        "lane": place(todo),
        "claimed_by": todo.claimed_by,
    }


def _numbered_edges(result: Result) -> Iterator[tuple[int, int, str]]:
    """Nodes go by number, since an id may be a keyword or hold a dot."""
    numbers = {(node["goal_id"], node["id"]): number for number, node in enumerate(result["nodes"])}
    for edge in result["edges"]:
        yield numbers[edge["goal_id"], edge["source"]], numbers[edge["goal_id"], edge["target"]], edge["kind"]


def _label(node: Result) -> tuple[str, str]:
    state = node["lane"]
    if state in (None, "done"):
        state = node["status"]
    state = state.replace("_", " ")
    return " ".join(harmless(node["title"]).split()), f"{node['id']}, {state}"


def _truncation_note(result: Result) -> str:
    return f"{len(result['nodes'])} of {result['matched_count']} nodes; --limit 0 draws them all."


@renders("graph")
@renders("graph", format="mermaid")
def mermaid(result: Result) -> Iterator[str]:
    yield "flowchart LR"
    for number, node in enumerate(result["nodes"]):
        # Mermaid reads HTML and Markdown in a label, and takes `#35;` for a character.
        lines = (re.sub(r"[^\w ,.?!'/()-]", lambda mark: f"#{ord(mark[0])};", line) for line in _label(node))
        start, end = MERMAID_BRACKETS[node["kind"]]
        style = ""
        if node["lane"] in FILLS:
            style = f":::{node['lane']}"
        yield f'  n{number}{start}"{"<br>".join(lines)}"{end}{style}'
    for source, target, kind in _numbered_edges(result):
        yield f"  n{source} {MERMAID_ARROWS.get(kind, '-->')} n{target}"
    used = {node["lane"] for node in result["nodes"]}
    for column, fill in FILLS.items():
        if column in used:
            yield f"  classDef {column} fill:{fill},color:#000"
    if result["truncated"]:
        yield f"  %% {_truncation_note(result)}"


@renders("graph", format="dot")
def dot(result: Result) -> Iterator[str]:
    yield from ("digraph loopx {", "  rankdir=LR;", "  node [style=filled];")
    for number, node in enumerate(result["nodes"]):
        label = "\\n".join(re.sub(r'["\\]', r"\\\g<0>", line).replace("&", "&amp;") for line in _label(node))
        shape = DOT_SHAPES[node["kind"]]
        yield f'  n{number} [label="{label}", shape={shape}, fillcolor="{FILLS.get(node["lane"], "white")}"];'
    for source, target, kind in _numbered_edges(result):
        yield f"  n{source} -> n{target}{DOT_EDGE_STYLES.get(kind, '')};"
    if result["truncated"]:
        yield f"  // {_truncation_note(result)}"
    yield "}"
