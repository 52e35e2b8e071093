"""Showing a conflict, and settling one."""

import json
from typing import Any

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

LISTED_TEXT = 400


class ConflictCard(TypedDict):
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
    cause: str | None
    holds_work: bool


class Conflicts(Counted):
    conflicts: list[ConflictCard]


def value(stored: str) -> Any:
    """Someone may have typed a bare word there."""
    try:
        return json.loads(stored)
    except ValueError:
        return stored


def card(conflict: Conflict, most: int = 1 << 30) -> ConflictCard:
    ours, theirs = (
        map_text(value(v), lambda text: clip(text, most)) for v in (conflict.ours, conflict.theirs)
    )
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


def listed(state: State, request: Listing, goal_id: str | None = None) -> Conflicts:
    """Those that hold work come first."""
    found = [each for each in state.conflicts() if goal_id in (None, each.goal)]
    found.sort(key=lambda each: (not each.holds_work, each.location, each.field, each.conflict_id))
    return {"conflicts": [card(c, LISTED_TEXT) for c in request.cut(found)], **request.counted(len(found))}


def find(state: State, ref: str) -> Conflict:
    found = [each for each in state.conflicts() if each.conflict_id.startswith(ref.lower())]
    if not found:
        raise Refused("conflict_not_found", f"There is no conflict {ref}.", "See `loopx conflict list`.")
    if len(found) > 1:
        names = ", ".join(each.conflict_id for each in found[:6])
        raise Refused("ambiguous_id", f"{ref} could be {names}.", "Give more of the id.")
    return found[0]


def subject(state: State, conflict: Conflict) -> Record | None:
    """The record that a conflict is about, wherever it has moved since."""
    kind, name = layout.kind_of(conflict.location), layout.stem(conflict.location)
    found = record_at(state.tree, conflict.location)
    if found is None and kind in (Todo, Gate):
        return (state.todo if kind is Todo else state.gate)(conflict.goal or "", name)
    return found


def take_field(draft: Draft, conflict: Conflict, side: str) -> None:
    """Give the field one side's value. What was added to a list since the clash stays in it."""
    record = subject(draft.state, conflict)
    field = conflict.field
    if record is None or field not in record.__dataclass_fields__:
        message = f"{conflict.location} is gone or unreadable, or has no field {field}."
        raise Refused("not_found", message, "Repair it, or dismiss the conflict with --take current.")
    kind, now = record.__dataclass_fields__[field].type, getattr(record, field)
    chosen = value(getattr(conflict, side))
    try:
        along = dict(value(getattr(conflict, f"{side}_with") or "{}"))
        along = {name: each for name, each in along.items() if name in record.__dataclass_fields__}
        if isinstance(now, tuple):
            stood = conform(kind, value(getattr(conflict, conflict.stands)))
            chosen = merge_lists(stood, conform(kind, chosen), now)
    except (ValueError, TypeError, AttributeError):
        message = f"The values in {conflict.path} are damaged."
        raise Refused("unreadable_record", message, "Dismiss the conflict with --take current.") from None
    if chosen == now and side == conflict.stands:
        return
    if isinstance(record, Todo):
        _change_todo(draft, record, field, chosen, along)
    else:
        draft.update(record, **{**along, field: chosen})


def _change_todo(draft: Draft, todo: Todo, field: str, chosen: Any, along: dict[str, Any]) -> None:
    if field == "claimed_by":
        ownership.assign(draft, todo, chosen)
        return
    todo = draft.update(todo, **{**along, field: chosen})
    if todo.status != "open" and (lease := ownership.lease_on(draft, todo)):
        draft.remove(lease) if todo.closed else ownership.end_lease(draft, lease)
    if not todo.closed and field in ("status", "depends_on", "resume_when", "parent"):
        if field == "parent":
            todos.require_no_parent_cycle(draft, todo)
        else:
            todos.require_no_cycle(draft, todo)
