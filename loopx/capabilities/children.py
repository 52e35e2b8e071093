"""Which child operations a coordinator may start, and what became of them."""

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


def admit(facts: Eligibility, agent: str | None, todo: Todo | None) -> list[Child]:
    """The runnable todos of the agent's lane that children may take up during its turn on `todo`.

    The turn holds `todo` alone. So only a part of it, within its write scope and clear of the other
    children's, may write; any other child investigates and reports.
    """
    goal = facts.goal
    if not goal.delegates or todo is None or facts.hold(todo, agent):
        return []
    children: list[Child] = []
    for each in sorted(facts.lane(agent), key=lambda each: each.parent != todo.todo_id):
        domains = (kind for kind in (each.action_kind, *each.labels) if kind)
        domain = next((d for d in domains if not goal.allowed_domains or d in goal.allowed_domains), None)
        if each.todo_id == todo.todo_id or (goal.allowed_domains and not domain):
            continue
        if each.cadence or each.awaiting_validation or each.preempts or facts.work_hold(each, agent):
            continue
        limit = scopes.narrowed(goal.write_scopes, todo.write_scopes)
        writable = scopes.narrowed(limit, each.write_scopes)
        writes = _may_write(each, todo, children)
        children.append(
            {
                "child_id": each.todo_id,
                "title": clip(each.title),
                "domain": domain,
                "access": "write" if writes else "read_only",
                "write_scopes": list(writable) if writes else [],
                "model": goal.model,
            }
        )
        if len(children) == goal.max_children:
            break
    return children


def _may_write(part: Todo, whole: Todo, siblings: Sequence[Child]) -> bool:
    writers = (each["write_scopes"] for each in siblings if each["access"] == "write")
    return (
        part.parent == whole.todo_id
        and not scopes.outside(whole.write_scopes, scopes.included(part.write_scopes) or ("**",))
        and not any(scopes.overlap(taken, part.write_scopes) for taken in writers)
    )


def reconcile(children: Sequence[Child], returned: object, redact: Callable[[str], str]) -> Reconciled:
    """Match a host's `child_receipts`, whatever they hold, to the admitted children.

    A receipt that is malformed, repeated or for a child that was not admitted is surplus.
    """
    offered = returned if isinstance(returned, list) else [] if returned is None else [returned]
    admitted = [child["child_id"] for child in children]
    found: dict[str, Receipt] = {}
    for each in offered:
        if isinstance(each, dict) and each.get("child_id") in admitted and each.get("status") in STATUSES:
            summary = _summary(each.get("summary"), redact)
            receipt: Receipt = {"child_id": each["child_id"], "status": each["status"], "summary": summary}
            found.setdefault(each["child_id"], receipt)
    return {
        "admitted_count": len(admitted),
        "missing_count": len(admitted) - len(found),
        "surplus_count": len(offered) - len(found),
        "receipts": [found[child_id] for child_id in admitted if child_id in found],
    }


def _summary(said: object, redact: Callable[[str], str]) -> str | None:
    try:
        return clip(redact(line(said)), 500)
    except ValueError:
        return None


def keep_reports(draft: Draft, goal_id: str, reconciled: Reconciled) -> None:
    """Leave each child's report on its todo, for whoever takes that up. A receipt closes nothing."""
    for receipt in reconciled["receipts"]:
        todo = draft.state.todo(goal_id, receipt["child_id"])
        if todo and receipt["summary"] and receipt["status"] != "skipped":
            add_note(draft, todo, f"Child agent {receipt['status']}: {receipt['summary']}")
