"""Imports and the export."""

import json
import re
from collections.abc import Iterator

from loopx.model.todo import STATUSES
from loopx.text import Result, count, paint, renders, table

# JSON escapes only the first controls. These too would drive a terminal, or end a line for some readers.
_UNESCAPED = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


@renders("import beads", "import backlog-md", "import loopx")
def imported(result: Result) -> Iterator[str]:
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


@renders("export", verbatim=True, on_failure=True)
def exported(result: Result) -> Iterator[str]:
    for todo in result.get("todos", ()):
        yield _UNESCAPED.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(todo, ensure_ascii=False))
