"""`work update`: have the work branch take in its base branch now, without waiting for a run."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx.commands.work.show import Based
from loopx.kernel.operation import option, request, runs
from loopx.session import Session
from loopx.text import Result, paint, renders


@request
class Update(Based):
    share_work: bool = option("Fetch and push the work branch through the declared remote.", default=False)
    preview: bool = option("Say what would happen, and move no branch.", default=False, flag="--dry-run")


class Updated(TypedDict):
    branch: str
    base: str
    tip: str | None
    merged: list[str]  # the branches that it gained commits of
    changed: bool
    dry_run: bool
    would_change: bool


@runs("work update")
def update(session: Session, request: Update) -> Updated:
    """Bring the base branch, and a fetched copy, into the work branch, if the validators pass."""
    from loopx.git import history
    from loopx.work import following
    from loopx.work.goal_code import GoalCode
    from loopx.work.queue import Queue

    repo = session.repo
    code = GoalCode(repo, session.context().goal().goal_id, share_work=request.share_work)
    code.notify = session.say
    goal = code.with_base(session.context().goal())
    before = code.branch.tip
    if not request.preview:
        code.fetch(goal)
    start = str(code.starting_point(goal))
    incoming = following.incoming(repo, goal, code.remote, start)
    if not request.preview:
        Queue(session, code).catch_up()
        tip = str(code.starting_point(goal))
        incoming = [other for other in incoming if history.is_ancestor(repo, other.commit, tip)]
    return {
        "branch": code.branch.name,
        "base": str(goal.base),
        "tip": code.branch.tip,
        "merged": [other.name for other in incoming],
        "changed": code.branch.tip != before,
        "dry_run": request.preview,
        "would_change": bool(incoming) or code.branch.tip != before,
    }


@renders("work update")
def render_updated(result: Result) -> Iterator[str]:
    merged = " and ".join(result["merged"])
    if not result["would_change"]:
        yield f"{result['branch']} is up to date with {result['base']}."
    elif result["dry_run"]:
        yield f"{result['branch']} would have {merged}."
    elif merged:
        yield f"{result['branch']} now has {merged}, at {paint(result['tip'][:10], 'yellow')}."
    else:
        yield f"{result['branch']} is back, at {paint(result['tip'][:10], 'yellow')}."
