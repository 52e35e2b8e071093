"""`import`: bring in the work that another tool holds."""

from collections.abc import Callable, Iterator
from typing import Any

from loopx.commands import init
from loopx.importers.files import Reader
from loopx.importers.parsed import Source
from loopx.importers.pipeline import Import
from loopx.kernel.draft import Draft
from loopx.kernel.operation import argument, option, request, runs
from loopx.model.todo import STATUSES
from loopx.model.values import Count, FilePath
from loopx.session import Session
from loopx.text import Result, count, paint, renders, table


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
        init.ensure_project(session, draft)
        report = Import(draft, session.redactor, source).run(request.limit)
        report["warnings"] += map(session.redactor.redact, reader.warnings)
        return dict(report)

    return init.set_up(session, decide, no_hooks=request.no_hooks)


@renders("import beads", "import backlog-md", "import loopx")
def render_import(result: Result) -> Iterator[str]:
    others = {"existing_count": "already here", "skipped_count": "left out", "redacted_count": "redacted"}
    aside = ", ".join(f"{result[key]:,} {words}" for key, words in others.items() if result[key])
    verb = "Imported"
    if result.get("dry_run"):
        verb = "Would import"
    summary = f"{verb} {count(result['imported_count'], 'todo')} from {result['source']}"
    if aside:
        summary += f" ({aside})"
    yield f"{summary}."
    yield from table(map(_goal_row, result["goals"]), "  ")
    if result["changed"]:
        for goal in result["goals"]:
            if not goal["agents"]:
                yield paint(f"Register an agent: loopx agent add NAME --goal-id {goal['goal_id']}", "dim")
        yield paint("See what can run: loopx todo list --ready", "dim")


def _goal_row(goal: Result) -> tuple[str, ...]:
    added = []
    for kind, number in goal["added"].items():
        if kind in STATUSES:
            added.append(f"{number:,} {kind}")
        else:
            added.append(count(number, kind))
    created = ""
    if goal["created"]:
        created = "new goal"
    ready = paint(f"{goal['ready_count']:,} ready", "green")
    return paint(goal["goal_id"], "cyan"), created, ready, ", ".join(added)
