"""`todo add`: one todo from the request, or many from a file."""

from typing import Any

from loopx.errors import UsageError
from loopx.kernel import todos
from loopx.kernel.cards import TodoResult, todo_card
from loopx.kernel.draft import Draft
from loopx.kernel.operation import argument, given, option, request, runs
from loopx.model.values import FilePath, Line
from loopx.session import Session


@request
class Add(todos.TodoFields):
    title: Line | None = argument("What is to be done, in a line.", default=None)
    source: FilePath | None = option(
        "Add many, in order, from JSON Lines or a Markdown checklist; - is stdin.",
        default=None,
        flag="--from",
    )


@runs("todo add", "write", proposable=True)
def add(session: Session, request: Add) -> dict[str, Any]:
    """Add a todo, or many in one commit. With --from, the other options are defaults."""
    if bool(request.title) == bool(request.source):
        raise UsageError(
            "invalid_usage", "Give a title or --from FILE, and not both.", 'Try: loopx todo add "Fix it"'
        )
    values = given(request, without=("source",))
    if request.source:
        from loopx.importers.batch import add_batch

        return add_batch(session, request.source, values)

    def decide(draft: Draft) -> TodoResult:
        related = request.parent or next(iter(request.depends_on), None)
        goal = draft.goal(draft.todo(related).goal_id if related else None)
        return {"todo": todo_card(todos.create(draft, goal, **values))}

    return session.transact(decide)
