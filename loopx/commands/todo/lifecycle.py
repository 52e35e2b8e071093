"""`todo block`, `defer`, `reopen`, `cancel`, `supersede` and `poll`."""

from collections.abc import Iterator

from loopx.commands.todo.common import Explained, render_todo, unchanged
from loopx.errors import UsageError
from loopx.kernel import lifecycle
from loopx.kernel.draft import Draft
from loopx.kernel.operation import option, request, writes
from loopx.kernel.requests import TodoRef
from loopx.kernel.summaries import TodoResult, TodoSummary, todo_summary
from loopx.model.values import Condition, Line, Name, Text
from loopx.text import Result, ago, renders


@writes("todo block", proposable=True)
def block(draft: Draft, request: Explained) -> TodoResult:
    """Stop a todo on an obstacle, until someone reopens it."""
    todo = lifecycle.block(draft, draft.todo(request.todo_id), request.reason)
    return {"todo": todo_summary(todo)}


@request
class Defer(Explained):
    resume_when: Condition | None = option("When to offer it for reopening.", default=None)


@writes("todo defer", proposable=True)
def defer(draft: Draft, request: Defer) -> TodoResult:
    """Put a todo aside, for now or until a condition holds."""
    todo = lifecycle.defer(draft, draft.todo(request.todo_id), request.reason, request.resume_when)
    return {"todo": todo_summary(todo)}


@writes("todo reopen", proposable=True)
def reopen(draft: Draft, request: Explained) -> TodoResult:
    """Open a blocked, deferred or closed todo again."""
    todo = draft.todo(request.todo_id)
    if todo.status == "open":
        return unchanged(todo, "open", request.reason)
    return {"todo": todo_summary(lifecycle.reopen(draft, todo, request.reason))}


@writes("todo cancel", proposable=True)
def cancel(draft: Draft, request: Explained) -> TodoResult:
    """Close a todo without doing it. What depends on it stays held."""
    todo = draft.todo(request.todo_id)
    if todo.status == "cancelled":
        return unchanged(todo, "cancelled", request.reason)
    result: TodoResult = {"todo": todo_summary(lifecycle.cancel(draft, todo, request.reason))}
    if todo.todo_id in draft.base.folder_stats(todo.goal_id)["parents"]:
        command = f"loopx todo list --parent {todo.todo_id}"
        result["warnings"] = [f"Its children were not cancelled with it. `{command}` lists them."]
    return result


@request
class Supersede(Explained):
    next: Line | None = option("The new todo's title; the old one's unless given.", default=None)
    description: Text | None = option("The new todo's description.", default=None)
    by: Name | None = option("Use this existing todo as the replacement.", default=None)


class Succeeded(TodoResult):
    successor: TodoSummary | None


@writes("todo supersede", proposable=True)
def supersede(draft: Draft, request: Supersede) -> Succeeded:
    """Replace a todo. The replacement takes over its claim, guards, gates and dependents."""
    if request.by and (request.next or request.description):
        message = "--by names an existing todo, and --next and --description are for a new one."
        raise UsageError("invalid_usage", message, "Drop one. `loopx todo update` changes an existing todo.")
    old, replacement = lifecycle.supersede(
        draft,
        draft.todo(request.todo_id),
        request.reason,
        existing_id=request.by,
        title=request.next,
        description=request.description,
    )
    return {"todo": todo_summary(old), "successor": todo_summary(replacement)}


renders("todo block", "todo defer", "todo reopen", "todo cancel", "todo supersede")(render_todo)


@request
class Poll(TodoRef):
    result_hash: Line = option("A digest of what the look found.")


class Polled(TodoResult):
    material_change: bool
    unchanged_polls: int
    next_due_at: str | None


@writes("todo poll")
def poll(draft: Draft, request: Poll) -> Polled:
    """Record a monitor's look, and when the next is due. It costs no quota."""
    monitor, changed = lifecycle.poll(draft, draft.todo(request.todo_id), request.result_hash)
    return {
        "todo": todo_summary(monitor),
        "material_change": changed,
        "unchanged_polls": monitor.unchanged_polls,
        "next_due_at": monitor.next_due_at,
    }


@renders("todo poll")
def render_polled(result: Result) -> Iterator[str]:
    yield from render_todo(result)
    finding = "No change"
    if result["material_change"]:
        finding = "It changed"
    yield f"{finding}; next look {ago(result['next_due_at'])}."
