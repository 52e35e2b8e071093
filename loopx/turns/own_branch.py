"""Where a turn on a todo with a pull request of its own starts."""

from loopx.git import history
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Hold
from loopx.kernel.family import last_landed
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.turns.journal import Journal
from loopx.work.goal_code import GoalCode, OwnCode
from loopx.work.presence import has_commit
from loopx.work.stack import patch_of


def hold(context: Context, code: GoalCode, goal: Goal, todo: Todo) -> Hold | None:
    """Why a turn here would lack the pull request's earlier work, or the work that the todo depends on."""
    own = OwnCode(code, todo)
    submission = context.state.open_submission(goal.goal_id, todo.todo_id)
    if submission and submission.rounds and not (code.remote or own.branch.tip):
        return Hold("missing_work", f"its branch {own.branch.name} is in another clone")
    base = own.base_commit(goal)
    if base is None:
        return Hold("missing_work", "its pull request has no base; see `loopx goal configure --base`")
    for needed in todo.depends_on:
        final_id, _ = context.state.outcome(goal.goal_id, needed)
        landed_id = last_landed(context.state, goal.goal_id, final_id)
        commit = context.state.commit_of(goal.goal_id, landed_id)
        if commit and not has_commit(code.repo, base, goal.goal_id, commit, landed_id):
            return Hold("missing_work", f"it needs the work of {landed_id} to be merged first", landed_id)
    return None


def start(code: OwnCode, goal: Goal, turn: Journal) -> None:
    """Put the turn on the request's branch. If that conflicts with the base, the turn merges the base too."""
    code.branch.fetch()
    turn.tip = str(code.starting_point(goal))
    if turn.resumed:  # kept work holds the merge that it was given, and no later one
        merged = patch_of(code.repo, turn.resumed).merges
        if merged and not history.is_ancestor(code.repo, merged, turn.tip):
            turn.merges = merged
    elif code.conflicts(goal):
        turn.merges = code.base_commit(goal)
        turn.request["resume"] = turn.request["resume"] or {"failure": None, "conflicts": []}
