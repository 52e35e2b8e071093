"""`todo add` and `todo update`."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from loopx.commands.todo.common import render_todo
from loopx.commands.todo_text import todo_row
from loopx.errors import UsageError
from loopx.kernel import lists, todos
from loopx.kernel.draft import Draft
from loopx.kernel.operation import argument, given, option, request, runs, writes
from loopx.kernel.requests import TodoRef
from loopx.kernel.summaries import TodoResult, todo_summary
from loopx.model.values import WORD, FilePath, Line, Text
from loopx.session import Session
from loopx.text import Result, count, renders, table

FileFormat = Annotated[Literal["csv", "json", "markdown", "yaml"], WORD]


@request
class Add(todos.TodoFields):
    title: Line | None = argument("What is to be done, in a line.", default=None)
    source: FilePath | None = option(
        "Add many, in order, from a list, CSV, JSON or YAML; - is stdin.",
        default=None,
        flag="--from",
    )
    from_format: FileFormat | None = option("The file's format, if its extension does not say.", default=None)


@runs("todo add", "write", proposable=True)
def add(session: Session, request: Add) -> dict[str, Any]:
    """Add a todo, or many in one commit. With --from, the other options are defaults."""
    if bool(request.title) == bool(request.source):
        hint = 'Try: loopx todo add "Fix it"'
        raise UsageError("invalid_usage", "Give a title or --from FILE, and not both.", hint)
    if request.from_format and not request.source:
        raise UsageError("invalid_usage", "--from-format needs --from FILE.", "Give both, or neither.")
    values = given(request, without=("source", "from_format"))
    if request.source:
        # The importers are slow to load, and adding one todo must stay quick.
        from loopx.importers.batch import add_batch

        return add_batch(session, request.source, request.from_format, values)

    def add_one(draft: Draft) -> TodoResult:
        goal = draft.goal(_implied_goal_id(draft, request))
        todos.require_not_planning(draft, goal)
        todo = todos.create(draft, goal, **values)
        if goal.approve_plans:
            from loopx.kernel import additions  # it loads the rules of gates, which other adds do not need

            additions.hold(draft, goal, [todo])
        return {"todo": todo_summary(todo)}

    return session.transact(add_one)


def _implied_goal_id(draft: Draft, request: Add) -> str | None:
    """The goal of the new todo's parent or first dependency, if it has either."""
    if request.parent:
        return draft.todo(request.parent).goal_id
    if request.depends_on:
        return draft.todo(request.depends_on[0]).goal_id
    return None


@renders("todo add")
def render_added(result: Result) -> Iterator[str]:
    if "todos" in result:
        yield from table(map(todo_row, result["todos"]))
        yield f"Added {count(result['matched_count'], 'todo')}."
    else:
        yield from render_todo(result)


@request
class Update(lists.ListEdits, todos.TodoFields, TodoRef):
    title: Line | None = option("A new title.", default=None)
    note: Text | None = option("Append a note. Any registered agent may.", default=None)


class Updated(TodoResult, lists.Dropped):
    pass


@writes("todo update", proposable=True)
def update(draft: Draft, request: Update) -> Updated:
    """Change a todo, or append a note.

    Acceptance, labels, links, dependencies, exclusions, capabilities and decision scopes add to the todo's.
    Validators and write scopes replace its own, unless you give --add.
    """
    asked = given(request, without=("todo_id", "note", "add", "unset"))
    edited = todos.update(draft, draft.todo(request.todo_id), asked, request, request.note)
    return {"todo": todo_summary(edited.todo), **edited.dropped}


renders("todo update")(render_todo)
