"""Claiming and releasing todos. A claim says who works on a todo, and does not expire."""

from collections.abc import Collection
from dataclasses import replace

from loopx.errors import ConflictError
from loopx.kernel import ownership
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility, is_stale
from loopx.model.goal import Goal
from loopx.model.todo import Todo


def take(draft: Draft, todo: Todo, capabilities: Collection[str] = (), goal: Goal | None = None) -> Todo:
    """Claim a runnable todo for the acting agent. Another's claim gives way only if its lease has expired.

    `goal` is given if a run's flags override its stored settings.
    """
    agent = draft.agent()
    if todo.status == "done" and todo.claimed_by not in (None, agent):
        raise ConflictError("claimed", f"{todo.todo_id} was done by {todo.claimed_by}.", "Take other work.")
    ownership.require_no_rival_lease(draft, todo)

    lease = ownership.lease_on(draft, todo)
    # A rival's live lease was refused above, so one that is left has expired.
    claim_has_lease = lease is not None and not lease.released and lease.owner == todo.claimed_by
    candidate = todo
    if claim_has_lease or todo.claimed_by is None:
        # It is checked as if claimed, since an optional todo is runnable only then.
        candidate = replace(todo, claimed_by=agent, claimed_at=draft.time)
    hold = Eligibility(draft, goal or draft.goal(todo.goal_id), capabilities).hold(candidate, agent)
    if hold:
        raise hold.error(todo)
    draft.say(f"Claim {todo.todo_id}: {todo.title}", todo.goal_id)
    return ownership.assign(draft, todo, agent)


def release(draft: Draft, todo: Todo, reason: str | None = None) -> Todo:
    """End the claim on a todo, if it has one. Any agent may end a stale claim."""
    ownership.require_not_closed(todo)
    if not is_stale(draft, draft.goal(todo.goal_id), todo, ownership.lease_on(draft, todo)):
        ownership.require_owner(draft, todo)
    if not todo.claimed_by:
        return todo
    draft.say(f"Release {todo.todo_id} from {todo.claimed_by}: {todo.title}", todo.goal_id)
    todo = ownership.assign(draft, todo, None)
    if reason:
        todo = ownership.add_note(draft, todo, f"Released: {reason}")
    return todo
