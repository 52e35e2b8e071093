"""Child agents: which ones a coordinator may start, and what became of them."""

from collections.abc import Callable, Sequence

from typing_extensions import TypedDict

from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.ownership import add_note
from loopx.model import scopes
from loopx.model.todo import Todo
from loopx.model.values import clip, line

STATUSES = ("completed", "failed", "skipped")


class Child(TypedDict):
    child_id: str  # the id of the todo that it works on
    title: str
    domain: str | None
    access: str  # write or read_only
    write_scopes: list[str]
    model: str | None


class Receipt(TypedDict):
    child_id: str
    status: str
    summary: str | None


class Reconciled(TypedDict):
    admitted_count: int
    missing_count: int
    surplus_count: int
    receipts: list[Receipt]


def admit(eligibility: Eligibility, agent: str | None, todo: Todo | None) -> list[Child]:
    """The agent's runnable todos that children may take up during its turn on `todo`.

    The turn holds `todo` alone. So only a part of it, within its write scope and clear of the other
    children's, may write; any other child investigates and reports.
    """
    goal = eligibility.goal
    if not goal.delegates or todo is None or eligibility.hold(todo, agent):
        return []
    children: list[Child] = []
    parts_first = sorted(eligibility.lane(agent), key=lambda candidate: candidate.parent != todo.todo_id)
    for candidate in parts_first:
        domain = _domain(candidate, goal.allowed_domains)
        if candidate.todo_id == todo.todo_id or (goal.allowed_domains and not domain):
            continue
        if (
            candidate.cadence
            or candidate.awaiting_validation
            or candidate.preempts
            or eligibility.work_hold(candidate, agent)
        ):
            continue
        access = "read_only"
        writable: Sequence[str] = ()
        if _may_write(candidate, todo, children):
            access = "write"
            limit = scopes.narrowed(goal.write_scopes, todo.write_scopes)
            writable = scopes.narrowed(limit, candidate.write_scopes)
        children.append(
            {
                "child_id": candidate.todo_id,
                "title": clip(candidate.title),
                "domain": domain,
                "access": access,
                "write_scopes": list(writable),
                "model": goal.model,
            }
        )
        if len(children) == goal.max_children:
            break
    return children


def _domain(todo: Todo, allowed: Sequence[str]) -> str | None:
    """The todo's action kind or first label that is allowed. An empty `allowed` allows any."""
    for kind in (todo.action_kind, *todo.labels):
        if kind and (not allowed or kind in allowed):
            return kind
    return None


def _may_write(part: Todo, whole: Todo, siblings: Sequence[Child]) -> bool:
    writers = (sibling["write_scopes"] for sibling in siblings if sibling["access"] == "write")
    return (
        part.parent == whole.todo_id
        and not scopes.outside(whole.write_scopes, scopes.included(part.write_scopes) or ("**",))
        and not any(scopes.overlap(taken, part.write_scopes) for taken in writers)
    )


def reconcile(children: Sequence[Child], returned: object, redact: Callable[[str], str]) -> Reconciled:
    """Match a host's `child_receipts`, whatever they hold, to the admitted children.

    A receipt that is malformed, repeated or for a child that was not admitted is surplus.
    """
    offered: list[object] = []
    if isinstance(returned, list):
        offered = returned
    elif returned is not None:
        offered = [returned]
    admitted = [child["child_id"] for child in children]
    receipts: dict[str, Receipt] = {}
    for item in offered:
        if isinstance(item, dict) and item.get("child_id") in admitted and item.get("status") in STATUSES:
            summary = _summary(item.get("summary"), redact)
            receipt: Receipt = {"child_id": item["child_id"], "status": item["status"], "summary": summary}
            receipts.setdefault(item["child_id"], receipt)
    return {
        "admitted_count": len(admitted),
        "missing_count": len(admitted) - len(receipts),
        "surplus_count": len(offered) - len(receipts),
        "receipts": [receipts[child_id] for child_id in admitted if child_id in receipts],
    }


def _summary(value: object, redact: Callable[[str], str]) -> str | None:
    try:
        return clip(redact(line(value)), 500)
    except ValueError:
        return None


def keep_reports(draft: Draft, goal_id: str, reconciled: Reconciled) -> None:
    """Leave each child's report on its todo, for whoever takes that up. A receipt closes nothing."""
    for receipt in reconciled["receipts"]:
        todo = draft.state.todo(goal_id, receipt["child_id"])
        if todo and receipt["summary"] and receipt["status"] != "skipped":
            add_note(draft, todo, f"Child agent {receipt['status']}: {receipt['summary']}")
