"""Issue-fix lanes: a projection of todos and their pull requests. The kernel has no such statuses."""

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


def place(facts: Eligibility, todo: Todo) -> str | None:
    """A todo's lane on the board."""

    def observed(subject: str) -> Facts | None:
        found = record_at(facts.state.tree, Observation(goal_id=todo.goal_id, subject=subject).home())
        return found.facts if isinstance(found, Observation) else None

    return _lane(todo, observed)


def _lane(todo: Todo, observed: Callable[[str], Facts | None]) -> str | None:
    """With several pull requests, the one furthest behind decides; one that was dropped does not count."""
    if todo.action_kind != "issue_fix" and not any(link.startswith("issue:") for link in todo.links):
        return None
    seen = [observed(f"pr:{ref}") or {} for ref in references(todo)]
    if live := [each for each in seen if each.get("state") not in ("closed", "not_found")]:
        return min(map(_stage, live), key=LANES.index)
    return "patch" if todo.claimed_by or seen else "feasibility"


def _stage(facts: Facts) -> str:
    if facts.get("state") == "merged":
        return "merge"
    if facts.get("state") == "draft" or facts.get("review") == "changes_requested":
        return "patch"
    if facts.get("checks") not in ("passing", "none"):
        return "checks"
    return "merge" if facts.get("review") == "approved" else "review"


def report(view: View) -> dict[str, Any]:
    placed = ((lane, todo) for todo in view.todos if (lane := _lane(todo, view.observations.get)))
    ordered = sorted(placed, key=lambda pair: LANES.index(pair[0]))
    return {"fixes": [{"lane": lane, "todo_id": todo.todo_id, "title": todo.title} for lane, todo in ordered]}


CAPABILITY = BuiltIn(
    "issue_fix", "Show fixes in lanes, from feasibility to merge.", report=report, needs=("pr_watch",)
)
