"""Which of several clones of one project to read."""

from collections.abc import Sequence

from loopx.store.store import Store


def furthest(stores: Sequence[Store]) -> tuple[Store, bool]:
    """The first clone whose state no other is ahead of, and whether it has all that the others do."""
    best = stores[0]
    for other in stores[1:]:
        if _contains(other, best) and not _contains(best, other):
            best = other
    return best, all(other is best or _contains(best, other) for other in stores)


def _contains(store: Store, other: Store) -> bool:
    ours, theirs = store.tip().revision, other.tip().revision
    if theirs in (None, ours) or ours is None:
        return theirs in (None, ours)
    key = f"contains:{other.repo.common_dir}"
    known: bool | None = store.cache.get(key, f"{ours} {theirs}")
    if known is None:
        known = store.repo.is_ancestor(str(theirs), ours)
        store.cache.put(key, f"{ours} {theirs}", known)
    return known
