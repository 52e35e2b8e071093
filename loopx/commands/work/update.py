"""`work update`: have the work branch take in its base branch now, without waiting for a run."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from typing_extensions import TypedDict

from loopx import trust
from loopx.commands.work.show import Based, base_branch
from loopx.errors import ConflictError, LoopxError, Refused, Unavailable
from loopx.git import commits, history, merges
from loopx.kernel.operation import option, request, runs
from loopx.model.goal import Goal
from loopx.model.values import listing
from loopx.session import Session
from loopx.text import Result, paint, renders
from loopx.work import branch, following
from loopx.work.following import Incoming, Refusal

if TYPE_CHECKING:
    from loopx.work.goal_code import GoalCode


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
    from loopx.work.goal_code import GoalCode

    repo = session.repo
    goal = session.context().goal()
    code = GoalCode(repo, goal.goal_id, share_work=request.share_work)
    code.base_override = request.base or code.with_base(goal).base or base_branch(repo, goal, None)
    code.copy_remote = following.usual_remote(repo)
    goal = replace(goal, base=code.base_override)
    before = code.branch.tip
    had = branch.tip(repo, goal.goal_id)
    if not request.preview:
        code.fetch(goal)
    if following.base_commit(repo, goal, code.remote) is None:
        message, hint = following.missing_base(goal, code.remote)
        raise Refused("branch_not_found", f"{message[0].upper()}{message[1:]}.", f"To go on, {hint}.")

    sources = code.sources(goal)
    start = code.branch.tip or had or sources[0].commit
    if request.preview:
        tip = _rehearse(code, start, sources)
    else:
        tip = _take_in(session, code, goal, start)
    return {
        "branch": code.branch.name,
        "base": str(goal.base),
        "tip": tip,
        "merged": [other.name for other in sources if not (had and repo.is_ancestor(other.commit, had))],
        "changed": tip != before and not request.preview,
        "dry_run": request.preview,
        "would_change": tip != before,
    }


def _take_in(session: Session, code: "GoalCode", goal: Goal, start: str) -> str:
    """Serve the queue until it has merged or refused every source. Returns the branch's tip."""
    from loopx.work.queue import Queue

    if code.incoming(goal, start):
        trust.require(code.repo, [*goal.validators, *code.stored_commands(goal)])
    if code.branch.tip is None:
        code.branch.advance(None, start)
    session.progress("Validating")
    Queue(session, code).catch_up()
    tip = str(code.branch.tip)
    for other in code.incoming(goal, tip):
        if other.commit not in code.refusals:
            hint = "A run takes in the goal's base by itself. Otherwise, try again once it has ended."
            raise Unavailable("busy", f"Another process is landing work on {code.branch.name}.", hint)
        raise _error(code, other, code.refusals[other.commit])
    code.branch.publish(tip)
    return tip


def _rehearse(code: "GoalCode", tip: str, sources: list[Incoming]) -> str:
    """The tip that the merges would give, as commits that no ref holds. No validator runs."""
    repo = code.repo
    for other in sources:
        if history.is_ancestor(repo, other.commit, tip):
            continue
        if history.is_ancestor(repo, tip, other.commit):
            tip = other.commit
            continue
        fork = following.fork_point(repo, tip, other.commit)
        if fork is None:
            raise _error(code, other, Refusal("unrelated"))
        merged = merges.merge(repo, tip, other.commit, base=fork)
        if merged.conflicts:
            raise _error(code, other, Refusal("conflict", conflicts=tuple(merged.conflicts)))
        tip = commits.scratch(repo, merged.tree, [tip, other.commit])
    return tip


def _error(code: "GoalCode", other: Incoming, refusal: Refusal) -> LoopxError:
    name = code.branch.name
    hint = f"Merge it by hand: git switch {name} && git merge {other.name}; then switch back."
    if refusal.todo_id:
        hint = f"The next run gives it to an agent, as {refusal.todo_id}. Or: {hint}"
    if refusal.kind == "conflict":
        message = f"{other.name} conflicts with {name} in {listing(refusal.conflicts)}."
        return ConflictError("merge_conflict", message, hint, conflicts=list(refusal.conflicts))
    if refusal.kind == "unrelated":
        message = f"{other.name} shares no history with {name}."
        return Refused("unrelated_history", message, "Name another branch with --base.")
    if refusal.kind == "red":
        message = f"{other.name} is red by itself, so it was not merged. {refusal.reason}"
        return Refused("base_red", message, f"Fix {other.name}, then run this again.")
    message = f"{name} would fail with {other.name}, so it was not merged. {refusal.reason}"
    return Refused("validation_failed", message, hint)


@renders("work update")
def render_updated(result: Result) -> Iterator[str]:
    merged = " and ".join(result["merged"])
    if not result["would_change"]:
        yield f"{result['branch']} is up to date with {result['base']}."
    elif result["dry_run"] and merged:
        yield f"{result['branch']} would have {merged}, if the validators pass."
    elif result["dry_run"]:
        yield f"{result['branch']} would be back."
    elif merged:
        yield f"{result['branch']} now has {merged}, at {paint(result['tip'][:10], 'yellow')}."
    else:
        yield f"{result['branch']} is back, at {paint(result['tip'][:10], 'yellow')}."
