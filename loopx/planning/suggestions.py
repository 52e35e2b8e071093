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
    """What `runs`, newest first, suggest. It is ranked by priority, then by the amount of evidence."""
    todos = state.todos(goal_id)
    document = state.document(goal_id)
    state_text = ""
    if document:
        state_text = document.text
    planned = {_normalised(todo.title) for todo in todos}
    candidates = [
        *_stuck_todos(todos, runs),
        *_churned_files(runs),
        *_follow_ups(runs),
        *_unrecorded_lessons(runs, state_text),
    ]
    unique = {}
    for suggestion in reversed(candidates):  # reversed, so that the first of two duplicates wins
        if _normalised(suggestion.title) not in planned:
            unique[suggestion.kind, suggestion.about] = suggestion
    return sorted(
        unique.values(),
        key=lambda suggestion: (suggestion.priority, -len(suggestion.evidence), suggestion.title),
    )


def _normalised(text: str) -> str:
    return " ".join(text.lower().split()).rstrip(".")


def _title(text: str) -> str:
    return clip(" ".join(text.split()))


def _stuck_todos(todos: Sequence[Todo], runs: Sequence[Run]) -> Iterator[Suggestion]:
    """Open todos that keep failing, or that turns touch and do not move."""
    worked_on = {run.todo_id for run in runs}
    for todo in todos:
        if todo.todo_id not in worked_on:
            continue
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


def _churned_files(runs: Sequence[Run]) -> Iterator[Suggestion]:
    """Tests and build files that turn after turn had to edit."""
    edited = {run.run_id: run.turn.get("flagged", ()) for run in runs if run.turn}
    for path, times in Counter(path for paths in edited.values() for path in paths).items():
        if times >= REPEATS_TO_NOTICE:
            evidence = [run_id for run_id, paths in edited.items() if path in paths]
            yield Suggestion(
                "refactor_warning", path, _title(f"Review why {path} keeps changing"), "P2", evidence
            )


def _follow_ups(runs: Sequence[Run]) -> Iterator[Suggestion]:
    """A person's follow-ups, and the last next action that each agent left outside a failed turn."""
    last_by_agent = {
        run.agent_id: run for run in reversed(runs) if run.next_action and not run.resume_contract
    }
    leads = [(run.reward.get("follow_up"), run, "P1") for run in runs if run.reward]
    leads += [(run.next_action, run, "P2") for run in last_by_agent.values() if not failed(run)]
    for text, run, priority in leads:
        if text and text.strip():
            yield Suggestion("exploration_proposal", _normalised(text), _title(text), priority, [run.run_id])


def _unrecorded_lessons(runs: Sequence[Run], state_text: str) -> Iterator[Suggestion]:
    """Lessons from rewards that STATE.md does not hold yet."""
    for run in runs:
        if not run.reward:
            continue
        lesson = run.reward.get("lesson_summary", "")
        if _normalised(lesson) not in _normalised(state_text):
            title = _title(f"Add this lesson to STATE.md: {lesson}")
            yield Suggestion("memory_consolidation", _normalised(lesson), title, "P2", [run.run_id])
