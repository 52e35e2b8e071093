"""Finding cycles among todos."""

from collections.abc import Callable, Iterable, Iterator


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
