"""Turning a clash that a merge found into a stored conflict, which says who wrote each side."""

import json
from dataclasses import replace

from loopx.git.history import last_change
from loopx.kernel.changes import record_key
from loopx.kernel.merging import Clash
from loopx.model import layout
from loopx.model.conflict import Conflict
from loopx.model.record import Record, digest
from loopx.model.todo import Todo
from loopx.model.values import map_text
from loopx.store.snapshot import Snapshot


def conflict_for(
    path: str, clash: Clash, base: Snapshot, our_side: Snapshot, their_side: Snapshot
) -> Conflict:
    """The record of a clash. Its values are redacted, or a leak would be copied into a new file."""
    kind = layout.kind_of(path) or Record
    goal_id = layout.goal_of(path)
    ours, theirs, ours_with, theirs_with = (
        as_json(map_text(value, their_side.redactor.redact))
        for value in (clash.ours, clash.theirs, clash.ours_with, clash.theirs_with)
    )
    todo_id = None
    paths = [path]
    if kind is Todo:
        todo_id = layout.stem(path)
        paths += layout.todo_paths(str(goal_id), todo_id)
    conflict = Conflict(
        conflict_id=digest(record_key(path), clash.field, ours, theirs, ours_with, theirs_with, size=12),
        location=path,
        goal=goal_id,
        todo_id=todo_id,
        field=clash.field,
        ours=ours,
        theirs=theirs,
        ours_by=_author(base, our_side, paths, clash.field),
        theirs_by=_author(base, their_side, paths, clash.field),
        stands=clash.stands,
        cause=clash.cause,
        holds_work=kind.policy(clash.field).holds_work and not clash.goes_on,
    )
    if clash.ours_with:
        conflict = replace(conflict, ours_with=ours_with)
    if clash.theirs_with:
        conflict = replace(conflict, theirs_with=theirs_with)
    return conflict


def _author(base: Snapshot, side: Snapshot, paths: list[str], field: str) -> str | None:
    """Who last changed the field's line on that side, or failing that the file."""
    selection = [str(side.revision)]
    if base.revision:
        selection.append(f"^{base.revision}")
    for line in (f"^{field}:", None):
        change = last_change(side.store.repo, *selection, paths=paths, line=line)
        if change:
            name = change.trailer("Loopx-Actor") or change.author
            return side.redactor.redact(name[:200])
    return None


def as_json(value: object) -> str:
    """A value as a conflict stores it."""
    return json.dumps(value, ensure_ascii=False)
