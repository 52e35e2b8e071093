"""Completing a todo. These rules say which validators must pass; the caller runs them."""

from collections.abc import Collection
from typing import NamedTuple

from loopx.errors import ConflictError, Refused
from loopx.kernel import additions, ownership, todos
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import HINTS, Eligibility, Hold
from loopx.model.goal import Goal
from loopx.model.todo import CheckoutWork, Todo


class Successor(NamedTuple):
    """A todo to add in the same commit as a completion."""

    title: str
    claimed_by: str | None = None
    excluded_agents: tuple[str, ...] = ()
    action_kind: str | None = None


class Report(NamedTuple):
    """What the one who completes a todo says about it."""

    evidence: str | None = None
    successor: Successor | None = None
    no_follow_up: bool = False


class Completion(NamedTuple):
    """The outcome of completing a todo. It is still open if it waits for validators or children."""

    todo: Todo
    successor: Todo | None = None
    validated_by: tuple[str, ...] = ()
    children_hold: Hold | None = None


def require_completable(context: Context, todo: Todo, after_turn: bool = False) -> tuple[str, ...]:
    """Refuse unless the actor may complete the todo. Return the validators that must pass first.

    A pause or an exhausted quota is no obstacle: they stop new work, and this work is finished.
    """
    goal = context.goal(todo.goal_id)
    ownership.require_owner(context, todo)
    if todo.status == "done":
        return ()
    ownership.require_not_closed(todo)
    lease = ownership.lease_on(context, todo)
    if lease:
        ownership.require_outside_turn(context, lease)
    if not context.actor.operator:
        _require_agent_may_complete(context, goal, todo)

    # A turn's work is paid for, so it is recorded, and the todo then waits for its children.
    hold = _children_hold(context, todo)
    if hold and not after_turn:
        raise Refused("children", f"Cannot complete {todo.todo_id}: {hold.reason}.", HINTS["children"])
    return ownership.validators(goal, todo)


def require_ownership(context: Context, todo: Todo) -> None:
    """Refuse a turn's work if its todo was closed, released or taken by another meanwhile."""
    ownership.require_not_closed(todo)
    ownership.require_owner(context, todo)
    if todo.claimed_by != context.actor.agent_id:
        message = f"{context.actor.name} has no claim on {todo.todo_id}."
        raise Refused("not_claimed", message, f"Claim it first: loopx todo claim {todo.todo_id}")


def _require_agent_may_complete(context: Context, goal: Goal, todo: Todo) -> None:
    agent = context.actor.agent_id
    if agent is None or todo.role == "user":
        context.actor.require_operator("complete a todo that is not the caller's own claim")
    if todo.claimed_by != agent:
        hint = f"Claim it first: loopx todo claim {todo.todo_id}"
        raise Refused("not_claimed", f"{agent} has no claim on {todo.todo_id}.", hint)

    eligibility = Eligibility(context, goal, todo.required_capabilities)
    goal_hold = eligibility.goal_hold
    if goal_hold and goal_hold.code == "blocked_health":
        raise goal_hold.error(todo)
    hold = eligibility.gate_hold(todo, agent) or eligibility.work_hold(todo, agent)
    # The first three only keep work from starting. Children are checked for every actor, by the caller.
    if hold and hold.code not in ("monitor", "lease_overlap", "submitted", "children"):
        raise hold.error(todo)


def _children_hold(context: Context, todo: Todo) -> Hold | None:
    if todo.todo_id not in context.state.folder_stats(todo.goal_id)["parents"]:
        return None
    return Eligibility(context, context.goal(todo.goal_id)).children_hold(todo)


def complete(
    draft: Draft,
    todo: Todo,
    report: Report,
    passed: Collection[str],
    commit: str | None = None,
    *,
    after_turn: bool = False,
    checkout: CheckoutWork | None = None,
) -> Completion:
    """Mark a todo done. Repeating a completion changes nothing.

    `passed` are the validators that the caller just saw exit 0, and `commit` holds the work.
    """
    required = require_completable(draft, todo, after_turn)
    if todo.status == "done":
        draft.say(f"Complete {todo.todo_id}: {todo.title}", todo.goal_id)
        return Completion(todo, _earlier_successor(draft, todo, report))
    if not set(required).issubset(passed):
        message = f"The validators of {todo.todo_id} changed while they ran."
        raise ConflictError("validators_changed", message, "Run the same command again.")

    hold = _children_hold(draft, todo)
    if hold:
        # Its own work is finished, so once the children are too, it needs only its validators.
        todo = _leave_for_validation(draft, todo, report, checkout)
        todo = ownership.assign(draft, todo, None)
        draft.say(f"Await the children of {todo.todo_id}: {todo.title}", todo.goal_id)
        return Completion(todo, children_hold=hold)

    successor = None
    successor_ids = todo.successors
    if report.successor:
        successor = todos.create(
            draft,
            draft.goal(todo.goal_id),
            **report.successor._asdict(),
            priority=todo.priority,
            links=(f"follows:{todo.todo_id}",),
        )
        additions.hold(draft, draft.goal(todo.goal_id), [successor])
        successor_ids = (*successor_ids, successor.todo_id)
    todo = ownership.close(
        draft,
        todo,
        "done",
        reason=None,
        evidence=report.evidence or todo.evidence,
        commit=commit,
        unwanted=False,
        removed_by=None,
        checkout=checkout,
        no_follow_up=report.no_follow_up,
        successors=successor_ids,
    )
    draft.say(f"Complete {todo.todo_id}: {todo.title}", todo.goal_id)
    return Completion(todo, successor, required)


def complete_without_running(
    draft: Draft, todo: Todo, report: Report, checkout: CheckoutWork | None = None
) -> Completion:
    """Complete for a caller that may run no command. A todo with validators stays open, with the report."""
    if not require_completable(draft, todo):
        return complete(draft, todo, report, passed=(), checkout=checkout)
    todo = _leave_for_validation(draft, todo, report, checkout)
    draft.say(f"Await validation of {todo.todo_id}: {todo.title}", todo.goal_id)
    return Completion(todo)


def _earlier_successor(draft: Draft, done: Todo, report: Report) -> Todo | None:
    """Find the successor that a repeated completion asks for, among those that the first one added."""
    if report.successor is None:
        return None
    for successor_id in done.successors:
        successor = draft.state.todo(done.goal_id, successor_id)
        if successor and successor.title == report.successor.title:
            return successor
    hint = "Add the successor with `loopx todo add`."
    raise Refused("todo_closed", f"{done.todo_id} was already done, with no such successor.", hint)


def _leave_for_validation(draft: Draft, todo: Todo, report: Report, checkout: CheckoutWork | None) -> Todo:
    """Keep the report on a todo that cannot close yet, for whoever closes it."""
    todo = draft.update(
        todo, awaiting_validation=True, evidence=report.evidence or todo.evidence, checkout=checkout
    )
    if report.no_follow_up:
        return ownership.add_note(draft, todo, "Once validated, complete it with --no-follow-up.")
    successor = report.successor
    if successor is None:
        return todo
    lines = [f"Once validated, follow with: {successor.title}"]
    if successor.claimed_by:
        lines.append(f"Claimed by: {successor.claimed_by}")
    if successor.excluded_agents:
        lines.append(f"Excluded agents: {', '.join(successor.excluded_agents)}")
    if successor.action_kind:
        lines.append(f"Action kind: {successor.action_kind}")
    return ownership.add_note(draft, todo, "\n".join(lines))
