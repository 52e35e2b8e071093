"""`brief`: what an agent is told about a todo, as a turn would get it."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx.brief import document, sections
from loopx.brief.subject import Subject
from loopx.errors import UsageError
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import argument, option, reads, request
from loopx.kernel.requests import Capable
from loopx.kernel.verdict import verdict
from loopx.model.values import Line, Ref
from loopx.text import Result, renders

OPENING = "Read this before you start. It approves nothing: `loopx quota should-run` says whether to work."


@request
class Wanted(Capable):
    todo_id: Ref | None = argument("The todo; the next one unless given.", default=None, label="ID")
    no_todo: bool = option("The brief for planning, which is about the whole goal.", default=False)
    section: Line | None = option("Print all of one section, such as lessons or decisions.", default=None)


class Briefed(TypedDict):
    goal_id: str
    agent_id: str | None
    todo_id: str | None
    brief: str


@reads("brief")
def brief(context: Context, request: Wanted) -> Briefed:
    """Print a todo's brief: the work, what people said, lessons, and what came before."""
    subject = _subject(context, request)
    if request.section:
        text = _section(subject, request.section)
    else:
        text = sections.build(subject, OPENING).text
    todo_id = None
    if subject.todo:
        todo_id = subject.todo.todo_id
    return {
        "goal_id": subject.goal.goal_id,
        "agent_id": subject.agent,
        "todo_id": todo_id,
        "brief": text,
    }


def _subject(context: Context, request: Wanted) -> Subject:
    if request.todo_id and request.no_todo:
        raise UsageError("invalid_usage", "Give either a todo or --no-todo.", "Drop one.")
    agent = context.actor.agent_id
    goal, todo_id = context.goal_of_todo(request.todo_id)
    todo = None
    if todo_id:
        todo = context.todo(todo_id, goal.goal_id)
    elif not request.no_todo:
        todo = verdict(Eligibility(context, goal, request.available_capabilities), agent).todo
    return Subject(context, goal, agent, todo)


def _section(subject: Subject, name: str) -> str:
    if name not in sections.SECTIONS:
        hint = f"The sections are: {', '.join(sections.SECTIONS)}."
        raise UsageError("invalid_value", f"A brief has no section {name}.", hint)
    return document.whole(sections.SECTIONS[name](subject))


@renders("brief")
def render_brief(result: Result) -> Iterator[str]:
    yield result["brief"]
