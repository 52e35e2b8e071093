"""Lists of todos and gates, and one todo in full."""

from collections.abc import Iterator
from heapq import nsmallest
from typing import Annotated, Any, Literal

from typing_extensions import TypedDict

from loopx.attention.health import unreadable_warnings
from loopx.kernel import ownership
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import Counted, Listing, option, reads, request
from loopx.kernel.requests import Capable, TodoRef
from loopx.kernel.summaries import (
    GateSummary,
    LeaseSummary,
    TodoSummary,
    gate_summary,
    lease_summary,
    todo_summary,
)
from loopx.model.goal import Goal
from loopx.model.record import ABOUT_THE_FILE
from loopx.model.todo import CLOSED, Role, Todo
from loopx.model.values import WORD, Line, Lines, Name, Priority, clip

SHOWN_TEXT = 8_000
SHOWN_NOTES = 10
Status = Annotated[Literal["open", "blocked", "deferred", "done", "cancelled", "all"], WORD]


@request
class Filter(Listing, Capable):
    status: Status | None = option("Only this status; unless given, all that is not closed.", default=None)
    ready: bool = option("Only what is runnable and unclaimed.", default=False)
    search: Line | None = option(
        "Words to find in the id, title, description, acceptance or notes.", default=None
    )
    labels: Lines = option("Only with this label.", default=(), flag="--label")
    priority: Priority | None = option("Only this priority.", default=None)
    role: Role | None = option("Only for agents, or only for people.", default=None)
    claimed_by: Name | None = option("Only this agent's claims.", default=None)
    parent: Name | None = option("Only this todo's children.", default=None)


class Todos(Counted):
    todos: list[TodoSummary]
    warnings: list[str]


@reads("todo list")
def list_todos(context: Context, request: Filter) -> Todos:
    """List todos, most urgent first."""
    goals = context.goals()
    parent = request.parent and context.todo(request.parent).todo_id
    matched = 0

    def matching() -> Iterator[Todo]:
        nonlocal matched
        for goal in goals:
            for todo in _candidates(context, goal, request):
                if _matches(todo, request) and parent in (None, todo.parent):
                    matched += 1
                    yield todo

    # A stream, so that a search of the whole archive holds one page of it.
    shown = nsmallest(request.limit or 1 << 60, matching(), key=lambda todo: (todo.closed, todo.order))
    return {
        "todos": [*map(todo_summary, shown)],
        **request.counted(matched),
        "warnings": unreadable_warnings(context),
    }


def _candidates(context: Context, goal: Goal, request: Filter) -> Iterator[Todo]:
    if request.ready:
        facts = Eligibility(context, goal, request.available_capabilities)
        unclaimed = (todo for todo in context.state.todos(goal.goal_id) if not todo.claimed_by)
        yield from (todo for todo in unclaimed if not facts.hold(todo, context.actor.agent_id))
        return
    if request.status not in CLOSED:
        yield from context.state.todos(goal.goal_id)
    if request.status in (*CLOSED, "all"):
        yield from context.state.closed_todos(goal.goal_id)


def _matches(todo: Todo, request: Filter) -> bool:
    if request.search:
        notes = (note["text"] for note in todo.notes)
        parts = todo.todo_id, todo.title, todo.description or "", *todo.acceptance, *notes
        text = "\n".join(parts).casefold()
        if not all(word in text for word in request.search.casefold().split()):
            return False
    return (
        request.status in (None, "all", todo.status)
        and request.priority in (None, todo.priority)
        and request.role in (None, todo.role)
        and request.claimed_by in (None, todo.claimed_by)
        and (not request.labels or {*request.labels} <= {*todo.labels})
    )


@request
class Show(TodoRef, Capable):
    full: bool = option("Do not shorten a long description or drop old notes.", default=False)


class Why(TypedDict):
    code: str
    reason: str
    ref: str | None


class Detail(TypedDict):
    todo: dict[str, Any]
    runnable: bool
    hold: Why | None
    stale_claim: bool
    lease: LeaseSummary | None
    required_validators: list[str]
    truncated: bool


@reads("todo show")
def show(context: Context, request: Show) -> Detail:
    """Show a todo, and why it is or is not runnable."""
    todo = context.todo(request.todo_id)
    goal = context.goal(todo.goal_id)
    facts = Eligibility(context, goal, request.available_capabilities)
    hold = facts.work_hold(todo) if todo.closed else facts.hold(todo, context.actor.agent_id)
    lease = facts.leases.get(todo.todo_id)
    whole = {name: value for name, value in todo.values().items() if name not in ABOUT_THE_FILE}
    shown = {
        name: clip(value, SHOWN_TEXT) if isinstance(value, str) else value for name, value in whole.items()
    }
    shown["notes"] = tuple({**note, "text": clip(note["text"], 1000)} for note in todo.notes[-SHOWN_NOTES:])
    return {
        "todo": whole if request.full else shown,
        "runnable": hold is None,
        "hold": hold and Why(code=hold.code, reason=hold.reason, ref=hold.ref),
        "stale_claim": facts.stale_claim(todo),
        "lease": lease and lease_summary(lease, context.lease_time),
        "required_validators": list(ownership.validators(goal, todo)),
        "truncated": not request.full and shown != whole,
    }


@request
class GateFilter(Listing):
    status: Annotated[Literal["open", "approved", "rejected", "all"], WORD] = option("Which.", default="open")


class Gates(Counted):
    gates: list[GateSummary]
    warnings: list[str]


@reads("gate list")
def list_gates(context: Context, request: GateFilter) -> Gates:
    """List the questions that wait for a person, oldest first."""
    read = context.state.gates if request.status == "open" else context.state.all_gates
    gates = [
        gate
        for goal in context.goals()
        for gate in read(goal.goal_id)
        if request.status in ("all", gate.status)
    ]
    gates.sort(key=lambda gate: gate.created_at or "~")
    cards = [gate_summary(gate) for gate in request.cut(gates)]
    return {"gates": cards, **request.counted(len(gates)), "warnings": unreadable_warnings(context)}
