"""Who may change a todo, and the small changes that keep its claim and its lease in step."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from loopx.errors import ConflictError, Refused
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.model import layout, scopes
from loopx.model.goal import Goal
from loopx.model.todo import Lease, Note, Todo

if TYPE_CHECKING:
    from loopx.model.reservation import Reservation


def lease_on(context: Context, todo: Todo) -> Lease | None:
    """Return the todo's lease, even if it has expired or was released."""
    return context.state.get(layout.lease_path(todo.goal_id, todo.todo_id), Lease)


def is_ours(context: Context, lease: Lease) -> bool:
    """Whether the acting agent owns the lease in this clone. A transferred lease has no clone yet."""
    return lease.owner == context.actor.agent_id and lease.clone in (None, context.actor.clone)


def require_no_rival_lease(context: Context, todo: Todo) -> None:
    """Refuse if another agent, or the same agent in another clone, has a live lease on the todo."""
    lease = lease_on(context, todo)
    if lease is None or not lease.live(context.lease_time) or is_ours(context, lease):
        return
    holder = lease.owner
    if lease.owner == context.actor.agent_id:
        holder += " in another clone"
    message = f"{todo.todo_id} is leased to {holder} until {lease.expires_at[:19]}Z."
    raise ConflictError("todo_lease_conflict", message, "Take other work: loopx todo claim --next")


def require_owner(context: Context, todo: Todo) -> None:
    """Refuse unless the actor may change the todo.

    An operator may change any todo, and an agent its own and unclaimed ones. Anyone may propose a change.
    """
    if context.actor.operator or context.proposing:
        return
    require_no_rival_lease(context, todo)
    if todo.claimed_by in (None, context.actor.agent_id):
        return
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
    """Give the claim to an agent, or with None to nobody. Any other agent's lease ends."""
    if agent == todo.claimed_by:
        return todo
    lease = lease_on(draft, todo)
    if lease and lease.owner != agent:
        end_lease(draft, lease)
    if agent is None:
        return draft.update(todo, claimed_by=None, claimed_at=None)
    return draft.update(todo, claimed_by=agent, claimed_at=draft.time)


def hand_on(draft: Draft, claimer: str | None, replacement: Todo) -> Todo:
    """Move a superseded todo's claim to its replacement, unless that has a claimer who may do it."""
    if replacement.closed:
        return replacement
    if replacement.claimed_by and replacement.claimed_by not in replacement.excluded_agents:
        return replacement
    if claimer in replacement.excluded_agents:
        return assign(draft, replacement, None)
    return assign(draft, replacement, claimer)


def add_note(draft: Draft, todo: Todo, text: str, outsider: str | None = None) -> Todo:
    """Add the actor's note, or one that quotes an outsider, such as the author of a comment on a forge."""
    note = Note(text=text, by=outsider or draft.actor.name, at=draft.time)
    if outsider:
        note["source"] = "outside"
    elif not draft.actor.operator:
        note["source"] = "agent"
    return draft.update(todo, notes=todo.notes_with(note))


def is_own_turn(context: Context, reservation: "Reservation") -> bool:
    """Whether the acting agent made the reservation in this clone."""
    return reservation.agent_id == context.actor.agent_id and reservation.clone == context.actor.clone


def turn_refusal(context: Context, goal_id: str, todo_id: str | None = None) -> Refused | None:
    """Return an error if the actor is the host of a running turn, or of one on this todo if one is given.

    Ending the lease, closing the todo and spending the slot are left to the turn's driver.
    """
    if context.actor.host != "LOOPX_TURN":
        return None
    for reservation in context.state.reservations(goal_id):
        if is_own_turn(context, reservation) and todo_id in (None, reservation.todo_id):
            about = reservation.todo_id or "planning"
            message = f"The turn driver validates, records and spends this turn on {about}."
            return Refused("turn_in_progress", message, "End the turn with your JSON result.")
    return None


def require_outside_turn(context: Context, lease: Lease) -> None:
    """Raise the `turn_refusal` for the lease's todo, if there is one."""
    refusal = turn_refusal(context, lease.goal_id, lease.todo_id)
    if refusal:
        raise refusal


def end_lease(draft: Draft, lease: Lease) -> Lease:
    """Mark a lease released. The record stays, so that its versions never repeat."""
    if lease.released:
        return lease
    require_outside_turn(draft, lease)
    return draft.update(lease, released=True, version=lease.version + 1)


def end_lease_on(draft: Draft, todo: Todo) -> None:
    """End the todo's lease, if it has one, and leave its claim."""
    lease = lease_on(draft, todo)
    if lease:
        end_lease(draft, lease)


def close(draft: Draft, todo: Todo, status: str, **values: Any) -> Todo:
    """Archive a todo and delete its lease. The claim stays, as a record of who did the work."""
    lease = lease_on(draft, todo)
    if lease:
        require_outside_turn(draft, lease)
        draft.remove(lease)
    values.setdefault("closes_with_children", None)
    return draft.update(todo, status=status, closed_at=draft.tick(), awaiting_validation=False, **values)


def validators(goal: Goal, todo: Todo, changed_paths: Collection[str] = ()) -> tuple[str, ...]:
    """The commands that must exit 0 before the todo is done.

    They are the goal's, those for its kind and for the files that its work changes, and then its own.
    """
    if todo.role == "user":
        return todo.validators
    commands = list(goal.validators)
    for validator in goal.kind_validators:
        if validator["action_kind"] == todo.action_kind:
            commands.append(validator["command"])
    for check in goal.path_validators:
        if any(scopes.contains([check["glob"]], path) for path in changed_paths):
            commands.append(check["command"])
    commands.extend(todo.validators)
    return tuple(dict.fromkeys(commands))
