"""`todo claim` and `todo release`."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx.commands.todo.common import Explained, render_todo, unchanged
from loopx.errors import UsageError
from loopx.kernel import claims, parents
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import argument, option, request, writes
from loopx.kernel.requests import Capable
from loopx.kernel.summaries import TodoResult, TodoSummary, todo_summary
from loopx.kernel.verdict import verdict
from loopx.model.values import Ref
from loopx.text import Result, renders


@request
class Claim(Capable):
    todo_id: Ref | None = argument("The todo, or a prefix of its id.", default=None, label="ID")
    next: bool = option("Take what should-run would offer: your own claim first.", default=False)


class Claimed(TypedDict):
    todo: TodoSummary | None
    reason: str | None  # why there was nothing to claim


@writes("todo claim", one_winner=True)
def claim(draft: Draft, request: Claim) -> Claimed:
    """Take a todo, or the next runnable one."""
    if request.next == bool(request.todo_id):
        message = "Give a todo's id or --next, and not both."
        raise UsageError("invalid_usage", message, "See `loopx todo list`.")
    agent = draft.agent()
    capabilities = request.available_capabilities
    if request.todo_id:
        todo = draft.todo(request.todo_id)
    else:
        goal = draft.goal()
        parents.catch_up(draft, goal.goal_id)
        offer = verdict(Eligibility(draft, goal, capabilities), agent)
        if offer.selected is None:
            return {"todo": None, "reason": offer.reason}
        todo = offer.selected
    return {"todo": todo_summary(claims.take(draft, todo, capabilities)), "reason": None}


@renders("todo claim")
def render_claimed(result: Result) -> Iterator[str]:
    if result["todo"] is None:
        yield f"Nothing to claim: {result['reason']}."
    else:
        yield from render_todo(result)


@writes("todo release", one_winner=True)
def release(draft: Draft, request: Explained) -> TodoResult:
    """Give up a claim. A stale one may be released by any agent."""
    todo = draft.todo(request.todo_id)
    released = claims.release(draft, todo, request.reason)
    if not todo.claimed_by:
        return unchanged(todo, "unclaimed", request.reason)
    return {"todo": todo_summary(released)}


renders("todo release")(render_todo)
