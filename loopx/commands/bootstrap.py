"""`bootstrap`: start a goal, in a repository that may have no state yet."""

from collections.abc import Iterator
from typing import Any

from loopx import assets
from loopx.commands.goal import GoalResult, NewGoal, create
from loopx.commands.init import Hooked, ensure_project, render_hooks, set_up
from loopx.errors import UsageError
from loopx.kernel.draft import Draft
from loopx.kernel.operation import request, runs
from loopx.session import Session
from loopx.text import Result, paint, renders


@request
class Bootstrap(NewGoal, Hooked):
    pass


@runs("bootstrap", "write", proposable=True)
def bootstrap(session: Session, request: Bootstrap) -> dict[str, Any]:
    """Start a goal, after `init` if the repository needs it."""
    if not session.call.goal_id:
        raise UsageError(
            "goal_required", "A new goal needs an id.", "Add --goal-id, such as --goal-id fix-tests."
        )

    def decide(draft: Draft) -> GoalResult:
        ensure_project(session, draft)
        return create(draft, request, assets.text("templates/STATE.md"))

    return set_up(session, decide, no_hooks=request.no_hooks)


@renders("bootstrap")
def render_bootstrap(result: Result) -> Iterator[str]:
    goal = result["goal"]
    yield f"Goal {paint(goal['goal_id'], 'bold')} is {goal['status']}: {goal['objective']}"
    yield from render_hooks(result)
    steps = ["loopx todo add TITLE", "loopx status"]
    if not goal["agents"]:
        steps.insert(0, "loopx agent add NAME")
    yield paint(f"Next: {', then '.join(steps)}", "dim")
