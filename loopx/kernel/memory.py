"""The rules for a goal's lessons and decisions: keeping one, and retiring it."""

from collections.abc import Iterable

from loopx.errors import Refused, UsageError
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.state import State
from loopx.kernel.tree import walk
from loopx.model import layout
from loopx.model.goal import Goal
from loopx.model.lesson import Lesson, LessonKind
from loopx.model.values import clip, listing

LONGEST_TEXT = 2_000


def lessons(state: State, goal_id: str) -> list[Lesson]:
    """The goal's lessons, retired ones included: a person's first, and then the newest first."""
    stored = walk(state.view, layout.lessons_folder(goal_id), Lesson)
    return sorted(
        stored,
        key=lambda lesson: (lesson.is_a_persons, lesson.created_at or "", lesson.lesson_id),
        reverse=True,
    )


def active(state: State, goal_id: str) -> list[Lesson]:
    return [lesson for lesson in lessons(state, goal_id) if lesson.status == "active"]


def find(context: Context, ref: str) -> Lesson:
    """A lesson by its id, or by a prefix that no other lesson has."""
    stored = [lesson for goal in context.goals() for lesson in lessons(context.state, goal.goal_id)]
    matches = [lesson for lesson in stored if lesson.lesson_id == ref]
    if not matches:
        matches = [lesson for lesson in stored if lesson.lesson_id.startswith(ref)]
    if not matches:
        raise Refused("lesson_not_found", f"There is no lesson {ref}.", "See `loopx lesson list`.")
    if len(matches) > 1:
        names = listing([lesson.lesson_id for lesson in matches])
        raise Refused("ambiguous_id", f"{ref} could be {names}.", "Give more of the id, or --goal-id.")
    return matches[0]


def remember(
    draft: Draft,
    goal: Goal,
    text: str,
    *,
    source: str = "remember",
    kind: LessonKind = "lesson",
    todo_id: str | None = None,
    paths: tuple[str, ...] = (),
) -> Lesson:
    """Keep the actor's lesson, and return it. If it is known already, the stored one is returned.

    A person who repeats a lesson makes it their own, and brings it back if it was retired.
    """
    text = text.strip()
    if not text:
        raise UsageError("invalid_value", "The lesson is empty.", "Say what later turns should know.")
    if len(text) > LONGEST_TEXT:
        hint = "Put the details in a file of the repository, and name that file."
        raise UsageError("invalid_value", f"A lesson has at most {LONGEST_TEXT:,} characters.", hint)
    agent_id = None
    if not draft.actor.operator:
        agent_id = draft.actor.name
    new = Lesson(
        goal_id=goal.goal_id,
        lesson_id=draft.new_id("lesson"),
        text=text,
        kind=kind,
        agent_id=agent_id,
        by=draft.actor.name,
        source=source,
        todo_id=todo_id,
        paths=paths,
        created_at=draft.tick(),
    )
    known = next((lesson for lesson in lessons(draft.state, goal.goal_id) if lesson.gist == new.gist), None)
    if known and not new.is_a_persons:
        return known
    draft.say(f"Remember: {clip(text.splitlines()[0], 60)}", goal.goal_id)
    if known is None:
        return draft.add(new)
    return draft.update(
        known,
        status="active",
        reason=None,
        retired_by=None,
        agent_id=None,
        by=new.by,
        kind=kind,
        todo_id=todo_id or known.todo_id,
        paths=paths or known.paths,
    )


def learn(draft: Draft, goal: Goal, texts: Iterable[str], source: str, todo_id: str | None) -> None:
    """Keep the lessons in a host's result. It never refuses, so that a paid turn is not lost over one."""
    for text in texts:
        if text.strip():
            remember(draft, goal, clip(text.strip(), LONGEST_TEXT), source=source, todo_id=todo_id)


def retire(draft: Draft, lesson: Lesson, reason: str | None) -> Lesson:
    """Keep a lesson out of later briefs. `review.govern` leaves a person's lesson to an operator."""
    if lesson.status == "retired":
        return lesson
    draft.say(f"Retire {lesson.lesson_id}: {clip(lesson.text.splitlines()[0], 60)}", lesson.goal_id)
    return draft.update(lesson, status="retired", reason=reason, retired_by=draft.actor.name)
