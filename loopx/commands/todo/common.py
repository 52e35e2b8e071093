"""The request, result and text that several `todo` commands share."""

from collections.abc import Iterator

from loopx.commands.todo_text import todo_row
from loopx.kernel.operation import option, request
from loopx.kernel.requests import TodoRef
from loopx.kernel.summaries import TodoResult, todo_summary
from loopx.model.todo import Todo
from loopx.model.values import Text
from loopx.text import Result, table


@request
class Explained(TodoRef):
    reason: Text | None = option("Why.", default=None)


def unchanged(todo: Todo, condition: str, reason: str | None) -> TodoResult:
    """The result for a todo that was already in this condition, with a warning if a reason is lost."""
    result: TodoResult = {"todo": todo_summary(todo)}
    if reason and reason != todo.reason:
        result["warnings"] = [not_kept(todo, condition, "reason")]
    return result


def not_kept(todo: Todo, condition: str, what: str) -> str:
    """The warning that a repeated command had nowhere to store some text."""
    command = f"loopx todo update {todo.todo_id} --note TEXT"
    return f"It was already {condition}, so this {what} was not kept. To add it: {command}"


def render_todo(result: Result) -> Iterator[str]:
    """The result's todo, and its successor if it has one."""
    rows = [todo_row(result["todo"])]
    if result.get("successor"):
        rows.append(todo_row(result["successor"]))
    return table(rows)
