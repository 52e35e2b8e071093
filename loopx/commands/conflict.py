"""`conflict list`, `show` and `resolve`."""

from typing import Annotated, Any, Literal

from typing_extensions import TypedDict

from loopx.errors import Refused
from loopx.kernel import conflicts
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.operation import Listing, argument, option, reads, request, runs
from loopx.model import layout
from loopx.model.conflict import WHOLE_FILE, Conflict
from loopx.model.record import Document, Unreadable
from loopx.model.values import WORD, Ref
from loopx.session import Session
from loopx.store.snapshot import Snapshot


class ConflictResult(TypedDict):
    conflict: conflicts.ConflictCard


class Resolved(ConflictResult):
    taken: str
    remaining_count: int


@request
class ConflictRef:
    conflict_id: Ref = argument("The conflict, or a prefix of its id.", label="ID")


@request
class Resolve(ConflictRef):
    take: Annotated[Literal["ours", "theirs", "current"], WORD] = option(
        "Whose value to keep: `ours` is the clone that merged; `current` leaves the record as it is now."
    )


@reads("conflict list")
def list_conflicts(context: Context, request: Listing) -> conflicts.Conflicts:
    """List what two clones disagree on, with both values."""
    context.require_known_agent()
    return conflicts.listed(context.state, request, context.goal_id)


@reads("conflict show")
def show(context: Context, request: ConflictRef) -> ConflictResult:
    """Show both values of one conflict in full."""
    return {"conflict": conflicts.card(conflicts.find(context.state, request.conflict_id))}


@runs("conflict resolve", "write")
def resolve(session: Session, request: Resolve) -> dict[str, Any]:
    """Settle a conflict by keeping one of its values."""

    def decide(draft: Draft) -> Resolved:
        conflict = conflicts.find(draft.state, request.conflict_id)
        draft.require_operator("settle a conflict")
        if request.take != "current" and conflict.field != WHOLE_FILE:
            conflicts.take_field(draft, conflict, request.take)
        elif request.take not in ("current", conflict.stands):
            _take_file(session.store.snapshot(draft.base.revision), draft, conflict, request.take)
        draft.remove(conflict)
        about = conflict.todo_id or conflict.location
        draft.say(f"Settle {conflict.field} of {about}: take {request.take}", conflict.goal)
        card = conflicts.card(conflict, conflicts.LISTED_TEXT)
        return {"conflict": card, "taken": request.take, "remaining_count": len(draft.state.conflicts())}

    return session.transact(decide)


def _take_file(base: Snapshot, draft: Draft, conflict: Conflict, side: str) -> None:
    """Lines that were edited since the clash are kept, unless the chosen side changes them too."""
    from loopx.sharing.merge_text import merge_lines

    found = conflicts.subject(draft.state, conflict)
    path = found.path if found else conflict.location
    chosen, stood = (_content(base, getattr(conflict, each)) for each in (side, conflict.stands))
    now = base.content(path)
    if chosen is None:
        if now is not None:
            draft.remove(Document(location=path))
        return
    content = merge_lines(stood or b"", chosen, now, "ours") if now else chosen
    record = base.decode(path, content) if layout.kind_of(path) else Document(location=path)
    if isinstance(record, Unreadable):
        hint = f"Make the change with `loopx edit {path}`, then settle with --take current."
        raise Refused("unreadable_record", f"That side's file cannot be read: {record}.", hint)
    draft.put_file(content, record)


def _content(base: Snapshot, stored: str) -> bytes | None:
    kept = conflicts.value(stored)
    if isinstance(kept, dict):
        return base.store.objects.content(str(kept.get("object")))
    return None if kept is None else str(kept).encode()
