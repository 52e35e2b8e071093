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
    agent: str | None = None,
) -> Lesson:
    """Keep a lesson of the actor's, or of `agent`'s, and return it. One that is known is not added again.

    A person who repeats a lesson makes it their own, and brings it back if it was retired.
    """
    text = text.strip()
    if not text:
        raise UsageError("invalid_value", "The lesson is empty.", "Say what later turns should know.")
    if agent is None and not draft.actor.operator:
        agent = draft.actor.name
    new = Lesson(
        goal_id=goal.goal_id,
        lesson_id=draft.new_id("lesson"),
        text=text,
        kind=kind,
        agent_id=agent,
        by=agent or draft.actor.name,
        source=source,
        todo_id=todo_id,
        paths=paths,
        created_at=draft.tick(),
    )
    gist = new.gist
    known = next((lesson for lesson in lessons(draft.state, goal.goal_id) if lesson.gist == gist), None)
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


def learn(
    draft: Draft, goal: Goal, agent: str, texts: Iterable[str], source: str, todo_id: str | None
) -> None:
    """Keep the lessons in a host's result."""
    for text in texts:
        remember(draft, goal, clip(text, LONGEST_TEXT), source=source, todo_id=todo_id, agent=agent)


def retire(draft: Draft, lesson: Lesson, reason: str | None) -> Lesson:
    """Keep a lesson out of later briefs, along with the copies that other clones made of it.

    `review.govern` leaves a person's lesson to an operator.
    """
    for each in active(draft.state, lesson.goal_id):
        is_copy = each.gist == lesson.gist and (lesson.is_a_persons or not each.is_a_persons)
        if is_copy:
            draft.update(each, status="retired", reason=reason, retired_by=draft.actor.name)
    draft.say(f"Retire {lesson.lesson_id}: {clip(' '.join(lesson.text.split()), 60)}", lesson.goal_id)
    return find(draft, lesson.lesson_id)
