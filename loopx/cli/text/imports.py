"""Imports and the export."""

import json
import re
from collections.abc import Iterator

from loopx.cli.style import Result, count, paint, renders, table
from loopx.model.todo import STATUSES

# JSON escapes only the first controls. These too would drive a terminal, or end a line for some readers.
_UNESCAPED = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


@renders("import beads", "import backlog-md", "import loopx")
def imported(result: Result) -> Iterator[str]:
    others = {"existing_count": "already here", "skipped_count": "left out", "redacted_count": "redacted"}
    aside = ", ".join(f"{result[key]:,} {words}" for key, words in others.items() if result[key])
    verb = "Would import" if result.get("dry_run") else "Imported"
    yield f"{verb} {count(result['imported_count'], 'todo')} from {result['source']}" + (
        f" ({aside})." if aside else "."
    )
    yield from table(map(_goal, result["goals"]), "  ")
    if result["changed"]:
        for goal in (goal for goal in result["goals"] if not goal["agents"]):
            yield paint(f"Register an agent: loopx agent add NAME --goal-id {goal['goal_id']}", "dim")
        yield paint("See what can run: loopx todo list --ready", "dim")


def _goal(goal: Result) -> tuple[str, ...]:
    added = (f"{n:,} {kind}" if kind in STATUSES else count(n, kind) for kind, n in goal["added"].items())
    ready = paint(f"{goal['ready_count']:,} ready", "green")
    return paint(goal["goal_id"], "cyan"), "new goal" * goal["created"], ready, ", ".join(added)


@renders("export", verbatim=True, on_failure=True)
def exported(result: Result) -> Iterator[str]:
    for todo in result.get("todos", ()):
        yield _UNESCAPED.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(todo, ensure_ascii=False))
