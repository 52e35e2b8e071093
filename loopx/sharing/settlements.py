"""The steps that may change any record: holding a change, resolving a conflict, and a rollback.

Each leaves a conflict or a packet behind in its own commit, which says what it may do to which record.
"""

import json
from collections.abc import Callable, Iterator

from loopx.kernel.changes import Change, change, changed_records, record_key
from loopx.kernel.conflicts import value
from loopx.kernel.tree import changed_paths, record_at
from loopx.model.conflict import WHOLE_FILE, Conflict
from loopx.model.project import Receipt
from loopx.model.record import Record
from loopx.model.rollback import Rollback
from loopx.model.run import Spend
from loopx.model.todo import Lease, todo_path
from loopx.model.values import map_text
from loopx.sharing.merge_text import as_value
from loopx.store.snapshot import Snapshot


def settles(
    old: Snapshot, new: Snapshot, made: Change, paths: list[str], is_earlier: Callable[[], bool]
) -> bool:
    """Whether the step from `old` to `new` settles the record at `paths`.

    `is_earlier` says whether the record's new file is one that it has had before.
    """
    was, now = (kept_file(side, paths, old) for side in (old, new))
    for added, removed in _changes_in(old, new, "conflicts"):
        conflict = added or removed
        if not isinstance(conflict, Conflict) or record_key(conflict.location) != record_key(made.path):
            continue
        if removed and not added and _resolves(conflict, made, was, now):
            return True
        if added and not removed and conflict.field == WHOLE_FILE and is_earlier():
            return True
    for packet, earlier in _changes_in(old, new, "rollbacks"):
        if _is_applied(packet) and not _is_applied(earlier):
            assert isinstance(packet, Rollback)
            if _undoes(old, packet.undoes, made):
                return True
    return False


def kept_file(side: Snapshot, paths: list[str], policy: Snapshot) -> str:
    """A record's file as a conflict keeps it, redacted by the rules of `policy`."""
    contents = (side.content(path) for path in paths)
    content = next((each for each in contents if each is not None), None)
    return json.dumps(map_text(as_value(content), policy.redactor.redact))


def _changes_in(old: Snapshot, new: Snapshot, folder: str) -> Iterator[tuple[Record | None, Record | None]]:
    """Each record of a folder that differs, as it is in `new` and as it was in `old`."""
    for path in changed_paths(old, new, folder):
        yield record_at(new, path), record_at(old, path)


def _is_applied(packet: Record | None) -> bool:
    return isinstance(packet, Rollback) and packet.status == "applied"


def _resolves(conflict: Conflict, made: Change, was: str, now: str) -> bool:
    """Whether the record takes one of the conflict's two values."""
    sides = [value(conflict.ours), value(conflict.theirs)]
    if conflict.field == WHOLE_FILE:
        # Lines that were edited since the clash are merged in, so the result is then neither side.
        return value(now) in sides or value(was) not in sides
    changed = made.fields().get(conflict.field)
    return changed is not None and json.loads(json.dumps(changed[1])) in sides


def _undoes(state: Snapshot, revision: str, made: Change) -> bool:
    """Whether a change takes back only what the commit `revision` did to the same record."""
    store = state.store
    commit, parent = (store.repo.resolve(f"{revision}{suffix}") for suffix in ("^{commit}", "^"))
    if not commit or not parent:
        return False
    old, new = store.snapshot(parent, keep=False), store.snapshot(commit, keep=False)
    keys = {record_key(made.path)}
    if isinstance(made.before, Lease):  # it goes with the todo that a rollback removes
        keys.add(record_key(todo_path(made.before.goal_id, made.before.todo_id, False)))
    for paths in changed_records(old, new):
        if record_key(paths[0]) not in keys:
            continue
        undone = change(old, new, paths)
        if made.after is None:
            if undone.before is None and not isinstance(made.before, Spend | Receipt):
                return True
        elif undone.before is not None:
            # A rollback stamps times anew, and takes single items out of lists.
            restored = (
                name.endswith("_at") or isinstance(now, tuple) or getattr(undone.before, name, None) == now
                for name, (_, now) in made.fields().items()
            )
            if all(restored):
                return True
    return False
