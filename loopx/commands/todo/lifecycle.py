"""`todo block`, `defer`, `reopen`, `cancel`, `supersede` and `poll`."""

from collections.abc import Callable, Iterator
from typing import cast

from loopx.commands.todo.common import Explained, render_todo, unchanged
from loopx.errors import UsageError
from loopx.kernel import lifecycle, removals
from loopx.kernel.draft import Draft
from loopx.kernel.operation import option, request, runs, writes
from loopx.kernel.requests import TodoRef
from loopx.kernel.summaries import TodoResult, TodoSummary, todo_summary
from loopx.model.todo import Todo
from loopx.model.values import Condition, Line, Name, Text
from loopx.session import Session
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


@runs("todo reopen", "write", proposable=True)
def reopen(session: Session, request: Explained) -> TodoResult:
    """Open a blocked, deferred or closed todo again. An operator's reopening reverts its unmerged work."""

    def decide(draft: Draft) -> TodoResult:
        todo = draft.todo(request.todo_id)
        if todo.status == "open":
            return unchanged(todo, "open", request.reason)
        landed = _work_to_revert(session, draft, todo)
        reopened = removals.reopen(draft, todo, request.reason, landed)
        if todo.status == "blocked":
            _queue_held_work(draft, reopened)
        return {"todo": todo_summary(reopened)}

    return _write_and_revert(session, decide)


def _queue_held_work(draft: Draft, todo: Todo) -> None:
    """Work that only the block held is queued again now, or it would show as held until the next run."""
    submission = draft.state.open_submission(todo.goal_id, todo.todo_id)
    if submission is None or submission.status != "held" or submission.clone != draft.actor.clone:
        return
    if submission.gate_id or submission.red_base:
        return
    from loopx.kernel import submissions
    from loopx.kernel.eligibility import Eligibility

    if submissions.obstacle(Eligibility(draft, draft.goal(todo.goal_id)), submission) is None:
        subject = draft.subject
        submissions.requeue(draft, submission)
        draft.say(subject, todo.goal_id)


@runs("todo cancel", "write", proposable=True)
def cancel(session: Session, request: Explained) -> TodoResult:
    """Close a todo without doing it. Dependents stay held. An operator's cancelling reverts unmerged work."""

    def decide(draft: Draft) -> TodoResult:
        todo = draft.todo(request.todo_id)
        landed = _work_to_revert(session, draft, todo)
        if todo.status == "cancelled" and not landed:
            return unchanged(todo, "cancelled", request.reason)
        if draft.actor.operator:
            todo = removals.cancel(draft, todo, request.reason, landed)
        else:
            todo = lifecycle.cancel(draft, todo, request.reason)
        result: TodoResult = {"todo": todo_summary(todo)}
        if todo.todo_id in draft.base.folder_stats(todo.goal_id)["parents"]:
            command = f"loopx todo list --parent {todo.todo_id}"
            result["warnings"] = [f"Its children were not cancelled with it. `{command}` lists them."]
        return result

    return _write_and_revert(session, decide)


def _work_to_revert(session: Session, draft: Draft, todo: Todo) -> str | None:
    """The todo's landed and unmerged commit, if the actor may remove code."""
    if not draft.actor.operator or not (todo.commit or draft.state.submission(todo.goal_id, todo.todo_id)):
        return None
    from loopx.commands.work.reverting import landed_commit

    return landed_commit(session, draft, todo)


def _write_and_revert(session: Session, decide: Callable[[Draft], TodoResult]) -> TodoResult:
    """Commit the change, and then wait for the revert that it calls for, if any."""
    result = session.transact(decide)
    goal_id = result["todo"]["goal_id"]
    todo = session.context().state.todo(goal_id, result["todo"]["todo_id"])
    if todo and todo.awaits_revert and session.actor.operator and not session.call.dry_run:
        from loopx.commands.work.reverting import await_revert

        warning = await_revert(session, goal_id, todo.todo_id)
        notice = warning or f"Its work was taken off loopx-work/{goal_id}."
        result["warnings"] = [*result.get("warnings", ()), notice]
        result["revision"] = session.context().state.revision
    return cast(TodoResult, result)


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
