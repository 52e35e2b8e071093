"""`loopx task-lease`: lock a todo and its files for a time."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx.commands.todo_text import describe_lease, todo_row
from loopx.kernel import leases, ownership
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.operation import option, reads, request, writes
from loopx.kernel.requests import Capable, TodoRef
from loopx.kernel.summaries import LeaseSummary, TodoSummary, lease_summary, todo_summary
from loopx.model.values import Count, Duration, Globs, Name
from loopx.text import Result, renders, table


class LeaseResult(TypedDict):
    lease: LeaseSummary | None
    todo: TodoSummary


@request
class LeaseRef(TodoRef):
    expected_version: Count | None = option("Refuse unless the lease is at this version.", default=None)


@request
class Timed:
    ttl: Duration = option("How long it lasts; at most 24h.", default="45m")


@request
class Acquire(TodoRef, Timed, Capable):
    write_scopes: Globs = option(
        "Files to lock; else the todo's scope, the goal's, or everything.", default=(), flag="--write-scope"
    )


@writes("task-lease acquire", one_winner=True)
def acquire(draft: Draft, request: Acquire) -> LeaseResult:
    """Claim a todo and lock its files. An expired lease can be taken, with its claim."""
    todo = draft.todo(request.todo_id)
    leased = leases.acquire(draft, todo, request.ttl, request.write_scopes, request.available_capabilities)
    return _result(draft, leased)


@request
class Renew(LeaseRef, Timed):
    pass


@writes("task-lease renew", one_winner=True)
def renew(draft: Draft, request: Renew) -> LeaseResult:
    """Extend your lease. One that ran out can be renewed while nobody has taken its place."""
    todo = draft.todo(request.todo_id)
    return _result(draft, leases.renew(draft, todo, request.ttl, request.expected_version))


@request
class Transfer(Renew):
    to: Name = option("The agent that takes over.")


@writes("task-lease transfer", one_winner=True)
def transfer(draft: Draft, request: Transfer) -> LeaseResult:
    """Hand a lease, and its claim, to another agent."""
    todo = draft.todo(request.todo_id)
    return _result(draft, leases.transfer(draft, todo, request.to, request.ttl, request.expected_version))


@writes("task-lease release", one_winner=True)
def release(draft: Draft, request: LeaseRef) -> LeaseResult:
    """End a lease, and the claim that came with it."""
    todo = draft.todo(request.todo_id)
    return _result(draft, leases.release(draft, todo, request.expected_version))


@reads("task-lease inspect")
def inspect(context: Context, request: TodoRef) -> LeaseResult:
    """Show a todo's lease."""
    todo = context.todo(request.todo_id)
    return _result(context, leases.Leased(todo, ownership.lease_on(context, todo)))


def _result(context: Context, leased: leases.Leased) -> LeaseResult:
    lease = None
    if leased.lease:
        lease = lease_summary(leased.lease, context.lease_time)
    return {"lease": lease, "todo": todo_summary(leased.todo)}


@renders(
    "task-lease acquire",
    "task-lease renew",
    "task-lease transfer",
    "task-lease release",
    "task-lease inspect",
)
def render_lease(result: Result) -> Iterator[str]:
    yield from table([todo_row(result["todo"])])
    if result["lease"]:
        yield f"Lease: {describe_lease(result['lease'])}"
    else:
        yield "It has no lease."
