"""The pull request of a goal's work branch. Its feedback becomes a todo, whose work lands on that branch."""

import time

from loopx.capabilities.forge_work import failures, hearing, merging, replies
from loopx.capabilities.forge_work.failures import Feedback
from loopx.capabilities.forge_work.visit import Visit
from loopx.forge.records import Standing
from loopx.git import history
from loopx.kernel import gates, lifecycle, own_prs, todos
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.followed import Pull
from loopx.kernel.undone import undone
from loopx.model.record import digest
from loopx.model.todo import Todo
from loopx.work import following

TASK = "The goal's work is under review as {pull}. Do what its reviewers ask, and make its checks pass."


def follow(visit: Visit, pull: Pull, standing: Standing) -> None:
    if standing.pull.state != "open":
        _ended(visit, pull, standing.pull.state)
        return
    head = standing.pull.head_commit
    tip = visit.code.branch.tip
    is_behind = tip is not None and head != tip and history.is_ancestor(visit.code.repo, head, tip)
    if visit.code.remote or not is_behind:
        _report_repair(visit, pull)  # before new feedback takes its place
    began = time.time()
    if visit.readings.is_stale(pull.title, standing.pull.updated_at):
        hearing.hear(visit, pull, lambda draft: _repair(draft, visit.goal_id, pull))
        visit.readings.note_read(pull.title, standing.pull.updated_at, began)
    feedback = None
    if not is_behind:
        feedback = failures.new_failures(visit, pull, standing)
    if feedback:
        visit.write(
            f"Pass on the failing checks of {pull.title}",
            lambda draft: _add_log(draft, visit, pull, feedback),
        )
    if _open_repair(visit.context, visit.goal_id, visit.current(pull)):
        visit.note(pull, waits_for="")
    elif is_behind and not visit.code.remote:
        visit.note(pull, waits_for="newer work to be pushed, by `loopx work pr`")
    elif is_behind or (standing.conflicts and visit.code.remote):  # the queue takes in the base
        visit.note(pull, waits_for="")
    elif merging.advance(visit, pull, standing, _obstacle(visit, pull, standing)):
        _ended(visit, pull, "merged")


def _report_repair(visit: Visit, pull: Pull) -> None:
    todo = visit.todo(pull.repair)
    submission = todo and visit.context.state.submission(visit.goal_id, todo.todo_id)
    if todo and submission and submission.status == "landed":
        replies.report_repair(visit, pull, todo, submission)


def _ended(visit: Visit, pull: Pull, state: str) -> None:
    """What reviewers asked for still stands after a merge."""

    def end(draft: Draft) -> None:
        repair = _open_repair(draft, visit.goal_id, pull)
        if repair and state == "closed":
            gates.withdraw_about(draft, repair)
            lifecycle.cancel(draft, repair, f"Pull request #{pull.number} was closed.")
        pull.forget(draft, visit.goal_id)

    visit.write(f"Stop following {pull.title}, which is {state}", end)


def _open_repair(context: Context, goal_id: str, pull: Pull) -> Todo | None:
    if pull.repair and context.state.status_of(goal_id, pull.repair) not in (None, "done", "cancelled"):
        return context.todo(pull.repair, goal_id)
    return None


def _repair(draft: Draft, goal_id: str, pull: Pull) -> Todo:
    """The todo that takes the feedback. If none is open, one is added. After many, it needs a yes."""
    pull = Pull.load(draft.state, goal_id, pull.key) or pull
    todo = _open_repair(draft, goal_id, pull)
    if todo:
        return todo
    todo = todos.create(
        draft,
        draft.goal(goal_id),
        todo_id=f"todo-{digest(goal_id, pull.number, pull.rounds, pull.heard, size=12)}",
        title=f"Address the feedback on {pull.title}",
        description=TASK.format(pull=pull.title),
        priority="P0",
        created_by="capability pr_follow",
    )
    if pull.rounds and pull.rounds % own_prs.MOST_ROUNDS == 0:
        gates.open_gate(draft, own_prs.too_many_rounds(f"It is {pull.title}."), blocks=(todo.todo_id,))
    pull.update(draft, goal_id, repair=todo.todo_id, rounds=pull.rounds + 1)
    return todo


def _add_log(draft: Draft, visit: Visit, pull: Pull, feedback: Feedback) -> None:
    """A todo that an agent has begun is left as it is. If the checks fail after it too, they get the next."""
    stored = Pull.load(draft.state, visit.goal_id, pull.key)
    if stored is None or set(feedback.keys).issubset(stored.heard):
        return
    todo = _repair(draft, visit.goal_id, stored)
    if todo.claimed_by is None:
        task = TASK.format(pull=pull.title)
        draft.update(todo, description=f"{task}\n\n{feedback.reason}\n{feedback.log}")
        stored.update(draft, visit.goal_id, heard=(*stored.heard, *feedback.keys))


def _obstacle(visit: Visit, pull: Pull, standing: Standing) -> str | None:
    """Why LoopX may not merge it by itself, whatever the forge says."""
    goal = visit.goal
    code = visit.code
    if goal.merge_policy != "auto":
        return None
    head = standing.pull.head_commit
    is_ours = head == code.branch.tip and following.was_validated(code.repo, head)
    if not (is_ours and code.base.known_green(goal, head, code.validation(goal))):
        return "its latest commit has not been validated in this clone"
    if f"refs/heads/{standing.pull.base}" != following.upstream(
        code.repo, str(goal.base), code.remote or pull.remote
    ):
        return "it was validated on another base"
    if undone(visit.context.state, goal.goal_id):
        return "it holds work that is no longer done"
    if Eligibility(visit.context, goal).goal_hold:
        return "the goal is on hold"
    return None
