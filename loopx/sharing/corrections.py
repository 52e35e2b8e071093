"""Recognising corrections: holding an illegal change, resolving a conflict, and applying a rollback.

A correction may change a record in a way that is otherwise illegal. Its commit also changes a conflict or
a rollback packet, which says what it may do to which record.
"""

import json
from collections.abc import Callable, Iterator

from loopx.kernel.changes import Change, change, changed_records, record_key
from loopx.kernel.conflicts import value
from loopx.kernel.tree import changed_paths, record_at
from loopx.model import layout
from loopx.model.conflict import WHOLE_FILE, Conflict
from loopx.model.project import Receipt
from loopx.model.record import Record
from loopx.model.rollback import Rollback
from loopx.model.run import Spend
from loopx.model.todo import Lease
from loopx.model.values import map_text
from loopx.sharing.merge_text import as_value
from loopx.store.snapshot import Snapshot


def is_correction(
    old: Snapshot, new: Snapshot, step: Change, paths: list[str], restores_earlier_file: Callable[[], bool]
) -> bool:
    """Whether the commit from `old` to `new`, which made `step`, corrects the record at `paths`."""
    old_file = kept_file(old, paths, policy=old)
    new_file = kept_file(new, paths, policy=old)
    for _, before, after in _changes_in(old, new, layout.CONFLICTS):
        conflict = after or before
        if not isinstance(conflict, Conflict) or record_key(conflict.location) != record_key(step.path):
            continue
        if after is None and _resolves(conflict, step, old_file, new_file):
            return True
        if before is None and conflict.field == WHOLE_FILE and restores_earlier_file():
            return True
    for _, before, after in _changes_in(old, new, layout.ROLLBACKS):
        newly_applied = _is_applied(after) and not _is_applied(before)
        if newly_applied and isinstance(after, Rollback) and _undoes(old, after.undoes, step):
            return True
    return False


def kept_file(side: Snapshot, paths: list[str], policy: Snapshot) -> str:
    """A record's file as a conflict keeps it, redacted by the rules of `policy`."""
    contents = (side.content(path) for path in paths)
    first = next((content for content in contents if content is not None), None)
    return json.dumps(map_text(as_value(first), policy.redactor.redact))


def _changes_in(old: Snapshot, new: Snapshot, folder: str) -> Iterator[Change]:
    for path in changed_paths(old, new, folder):
        yield Change(path, record_at(old, path), record_at(new, path))


def _is_applied(packet: Record | None) -> bool:
    return isinstance(packet, Rollback) and packet.status == "applied"


def _resolves(conflict: Conflict, step: Change, old_file: str, new_file: str) -> bool:
    """Whether the record takes one of the conflict's two values."""
    choices = [value(conflict.ours), value(conflict.theirs)]
    if conflict.field == WHOLE_FILE:
        # Lines that were edited since the clash are merged in, so the result is then neither side.
        return value(new_file) in choices or value(old_file) not in choices
    changed = step.fields()
    if conflict.field not in changed:
        return False
    _, new_value = changed[conflict.field]
    return json.loads(json.dumps(new_value)) in choices  # JSON turns tuples into lists


def _undoes(state: Snapshot, revision: str, step: Change) -> bool:
    """Whether a step takes back only what the commit `revision` did to the same record."""
    store = state.store
    commit = store.repo.resolve(f"{revision}^{{commit}}")
    parent = store.repo.resolve(f"{revision}^")
    if not commit or not parent:
        return False
    old = store.snapshot(parent, keep=False)
    new = store.snapshot(commit, keep=False)
    keys = {record_key(step.path)}
    if isinstance(step.before, Lease):  # it goes with the todo that a rollback removes
        keys.add(record_key(layout.todo_path(step.before.goal_id, step.before.todo_id, closed=False)))
    for paths in changed_records(old, new):
        if record_key(paths[0]) in keys and _restores(step, change(old, new, paths).before):
            return True
    return False


def _restores(step: Change, original: Record | None) -> bool:
    """Whether a step moves a record only towards `original`, which is None if there was no record."""
    if step.after is None:
        return original is None and not isinstance(step.before, Spend | Receipt)
    if original is None:
        return False
    for name, (_, new_value) in step.fields().items():
        # A rollback stamps times anew, and takes single items out of lists.
        may_differ = name.endswith("_at") or isinstance(new_value, tuple)
        if not may_differ and getattr(original, name, None) != new_value:
            return False
    return True
