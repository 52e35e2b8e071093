"""`todo add`: one todo from the request, or many from a file."""

from typing import Annotated, Any, Literal

from loopx.errors import UsageError
from loopx.kernel import todos
from loopx.kernel.draft import Draft
from loopx.kernel.operation import argument, given, option, request, runs
from loopx.kernel.summaries import TodoResult, todo_summary
from loopx.model.values import WORD, FilePath, Line
from loopx.session import Session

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
        raise UsageError(
            "invalid_usage", "Give a title or --from FILE, and not both.", 'Try: loopx todo add "Fix it"'
        )
    if request.from_format and not request.source:
        raise UsageError("invalid_usage", "--from-format needs --from FILE.", "Give both, or neither.")
    values = given(request, without=("source", "from_format"))
    if request.source:
        from loopx.importers.batch import add_batch

        return add_batch(session, request.source, request.from_format, values)

    def decide(draft: Draft) -> TodoResult:
        related = request.parent or next(iter(request.depends_on), None)
        goal_id = None
        if related:
            goal_id = draft.todo(related).goal_id
        goal = draft.goal(goal_id)
        return {"todo": todo_summary(todos.create(draft, goal, **values))}

    return session.transact(decide)
