"""The check that a write rests on what its caller has read, for a caller who says which fields those were."""

from collections.abc import Iterator
from typing import Any

from loopx.errors import ConflictError, Refused
from loopx.git import history
from loopx.kernel.call import Seen
from loopx.kernel.changes import BOOKKEEPING, homes
from loopx.kernel.context import Context
from loopx.kernel.tree import Tree, record_at
from loopx.model.record import ABOUT_THE_FILE
from loopx.store.snapshot import Snapshot

HINT = "Read it again, and decide on what it says now."


def require_as_seen(base: Snapshot, context: Context, since: str, seen: Seen) -> None:
    """Raise if anything but the caller's own writes has changed a field that they read at `since`."""
    store = base.store
    then = store.snapshot(store.revision(since), keep=False)
    for ref, names in seen.fields.items():
        paths = _paths(context, ref)
        expected = _values(then, paths)
        current = _values(base, paths)
        changed = [
            name for name in names or {**expected, **current} if expected.get(name) != current.get(name)
        ]
        if changed:
            for before, after in _own_writes(base, seen, paths):
                expected.update(
                    {name: after[name] for name in after if before.get(name) == expected.get(name)}
                )
            changed = [name for name in changed if expected.get(name) != current.get(name)]
        if changed:
            message = f"{ref} has changed since {since[:12]}: {', '.join(changed)}."
            raise ConflictError("stale_revision", message, HINT)


def _paths(context: Context, ref: str) -> list[str]:
    """Where a record is or has been. One that is gone can be found only by its path."""
    try:
        record = context.record(ref)
    except Refused as error:
        if error.code != "not_found":
            raise
        if "/" in ref:
            return [ref]
        raise ConflictError("stale_revision", f"{ref} has been removed.", HINT) from None
    return [record.path, *homes(record)]


def _values(tree: Tree, paths: list[str]) -> dict[str, Any]:
    for path in paths:
        record = record_at(tree, path)
        if record:
            ignored = (*ABOUT_THE_FILE, *BOOKKEEPING)
            return {name: value for name, value in record.values().items() if name not in ignored}
    return {}


def _own_writes(
    base: Snapshot, seen: Seen, paths: list[str]
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """The record's values before and after each of the caller's own writes."""
    store = base.store
    for revision in seen.own_writes:
        for commit in history.walk(store.repo, store.revision(revision), limit=1):
            before = store.snapshot(next(iter(commit.parents), None), keep=False)
            yield _values(before, paths), _values(store.snapshot(commit.id, keep=False), paths)
