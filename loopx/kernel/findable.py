"""What `search` can find in each kind of record."""

from collections.abc import Iterator
from typing import NamedTuple

from loopx.model import layout
from loopx.model.gate import Gate
from loopx.model.lesson import Lesson
from loopx.model.record import Record
from loopx.model.run import Run
from loopx.model.todo import Todo

SECTIONS = (layout.TODOS, layout.ARCHIVE, layout.GATES, layout.RUNS, layout.LESSONS)


class Entry(NamedTuple):
    """One thing that can be found. A word in its `title` counts for more than one in its `body`."""

    kind: str
    id: str  # a note has its todo's
    goal_id: str
    todo_id: str | None
    status: str
    is_open: bool
    by: str | None
    at: str | None
    title: str
    body: str


def may_hold_entries(folder: str) -> bool:
    """Whether a folder, or one below it, can hold a record that is searched."""
    if folder.partition("/")[0] not in ("", layout.GOALS):
        return False
    return layout.section_of(folder) in (None, *SECTIONS)


def entries(record: Record | None) -> Iterator[Entry]:
    if isinstance(record, Todo):
        yield from _of_todo(record)
    elif isinstance(record, Run):
        yield _of_run(record)
    elif isinstance(record, Gate):
        yield _of_gate(record)
    elif isinstance(record, Lesson):
        yield _of_lesson(record)


def _of_todo(todo: Todo) -> Iterator[Entry]:
    whole = Entry(
        kind="todo",
        id=todo.todo_id,
        goal_id=todo.goal_id,
        todo_id=todo.todo_id,
        status=todo.status,
        is_open=not todo.closed,
        by=todo.created_by,
        at=todo.updated_at or todo.created_at,
        title=todo.title,
        body=_joined(todo.description, *todo.acceptance, todo.reason, todo.evidence, *todo.labels),
    )
    yield whole
    for note in todo.notes:
        yield whole._replace(kind="note", by=note.get("by"), at=note.get("at"), title="", body=note["text"])


def _of_run(run: Run) -> Entry:
    texts = [run.summary, run.next_action]
    if run.turn:
        texts.append(run.turn.get("reason"))
    if run.reward:
        texts += [run.reward.get("decision"), run.reward.get("follow_up"), run.reward.get("lesson_summary")]
    return Entry(
        kind="run",
        id=run.run_id,
        goal_id=run.goal_id,
        todo_id=run.todo_id,
        status=run.classification,
        is_open=False,
        by=run.agent_id or run.actor,
        at=run.created_at,
        title="",
        body=_joined(*texts),
    )


def _of_gate(gate: Gate) -> Entry:
    return Entry(
        kind="gate",
        id=gate.gate_id,
        goal_id=gate.goal_id,
        todo_id=next(iter(gate.blocks), None),
        status=gate.status,
        is_open=gate.status == "open",
        by=gate.asked_by,
        at=gate.decided_at or gate.created_at,
        title=gate.question,
        body=_joined(gate.answer, gate.reason, *gate.options, gate.cause),
    )


def _of_lesson(lesson: Lesson) -> Entry:
    return Entry(
        kind="lesson",
        id=lesson.lesson_id,
        goal_id=lesson.goal_id,
        todo_id=lesson.todo_id,
        status=lesson.status,
        is_open=lesson.status == "active",
        by=lesson.agent_id or lesson.by,
        at=lesson.created_at,
        title=lesson.text,
        body=_joined(lesson.reason, *lesson.paths),
    )


def _joined(*texts: str | None) -> str:
    return "\n".join(text for text in texts if text)
