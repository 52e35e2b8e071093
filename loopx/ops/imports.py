"""`import` and `export`."""

from collections.abc import Callable
from typing import Any

from typing_extensions import TypedDict

from loopx.importers.batch import EXPORTED
from loopx.importers.cargo import Source
from loopx.importers.files import Reader
from loopx.importers.pipeline import Import
from loopx.kernel.draft import Draft
from loopx.kernel.operation import Nothing, argument, option, reads, request, runs
from loopx.kernel.scope import Scope
from loopx.model.project import FORMAT
from loopx.model.values import Count, FilePath
from loopx.ops import setup
from loopx.session import Session
from loopx.views.health import unreadable_warnings


@request
class Importing(setup.Hooked):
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

    where = request.path, request.runtime_root, session.call.goal_id
    return _import(session, request, lambda reader: registry.read(reader, *where))


def _import(session: Session, request: Importing, read: Callable[[Reader], Source]) -> dict[str, Any]:
    first_time = session.store.tip().branch is None
    reader = Reader(session)
    session.progress("Reading")
    source = read(reader)
    reader.seal()

    def decide(draft: Draft) -> dict[str, Any]:
        session.progress(f"Importing {sum(len(cargo.items) for cargo in source.cargoes):,} records")
        setup.found(session, draft)
        return dict(Import(draft, session.screen, source).run(request.limit))

    return setup.setup(session, decide, hooks=first_time and not request.no_hooks)


class Export(TypedDict):
    todos: list[dict[str, Any]]
    complete: bool
    warnings: list[str]


@reads("export", exit_code=lambda _, result: int(not result["complete"]))
def export(scope: Scope, request: Nothing) -> Export:
    """Print every todo, closed ones too, as JSON Lines that `todo add --from` reads back."""
    state = scope.state
    warnings = unreadable_warnings(scope)
    result: Export = {"todos": [], "complete": not warnings, "warnings": warnings}
    for goal in scope.goals() if scope.goal_id or scope.actor.agent_id else state.goals():
        todos = [*state.todos(goal.goal_id), *state.closed_todos(goal.goal_id)]
        todos.sort(key=lambda todo: todo.order[1:])
        result["todos"] += [{"goal_id": goal.goal_id, **todo.written(), EXPORTED: FORMAT} for todo in todos]
        if gates := state.gates(goal.goal_id):
            warnings.append(
                f"Goal {goal.goal_id} has {len(gates)} gate(s) holding work; gates are not exported."
            )
    return result
