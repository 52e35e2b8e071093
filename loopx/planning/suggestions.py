"""Ranked suggestions, derived from a goal's recent runs by fixed rules, or read from an agent's study."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple

from loopx.errors import UsageError
from loopx.kernel import memory, planned
from loopx.kernel.state import State
from loopx.model.run import Run
from loopx.model.todo import Todo
from loopx.model.values import WORD, clip
from loopx.planning.lessons import failed

Kind = Annotated[
    Literal["exploration_proposal", "memory_consolidation", "refactor_warning", "archive_suggestion"], WORD
]
LESSON = "memory_consolidation"  # its title is the text of a lesson; every other kind is a todo
FAILURES_TO_WARN = 2
REPEATS_TO_NOTICE = 3
RUN_ID = re.compile(r"\brun-[0-9a-z]{12}\b")


class Suggestion(NamedTuple):
    kind: str
    about: str  # with the kind, what makes it the same suggestion in a later pass
    title: str
    priority: str
    evidence: Sequence[str] = ()  # run ids
    description: str | None = None
    agent_id: str | None = None  # whose study it comes from


def derive(state: State, goal_id: str, runs: Sequence[Run]) -> list[Suggestion]:
    """What `runs`, newest first, suggest. It is ranked by priority, then by the amount of evidence."""
    todos = state.todos(goal_id)
    candidates = [
        *_stuck_todos(todos, runs),
        *_churned_files(runs),
        *_follow_ups(runs),
        *_reward_lessons(runs),
    ]
    return _ranked(state, goal_id, candidates)


def of_study(
    state: State, goal_id: str, agent: str, todos: Sequence[Mapping[str, Any]], lessons: Sequence[str]
) -> list[Suggestion]:
    """An agent's suggestions. Of a todo only the words and the priority count, so it brings no command."""
    candidates = []
    for todo in todos:
        paragraphs = [todo.get("description"), *_valid(todo, "acceptance", ())]
        description = "\n\n".join(text for text in paragraphs if isinstance(text, str) and text)
        evidence = list(dict.fromkeys(RUN_ID.findall(description)))
        title = _title(todo["title"])
        priority = _valid(todo, "priority", "P2")
        candidates.append(
            Suggestion(
                "exploration_proposal",
                _normalised(title),
                title,
                priority,
                evidence,
                description or None,
                agent,
            )
        )
    candidates += [Suggestion(LESSON, _normalised(text), text, "P2", agent_id=agent) for text in lessons]
    return _ranked(state, goal_id, candidates)


def _valid(todo: Mapping[str, Any], name: str, default: Any) -> Any:
    try:
        return planned.checked(name, todo.get(name, default))
    except UsageError:
        return default


def _ranked(state: State, goal_id: str, candidates: list[Suggestion]) -> list[Suggestion]:
    """Each once, and none that the goal has as a todo or a lesson."""
    known = {_normalised(todo.title) for todo in state.todos(goal_id)}
    known.update(_normalised(lesson.text) for lesson in memory.lessons(state, goal_id))
    unique = {}
    for suggestion in reversed(candidates):  # reversed, so that the first of two duplicates wins
        if _normalised(suggestion.title) not in known:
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


def _reward_lessons(runs: Sequence[Run]) -> Iterator[Suggestion]:
    """An imported reward, or one from an earlier release, has its lesson only in its run."""
    for run in runs:
        if run.reward and run.reward.get("lesson_summary"):
            lesson = run.reward["lesson_summary"]
            yield Suggestion(LESSON, _normalised(lesson), lesson, "P2", [run.run_id])
