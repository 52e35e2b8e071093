"""Issue Fix and the following of LoopX's own pull requests, as capabilities. `forge_work/` does both.

The board's columns for issue fixes are derived from todos and their pull requests, not stored.
"""

from collections.abc import Callable, Mapping
from typing import Any

from loopx.capabilities.api import Setting, View
from loopx.capabilities.builtin import Acted, BuiltIn
from loopx.capabilities.pr_watch import references
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.tree import record_at
from loopx.model.observation import Observation
from loopx.model.todo import Todo
from loopx.session import Session

COLUMNS = ("feasibility", "patch", "checks", "review", "merge")
TITLES = {column: column.capitalize() for column in COLUMNS}
EVERY_SECONDS = 60
Facts = Mapping[str, str]


def place(eligibility: Eligibility, todo: Todo) -> str | None:
    """A todo's column on the board."""

    def observed(subject: str) -> Facts | None:
        record = record_at(eligibility.state.tree, Observation(goal_id=todo.goal_id, subject=subject).home())
        if isinstance(record, Observation):
            return record.facts
        return None

    return _column(todo, observed)


def _column(todo: Todo, observed: Callable[[str], Facts | None]) -> str | None:
    """With several pull requests, the one furthest behind decides; one that was dropped does not count."""
    if todo.action_kind != "issue_fix" and not any(link.startswith("issue:") for link in todo.links):
        return None
    pull_requests = [observed(f"pr:{ref}") or {} for ref in references(todo)]
    own = observed(f"pull:{todo.own_branch}")
    if own:
        pull_requests.append({"checks": "none", **own})
    live = [facts for facts in pull_requests if facts.get("state") not in ("closed", "not_found")]
    if live:
        return min(map(_pull_request_column, live), key=COLUMNS.index)
    if todo.claimed_by or pull_requests:
        return "patch"
    return "feasibility"


def _pull_request_column(facts: Facts) -> str:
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
    """The fixes in progress, in the order of their columns. The JSON calls a column a `lane`."""
    fixes = []
    for todo in view.todos:
        column = _column(todo, view.observations.get)
        if column:
            fixes.append({"lane": column, "todo_id": todo.todo_id, "title": todo.title})
    fixes.sort(key=lambda fix: COLUMNS.index(fix["lane"]))
    return {"fixes": fixes}


def _one_pass(session: Session, goal_id: str) -> Acted:
    from loopx.capabilities.forge_work import one_pass

    return one_pass.run(session, goal_id)


def _pull_requests(view: View) -> dict[str, Any]:
    shown = ("number", "todo_id", "checks", "review", "waits_for", "url")
    followed = [facts for subject, facts in view.observations.items() if subject.startswith("pull:")]
    return {"pull_requests": [{name: facts.get(name) for name in shown} for facts in followed]}


CAPABILITY = BuiltIn(
    "issue_fix",
    "Take labelled issues to merged pull requests, and show fixes in lanes.",
    settings=(Setting("label", "The label that makes an issue a todo; none unless given.", ""),),
    every=EVERY_SECONDS,
    report=report,
    subjects=("issue",),
    needs=("pr_watch",),
    act=_one_pass,
)
FOLLOWING = BuiltIn(
    "pr_follow",
    "Return the feedback on LoopX's own pull requests to agents, and act on their merge.",
    every=EVERY_SECONDS,
    report=_pull_requests,
    subjects=("pull",),
    act=_one_pass,
)
