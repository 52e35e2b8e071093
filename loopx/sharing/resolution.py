"""Resolving a conflict in favour of one side."""

from loopx.errors import Refused
from loopx.kernel import conflicts
from loopx.kernel.draft import Draft
from loopx.model import layout
from loopx.model.conflict import WHOLE_FILE, Conflict
from loopx.model.record import Document, Record, Unreadable
from loopx.store.snapshot import Snapshot
from loopx.store.store import Store


def resolve(store: Store, draft: Draft, conflict_ref: str, side: str) -> Conflict:
    """Give the record the value of `side` ("ours", "theirs" or "current"), and remove the conflict."""
    conflict = conflicts.find(draft.state, conflict_ref)
    draft.require_operator("settle a conflict")
    if side != "current":
        if conflict.field != WHOLE_FILE:
            conflicts.take_field(draft, conflict, side)
        elif side != conflict.stands:
            _take_file(store.snapshot(draft.base.revision), draft, conflict, side)
    draft.remove(conflict)
    subject = conflict.todo_id or conflict.location
    draft.say(f"Settle {conflict.field} of {subject}: take {side}", conflict.goal)
    return conflict


def _take_file(base: Snapshot, draft: Draft, conflict: Conflict, side: str) -> None:
    """Lines that were edited since the clash are kept, unless the chosen side changes them too."""
    from loopx.sharing.merge_text import merge_lines

    path = conflict.location
    disputed = conflicts.subject(draft.state, conflict)
    if disputed:
        path = disputed.path
    chosen = _stored_file(base, getattr(conflict, side))
    current = base.content(path)
    if chosen is None:
        if current is not None:
            draft.remove(Document(location=path))
        return

    content = chosen
    if current:
        at_clash = _stored_file(base, getattr(conflict, conflict.stands))
        content = merge_lines(at_clash or b"", chosen, current, "ours")
    record: Record = Document(location=path)
    if layout.kind_of(path):
        record = base.decode(path, content)
    if isinstance(record, Unreadable):
        hint = f"Make the change with `loopx edit {path}`, then settle with --take current."
        raise Refused("unreadable_record", f"That side's file cannot be read: {record}.", hint)
    draft.put_file(content, record)


def _stored_file(base: Snapshot, stored: str) -> bytes | None:
    """The reverse of `merge_text.as_value`."""
    value = conflicts.value(stored)
    if value is None:
        return None
    if isinstance(value, dict):
        return base.store.objects.content(str(value.get("object")))
    return str(value).encode()
