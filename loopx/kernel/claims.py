"""Taking and letting go of todos."""

from collections.abc import Collection
from dataclasses import replace

from typing_extensions import TypedDict

from loopx.errors import ConflictError, UsageError
from loopx.kernel import ownership, parents
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility, is_stale
from loopx.kernel.operation import argument, option, request, writes
from loopx.kernel.requests import Capable, TodoRef
from loopx.kernel.summaries import TodoResult, TodoSummary, todo_summary
from loopx.kernel.verdict import verdict
from loopx.model.todo import Todo
from loopx.model.values import Ref, Text


@request
class Claim(Capable):
    todo_id: Ref | None = argument("The todo, or a prefix of its id.", default=None, label="ID")
    next: bool = option("Take what should-run would offer: your own claim first.", default=False)


class Claimed(TypedDict):
    todo: TodoSummary | None
    reason: str | None


@writes("todo claim", one_winner=True)
def claim(draft: Draft, request: Claim) -> Claimed:
    """Take a todo, or the next runnable one."""
    if request.next == bool(request.todo_id):
        raise UsageError(
            "invalid_usage", "Give a todo's id or --next, and not both.", "See `loopx todo list`."
        )
    agent = draft.agent()
    if request.todo_id:
        todo = draft.todo(request.todo_id)
    else:
        parents.catch_up(draft, draft.goal().goal_id)
        answer = verdict(Eligibility(draft, draft.goal(), request.available_capabilities), agent)
        if answer.selected is None:
            return {"todo": None, "reason": answer.reason}
        todo = answer.selected
    return {"todo": todo_summary(take(draft, todo, request.available_capabilities)), "reason": None}


def take(draft: Draft, todo: Todo, capabilities: Collection[str] = ()) -> Todo:
    """Claim for the acting agent. A peer's claim gives way only if its lease has run out."""
    agent = draft.agent()
    if todo.status == "done" and todo.claimed_by not in (None, agent):
        raise ConflictError("claimed", f"{todo.todo_id} was done by {todo.claimed_by}.", "Take other work.")
    ownership.require_no_rival_lease(draft, todo)
    lease = ownership.lease_on(draft, todo)
    lapsed = lease is not None and not lease.released and lease.owner == todo.claimed_by
    facts = Eligibility(draft, draft.goal(todo.goal_id), capabilities)
    wanted = todo
    if lapsed or todo.claimed_by is None:
        wanted = replace(todo, claimed_by=agent)  # which is also how an optional todo is asked for
    hold = facts.hold(wanted, agent)
    if hold:
        raise hold.error(todo)
    draft.say(f"Claim {todo.todo_id}: {todo.title}", todo.goal_id)
    return ownership.assign(draft, todo, agent)


@request
class Explained(TodoRef):
    reason: Text | None = option("Why.", default=None)


@writes("todo release", one_winner=True)
def release(draft: Draft, request: Explained) -> TodoResult:
    """Give up a claim. A stale one may be released by any agent."""
    todo = draft.todo(request.todo_id)
    ownership.require_not_closed(todo)
    if not is_stale(draft, draft.goal(todo.goal_id), todo, ownership.lease_on(draft, todo)):
        ownership.require_owner(draft, todo)
    if not todo.claimed_by:
        return already(todo, "unclaimed", request.reason)
    draft.say(f"Release {todo.todo_id} from {todo.claimed_by}: {todo.title}", todo.goal_id)
    todo = ownership.assign(draft, todo, None)
    if request.reason:
        todo = ownership.add_note(draft, todo, f"Released: {request.reason}")
    return {"todo": todo_summary(todo)}


def already(todo: Todo, condition: str, reason: str | None) -> TodoResult:
    """The reply to a write that finds nothing to change, and so has nowhere to keep a new reason."""
    result: TodoResult = {"todo": todo_summary(todo)}
    if reason and reason != todo.reason:
        how = f"loopx todo update {todo.todo_id} --note TEXT"
        result["warnings"] = [f"It was already {condition}, so this reason was not kept. To add it: {how}"]
    return result
