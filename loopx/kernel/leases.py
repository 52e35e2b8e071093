"""Leases: expiring locks on a todo and on the files that it writes. A lease always comes with the claim."""

from collections.abc import Collection
from typing import Any, NamedTuple

from loopx.errors import ConflictError, Refused, UsageError
from loopx.kernel import claims, ownership
from loopx.kernel.context import require_registered
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.model import scopes, times
from loopx.model.goal import Goal
from loopx.model.todo import LONGEST_LEASE, Lease, Todo
from loopx.model.values import listing


class Leased(NamedTuple):
    """A todo and its lease, after a change to either."""

    todo: Todo
    lease: Lease | None


def acquire(
    draft: Draft,
    todo: Todo,
    ttl: str,
    write_scopes: tuple[str, ...] = (),
    capabilities: Collection[str] = (),
    *,
    isolated: bool = False,
    goal: Goal | None = None,
) -> Leased:
    """Claim a todo for the acting agent, and lock its files for `ttl`.

    `isolated` work is in a clone of its own and is merged afterwards, so it locks no file.
    `goal` is as for `claims.take`.
    """
    # Taking the claim ends an expired lease, and that step must not use up a version.
    version = 1
    previous = ownership.lease_on(draft, todo)
    if previous:
        version = previous.version + 1
    todo = claims.take(draft, todo, capabilities, goal)

    locked = _files_to_lock(draft, todo, write_scopes)
    if isolated:
        locked = ()
    values: dict[str, Any] = {
        "owner": draft.agent(),
        "clone": draft.actor.clone,
        "version": version,
        "acquired_at": draft.time,
        "expires_at": _expiry(draft, ttl),
        "write_scopes": locked,
        "isolated": isolated,
        "released": False,
    }
    stored = ownership.lease_on(draft, todo)
    if stored:
        lease = draft.update(stored, **values)
    else:
        lease = draft.add(Lease(goal_id=todo.goal_id, todo_id=todo.todo_id, **values))
    _require_no_overlap(draft, lease)
    draft.say(f"Lease {todo.todo_id} to {lease.owner}: {todo.title}", todo.goal_id)
    return Leased(todo, lease)


def renew(draft: Draft, todo: Todo, ttl: str, expected_version: int | None = None) -> Leased:
    """Make the acting agent's lease last for `ttl` from now, even if it has expired."""
    draft.agent()  # refuses an operator, who has no lease to renew
    lease = _own_lease(draft, todo, expected_version)
    expiry = _expiry(draft, ttl)
    lease = draft.update(lease, expires_at=expiry, version=lease.version + 1, clone=draft.actor.clone)
    _require_no_overlap(draft, lease)
    draft.say(f"Renew the lease on {todo.todo_id}", todo.goal_id)
    return Leased(todo, lease)


def transfer(
    draft: Draft, todo: Todo, recipient: str, ttl: str, expected_version: int | None = None
) -> Leased:
    """Give the lease and the claim to another agent, who must be able to run the todo."""
    lease = _own_lease(draft, todo, expected_version)
    goal = draft.goal(todo.goal_id)
    require_registered(goal, recipient)
    expiry = _expiry(draft, ttl)
    lease = draft.update(lease, owner=recipient, clone=None, expires_at=expiry, version=lease.version + 1)
    todo = ownership.assign(draft, todo, recipient)
    hold = Eligibility(draft, goal, todo.required_capabilities).work_hold(todo, recipient)
    if hold:
        raise hold.error(todo)
    _require_no_overlap(draft, lease)
    draft.say(f"Transfer {todo.todo_id} to {recipient}: {todo.title}", todo.goal_id)
    return Leased(todo, lease)


def release(draft: Draft, todo: Todo, expected_version: int | None = None) -> Leased:
    """End the lease and its claim. With no lease to end, nothing changes."""
    lease = ownership.lease_on(draft, todo)
    if lease is None or lease.released:
        return Leased(todo, lease)
    lease = ownership.end_lease(draft, _own_lease(draft, todo, expected_version))
    todo = ownership.assign(draft, todo, None)
    draft.say(f"Release the lease on {todo.todo_id}", todo.goal_id)
    return Leased(todo, lease)


def _files_to_lock(draft: Draft, todo: Todo, asked: tuple[str, ...]) -> tuple[str, ...]:
    allowed = scopes.narrowed(draft.goal(todo.goal_id).write_scopes, todo.write_scopes)
    outside = scopes.outside(allowed, asked)
    if outside:
        message = f"{outside} reaches outside what {todo.todo_id} may write ({listing(allowed)})."
        raise Refused("write_scope", message, "Narrow --write-scope.")
    return scopes.narrowed(allowed, asked)


def _expiry(draft: Draft, ttl: str) -> str:
    duration = times.span(ttl)
    if duration > LONGEST_LEASE:
        hint = "Renew it as the work goes on."
        raise UsageError("invalid_value", "--ttl: a lease lasts at most 24h.", hint)
    return times.stamp(draft.now + duration)


def _own_lease(draft: Draft, todo: Todo, expected_version: int | None) -> Lease:
    """Return the todo's lease, or refuse if the actor may not change it."""
    lease = ownership.lease_on(draft, todo)
    ownership.require_owner(draft, todo)
    if lease is None or lease.released:
        hint = f"Take one: loopx task-lease acquire {todo.todo_id}"
        raise Refused("no_lease", f"{todo.todo_id} has no lease.", hint)
    if not draft.actor.operator and not ownership.is_ours(draft, lease):
        message = f"The lease on {todo.todo_id} was taken by {lease.owner}, or in another clone."
        raise ConflictError("todo_lease_conflict", message, "Acquire it, or take other work.")
    if expected_version not in (None, lease.version):
        message = f"The lease is at version {lease.version}, not {expected_version}."
        raise ConflictError("version_mismatch", message, f"See `loopx task-lease inspect {todo.todo_id}`.")
    return lease


def _require_no_overlap(draft: Draft, lease: Lease) -> None:
    """Refuse if someone else has locked any of the same files, in any goal of the repository."""
    for goal_id in draft.state.goal_ids():
        for other in draft.state.leases(goal_id).values():
            if other.owner == lease.owner and other.clone == lease.clone:
                continue
            if not (lease.locks_files and other.locks_files and other.live(draft.lease_time)):
                continue
            if scopes.overlap(lease.write_scopes, other.write_scopes):
                files = listing(other.write_scopes) or "the whole repository"
                raise ConflictError(
                    "write_scope_conflict",
                    f"{other.owner} has leased {files} for {other.todo_id} until {other.expires_at[:19]}Z.",
                    "Wait, or give each lease a --write-scope that the other does not reach.",
                )
