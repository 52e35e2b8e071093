"""`remember`, and `lesson list` and `lesson retire`: what a goal keeps for later briefs."""

from collections.abc import Iterator
from typing import Annotated, Literal

from typing_extensions import TypedDict

from loopx.errors import UsageError
from loopx.kernel import memory
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.operation import Counted, Listing, argument, option, reads, request, writes
from loopx.model.lesson import Lesson, LessonKind
from loopx.model.values import WORD, Globs, Line, Ref, Text
from loopx.text import Result, block, paint, renders


class LessonSummary(TypedDict):
    lesson_id: str
    goal_id: str
    text: str
    kind: str
    status: str
    agent_id: str | None  # unset for a person's
    by: str | None
    source: str
    todo_id: str | None
    paths: list[str]
    created_at: str | None
    reason: str | None  # why it was retired


class LessonResult(TypedDict):
    lesson: LessonSummary


def lesson_summary(lesson: Lesson) -> LessonSummary:
    return {
        "lesson_id": lesson.lesson_id,
        "goal_id": lesson.goal_id,
        "text": lesson.text,
        "kind": lesson.kind,
        "status": lesson.status,
        "agent_id": lesson.agent_id,
        "by": lesson.by,
        "source": lesson.source,
        "todo_id": lesson.todo_id,
        "paths": list(lesson.paths),
        "created_at": lesson.created_at,
        "reason": lesson.reason,
    }


@request
class Remember:
    text: Text = argument("What later turns should know, in a sentence or two.")
    kind: LessonKind = option("Something learned, or something settled.", default="lesson")
    todo_id: Ref | None = option("The todo that it comes from.", default=None)
    paths: Globs = option("The files that it is about.", default=(), flag="--path")


@writes("remember", proposable=True)
def remember(draft: Draft, request: Remember) -> LessonResult:
    """Keep a lesson or a decision for later briefs.

    A person's come first in a brief, and an agent's are marked as its own.
    """
    if len(request.text) > memory.LONGEST_TEXT:
        hint = "Put the details in a file of the repository, and name that file."
        raise UsageError("invalid_value", f"A lesson has at most {memory.LONGEST_TEXT:,} characters.", hint)
    goal, todo_id = draft.goal_of_todo(request.todo_id)
    kept = memory.remember(draft, goal, request.text, kind=request.kind, todo_id=todo_id, paths=request.paths)
    return {"lesson": lesson_summary(kept)}


@request
class Retire:
    lesson_id: Ref = argument("The lesson, or a prefix of its id.", label="ID")
    reason: Text | None = option("Why it no longer holds.", default=None)


@writes("lesson retire", proposable=True)
def retire(draft: Draft, request: Retire) -> LessonResult:
    """Keep a lesson out of later briefs. Only an operator may retire a person's."""
    retired = memory.retire(draft, memory.find(draft, request.lesson_id), request.reason)
    return {"lesson": lesson_summary(retired)}


@request
class Filter(Listing):
    status: Annotated[Literal["active", "retired", "all"], WORD] = option("Which ones.", default="active")
    by: Line | None = option("Only those of `people`, of `agents`, or of one by name.", default=None)


class Lessons(Counted):
    lessons: list[LessonSummary]


@reads("lesson list")
def list_lessons(context: Context, request: Filter) -> Lessons:
    """List lessons and decisions: a person's first, and then the newest first."""
    stored = [lesson for goal in context.goals() for lesson in memory.lessons(context.state, goal.goal_id)]
    matching = [lesson for lesson in stored if _matches(lesson, request)]
    return {
        "lessons": [lesson_summary(lesson) for lesson in request.cut(matching)],
        **request.counted(len(matching)),
    }


def _matches(lesson: Lesson, request: Filter) -> bool:
    group = "agents"
    if lesson.is_a_persons:
        group = "people"
    return request.status in ("all", lesson.status) and request.by in (None, group, lesson.by)


@renders("remember", "lesson retire")
def render_lesson(result: Result) -> Iterator[str]:
    yield from _lines(result["lesson"])


@renders("lesson list")
def render_lessons(result: Result) -> Iterator[str]:
    if not result["lessons"]:
        yield "No lesson matches. To keep one: loopx remember TEXT"
    for lesson in result["lessons"]:
        yield from _lines(lesson)


def _lines(lesson: Result) -> Iterator[str]:
    author = lesson["by"] or "a person"
    if lesson["agent_id"]:
        author = f"agent {lesson['agent_id']}"
    facts = [f"{lesson['kind']} by {author}", *lesson["paths"]]
    if lesson["todo_id"]:
        facts.append(f"from {lesson['todo_id']}")
    if lesson["status"] == "retired":
        facts.append("retired")
    yield f"{paint(lesson['lesson_id'], 'bold')}  {', '.join(facts)}"
    yield from block(lesson["text"])
    if lesson["reason"]:
        yield from block(f"Retired because: {lesson['reason']}")
