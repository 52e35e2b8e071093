"""`export`: the todos as JSON Lines."""

import json
import re
from collections.abc import Iterator
from typing import Any, cast

from typing_extensions import TypedDict

from loopx.errors import Refused
from loopx.importers.formats.fields import EXPORTED
from loopx.importers.untyped import unknown_keys
from loopx.kernel.context import Context
from loopx.kernel.operation import Nothing, reads
from loopx.kernel.tree import Tree, folders
from loopx.model import layout
from loopx.model.project import FORMAT
from loopx.model.record import Unreadable
from loopx.model.todo import Todo
from loopx.model.values import clip
from loopx.store import codec, yamltext
from loopx.store.snapshot import Snapshot
from loopx.text import Result, renders

# JSON escapes only the first controls. These too would drive a terminal, or end a line for some readers.
_UNESCAPED = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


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
        goal_ids = [goal_id for goal_id in goal_ids if goal_id not in others]
    rows = []
    lost = []
    warnings = []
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
        for section in (layout.TODOS, layout.ARCHIVE):
            for folder in folders(tree, layout.section_folder(goal_id, section)):
                warnings += tree.memo(folder, _not_exported)
    if lost:
        message = " ".join((f"The export lacks {len(lost):,} todo(s).", *lost[:3]))
        hint = "`loopx check` names each file. Repair it with `loopx edit PATH`, and export again."
        raise Refused(
            "unreadable_record", message, hint, revision=state.revision, todos=rows, warnings=warnings
        )
    return {"todos": rows, "warnings": warnings}


@renders("export", verbatim=True, on_failure=True)
def render_export(result: Result) -> Iterator[str]:
    for todo in result.get("todos", ()):
        yield _UNESCAPED.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(todo, ensure_ascii=False))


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
