"""Leases: hard, expiring locks on a todo and on the files that it writes."""

from typing import Any

from typing_extensions import TypedDict

from loopx.errors import ConflictError, Refused, UsageError
from loopx.kernel import claims, ownership
from loopx.kernel.context import Context, require_registered
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import option, reads, request, writes
from loopx.kernel.requests import Capable, TodoRef
from loopx.kernel.summaries import LeaseSummary, TodoSummary, lease_summary, todo_summary
from loopx.model import scopes, times
from loopx.model.todo import LONGEST_LEASE, Lease, Todo
from loopx.model.values import Count, Duration, Globs, Name, listing


class LeaseResult(TypedDict):
    lease: LeaseSummary | None
    todo: TodoSummary


@request
class Held(TodoRef):
    expected_version: Count | None = option("Refuse unless the lease is at this version.", default=None)


@request
class Timed:
    ttl: Duration = option("How long it lasts; at most 24h.", default="45m")


@request
class Acquire(TodoRef, Timed, Capable):
    write_scopes: Globs = option(
        "Files to lock; else the todo's scope, the goal's, or everything.", default=(), flag="--write-scope"
    )


@request
class Renew(Held, Timed):
    pass


@request
class Transfer(Renew):
    to: Name = option("The agent that takes over.")


@writes("task-lease acquire", one_winner=True)
def acquire(draft: Draft, request: Acquire) -> LeaseResult:
    """Claim a todo and lock its files. An expired lease can be taken, with its claim."""
    return grant(draft, request)


def grant(draft: Draft, request: Acquire, *, isolated: bool = False, **reservation: Any) -> LeaseResult:
    """Acquire. A turn passes what it reserves, and whether it has a worktree to itself."""
    todo = draft.todo(request.todo_id)
    before = ownership.lease_on(draft, todo)  # taking the claim ends it, which is no version of its own
    todo = claims.take(draft, todo, request.available_capabilities)
    limit = scopes.narrowed(draft.goal(todo.goal_id).write_scopes, todo.write_scopes)
    outside = scopes.outside(limit, request.write_scopes)
    if outside:
        message = f"{outside} reaches outside what {todo.todo_id} may write ({listing(limit)})."
        raise Refused("write_scope", message, "Narrow --write-scope.")
    locked = scopes.narrowed(limit, request.write_scopes)
    if isolated and not scopes.included((*todo.write_scopes, *request.write_scopes)):
        locked = ()  # work in a worktree of its own locks only the files that it names
    old = ownership.lease_on(draft, todo)
    values: dict[str, Any] = {
        "owner": draft.agent(),
        "clone": draft.actor.clone,
        "version": before.version + 1 if before else 1,
        "acquired_at": draft.time,
        "expires_at": _expiry(draft, request.ttl),
        "write_scopes": locked,
        "isolated": isolated,
        "released": False,
        "reserved_slots": 0,
        "reserved_usd": 0.0,
        "turn_key": None,
        **reservation,
    }
    if old:
        lease = draft.update(old, **values)
    else:
        lease = draft.add(Lease(goal_id=todo.goal_id, todo_id=todo.todo_id, **values))
    _require_no_overlap(draft, lease)
    draft.say(f"Lease {todo.todo_id} to {lease.owner}: {todo.title}", todo.goal_id)
    return _result(draft, lease, todo)


@writes("task-lease renew", one_winner=True)
def renew(draft: Draft, request: Renew) -> LeaseResult:
    """Extend your lease. One that ran out can be renewed while nobody has taken its place."""
    draft.agent()
    todo, lease = _held(draft, request)
    expiry = _expiry(draft, request.ttl)
    lease = draft.update(lease, expires_at=expiry, version=lease.version + 1, clone=draft.actor.clone)
    _require_no_overlap(draft, lease)
    draft.say(f"Renew the lease on {todo.todo_id}", todo.goal_id)
    return _result(draft, lease, todo)


@writes("task-lease transfer", one_winner=True)
def transfer(draft: Draft, request: Transfer) -> LeaseResult:
    """Hand a lease, and its claim, to another agent."""
    todo, lease = _held(draft, request)
    goal = draft.goal(todo.goal_id)
    require_registered(goal, request.to)
    expiry = _expiry(draft, request.ttl)
    lease = draft.update(lease, owner=request.to, clone=None, expires_at=expiry, version=lease.version + 1)
    todo = ownership.assign(draft, todo, request.to)
    if hold := Eligibility(draft, goal, todo.required_capabilities).work_hold(todo, request.to):
        raise hold.error(todo)
    _require_no_overlap(draft, lease)
    draft.say(f"Transfer {todo.todo_id} to {request.to}: {todo.title}", todo.goal_id)
    return _result(draft, lease, todo)


@writes("task-lease release", one_winner=True)
def release(draft: Draft, request: Held) -> LeaseResult:
    """End a lease, and the claim that came with it."""
    todo = draft.todo(request.todo_id)
    lease = ownership.lease_on(draft, todo)
    if lease and not lease.released:
        lease = ownership.end_lease(draft, _held(draft, request)[1])
        todo = ownership.assign(draft, todo, None)
        draft.say(f"Release the lease on {todo.todo_id}", todo.goal_id)
    return _result(draft, lease, todo)


@reads("task-lease inspect")
def inspect(context: Context, request: TodoRef) -> LeaseResult:
    """Show a todo's lease."""
    todo = context.todo(request.todo_id)
    return _result(context, ownership.lease_on(context, todo), todo)


def _result(context: Context, lease: Lease | None, todo: Todo) -> LeaseResult:
    return {"lease": lease and lease_summary(lease, context.lease_time), "todo": todo_summary(todo)}


def _expiry(draft: Draft, ttl: str) -> str:
    if times.span(ttl) > LONGEST_LEASE:
        raise UsageError(
            "invalid_value", "--ttl: a lease lasts at most 24h.", "Renew it as the work goes on."
        )
    return times.stamp(draft.now + times.span(ttl))


def _held(draft: Draft, request: Held) -> tuple[Todo, Lease]:
    todo = draft.todo(request.todo_id)
    lease = ownership.lease_on(draft, todo)
    ownership.require_owner(draft, todo)
    if lease is None or lease.released:
        hint = f"Take one: loopx task-lease acquire {todo.todo_id}"
        raise Refused("no_lease", f"{todo.todo_id} has no lease.", hint)
    if not draft.actor.operator and not ownership.is_ours(draft, lease):
        message = f"The lease on {todo.todo_id} was taken by {lease.owner}, or in another clone."
        raise ConflictError("todo_lease_conflict", message, "Acquire it, or take other work.")
    if request.expected_version not in (None, lease.version):
        message = f"The lease is at version {lease.version}, not {request.expected_version}."
        raise ConflictError("version_mismatch", message, f"See `loopx task-lease inspect {todo.todo_id}`.")
    return todo, lease


def _require_no_overlap(draft: Draft, lease: Lease) -> None:
    """All goals share one repository, so all their leases count."""
    for goal_id in draft.state.goal_ids():
        for other in draft.state.leases(goal_id).values():
            same_holder = (other.owner, other.clone) == (lease.owner, lease.clone)
            locking = lease.locks_files and other.locks_files
            rival = locking and not same_holder and other.live(draft.lease_time)
            if rival and scopes.overlap(lease.write_scopes, other.write_scopes):
                files = listing(other.write_scopes) or "the whole repository"
                raise ConflictError(
                    "write_scope_conflict",
                    f"{other.owner} has leased {files} for {other.todo_id} until {other.expires_at[:19]}Z.",
                    "Wait, or give each lease a --write-scope that the other does not reach.",
                )
