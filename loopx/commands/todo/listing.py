"""`todo list`."""

import sys
from collections.abc import Iterator
from heapq import nsmallest
from typing import Annotated, Literal

from loopx.commands.todo_text import todo_row
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import Counted, Listing, option, reads, request
from loopx.kernel.requests import Capable
from loopx.kernel.summaries import TodoSummary, todo_summary
from loopx.model.goal import Goal
from loopx.model.todo import CLOSED, Role, Todo
from loopx.model.values import WORD, Line, Lines, Name, Priority
from loopx.text import Result, renders, table

Status = Annotated[Literal["open", "blocked", "deferred", "done", "cancelled", "all"], WORD]


@request
class Filter(Listing, Capable):
    status: Status | None = option("Only this status; unless given, all that is not closed.", default=None)
    ready: bool = option("Only what is runnable and unclaimed.", default=False)
    search: Line | None = option(
        "Words to find in the id, title, description, acceptance or notes.", default=None
    )
    labels: Lines = option("Only with this label.", default=(), flag="--label")
    priority: Priority | None = option("Only this priority.", default=None)
    role: Role | None = option("Only for agents, or only for people.", default=None)
    claimed_by: Name | None = option("Only this agent's claims.", default=None)
    parent: Name | None = option("Only this todo's children.", default=None)


class Todos(Counted):
    todos: list[TodoSummary]
    warnings: list[str]


@reads("todo list")
def list_todos(context: Context, request: Filter) -> Todos:
    """List todos, most urgent first."""
    from loopx.attention.health import unreadable_warnings  # loaded here to keep the writes quick

    goals = context.goals()
    parent_id = None
    if request.parent:
        parent_id = context.todo(request.parent).todo_id
    matched_count = 0

    def matching() -> Iterator[Todo]:
        nonlocal matched_count
        for goal in goals:
            for todo in _candidates(context, goal, request):
                if _matches(todo, request) and parent_id in (None, todo.parent):
                    matched_count += 1
                    yield todo

    # The matches are streamed, so that a search of the whole archive keeps only one page in memory.
    page = nsmallest(request.limit or sys.maxsize, matching(), key=lambda todo: (todo.closed, todo.order))
    return {
        "todos": [todo_summary(todo) for todo in page],
        **request.counted(matched_count),
        "warnings": unreadable_warnings(context),
    }


def _candidates(context: Context, goal: Goal, request: Filter) -> Iterator[Todo]:
    """The goal's todos that could match. The archive is read only if the status asks for it."""
    if request.ready:
        eligibility = Eligibility(context, goal, request.available_capabilities)
        for todo in context.state.todos(goal.goal_id):
            if not todo.claimed_by and not eligibility.hold(todo, context.actor.agent_id):
                yield todo
        return
    if request.status not in CLOSED:
        yield from context.state.todos(goal.goal_id)
    if request.status in (*CLOSED, "all"):
        yield from context.state.closed_todos(goal.goal_id)


def _matches(todo: Todo, request: Filter) -> bool:
    if request.search and not _has_words(todo, request.search):
        return False
    if request.labels and not set(request.labels).issubset(todo.labels):
        return False
    return (
        request.status in (None, "all", todo.status)
        and request.priority in (None, todo.priority)
        and request.role in (None, todo.role)
        and request.claimed_by in (None, todo.claimed_by)
    )


def _has_words(todo: Todo, search: str) -> bool:
    notes = [note["text"] for note in todo.notes]
    text = "\n".join([todo.todo_id, todo.title, todo.description or "", *todo.acceptance, *notes]).casefold()
    return all(word in text for word in search.casefold().split())


@renders("todo list")
def render_list(result: Result) -> Iterator[str]:
    todos = result["todos"]
    goal_ids = {todo["goal_id"] for todo in todos}
    if not todos:
        yield "No todo matches."
    elif len(goal_ids) == 1:
        yield from table(map(todo_row, todos))
    else:
        yield from table((todo["goal_id"], *todo_row(todo)) for todo in todos)
