"""Searches in a directed graph of todos, given as a function from a node to its targets.

None of them recurses, since a chain of dependencies can be thousands long.
"""

from collections.abc import Callable, Iterable, Iterator

Edges = Callable[[str], Iterable[str]]
SHOWN_AT_EACH_END = 5


def cycles(starts: Iterable[str], edges: Edges) -> Iterator[list[str]]:
    """The cycles that a depth-first search from `starts` meets, each as a path that ends where it began."""
    finished: set[str] = set()
    for start in starts:
        if start in finished:
            continue
        path = {start: iter(edges(start))}  # for each node on the path, the targets still to visit
        while path:
            node = next(reversed(path))
            target = next(path[node], None)
            if target is None:
                path.popitem()
                finished.add(node)
            elif target in path:
                nodes = list(path)
                yield [*nodes[nodes.index(target) :], target]
            elif target not in finished:
                path[target] = iter(edges(target))


def describe(cycle: list[str]) -> str:
    """Write a cycle for a message. The middle of a long one is left out."""
    if len(cycle) > 2 * SHOWN_AT_EACH_END + 1:
        left_out = len(cycle) - 2 * SHOWN_AT_EACH_END
        cycle = [*cycle[:SHOWN_AT_EACH_END], f"({left_out:,} more)", *cycle[-SHOWN_AT_EACH_END:]]
    return " -> ".join(cycle)


def reachable(starts: Iterable[str], edges: Edges) -> set[str]:
    """The starts, and every node that a path from one of them leads to."""
    reached = set(starts)
    unexplored = list(reached)
    while unexplored:
        for target in edges(unexplored.pop()):
            if target not in reached:
                reached.add(target)
                unexplored.append(target)
    return reached


def postorder(starts: Iterable[str], edges: Edges) -> Iterator[str]:
    """Each reachable node after all of its targets, except those that lead back to it."""
    seen = set()
    for start in starts:
        if start in seen:
            continue
        seen.add(start)
        path = [(start, iter(edges(start)))]
        while path:
            node, targets = path[-1]
            target = next(targets, None)
            if target is None:
                path.pop()
                yield node
            elif target not in seen:
                seen.add(target)
                path.append((target, iter(edges(target))))


def cyclic_components(starts: Iterable[str], edges: Edges) -> Iterator[set[str]]:
    """The strongly connected components that hold a cycle, by Tarjan's algorithm."""
    index: dict[str, int] = {}  # in the order of discovery
    low_link: dict[str, int] = {}  # only for the nodes on the stack
    stack: list[str] = []
    path: list[tuple[str, Iterator[str]]] = []
    on_cycle: set[str] = set()

    def discover(node: str) -> None:
        index[node] = len(index)
        low_link[node] = index[node]
        stack.append(node)
        path.append((node, iter(edges(node))))

    def pop_component(root: str) -> set[str]:
        component: set[str] = set()
        while root not in component:
            member = stack.pop()
            component.add(member)
            del low_link[member]
        return component

    for start in starts:
        if start not in index:
            discover(start)
        while path:
            node, targets = path[-1]
            target = next(targets, None)
            if target is None:
                path.pop()
                if low_link[node] < index[node]:
                    previous, _ = path[-1]
                    low_link[previous] = min(low_link[previous], low_link[node])
                    continue
                component = pop_component(node)
                if not on_cycle.isdisjoint(component):
                    yield component
            elif target not in index:
                discover(target)
            elif target in low_link:
                on_cycle.add(node)
                low_link[node] = min(low_link[node], index[target])
