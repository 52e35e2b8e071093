"""Places for a graph's boxes and routes for its edges, by Graphviz's `dot`, which pygraphviz brings."""

import threading
from functools import lru_cache
from importlib.util import find_spec
from typing import NamedTuple

WIDTH = 216  # of a box, in pixels
HEIGHT = 76
POINTS_PER_INCH = 72
SETTINGS = {
    "rankdir": "LR",
    "nodesep": 0.25,
    "ranksep": 0.7,
    "nslimit": 5,  # these bound the time for a tangled graph
    "mclimit": 0.5,
}

Point = tuple[float, float]
_graphviz = threading.Lock()  # it keeps its state in globals


class Drawing(NamedTuple):
    """The origin is the top left."""

    width: float
    height: float
    corners: list[Point]  # each box's top left
    curves: list[list[Point]]  # each edge's start, then three points for each cubic Bézier piece
    tips: list[Point]  # where each edge's arrow ends


def is_available() -> bool:
    return find_spec("pygraphviz") is not None


@lru_cache(maxsize=32)
def draw(box_count: int, edges: tuple[tuple[int, int], ...]) -> Drawing:
    """Lay out numbered boxes from left to right. No stored text reaches Graphviz."""
    import pygraphviz

    with _graphviz, pygraphviz.AGraph(directed=True, strict=False, **SETTINGS) as graph:
        size = {"width": WIDTH / POINTS_PER_INCH, "height": HEIGHT / POINTS_PER_INCH}
        graph.node_attr.update(shape="box", label="", fixedsize="true", **size)
        graph.add_nodes_from(range(box_count))
        for number, (source, target) in enumerate(edges):
            graph.add_edge(source, target, key=str(number), tailport="e", headport="w", arrowsize=0.7)
        graph.layout("dot")
        left, bottom, right, top = map(float, graph.graph_attr["bb"].split(","))
        centres = [graph.get_node(number).attr["pos"] for number in range(box_count)]
        routes = [graph.get_edge(*ends, key=str(number)).attr["pos"] for number, ends in enumerate(edges)]

    def point(text: str) -> Point:
        x, y = map(float, text.removeprefix("e,").split(","))
        return round(x - left, 1), round(top - y, 1)

    return Drawing(
        width=right - left,
        height=top - bottom,
        corners=[(x - WIDTH / 2, y - HEIGHT / 2) for x, y in map(point, centres)],
        curves=[[point(text) for text in route.split()[1:]] for route in routes],
        tips=[point(route.split()[0]) for route in routes],
    )
