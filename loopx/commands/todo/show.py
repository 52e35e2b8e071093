"""`todo show`."""

from collections.abc import Iterator
from typing import Any

from typing_extensions import TypedDict

from loopx.commands.todo_text import describe_lease, todo_row
from loopx.kernel import costs, ownership
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import option, reads, request
from loopx.kernel.requests import Capable, TodoRef
from loopx.kernel.summaries import LeaseSummary, Why, lease_summary
from loopx.model.record import ABOUT_THE_FILE
from loopx.model.todo import Todo
from loopx.model.values import clip
from loopx.text import Result, ago, block, fields, paint, renders, table

MAX_TEXT_LENGTH = 8_000
MAX_NOTE_LENGTH = 1_000
MAX_NOTES = 10
# The text output shows these fields in places of their own, and the rest in a table.
SHOWN_APART = (
    "todo_id",
    "title",
    "status",
    "priority",
    "role",
    "claimed_by",
    "description",
    "acceptance",
    "notes",
    "rulings",
)


@request
class Show(TodoRef, Capable):
    full: bool = option("Do not shorten a long description or drop old notes.", default=False)


class Submitted(TypedDict):
    """The todo's latest submission. `work list` has more."""

    status: str
    agent_id: str
    commit: str | None
    cost_usd: float
    reason: str | None


class Detail(TypedDict):
    todo: dict[str, Any]
    runnable: bool
    hold: Why | None
    stale_claim: bool
    lease: LeaseSummary | None
    submission: Submitted | None
    required_validators: list[str]
    cost: costs.Cost
    truncated: bool


@reads("todo show")
def show(context: Context, request: Show) -> Detail:
    """Show a todo, and why it is or is not runnable."""
    todo = context.todo(request.todo_id)
    goal = context.goal(todo.goal_id)
    eligibility = Eligibility(context, goal, request.available_capabilities)
    if todo.closed:
        hold = eligibility.work_hold(todo)  # its status says more than a hold on the goal would
    else:
        hold = eligibility.hold(todo, context.actor.agent_id)

    values = {name: value for name, value in todo.values().items() if name not in ABOUT_THE_FILE}
    shown = values
    if not request.full:
        shown = _shorten(values)
    detail: Detail = {
        "todo": shown,
        "runnable": hold is None,
        "hold": None,
        "stale_claim": eligibility.stale_claim(todo),
        "lease": None,
        "submission": _submitted(context, todo),
        "required_validators": list(ownership.validators(goal, todo)),
        "cost": costs.of_todo(context.state, goal.goal_id, todo.todo_id, context.now),
        "truncated": shown != values,
    }
    if hold:
        detail["hold"] = Why(code=hold.code, reason=hold.reason, ref=hold.ref)
    lease = eligibility.leases.get(todo.todo_id)
    if lease:
        detail["lease"] = lease_summary(lease, context.lease_time)
    return detail


def _submitted(context: Context, todo: Todo) -> Submitted | None:
    submission = context.state.submission(todo.goal_id, todo.todo_id)
    if submission is None:
        return None
    status: str = submission.status
    if todo.closed and not submission.closed:  # which the queue has yet to write
        status = "dropped"
    return {
        "status": status,
        "agent_id": submission.agent_id,
        "commit": submission.commit,
        "cost_usd": submission.cost_usd,
        "reason": submission.reason and clip(submission.reason, MAX_NOTE_LENGTH),
    }


def _shorten(values: dict[str, Any]) -> dict[str, Any]:
    shortened = dict(values)
    for name, value in values.items():
        if isinstance(value, str):
            shortened[name] = clip(value, MAX_TEXT_LENGTH)
    newest_notes = values["notes"][-MAX_NOTES:]
    shortened["notes"] = tuple({**note, "text": clip(note["text"], MAX_NOTE_LENGTH)} for note in newest_notes)
    return shortened


@renders("todo show")
def render_detail(result: Result) -> Iterator[str]:
    todo = result["todo"]
    yield from table([todo_row(todo)])
    if result["hold"]:
        yield paint(f"Not runnable: {result['hold']['reason'].removesuffix('.')}.", "yellow")
    else:
        yield paint("Runnable.", "green")
    if result["stale_claim"]:
        yield paint(f"The claim is stale: loopx todo release {todo['todo_id']}", "red")
    yield ""
    yield from fields(_table_fields(result), SHOWN_APART, "  ")

    if todo["description"]:
        yield ""
        yield from block(todo["description"])
    if todo["acceptance"]:
        yield ""
        yield "  Acceptance:"
        for sentence in todo["acceptance"]:
            yield from block(f"- {sentence}")
    for note in todo["notes"]:
        yield ""
        yield paint(f"  {note.get('by', 'Note')} {ago(note.get('at'))}", "dim")
        yield from block(note["text"])
    if result["truncated"]:
        yield paint("Shortened; --full shows everything.", "dim")


def _table_fields(result: Result) -> dict[str, Any]:
    todo = result["todo"]
    values: dict[str, Any] = {}
    for name, value in todo.items():
        if value and name.endswith(("_at", "_since")):
            values[name] = ago(value)
        elif value:
            values[name] = value
    if result["cost"]["spent_usd"] or result["cost"]["reserved_usd"]:
        values["spent"] = costs.describe(result["cost"])
    values["validators"] = result["required_validators"]
    if result["lease"]:
        values["lease"] = describe_lease(result["lease"])
    submission = result["submission"]
    if submission:
        parts = [submission["status"], (submission["commit"] or "")[:10], submission["reason"]]
        values["work"] = "  ".join(part for part in parts if part)
    values["answers"] = [ruling["answer"] for ruling in todo["rulings"] if "answer" in ruling]
    return values
