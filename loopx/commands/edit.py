"""`edit`: change a record by hand, in git's editor."""

import os
import subprocess
from collections.abc import Iterator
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
from loopx.store import codec, upgrade
from loopx.store.snapshot import Snapshot
from loopx.text import Result, renders

# The commands to use for changes that an edit may not make, by the rule that forbids them.
HINTS = {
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
    # A repeat is answered before the editor opens, or what is typed there would be thrown away.
    replayed = session.replay()
    if replayed:
        return replayed
    opened = session.base()
    if not session.call.propose:  # the write will be decided on the upgraded files
        opened = upgrade.upgraded(opened, session.identity)
    path = _path_to_edit(session, opened, request.record)
    # For a goal and the project, the review policy says what an agent may change.
    if layout.kind_of(path) not in (Document, Goal, Project) and not session.call.propose:
        session.actor.require_operator("edit a record's file; an agent uses `todo update` and the like")
    scratch = local.clone_path(session.repo, "edits", os.urandom(3).hex(), layout.name_of(path))
    local.write(scratch, os.fsdecode(opened.content(path) or b""))
    try:
        content = run_editor(session, scratch)
        result = session.transact(lambda draft: _apply(draft, opened, path, content), founding=True)
    except LoopxError as error:
        error.hint += f" Your text is kept in .git/{os.path.relpath(scratch, session.repo.common_dir)}."
        raise
    if result["changed"]:
        session.keep_hooks(result)
    os.remove(scratch)
    with suppress(OSError):  # the editor may have left a backup file
        os.rmdir(os.path.dirname(scratch))
    return result


@renders("edit")
def render_edit(result: Result) -> Iterator[str]:
    if result["changed"]:
        yield f"Saved {result['path']}."
    else:
        yield f"Checked {result['path']}."


def _path_to_edit(session: Session, snapshot: Snapshot, name: str | None) -> str:
    if not name:
        return layout.state_document_path(session.context().goal().goal_id)
    # A path is found without opening the state, since this is how a broken state is repaired.
    if record_at(snapshot, name):
        return name
    return session.context().record(name).path


def run_editor(session: Session, path: str) -> bytes:
    """Let the user edit the file, and return what it then holds."""
    editor = config.editor(session.repo)
    # Git runs the editor through a shell too. Its output goes to stderr, since stdout holds the result.
    if subprocess.run(["sh", "-c", f'{editor} "$@"', editor, path], stdout=2).returncode:
        raise Refused("editor_failed", "The editor exited with an error.", "Nothing was written.")
    with open(path, "rb") as file:
        return file.read()


def _apply(draft: Draft, opened: Snapshot, path: str, content: bytes) -> dict[str, Any]:
    """Check the edited file and put it in the draft. `opened` is the state that the editor showed."""
    if object_at(draft.base.tree, path) != object_at(opened, path):
        raise ConflictError("stale_revision", f"{path} changed while you were editing it.", "Edit it again.")
    old = record_at(draft.base.tree, path)
    content = _with_relative_paths(draft, path, content)
    new = _decode(path, content)
    _require_own_goal(draft, path)
    if isinstance(old, Run) and new.found_at and not old.found_at:
        # Runs are ordered by their folders, so a run with a new date moves to that day's folder.
        draft.remove(old)
        new = replace(new, found_at=None)
    draft.put_file(content, new)

    before = old
    if isinstance(old, Unreadable):
        before = audit.last_readable(opened, [path])
    if before:
        _keep_legal(draft, opened, before, content, new)
    if isinstance(new, Todo):
        _check_todo(draft, new)

    draft.authored = set(new.commands())
    if old:
        draft.authored -= set(old.commands())
    draft.say(f"Edit {path}", layout.goal_of(path))
    return {"path": path}


def _with_relative_paths(draft: Draft, path: str, content: bytes) -> bytes:
    """Make paths into the repository relative. YAML may hold commands, which need a leading `./`."""
    prefix = "./"
    if path.endswith(".md"):
        prefix = ""
    return os.fsencode(relative(os.fsdecode(content), draft.roots, prefix))


def _decode(path: str, content: bytes) -> Record:
    record = codec.decode(path, content)
    if record is None or isinstance(record, Unreadable):
        raise Refused("invalid_record", f"Nothing was written: {record}.", "Edit it again.")
    for field, line in record.cut_short:
        message = f"Nothing was written: {describe_cut(path, field, line)}"
        raise Refused("text_cut_short", message, CUT_HINT)
    return record


def _require_own_goal(draft: Draft, path: str) -> None:
    """Refuse an agent that is not registered where it edits. Looking a goal up makes that check."""
    if not draft.actor.agent_id:
        return
    goal_id = layout.goal_of(path)
    if goal_id:
        draft.goal(goal_id)
    else:
        draft.goals()


def _keep_legal(draft: Draft, opened: Snapshot, before: Record, content: bytes, new: Record) -> None:
    """Refuse an edit that other clones would not accept.

    A reopened record needs a time and a changed lease needs a new version, so those are added first.
    """

    def violation_in(text: bytes) -> Violation | None:
        change = Change(new.path, before, opened.decode(new.path, text))
        return find_violation(draft.state, change, draft.time)

    violation = violation_in(content)
    if violation is None:
        return
    stamps: dict[str, Any] = {}
    if violation.rule == "illegal_transition" and hasattr(new, "reopened_at"):
        stamps["reopened_at"] = draft.time
    elif isinstance(before, Lease):
        stamps["version"] = before.version + 1
    if stamps:
        stamped = replace(new, **stamps)
        content = codec.rewrite(content, new, stamped)
        draft.put_file(content, stamped)
        violation = violation_in(content)
    if violation:
        hint = HINTS.get(violation.rule, "Edit it again.")
        raise Refused(violation.rule, f"Nothing was written: {violation.message}", hint)


def _check_todo(draft: Draft, todo: Todo) -> None:
    """Apply the checks that `todo update` would."""
    goal = draft.goal(todo.goal_id)
    if not todo.closed:
        require_registered(goal, todo.claimed_by)
    todos.require_no_cycle(draft, todo)
    todos.require_no_parent_cycle(draft, todo)
