"""`edit`: a record in git's editor."""

import os
import subprocess
from contextlib import suppress
from dataclasses import replace
from typing import Any

from loopx import local
from loopx.errors import ConflictError, LoopxError, Refused
from loopx.git import config
from loopx.kernel import todos
from loopx.kernel.changes import Change
from loopx.kernel.context import require_registered
from loopx.kernel.draft import Draft
from loopx.kernel.legality import Violation, find_violation
from loopx.kernel.operation import argument, request, runs
from loopx.kernel.tree import object_at, record_at
from loopx.model import layout
from loopx.model.goal import Goal
from loopx.model.project import Project
from loopx.model.record import CUT_HINT, Document, Record, Unreadable, describe_cut
from loopx.model.run import Run
from loopx.model.todo import Lease, Todo
from loopx.model.values import Line, relative
from loopx.session import Session
from loopx.sharing import audit
from loopx.store import codec
from loopx.store.snapshot import Snapshot

INSTEAD = {
    "history_changed": "Add a run with `loopx refresh-state`, or void a spend with `loopx quota void-slot`.",
    "lease_stolen": "Use `loopx task-lease release` or `loopx task-lease transfer`.",
}


@request
class Edit:
    record: Line | None = argument(
        "A goal, todo or gate, or a path on the branch; the goal's STATE.md unless given.",
        default=None,
        label="ID",
    )


@runs("edit", "write", proposable=True)
def edit(session: Session, request: Edit) -> dict[str, Any]:
    """Edit a record, or the goal's STATE.md, in git's editor; validate it; commit."""
    if replayed := session.replay():  # before the editor, or what is typed there would be thrown away
        return replayed
    base = session.base()
    if request.record and record_at(base, request.record):
        path = request.record  # the state may be too broken to open, and this is how it is mended
    else:
        context = session.context()
        path = (
            context.record(request.record).path
            if request.record
            else f"goals/{context.goal().goal_id}/STATE.md"
        )
    # The review policy says what an agent may change in a goal or in the project.
    if layout.kind_of(path) not in (Document, Goal, Project) and not session.call.propose:
        session.actor.require_operator("edit a record's file; an agent uses `todo update` and the like")
    scratch = local.clone_path(session.repo, "edits", os.urandom(3).hex(), os.path.basename(path))
    local.write(scratch, os.fsdecode(base.content(path) or b""))
    try:
        content = _in_editor(session, scratch)
        result = session.transact(lambda draft: _apply(draft, base, path, content), founding=True)
    except LoopxError as error:
        error.hint += f" Your text is kept in .git/{os.path.relpath(scratch, session.repo.common_dir)}."
        raise
    if result["changed"]:
        session.keep_hooks(result)
    os.remove(scratch)
    with suppress(OSError):
        os.rmdir(os.path.dirname(scratch))
    return result


def _in_editor(session: Session, path: str) -> bytes:
    editor = config.editor(session.repo)
    if subprocess.run(["sh", "-c", f'{editor} "$@"', editor, path], stdout=2).returncode:
        raise Refused("editor_failed", "The editor exited with an error.", "Nothing was written.")
    with open(path, "rb") as file:
        return file.read()


def _apply(draft: Draft, opened: Snapshot, path: str, content: bytes) -> dict[str, Any]:
    if object_at(draft.base.tree, path) != object_at(opened, path):
        raise ConflictError("stale_revision", f"{path} changed while you were editing it.", "Edit it again.")
    old = record_at(draft.base.tree, path)
    content = os.fsencode(relative(os.fsdecode(content), draft.roots, "" if path.endswith(".md") else "./"))
    new = codec.decode(path, content)
    if new is None or isinstance(new, Unreadable):
        raise Refused("invalid_record", f"Nothing was written: {new}.", "Edit it again.")
    for field, line in new.cut_short:
        message = f"Nothing was written: {describe_cut(path, field, line)}"
        raise Refused("text_cut_short", message, CUT_HINT)
    if draft.actor.agent_id:
        draft.goal(goal_id) if (goal_id := layout.goal_of(path)) else draft.goals()
    if isinstance(old, Run) and new.found_at and not old.found_at:  # runs are ordered by their folders
        draft.remove(old)
        new = replace(new, found_at=None)
    draft.put_file(content, new)
    before = audit.last_readable(opened, [path]) if isinstance(old, Unreadable) else old
    if before:
        _keep_legal(draft, opened, before, content, new)
    if isinstance(new, Todo):
        _require_sound(draft, new)
    draft.authored = {*new.commands()} - {*(old.commands() if old else ())}
    draft.say(f"Edit {path}", layout.goal_of(path))
    return {"path": path}


def _keep_legal(draft: Draft, opened: Snapshot, before: Record, content: bytes, new: Record) -> None:
    """Add what a reopening or a lease's next step needs, and refuse what other clones would still hold."""

    def broken_rule() -> Violation | None:
        return find_violation(
            draft.state, Change(new.path, before, opened.decode(new.path, content)), draft.time
        )

    found = broken_rule()
    stamps: dict[str, Any] = {}
    if found and found.rule == "illegal_transition":
        stamps["reopened_at"] = draft.time
    elif found and isinstance(before, Lease):
        stamps["version"] = before.version + 1
    if stamps:
        stamped = replace(new, **stamps)
        content = codec.rewrite(content, new, stamped)
        draft.put_file(content, stamped)
        found = broken_rule()
    if found:
        raise Refused(
            found.rule, f"Nothing was written: {found.message}", INSTEAD.get(found.rule, "Edit it again.")
        )


def _require_sound(draft: Draft, todo: Todo) -> None:
    require_registered(draft.goal(todo.goal_id), None if todo.closed else todo.claimed_by)
    todos.require_no_cycle(draft, todo)
    todos.require_no_parent_cycle(draft, todo)
