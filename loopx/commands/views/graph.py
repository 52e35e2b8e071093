"""`dashboard graph`: the part of the dependency graph that matters most, laid out."""

from collections import Counter, deque
from collections.abc import Iterator
from itertools import pairwise

from typing_extensions import TypedDict

from loopx.attention import drawing
from loopx.attention.health import unreadable_warnings
from loopx.commands.graph import GoalGraph, Link, Node
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.graph import postorder, reachable
from loopx.kernel.operation import Counted, option, reads, request
from loopx.model.values import Count, Ref

MOST_BOXES = 300
EDGES_PER_BOX = 2.5  # on average; past that a drawing is slow to make, and cannot be read
MOST_COLUMNS_CROSSED = 3_000  # by all edges together; Graphviz's time grows with its square
SHOWN_STEPS = 30


@request
class Drawn:
    around: Ref | None = option("A todo or a gate. Only what it waits for and holds is drawn.", default=None)
    limit: Count = option(f"How many boxes to draw, up to {MOST_BOXES}.", default=80)


class Box(Node):
    corner: drawing.Point
    undrawn_count: int  # its edges to nodes that are left out


class Arrow(TypedDict):
    source: str
    target: str  # waits for `source`
    kind: str  # depends_on, gate or part
    critical: bool
    curve: list[drawing.Point]
    tip: drawing.Point


class Sheet(TypedDict):
    size: drawing.Point
    box_size: drawing.Point
    boxes: list[Box]
    arrows: list[Arrow]


class Picture(Counted):
    """`matched_count` counts the nodes that have an edge."""

    sheet: Sheet | None  # null if there is nothing to draw, or pygraphviz is not installed
    critical_path: list[Node]  # its first steps
    critical_path_count: int
    holding_most: list[Node]
    warnings: list[str]


@reads("dashboard graph")
def picture(context: Context, request: Drawn) -> Picture:
    """What waits for what, laid out, with the critical path and what holds the most work."""
    graph = GoalGraph(Eligibility(context, context.goal()))
    links = list(_waits(graph))
    path = graph.bottlenecks.critical_path
    limit = min(request.limit or MOST_BOXES, MOST_BOXES)
    starts = [*path[: limit // 2], *graph.bottlenecks.holding_most]
    shown = links
    if request.around:
        starts = [request.around]
        shown = _around(request.around, links)
    neighbours: dict[str, list[str]] = {}
    for source, target, _ in shown:
        neighbours.setdefault(source, []).append(target)
        neighbours.setdefault(target, []).append(source)
    chosen = _choose([start for start in starts if start in neighbours], neighbours, limit)
    while _columns_crossed(set(chosen), links) > MOST_COLUMNS_CROSSED:
        chosen = chosen[: len(chosen) * 3 // 4]
    sheet = None
    if chosen and drawing.is_available():
        sheet = _sheet(graph, sorted(chosen), links)
    return {
        "sheet": sheet,
        "critical_path": [graph.node(step) for step in path[:SHOWN_STEPS]],
        "critical_path_count": len(path),
        "holding_most": [graph.node(holder) for holder in graph.bottlenecks.holding_most],
        "matched_count": len(neighbours),
        "truncated": len(chosen) < len(neighbours),
        "warnings": unreadable_warnings(context),
    }


def _waits(graph: GoalGraph) -> Iterator[Link]:
    """The links along which something waits, so that every arrow points the way that work is done."""
    links = [link for link in graph.links if link.kind != "parent" and link.source != link.target]
    yield from links
    parent_of = {part: parent for parent, parts in graph.facts.family.awaited.items() for part in parts}
    # A part that a sibling waits for reaches the parent through that sibling, and needs no arrow of its own.
    implied = {source for source, target, _ in links if parent_of.get(source) == parent_of.get(target)}
    yield from (Link(part, parent, "part") for part, parent in parent_of.items() if part not in implied)


def _around(node: str, links: list[Link]) -> list[Link]:
    """The links among all that a node waits for, and all that waits for it."""
    earlier: dict[str, list[str]] = {}
    later: dict[str, list[str]] = {}
    for source, target, _ in links:
        earlier.setdefault(target, []).append(source)
        later.setdefault(source, []).append(target)
    kept = reachable([node], lambda each: earlier.get(each, ()))
    kept |= reachable([node], lambda each: later.get(each, ()))
    return [link for link in links if link.source in kept and link.target in kept]


def _choose(starts: list[str], neighbours: dict[str, list[str]], limit: int) -> list[str]:
    """The starts, then what is nearest to them, then the other groups, until the drawing is full."""
    chosen: dict[str, None] = {}
    edge_count = 0
    for group in (starts, *([node] for node in neighbours)):
        queue = deque(group)
        while queue:
            node = queue.popleft()
            if node in chosen:
                continue
            edge_count += sum(other in chosen for other in neighbours[node])
            if len(chosen) == limit or edge_count > limit * EDGES_PER_BOX:
                return list(chosen)
            chosen[node] = None
            queue += neighbours[node]
    return list(chosen)


def _columns_crossed(nodes: set[str], links: list[Link]) -> int:
    """The total length of the edges among these nodes, if each stood right after all that it waits for."""
    earlier: dict[str, list[str]] = {node: [] for node in sorted(nodes)}
    for source, target, _ in links:
        if source in nodes and target in nodes:
            earlier[target].append(source)
    column: dict[str, int] = {}
    for node in postorder(earlier, earlier.__getitem__):
        column[node] = 1 + max((column.get(source, 0) for source in earlier[node]), default=0)
    return sum(abs(column[node] - column[source]) for node in nodes for source in earlier[node])


def _sheet(graph: GoalGraph, nodes: list[str], links: list[Link]) -> Sheet:
    numbers = {node: number for number, node in enumerate(nodes)}
    drawn = []
    undrawn: Counter[str] = Counter()
    for link in links:
        if link.source in numbers and link.target in numbers:
            drawn.append(link)
        else:
            undrawn.update((link.source, link.target))
    drawn.sort()  # so that the same graph is drawn the same way, whatever order its todos are in
    laid_out = drawing.draw(len(nodes), tuple((numbers[link.source], numbers[link.target]) for link in drawn))
    path = graph.bottlenecks.critical_path
    critical = set(pairwise(path))
    boxes: list[Box] = [
        {**graph.node(node), "corner": corner, "undrawn_count": undrawn[node]}
        for node, corner in zip(nodes, laid_out.corners, strict=True)
    ]
    return {
        "size": (laid_out.width, laid_out.height),
        "box_size": (drawing.WIDTH, drawing.HEIGHT),
        "boxes": sorted(boxes, key=lambda box: box["corner"]),
        "arrows": [
            Arrow(
                source=source,
                target=target,
                kind=kind,
                critical=(source, target) in critical,
                curve=curve,
                tip=tip,
            )
            for (source, target, kind), curve, tip in zip(drawn, laid_out.curves, laid_out.tips, strict=True)
        ],
    }
