"""Ranked suggestions, derived from a goal's recent runs by fixed rules. It reads only the state."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, NamedTuple

from loopx.kernel.state import State
from loopx.model.run import Run
from loopx.model.todo import Todo
from loopx.model.values import WORD, clip
from loopx.planning.lessons import failed

Kind = Annotated[
    Literal["exploration_proposal", "memory_consolidation", "refactor_warning", "archive_suggestion"], WORD
]
FAILURES_TO_WARN = 2
REPEATS_TO_NOTICE = 3


class Suggestion(NamedTuple):
    kind: str
    about: str  # with the kind, what makes it the same suggestion in a later pass
    title: str
    priority: str
    evidence: Sequence[str] = ()  # run ids
    description: str | None = None


def derive(state: State, goal_id: str, runs: Sequence[Run]) -> list[Suggestion]:
    """Best first: by priority, then by how many runs back it. `runs` are newest first."""
    todos, document = state.todos(goal_id), state.document(goal_id)
    planned = {_words(todo.title) for todo in todos}
    found = [
        *_troubles(todos, runs),
        *_churn(runs),
        *_leads(runs),
        *_lessons(runs, document.text if document else ""),
    ]
    fresh = {(each.kind, each.about): each for each in reversed(found) if _words(each.title) not in planned}
    return sorted(fresh.values(), key=lambda each: (each.priority, -len(each.evidence), each.title))


def _words(text: str) -> str:
    return " ".join(text.lower().split()).rstrip(".")


def _title(text: str) -> str:
    return clip(" ".join(text.split()))


def _troubles(todos: Sequence[Todo], runs: Sequence[Run]) -> Iterator[Suggestion]:
    """Open todos that keep failing, or that turns touch and do not move."""
    worked_on = {run.todo_id for run in runs}
    for todo in (each for each in todos if each.todo_id in worked_on):
        own = [run for run in runs if run.todo_id == todo.todo_id]
        failures = [run.run_id for run in own if failed(run)]
        idle = [run.run_id for run in own if run.delivery_outcome == "surface_only"]
        if len(failures) >= FAILURES_TO_WARN:
            title = _title(f"Find out why this keeps failing: {todo.title}")
            yield Suggestion(
                "exploration_proposal", todo.todo_id, title, "P1", failures, f"See {todo.todo_id}."
            )
        elif len(idle) >= REPEATS_TO_NOTICE:
            title = _title(f"Narrow or cancel work that does not move: {todo.title}")
            yield Suggestion("archive_suggestion", todo.todo_id, title, "P3", idle, f"See {todo.todo_id}.")


def _churn(runs: Sequence[Run]) -> Iterator[Suggestion]:
    """Tests and build files that turn after turn had to edit."""
    edited = {run.run_id: run.turn.get("flagged", ()) for run in runs if run.turn}
    for path, times in Counter(path for paths in edited.values() for path in paths).items():
        if times >= REPEATS_TO_NOTICE:
            evidence = [run_id for run_id, paths in edited.items() if path in paths]
            yield Suggestion(
                "refactor_warning", path, _title(f"Review why {path} keeps changing"), "P2", evidence
            )


def _leads(runs: Sequence[Run]) -> Iterator[Suggestion]:
    """A person's follow-ups, and the last next action that each agent left outside a failed turn."""
    last = {run.agent_id: run for run in reversed(runs) if run.next_action and not run.resume_contract}
    said = [(run.reward.get("follow_up"), run, "P1") for run in runs if run.reward]
    said += [(run.next_action, run, "P2") for run in last.values() if not failed(run)]
    for text, run, priority in said:
        if text and text.strip():
            yield Suggestion("exploration_proposal", _words(text), _title(text), priority, [run.run_id])


def _lessons(runs: Sequence[Run], belief: str) -> Iterator[Suggestion]:
    for run in runs:
        lesson = run.reward.get("lesson_summary", "") if run.reward else ""
        if _words(lesson) not in _words(belief):
            title = _title(f"Add this lesson to STATE.md: {lesson}")
            yield Suggestion("memory_consolidation", _words(lesson), title, "P2", [run.run_id])
