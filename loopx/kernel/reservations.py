"""Reserving quota for a turn, and giving it back."""

from datetime import timedelta

from loopx.kernel import ledger, ownership
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.model import times
from loopx.model.goal import Goal
from loopx.model.reservation import Reservation
from loopx.model.run import Spend


def reserve(
    draft: Draft, goal: Goal, turn_id: str, todo_id: str | None, slots: int, usd: float, lasts: timedelta
) -> Reservation:
    reservation = Reservation(
        goal_id=goal.goal_id,
        turn_id=turn_id,
        agent_id=draft.agent(),
        clone=draft.actor.clone,
        todo_id=todo_id,
        slots=slots,
        usd=usd,
        created_at=draft.time,
        expires_at=times.stamp(draft.now + lasts),
    )
    return draft.add(reservation)


def release(draft: Draft, reservation: Reservation) -> bool:
    """End a turn's reservation and its lease. Returns whether the turn still had that lease."""
    draft.remove(reservation)
    lease = draft.state.leases(reservation.goal_id).get(reservation.todo_id or "")
    if lease is None or lease.released:
        return False
    if (lease.owner, lease.clone) != (reservation.agent_id, reservation.clone):
        return False
    ownership.end_lease(draft, lease)
    return True


def release_dead(draft: Draft, goal: Goal) -> None:
    """Clear up after turns that may never be written back. An expired reservation is charged.

    An agent takes one turn at a time in a clone, so its own reservation is that of a turn that crashed.
    """
    for reservation in draft.state.reservations(goal.goal_id):
        ours = ownership.is_own_turn(draft, reservation)
        if reservation.live(draft.lease_time) and not ours:
            continue
        if reservation.usd and not reservation.live(draft.time):
            _charge(draft, reservation)
        had_lease = release(draft, reservation)
        if had_lease and not ours:
            todo = draft.state.todo(goal.goal_id, str(reservation.todo_id))
            if todo and todo.claimed_by == reservation.agent_id:
                ownership.assign(draft, todo, None)
        draft.say(f"End {reservation.agent_id}'s unfinished turn", goal.goal_id)


def expire(draft: Draft, reservation: Reservation, usd: float) -> None:
    """End a reservation now, so that `release_dead` charges this much for it."""
    draft.update(reservation, usd=usd, expires_at=min(reservation.expires_at, draft.time))


def _charge(draft: Draft, reservation: Reservation) -> None:
    charge = ledger.charge_for(reservation)
    if draft.state.get(charge.path, Spend) is None:  # a merge may bring back a reservation that was charged
        draft.add(charge)


def planner(context: Context, goal: Goal) -> str | None:
    """The agent that is in a planning turn, if one is."""
    for reservation in context.state.reservations(goal.goal_id):
        if reservation.todo_id is None and reservation.live(context.lease_time):
            return reservation.agent_id
    return None
