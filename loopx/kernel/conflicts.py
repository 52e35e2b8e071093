"""Listing and finding conflicts, and giving a disputed field one side's value."""

import json
from typing import Any, NotRequired

from typing_extensions import TypedDict

from loopx.errors import Refused
from loopx.kernel import ownership, todos
from loopx.kernel.draft import Draft
from loopx.kernel.merging import merge_lists
from loopx.kernel.operation import Counted, Listing
from loopx.kernel.state import State
from loopx.kernel.tree import record_at
from loopx.model import layout
from loopx.model.conflict import Conflict
from loopx.model.gate import Gate
from loopx.model.record import Record
from loopx.model.todo import Todo
from loopx.model.values import clip, conform, map_text

LISTED_TEXT = 400  # characters of a value in a list
WHOLE_TEXT = 1 << 30


class ConflictSummary(TypedDict):
    conflict_id: str
    path: str
    goal_id: str | None
    todo_id: str | None
    field: str
    ours: Any
    theirs: Any
    ours_by: str | None
    theirs_by: str | None
    stands: str
    current: NotRequired[Any]  # given if a later edit has replaced the value that stood
    cause: str | None
    holds_work: bool


class Conflicts(Counted):
    conflicts: list[ConflictSummary]


def value(stored: str) -> Any:
    """Decode one of a conflict's values. It is JSON, unless a person typed a bare word in its place."""
    try:
        return json.loads(stored)
    except ValueError:
        return stored


def summary(conflict: Conflict, most: int = WHOLE_TEXT) -> ConflictSummary:
    """A conflict as commands show it, with each text clipped to `most` characters."""
    ours = map_text(value(conflict.ours), lambda text: clip(text, most))
    theirs = map_text(value(conflict.theirs), lambda text: clip(text, most))
    return {
        "conflict_id": conflict.conflict_id,
        "path": conflict.location,
        "goal_id": conflict.goal,
        "todo_id": conflict.todo_id,
        "field": conflict.field,
        "ours": ours,
        "theirs": theirs,
        "ours_by": conflict.ours_by,
        "theirs_by": conflict.theirs_by,
        "stands": conflict.stands,
        "cause": conflict.cause,
        "holds_work": conflict.holds_work,
    }


def as_it_stands(state: State, conflict: Conflict, most: int = WHOLE_TEXT) -> ConflictSummary:
    """Like `summary`, with the field's value now if it has been edited since the clash."""
    shown = summary(conflict, most)
    record = subject(state, conflict)
    if record and conflict.field in record.__dataclass_fields__:
        current = json.loads(json.dumps(getattr(record, conflict.field)))
        if current != value(getattr(conflict, conflict.stands)):
            shown["current"] = map_text(current, lambda text: clip(text, most))
    return shown


def listed(state: State, request: Listing, goal_id: str | None = None, most: int = LISTED_TEXT) -> Conflicts:
    """The conflicts of one goal or of all, with those that hold work first."""
    matched = [conflict for conflict in state.conflicts() if goal_id in (None, conflict.goal)]
    matched.sort(key=_listing_order)
    shown = [as_it_stands(state, conflict, most) for conflict in request.cut(matched)]
    return {"conflicts": shown, **request.counted(len(matched))}


def _listing_order(conflict: Conflict) -> tuple[bool, str, str, str]:
    return not conflict.holds_work, conflict.location, conflict.field, conflict.conflict_id


def find(state: State, ref: str) -> Conflict:
    """The one conflict whose id starts with `ref`."""
    matches = [conflict for conflict in state.conflicts() if conflict.conflict_id.startswith(ref.lower())]
    if not matches:
        raise Refused("conflict_not_found", f"There is no conflict {ref}.", "See `loopx conflict list`.")
    if len(matches) > 1:
        names = ", ".join(conflict.conflict_id for conflict in matches[:6])
        raise Refused("ambiguous_id", f"{ref} could be {names}.", "Give more of the id.")
    return matches[0]


def subject(state: State, conflict: Conflict) -> Record | None:
    """The record that a conflict is about, wherever it has moved since."""
    record = record_at(state.tree, conflict.location)
    if record is not None:
        return record
    kind = layout.kind_of(conflict.location)
    if kind is Todo:
        return state.todo(conflict.goal or "", layout.stem(conflict.location))
    if kind is Gate:
        return state.gate(conflict.goal or "", layout.stem(conflict.location))
    return None


def take_field(draft: Draft, conflict: Conflict, side: str) -> None:
    """Give the field one side's value. What was added to a list since the clash stays in it."""
    record = subject(draft.state, conflict)
    field = conflict.field
    if record is None or field not in record.__dataclass_fields__:
        message = f"{conflict.location} is gone or unreadable, or has no field {field}."
        raise Refused("not_found", message, "Repair it, or dismiss the conflict with --take current.")
    field_type = record.__dataclass_fields__[field].type
    current = getattr(record, field)
    chosen = value(getattr(conflict, side))
    try:
        companions = dict(value(getattr(conflict, f"{side}_with") or "{}"))
        companions = {name: companions[name] for name in companions if name in record.__dataclass_fields__}
        if isinstance(current, tuple):
            at_clash = conform(field_type, value(getattr(conflict, conflict.stands)))
            chosen = merge_lists(at_clash, conform(field_type, chosen), current)
    except (ValueError, TypeError, AttributeError):
        message = f"The values in {conflict.path} are damaged."
        raise Refused("unreadable_record", message, "Dismiss the conflict with --take current.") from None
    if chosen == current and side == conflict.stands:
        return
    if isinstance(record, Todo):
        _change_todo(draft, record, field, chosen, companions)
    else:
        draft.update(record, **{**companions, field: chosen})


def _change_todo(draft: Draft, todo: Todo, field: str, chosen: Any, companions: dict[str, Any]) -> None:
    if field == "claimed_by":
        ownership.assign(draft, todo, chosen)
        return
    todo = draft.update(todo, **{**companions, field: chosen})
    lease = ownership.lease_on(draft, todo)
    if todo.closed:
        if lease:
            draft.remove(lease)
        return
    if lease and todo.status != "open":
        ownership.end_lease(draft, lease)
    if field == "parent":
        todos.require_no_parent_cycle(draft, todo)
    elif field in ("status", "depends_on", "resume_when"):
        todos.require_no_cycle(draft, todo)
