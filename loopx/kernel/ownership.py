"""Who may change a todo, and what goes with it when its owner lets go."""

from typing import Any

from loopx.errors import ConflictError, Refused
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.model.goal import Goal
from loopx.model.todo import Lease, Note, Todo


def lease_on(context: Context, todo: Todo) -> Lease | None:
    return context.state.get(f"goals/{todo.goal_id}/leases/{todo.todo_id}.yaml", Lease)


def is_ours(context: Context, lease: Lease) -> bool:
    return lease.owner == context.actor.agent_id and lease.clone in (None, context.actor.clone)


def require_no_rival_lease(context: Context, todo: Todo) -> None:
    lease = lease_on(context, todo)
    if lease and lease.live(context.lease_time) and not is_ours(context, lease):
        where = " in another clone" if lease.owner == context.actor.agent_id else ""
        message = f"{todo.todo_id} is leased to {lease.owner}{where} until {lease.expires_at[:19]}Z."
        raise ConflictError("todo_lease_conflict", message, "Take other work: loopx todo claim --next")


def require_owner(context: Context, todo: Todo) -> None:
    """An operator may change any todo; an agent, its own and unclaimed ones. Anyone may propose."""
    if context.actor.operator or context.proposing:
        return
    require_no_rival_lease(context, todo)
    if todo.claimed_by not in (None, context.actor.agent_id):
        if context.actor.agent_id is None:
            context.actor.require_operator(f"change {todo.claimed_by}'s todo without naming that agent")
        raise ConflictError(
            "claimed",
            f"{todo.todo_id} is claimed by {todo.claimed_by}.",
            "Take other work, or leave word with `loopx todo update ID --note TEXT`.",
        )


def require_not_closed(todo: Todo) -> None:
    if todo.closed:
        hint = f"Reopen it first: loopx todo reopen {todo.todo_id}"
        raise Refused("todo_closed", f"{todo.todo_id} is already {todo.status}.", hint)


def assign(draft: Draft, todo: Todo, agent: str | None) -> Todo:
    """Move the claim. A lease never outlasts its owner's claim."""
    if agent == todo.claimed_by:
        return todo
    if (lease := lease_on(draft, todo)) and lease.owner != agent:
        end_lease(draft, lease)
    return draft.update(todo, claimed_by=agent, claimed_at=agent and draft.time)


def hand_on(draft: Draft, claimer: str | None, heir: Todo) -> Todo:
    """Give a superseded todo's claim to its replacement, unless that has an owner who may do it."""
    if heir.closed or (heir.claimed_by and heir.claimed_by not in heir.excluded_agents):
        return heir
    return assign(draft, heir, None if claimer in heir.excluded_agents else claimer)


def add_note(draft: Draft, todo: Todo, text: str) -> Todo:
    return draft.update(todo, notes=(*todo.notes, Note(text=text, by=draft.actor.name, at=draft.time)))


def turn_refusal(context: Context, lease: Lease) -> Refused | None:
    """The driver ends a turn's lease, closes its todo and spends its slot. The turn's host does not."""
    if (
        context.actor.host == "LOOPX_TURN"
        and lease.turn_key
        and not lease.released
        and is_ours(context, lease)
    ):
        message = f"The turn driver validates, records and spends this turn on {lease.todo_id}."
        return Refused("turn_in_progress", message, "End the turn with your JSON result.")
    return None


def end_lease(draft: Draft, lease: Lease) -> Lease:
    if lease.released:
        return lease
    if refusal := turn_refusal(draft, lease):
        raise refusal
    return draft.update(lease, released=True, version=lease.version + 1, reserved_slots=0, reserved_usd=0.0)


def close(draft: Draft, todo: Todo, status: str, **values: Any) -> Todo:
    """Move a todo to the archive. It keeps its claimer, as a record of who did it."""
    if lease := lease_on(draft, todo):
        if refusal := turn_refusal(draft, lease):
            raise refusal
        draft.remove(lease)
    values.setdefault("closes_with_children", None)
    return draft.update(todo, status=status, closed_at=draft.tick(), awaiting_validation=False, **values)


def validators(goal: Goal, todo: Todo) -> tuple[str, ...]:
    """What must exit 0 before the todo is done: the goal's, those for its kind, then its own."""
    if todo.role == "user":
        return todo.validators
    for_kind = (each["command"] for each in goal.kind_validators if each["action_kind"] == todo.action_kind)
    return tuple(dict.fromkeys((*goal.validators, *for_kind, *todo.validators)))
