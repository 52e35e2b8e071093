"""Merging two versions of one record, field by field. `theirs` is the side that is already shared."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from loopx.model.observation import Observation
from loopx.model.policy import Policy
from loopx.model.project import Receipt
from loopx.model.record import Record
from loopx.model.scopes import included
from loopx.model.todo import CLOSED, Lease, Note, Todo


class Clash(NamedTuple):
    field: str
    ours: Any
    theirs: Any
    stands: Literal["ours", "theirs"] = "theirs"
    ours_with: Mapping[str, Any] | None = None
    theirs_with: Mapping[str, Any] | None = None
    cause: str | None = None
    goes_on: bool = False  # the work is not held, whatever the field


def merge_records(
    base: Record | None, ours: Record, theirs: Record, prevailing: str = "done"
) -> tuple[Record, list[Clash]]:
    """With no `base`, both sides made the record, and only an unset field gives way.

    If they closed a todo in different ways, the `prevailing` status stands until a person chooses.
    """
    if isinstance(theirs, Lease | Receipt):  # the remote granted the one, and answered with the other
        return theirs, []
    if isinstance(ours, Observation) and isinstance(theirs, Observation):
        return max(theirs, ours, key=lambda each: each.observed_at or ""), []
    was, mine, other = base.values() if base else {}, ours.values(), theirs.values()
    values, clashes = _status(was, ours, theirs, prevailing)
    for name in {**theirs.written(), **ours.written()}:
        if name not in values:
            values[name], clash = _field(name, theirs.policy(name), was.get(name), mine[name], other[name])
            clashes += [clash] if clash else []
    merged = replace(theirs, **values, found_at=None)
    if isinstance(merged, Todo):
        merged = _tidy_todo(merged, was, mine, other, clashes)
        overruled = other["status"] in CLOSED and other["status"] not in (merged.status, was.get("status"))
        if merged.closed and overruled:
            # Other clones take a closed todo's new status only along with a recorded reopening.
            merged = replace(merged, reopened_at=reopening_time(other))
    return (replace(merged, found_at=theirs.path) if theirs.found_at else merged), clashes


def reopening_time(closed: Mapping[str, Any]) -> str:
    """A merge reads no clock, so that every clone makes the same one. It dates a reopening by the closing."""
    return str(closed["closed_at"] or closed["updated_at"] or closed["created_at"] or "1970-01-01T00:00:00Z")


def _field(name: str, policy: Policy, base: Any, ours: Any, theirs: Any) -> tuple[Any, Clash | None]:
    if ours in (theirs, base):
        return theirs, None
    if theirs == base:
        return ours, None
    if policy.merge == "greatest":
        return max(each for each in (ours, theirs) if each is not None), None
    if policy.merge == "false_wins":
        return (ours if ours is False else theirs), None
    if policy.merge == "theirs":
        return theirs, None
    if not isinstance(theirs, tuple):
        return theirs, Clash(name, ours, theirs)
    items = merge_lists(base or (), ours, theirs)
    # A scope that includes nothing means every file.
    if policy.merge == "union_of_scopes" and included(ours) and included(theirs) and not included(items):
        return theirs, Clash(name, ours, theirs)
    if key := policy.item_key:
        mine, other = (_one_each(items, side, key) for side in (ours, theirs))
        return other, Clash(name, mine, other) if mine != other else None
    return items, None


def merge_lists(base: tuple[Any, ...], ours: tuple[Any, ...], theirs: tuple[Any, ...]) -> tuple[Any, ...]:
    """As sets: their items, less those that we removed, then those that we added."""
    had, mine, other = ({*map(repr, each)} for each in (base, ours, theirs))
    kept = (item for item in theirs if repr(item) in mine or repr(item) not in had)
    return (*kept, *(item for item in ours if repr(item) not in had and repr(item) not in other))


def _one_each(items: tuple[Any, ...], preferred: tuple[Any, ...], key: str) -> tuple[Any, ...]:
    chosen: dict[str, Any] = {}
    for item in items:
        if item[key] not in chosen or item in preferred:
            chosen[item[key]] = item
    return tuple(chosen.values())


def _status(
    base: Mapping[str, Any], ours: Record, theirs: Record, prevailing: str
) -> tuple[dict[str, Any], list[Clash]]:
    """The status and what goes with it, if the sides differ on it."""
    names, mine, other = theirs.status_fields(), ours.values(), theirs.values()
    if not names or mine["status"] == other["status"]:
        return {}, []
    sides = {"ours": mine, "theirs": other}
    reopened = {side for side, v in sides.items() if v.get("reopened_at") != base.get("reopened_at")}
    moved = [s for s, v in sides.items() if s in reopened or v["status"] != base.get("status", "open")]
    closed = [side for side, each in (("ours", ours), ("theirs", theirs)) if getattr(each, "closed", False)]
    clash = False
    if len(moved) == 1:
        winner = moved[0]
        if len(closed) != 1:
            return {"status": sides[winner]["status"]}, []
    elif len(closed) == 1:
        still_open = "ours" if closed == ["theirs"] else "theirs"
        clash = still_open in reopened and mine["reopened_at"] != other["reopened_at"]
        winner = still_open if clash else closed[0]
    else:
        # Until a person chooses, a disputed gate stays shut.
        clash = True
        winner = "ours" if mine["status"] == prevailing or other["status"] == "approved" else "theirs"
    values = {name: sides[winner][name] for name in ("status", *names)}
    if not clash:
        return values, []
    along = [{name: side[name] for name in names} for side in (mine, other)]
    stands: Any = winner
    return values, [Clash("status", mine["status"], other["status"], stands, along[0], along[1])]


def _tidy_todo(
    todo: Todo, base: Mapping[str, Any], ours: dict[str, Any], theirs: dict[str, Any], clashes: list[Clash]
) -> Todo:
    """Keep a claim's time with it, one copy of a repeated note, and word of what closing overrode."""
    shared = {(note["text"], note.get("by")) for note in theirs["notes"][len(base.get("notes", ())) :]}
    notes = [n for n in todo.notes if n in theirs["notes"] or (n["text"], n.get("by")) not in shared]
    for side in (ours, theirs) if todo.closed and all(each.field != "status" for each in clashes) else ():
        parked = side["status"] in ("blocked", "deferred")
        if parked and any(side[name] != base.get(name) for name in ("status", "reason")):
            why = f": {side['reason']}" if side["reason"] else "."
            notes.append(Note(text=f"Meanwhile, another clone had marked it {side['status']}{why}"))
    if ours["claimed_by"] == theirs["claimed_by"]:
        return replace(todo, notes=tuple(notes))
    claimer = theirs if todo.claimed_by == theirs["claimed_by"] else ours
    return replace(todo, notes=tuple(notes), claimed_at=claimer["claimed_at"])
