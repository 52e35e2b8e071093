"""`import` and `export`."""

from collections.abc import Callable
from typing import Any, cast

from typing_extensions import TypedDict

from loopx.commands import init
from loopx.errors import Refused
from loopx.importers.files import Reader
from loopx.importers.formats.fields import EXPORTED
from loopx.importers.parsed import Source
from loopx.importers.pipeline import Import
from loopx.importers.untyped import (
    unknown_keys,
)
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.operation import Nothing, argument, option, reads, request, runs
from loopx.kernel.tree import Tree, folders
from loopx.model import layout
from loopx.model.project import FORMAT
from loopx.model.record import Unreadable
from loopx.model.todo import Todo
from loopx.model.values import Count, FilePath, clip
from loopx.session import Session
from loopx.store import codec, yamltext
from loopx.store.snapshot import Snapshot


@request
class Importing(init.Hooked):
    limit: Count = option("How many records each warning names; 0 for all.", default=25)


@request
class FromBeads(Importing):
    path: FilePath = argument("Its issues.jsonl, or the project that has one; - is stdin.", label="FILE")


@request
class FromBacklog(Importing):
    path: FilePath = argument("Its backlog folder, or the project that has one.", label="DIR")


@request
class FromLoopx(Importing):
    path: FilePath = argument("The project that has .loopx/registry.json.", label="DIR")
    runtime_root: FilePath | None = option("Where its runs are, such as ~/.loopx.", default=None)


@runs("import beads", "write", proposable=True)
def import_beads(session: Session, request: FromBeads) -> dict[str, Any]:
    """Import Beads' issues. --goal-id names or creates the goal; a repeat adds only what is new."""
    from loopx.importers import beads

    return _import(session, request, lambda reader: beads.read(reader, request.path))


@runs("import backlog-md", "write", proposable=True)
def import_backlog(session: Session, request: FromBacklog) -> dict[str, Any]:
    """Import Backlog.md's tasks. --goal-id names or creates the goal; a repeat adds only what is new."""
    from loopx.importers import backlog

    return _import(session, request, lambda reader: backlog.read(reader, request.path))


@runs("import loopx", "write")
def import_loopx(session: Session, request: FromLoopx) -> dict[str, Any]:
    """Import the original LoopX's state. Every goal comes, unless --goal-id picks one."""
    from loopx.importers.original import registry

    def read(reader: Reader) -> Source:
        return registry.read(reader, request.path, request.runtime_root, session.call.goal_id)

    return _import(session, request, read)


def _import(session: Session, request: Importing, read: Callable[[Reader], Source]) -> dict[str, Any]:
    reader = Reader(session)
    session.progress("Reading")
    source = read(reader)
    reader.seal()

    def decide(draft: Draft) -> dict[str, Any]:
        session.progress(f"Importing {sum(len(parsed.items) for parsed in source.goals):,} records")
        init.found(session, draft)
        report = Import(draft, session.redactor, source).run(request.limit)
        report["warnings"] += map(session.redactor.redact, reader.warnings)
        return dict(report)

    return init.setup(session, decide, no_hooks=request.no_hooks)


class Export(TypedDict):
    todos: list[dict[str, Any]]
    warnings: list[str]


@reads("export")
def export(context: Context, request: Nothing) -> Export:
    """Print every todo, closed ones too, as JSON Lines that `todo add --from` reads back."""
    state = context.state
    tree = cast(Snapshot, state.tree)
    goal_ids = state.goal_ids()  # a todo is whole without its goal's file
    if context.goal_id:
        goal_ids = [context.goal().goal_id]
    elif context.actor.agent_id:
        others = {goal.goal_id for goal in state.goals()} - {goal.goal_id for goal in context.goals()}
        goal_ids = [each for each in goal_ids if each not in others]
    rows, lost, warnings = [], [], []
    for goal_id in goal_ids:
        todos = sorted([*state.todos(goal_id), *state.closed_todos(goal_id)], key=lambda todo: todo.order[1:])
        rows += [{"goal_id": goal_id, **todo.written(), EXPORTED: FORMAT} for todo in todos]
        lost += [
            f"Cannot read {Unreadable(location=path, line=line, cause=cause)}."
            for path, line, cause in state.folder_stats(goal_id)["unreadable"]
            if layout.kind_of(path) is Todo
        ]
        gates = state.gates(goal_id)
        if gates:
            warnings.append(f"Goal {goal_id} has {len(gates)} gate(s) holding work; gates are not exported.")
        for top in ("todos", "archive"):
            for folder in folders(tree, f"goals/{goal_id}/{top}"):
                warnings += tree.memo(folder, _not_exported)
    if lost:
        message = " ".join((f"The export lacks {len(lost):,} todo(s).", *lost[:3]))
        hint = "`loopx check` names each file. Repair it with `loopx edit PATH`, and export again."
        raise Refused(
            "unreadable_record", message, hint, revision=state.revision, todos=rows, warnings=warnings
        )
    return {"todos": rows, "warnings": warnings}


def _not_exported(tree: Tree, folder: str) -> list[str]:
    """Warnings for what an export of the folder's todos lacks: keys added by hand, and private text."""
    snapshot = cast(Snapshot, tree)
    warnings = []
    for todo in tree.records(folder).values():
        if not isinstance(todo, Todo):
            continue
        data = yamltext.parse(codec.text_of(snapshot.content(todo.path) or b""))[0]
        keys = ", ".join(unknown_keys(data, todo.values()))
        if keys:
            warnings.append(
                snapshot.redactor.redact(f"{todo.path}: unknown keys are not exported: {clip(keys)}.")
            )
        if todo.leaks:
            warnings.append(f"{todo.path}: private text is exported redacted.")
    return warnings
