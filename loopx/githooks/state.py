"""What the hooks ask of the state branch. The store is loaded only when there is something to ask."""

from __future__ import annotations

import os
import re

from loopx import local
from loopx.boundary.scan import is_state
from loopx.errors import LoopxError, Refused
from loopx.git import STATE_REF, read_text
from loopx.githooks import say

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from loopx.boundary.objects import Objects
    from loopx.boundary.sources import Commit

# These repeat `model.layout`, which is too slow for every commit to import. A test keeps them equal.
PROJECT = "loopx.yaml"
GOALS = "goals"
GATE_FOLDERS = ("goals/{}/gates", "goals/{}/archive/gates")
TREE_ENTRY = rb"(?s)\d+ ([^\0]+)\0.{20}"


def allowed(objects: Objects, tips: Iterable[str] = ()) -> set[str]:
    """The fingerprints that the state branch allows, here and at `tips`.

    Read through git, since on a server only git sees the objects of a push that is not yet accepted.
    """
    from loopx.model.project import Project
    from loopx.store import codec

    fingerprints: set[str] = set()
    for tip in (STATE_REF, *tips):
        file = objects.get(f"{tip}:{PROJECT}")
        if file is None:
            continue
        _oid, _kind, content = file
        project = codec.decode(PROJECT, content)
        if isinstance(project, Project):
            fingerprints.update(finding["fingerprint"] for finding in project.allowed_findings)
    return fingerprints


def checked_out(objects: Objects) -> bool:
    """Whether the next commit here is one of state: on its branch, on a proposal, or detached."""
    head = read_text(os.path.join(objects.repo.git_dir, "HEAD"))
    return head == f"ref: {STATE_REF}" or is_state(objects, "HEAD")


def validate(objects: Objects, commit: Commit, staged: bool = False) -> None:
    """Refuse a change that leaves a record unreadable, or a staged one whose text a comment cuts short."""
    from loopx.model.record import CUT_HINT, Unreadable, describe_cut
    from loopx.store import codec

    files = [(change.blob, change.path) for change in commit.changes if change.blob]
    contents = zip(objects.contents(files), files, strict=True)
    records = [codec.decode(path, data) for data, (_, path) in contents]
    faults = [str(record) for record in records if isinstance(record, Unreadable)]
    if any(change.deleted and change.path == PROJECT for change in commit.changes):
        faults.insert(0, f"{PROJECT}: the state cannot be read without it")
    if faults:
        message = _listed("LoopX could not read the state after this change:", faults)
        hint = "Correct it and try again. `loopx edit` checks a record as you save it."
        raise Refused("unreadable_record", message, hint)
    # A push may carry such text from long ago, and refusing it would stop every later write.
    if staged:
        cuts = [
            describe_cut(record.path, *cut) for record in filter(None, records) for cut in record.cut_short
        ]
        if cuts:
            raise Refused("text_cut_short", _listed("Part of what you wrote would be lost:", cuts), CUT_HINT)


def _listed(heading: str, faults: list[str]) -> str:
    lines = [heading, *faults[:10]]
    if len(faults) > 10:
        lines.append(f"... and {len(faults) - 10:,} more")
    return "\n  ".join(lines)


def mention_gates(objects: Objects) -> None:
    """One line if a gate waits for the user. Nothing that goes wrong here stops git."""
    try:
        tip = objects.repo.ref(STATE_REF)
        if tip is None:
            return
        count = _open_gates(objects, tip)
    except (LoopxError, OSError):
        return
    if count == 1:
        say("loopx: 1 gate is waiting for you. See `loopx gate list`.")
    elif count:
        say(f"loopx: {count} gates are waiting for you. See `loopx gate list`.")


def _open_gates(objects: Objects, tip: str) -> int:
    """Loading the store doubles the hook's time, so the count is kept until the state moves."""
    memo = local.clone_path(objects.repo, "cache", "open-gates")
    known_at, _, known = (read_text(memo) or "").partition(" ")
    if known_at == tip and known.isdecimal():
        return int(known)
    if not _has_gate_files(objects, tip):
        return 0
    from contextlib import suppress

    from loopx.store.store import Store

    store = Store(objects.repo)
    state = store.state(store.snapshot(tip))
    goals = [goal.goal_id for goal in state.goals() if goal.status != "archived"]
    count = sum(gate.status == "open" for goal in goals for gate in state.gates(goal))
    store.cache.flush()
    with suppress(OSError):
        local.write(memo, f"{tip} {count}")
    return count


def _has_gate_files(objects: Objects, tip: str) -> bool:
    """A quick look that spares a project with no gates from loading the store.

    Archived gates count, since one reopens if its work is reworded.
    """
    goals = objects.get(f"{tip}:{GOALS}")
    if goals is None:
        return False
    _oid, _kind, tree = goals
    for goal_id in map(os.fsdecode, re.findall(TREE_ENTRY, tree)):
        folders = [folder.format(goal_id) for folder in GATE_FOLDERS]
        if goal_id.isprintable() and any(objects.get(f"{tip}:{folder}") for folder in folders):
            return True
    return False
