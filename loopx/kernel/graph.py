"""Paths and cycles among todos."""

from collections.abc import Callable, Iterable, Iterator

SHOWN_AT_EACH_END = 5


def cycles(starts: Iterable[str], edges: Callable[[str], Iterable[str]]) -> Iterator[list[str]]:
    """Cycles reachable from `starts`, each as a path that ends where it began.

    Depth first with its own stack, as a chain of dependencies can be thousands long.
    """
    finished: set[str] = set()
    for start in starts:
        path = {} if start in finished else {start: iter(edges(start))}
        while path:
            node = next(path[next(reversed(path))], None)
            if node is None:
                finished.add(path.popitem()[0])
            elif node in path:
                trail = list(path)
                yield [*trail[trail.index(node) :], node]
            elif node not in finished:
                path[node] = iter(edges(node))


def describe(cycle: list[str]) -> str:
    """A cycle for a message. The middle of a long one is left out."""
    if len(cycle) > 2 * SHOWN_AT_EACH_END + 1:
        left_out = len(cycle) - 2 * SHOWN_AT_EACH_END
        cycle = [*cycle[:SHOWN_AT_EACH_END], f"({left_out:,} more)", *cycle[-SHOWN_AT_EACH_END:]]
    return " -> ".join(cycle)


def reachable(starts: Iterable[str], edges: Callable[[str], Iterable[str]]) -> set[str]:
    """The starts, and every node that a path from one of them leads to."""
    found = set(starts)
    waiting = list(found)
    while waiting:
        for node in edges(waiting.pop()):
            if node not in found:
                found.add(node)
                waiting.append(node)
    return found


def knots(starts: Iterable[str], edges: Callable[[str], Iterable[str]]) -> Iterator[set[str]]:
    """The strongly connected components that hold a cycle, by Tarjan's algorithm without recursion."""
    number: dict[str, int] = {}  # in the order of discovery
    lowest: dict[str, int] = {}  # only for nodes that are in no component yet
    unplaced: list[str] = []
    path: list[tuple[str, Iterator[str]]] = []
    on_cycle: set[str] = set()

    def discover(node: str) -> None:
        number[node] = lowest[node] = len(number)
        unplaced.append(node)
        path.append((node, iter(edges(node))))

    for start in starts:
        if start not in number:
            discover(start)
        while path:
            node, targets = path[-1]
            target = next(targets, None)
            if target is None:
                path.pop()
                if lowest[node] < number[node]:
                    above = path[-1][0]
                    lowest[above] = min(lowest[above], lowest[node])
                    continue
                component: set[str] = set()
                while node not in component:
                    member = unplaced.pop()
                    component.add(member)
                    del lowest[member]
                if not on_cycle.isdisjoint(component):
                    yield component
            elif target not in number:
                discover(target)
            elif target in lowest:
                on_cycle.add(node)
                lowest[node] = min(lowest[node], number[target])
