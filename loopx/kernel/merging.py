"""Merging two versions of one record, field by field. `theirs` is the side that is already shared."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from loopx.model.observation import Observation
from loopx.model.policy import Policy
from loopx.model.project import Receipt
from loopx.model.record import Record
from loopx.model.reservation import Reservation
from loopx.model.scopes import included
from loopx.model.submission import Submission
from loopx.model.todo import CLOSED, Lease, Note, Todo

Side = Literal["ours", "theirs"]
Values = Mapping[str, Any]  # a record's fields, by name
# Of two fates of the same work, the greater stands.
SUBMISSION_PROGRESS = {
    "queued": 0,
    "in_review": 0,
    "held": 0,
    "published": 1,
    "returned": 2,
    "dropped": 3,
    "landed": 4,
}


class Clash(NamedTuple):
    """A field that the two sides changed in different ways. A `Conflict` is the stored form."""

    field: str
    ours: Any
    theirs: Any
    stands: Side = "theirs"  # whose value the record has until a person chooses
    ours_with: Values | None = None  # the fields that go with the value, such as a status's reason
    theirs_with: Values | None = None
    cause: str | None = None
    goes_on: bool = False  # the work is not held, whatever the field


def merge_records(
    base: Record | None, ours: Record, theirs: Record, prevailing: str = "done"
) -> tuple[Record, list[Clash]]:
    """Merge two versions of a record, and return the result with the fields that clash.

    With no `base`, both sides created the record, and only an unset field gives way. If they closed a
    todo in different ways, the `prevailing` status stands until a person chooses.
    """
    if isinstance(theirs, Lease | Reservation | Receipt):
        # The remote granted that lease or quota, or gave that answer, so ours never took effect.
        return theirs, []
    if isinstance(ours, Submission) and isinstance(theirs, Submission):
        return _merge_submissions(base, ours, theirs), []
    if isinstance(ours, Observation) and isinstance(theirs, Observation):
        return max(theirs, ours, key=lambda observation: observation.observed_at or ""), []

    base_values: Values = {}
    if base:
        base_values = base.values()
    values, clashes = _merge_status(base_values, ours, theirs, prevailing)
    for name in {**theirs.written(), **ours.written()}:
        if name in values:
            continue
        values[name], clash = merge_field(
            name, theirs.policy(name), base_values.get(name), getattr(ours, name), getattr(theirs, name)
        )
        if clash:
            clashes.append(clash)

    merged = replace(theirs, **values, found_at=None)
    if isinstance(merged, Todo) and isinstance(ours, Todo) and isinstance(theirs, Todo):
        merged = _finish_todo(merged, base_values, ours, theirs, clashes)
    if theirs.found_at:
        merged = replace(merged, found_at=theirs.path)
    return merged, clashes


def _merge_submissions(base: Record | None, ours: Submission, theirs: Submission) -> Submission:
    """Choose one whole, since a submission's fields describe one commit. It needs no person's choice.

    A landing stands, as its code is on the branch. Otherwise a later turn's work replaces what both
    sides had. Of two turns' work the shared one stands, like its claim; the other stays kept in its clone.
    """
    our_turn = ours.turn["turn_id"]
    their_turn = theirs.turn["turn_id"]
    if our_turn == their_turn:
        return max(theirs, ours, key=lambda side: (side.reverted, SUBMISSION_PROGRESS[side.status]))
    if isinstance(base, Submission) and base.turn["turn_id"] == our_turn and ours.status == base.status:
        return theirs
    if ours.status == "landed" and theirs.status != "landed":
        return ours
    replaces_theirs = isinstance(base, Submission) and base.turn["turn_id"] == their_turn
    if replaces_theirs and theirs.status != "landed":
        return ours
    return theirs


def reopening_time(closed: Values) -> str:
    """The time to give a reopening that a merge makes: that of the closing.

    A merge reads no clock, so that every clone gets the same result.
    """
    return str(closed["closed_at"] or closed["updated_at"] or closed["created_at"] or "1970-01-01T00:00:00Z")


def merge_field(name: str, policy: Policy, base: Any, ours: Any, theirs: Any) -> tuple[Any, Clash | None]:
    """Merge one field. If both sides changed it, its policy decides; in a clash, their value is returned."""
    if ours in (theirs, base):
        return theirs, None
    if theirs == base:
        return ours, None
    if policy.merge == "greatest":
        return max(value for value in (ours, theirs) if value is not None), None
    if policy.merge == "false_wins" and ours is False:
        return ours, None
    if policy.merge in ("false_wins", "theirs"):
        return theirs, None
    if not isinstance(theirs, tuple):
        return theirs, Clash(name, ours, theirs)

    if policy.merge == "item_fields":
        key = str(policy.item_key)
        our_items = _merge_items(key, base or (), preferred=ours, other=theirs)
        their_items = _merge_items(key, base or (), preferred=theirs, other=ours)
        if our_items != their_items:
            return their_items, Clash(name, our_items, their_items)
        return their_items, None

    items = merge_lists(base or (), ours, theirs)
    # A scope that includes nothing means every file, which neither side asked for.
    if policy.merge == "union_of_scopes" and included(ours) and included(theirs) and not included(items):
        return theirs, Clash(name, ours, theirs)
    if not policy.item_key:
        return items, None
    our_items = _one_for_each_key(items, policy.item_key, preferred=ours)
    their_items = _one_for_each_key(items, policy.item_key, preferred=theirs)
    if our_items != their_items:
        return their_items, Clash(name, our_items, their_items)
    return their_items, None


def merge_lists(base: tuple[Any, ...], ours: tuple[Any, ...], theirs: tuple[Any, ...]) -> tuple[Any, ...]:
    """Merge as sets: their items, less those that we removed, then those that we added."""
    # Items may be mappings, which cannot be hashed.
    in_base = set(map(repr, base))
    in_ours = set(map(repr, ours))
    removed = in_base - in_ours
    added = in_ours - in_base - set(map(repr, theirs))
    kept = [item for item in theirs if repr(item) not in removed]
    return (*kept, *(item for item in ours if repr(item) in added))


def _merge_items(
    key: str, base: tuple[Values, ...], preferred: tuple[Values, ...], other: tuple[Values, ...]
) -> tuple[Values, ...]:
    """Merge lists of mappings, in order of their key. Where both changed a field, `preferred` wins."""
    old, first, second = ({item[key]: item for item in items} for items in (base, preferred, other))
    merged = []
    for item_id in sorted({*first, *second}):
        before, chosen, fallback = (items.get(item_id, {}) for items in (old, first, second))
        fields = {}
        for name in sorted({*chosen, *fallback} - {key}):
            value = chosen.get(name)
            if value == before.get(name):
                value = fallback.get(name)
            if value is not None:
                fields[name] = value
        if fields:
            merged.append({key: item_id, **fields})
    return tuple(merged)


def _one_for_each_key(items: tuple[Any, ...], key: str, preferred: tuple[Any, ...]) -> tuple[Any, ...]:
    chosen: dict[str, Any] = {}
    for item in items:
        if item[key] not in chosen or item in preferred:
            chosen[item[key]] = item
    return tuple(chosen.values())


def _merge_status(
    base: Values, ours: Record, theirs: Record, prevailing: str
) -> tuple[dict[str, Any], list[Clash]]:
    """The status and the fields that describe it, if the sides differ on it."""
    described_by = theirs.status_fields()
    sides: dict[Side, Values] = {"ours": ours.values(), "theirs": theirs.values()}
    if not described_by or sides["ours"]["status"] == sides["theirs"]["status"]:
        return {}, []
    our_status = sides["ours"]["status"]
    their_status = sides["theirs"]["status"]
    records: dict[Side, Record] = {"ours": ours, "theirs": theirs}
    closed = [side for side in sides if getattr(records[side], "closed", False)]
    reopened = [side for side in sides if sides[side].get("reopened_at") != base.get("reopened_at")]
    moved = [
        side for side in sides if side in reopened or sides[side]["status"] != base.get("status", "open")
    ]

    winner: Side
    disputed = False
    if len(moved) == 1:
        winner = moved[0]
        if len(closed) != 1:
            return {"status": sides[winner]["status"]}, []
    elif len(closed) == 1:
        # Closing wins over parking, but not over a reopening that the closing side has not seen.
        winner = closed[0]
        still_open = next(side for side in sides if side not in closed)
        if still_open in reopened and sides["ours"]["reopened_at"] != sides["theirs"]["reopened_at"]:
            winner = still_open
            disputed = True
    else:
        disputed = True
        winner = "theirs"
        # A disputed approval does not stand: the gate stays shut until a person chooses.
        if our_status == prevailing or their_status == "approved":
            winner = "ours"

    values = {name: sides[winner][name] for name in ("status", *described_by)}
    if not disputed:
        return values, []
    ours_with = {name: sides["ours"][name] for name in described_by}
    theirs_with = {name: sides["theirs"][name] for name in described_by}
    return values, [Clash("status", our_status, their_status, winner, ours_with, theirs_with)]


def _finish_todo(merged: Todo, base: Values, ours: Todo, theirs: Todo, clashes: list[Clash]) -> Todo:
    """Bring a todo's notes and times into line with its merged claim and status."""
    notes = _without_repeats(merged.notes, base, theirs)
    if merged.closed and all(clash.field != "status" for clash in clashes):
        notes += _notes_on_parking(base, ours, theirs)
    merged = replace(merged, notes=tuple(notes))

    if ours.claimed_by != theirs.claimed_by:
        claimer = ours
        if merged.claimed_by == theirs.claimed_by:
            claimer = theirs
        merged = replace(merged, claimed_at=claimer.claimed_at)

    overruled = theirs.status in CLOSED and theirs.status not in (merged.status, base.get("status"))
    if merged.closed and overruled:
        # Other clones take a closed todo's new status only along with a recorded reopening.
        merged = replace(merged, reopened_at=reopening_time(theirs.values()))
    return merged


def _without_repeats(notes: tuple[Note, ...], base: Values, theirs: Todo) -> list[Note]:
    """Drop each note of ours that the same author also added on their side."""
    their_new_notes = theirs.notes[len(base.get("notes", ())) :]
    repeated = {(note["text"], note.get("by")) for note in their_new_notes}
    return [note for note in notes if note in theirs.notes or (note["text"], note.get("by")) not in repeated]


def _notes_on_parking(base: Values, *sides: Todo) -> list[Note]:
    """A note for each side that blocked or deferred the todo, so that closing it does not lose the reason."""
    notes = []
    for todo in sides:
        is_new = todo.status != base.get("status") or todo.reason != base.get("reason")
        if todo.status in ("blocked", "deferred") and is_new:
            ending = "."
            if todo.reason:
                ending = f": {todo.reason}"
            notes.append(Note(text=f"Meanwhile, another clone had marked it {todo.status}{ending}"))
    return notes
