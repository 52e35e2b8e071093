"""`graph`: what waits for what: open todos, the todos that they name, and the gates that hold them."""

import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from typing_extensions import TypedDict

from loopx.attention import bottlenecks
from loopx.attention.board import work_placer
from loopx.attention.health import unreadable_warnings
from loopx.attention.lanes import visible_todos
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import Counted, Listing, argument, option, reads, request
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
    source: str
    target: str
    kind: str


class Node(TypedDict):
    id: str
    goal_id: str
    kind: str  # todo or gate
    title: str
    status: str  # "missing" for a todo that is named but cannot be read
    lane: str | None  # its column on the board
    claimed_by: str | None
    holds: int  # the open todos that wait for it, directly or through others
    critical: bool  # it is on its goal's longest chain of open work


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


class GoalGraph:
    """One goal's links, and the facts about each node."""

    def __init__(self, facts: Eligibility) -> None:
        self.facts = facts
        self.goal_id = facts.goal.goal_id
        self.gates = {gate.gate_id: gate for gate in facts.gates}
        self.links = list(_links(facts))
        self.bottlenecks = bottlenecks.find(facts)
        self._critical = set(self.bottlenecks.critical_path)
        self._place = work_placer(facts)

    def node(self, node_id: str) -> Node:
        node: Node = {
            "id": node_id,
            "goal_id": self.goal_id,
            "kind": "todo",
            "title": clip(node_id, 80),
            "status": "missing",
            "lane": None,
            "claimed_by": None,
            "holds": self.bottlenecks.holds.get(node_id, 0),
            "critical": node_id in self._critical,
        }
        gate = self.gates.get(node_id)
        if gate:
            title = clip(gate.question, 80)
            return {**node, "kind": "gate", "title": title, "status": gate.status, "lane": "needs_you"}
        todo = None
        if self.facts.state.status_of(self.goal_id, node_id):
            todo = self.facts.state.todo(self.goal_id, node_id)
        if todo is None:
            return node
        return {
            **node,
            "title": clip(todo.title, 80),
            "status": todo.status,
            "lane": self._place(todo),
            "claimed_by": todo.claimed_by,
        }


@request
class GraphRequest(Listing):
    todo_id: Ref | None = argument("Only what is linked to this todo.", default=None, label="ID")
    limit: Count = option("How many nodes to return; 0 for all.", default=20)


@reads("graph")
def graph(context: Context, request: GraphRequest) -> Graph:
    """Draw the dependency graph, as Mermaid. Takes --format mermaid and --format dot too."""
    graphs = {goal.goal_id: GoalGraph(Eligibility(context, goal)) for goal in context.goals()}
    edges: list[Edge] = []
    neighbours: dict[Key, list[Key]] = {}
    for goal_id, each in graphs.items():
        for source, target, kind in each.links:
            edges.append({"source": source, "target": target, "goal_id": goal_id, "kind": kind})
            neighbours.setdefault(Key(goal_id, target), []).append(Key(goal_id, source))
            neighbours.setdefault(Key(goal_id, source), []).append(Key(goal_id, target))
    if request.todo_id:
        todo = context.todo(request.todo_id)
        if todo.goal_id not in graphs:
            graphs[todo.goal_id] = GoalGraph(Eligibility(context, context.goal(todo.goal_id)))
        starts = [Key(todo.goal_id, todo.todo_id)]
    else:
        starts = list(neighbours)  # linked nodes first, so that the limit cuts the lone ones
        starts += [Key(goal_id, gate_id) for goal_id, each in graphs.items() for gate_id in each.gates]
        for goal_id, each in graphs.items():
            starts += [Key(goal_id, todo.todo_id) for todo in visible_todos(each.facts)]
    keys = _reachable(starts, neighbours)
    nodes = {key: graphs[key.goal_id].node(key.node_id) for key in request.cut(keys)}
    return {
        "nodes": list(nodes.values()),
        "edges": [
            edge
            for edge in edges
            if (edge["goal_id"], edge["source"]) in nodes and (edge["goal_id"], edge["target"]) in nodes
        ],
        **request.counted(len(keys)),
        "warnings": unreadable_warnings(context),
    }


def _links(facts: Eligibility) -> Iterator[Link]:
    todos = {todo.todo_id: todo for todo in visible_todos(facts)}
    for todo in todos.values():
        # A wait for a superseded todo is a wait for what replaced it.
        for needed in dict.fromkeys(facts.outcome(named)[0] for named in waits_for(todo)):
            yield Link(needed, todo.todo_id, "depends_on")
        if todo.parent:
            yield Link(todo.parent, todo.todo_id, "parent")
    for gate in facts.gates:
        for todo in facts.held_by(gate):
            if todo.todo_id in todos:
                yield Link(gate.gate_id, todo.todo_id, "gate")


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
