"""The board's lanes for issue fixes. They are derived from todos and their pull requests, not stored."""

from collections.abc import Callable, Mapping
from typing import Any

from loopx.capabilities.api import View
from loopx.capabilities.builtin import BuiltIn
from loopx.capabilities.pr_watch import references
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.tree import record_at
from loopx.model.observation import Observation
from loopx.model.todo import Todo

LANES = ("feasibility", "patch", "checks", "review", "merge")
TITLES = {lane: lane.capitalize() for lane in LANES}
Facts = Mapping[str, str]


def place(eligibility: Eligibility, todo: Todo) -> str | None:
    """A todo's lane on the board."""

    def observed(subject: str) -> Facts | None:
        record = record_at(eligibility.state.tree, Observation(goal_id=todo.goal_id, subject=subject).home())
        if isinstance(record, Observation):
            return record.facts
        return None

    return _lane(todo, observed)


def _lane(todo: Todo, observed: Callable[[str], Facts | None]) -> str | None:
    """With several pull requests, the one furthest behind decides; one that was dropped does not count."""
    if todo.action_kind != "issue_fix" and not any(link.startswith("issue:") for link in todo.links):
        return None
    pull_requests = [observed(f"pr:{ref}") or {} for ref in references(todo)]
    live = [facts for facts in pull_requests if facts.get("state") not in ("closed", "not_found")]
    if live:
        return min(map(_pull_request_lane, live), key=LANES.index)
    if todo.claimed_by or pull_requests:
        return "patch"
    return "feasibility"


def _pull_request_lane(facts: Facts) -> str:
    if facts.get("state") == "merged":
        return "merge"
    if facts.get("state") == "draft" or facts.get("review") == "changes_requested":
        return "patch"
    if facts.get("checks") not in ("passing", "none"):
        return "checks"
    if facts.get("review") == "approved":
        return "merge"
    return "review"


def report(view: View) -> dict[str, Any]:
    """The fixes in progress, in the order of their lanes."""
    fixes = []
    for todo in view.todos:
        lane = _lane(todo, view.observations.get)
        if lane:
            fixes.append({"lane": lane, "todo_id": todo.todo_id, "title": todo.title})
    fixes.sort(key=lambda fix: LANES.index(fix["lane"]))
    return {"fixes": fixes}


CAPABILITY = BuiltIn(
    "issue_fix", "Show fixes in lanes, from feasibility to merge.", report=report, needs=("pr_watch",)
)
