"""Todos that are not done, although the work branch has their code."""

from collections.abc import Iterator

from loopx.attention.problem import Problem
from loopx.kernel.context import Context
from loopx.kernel.undone import undone
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.session import Session
from loopx.work import branch


def problems(session: Session, context: Context) -> Iterator[Problem]:
    """One warning for each such todo of the goals in question."""
    for goal in context.state.goals():
        if goal.status != "archived" and context.goal_id in (None, goal.goal_id):
            yield from of_goal(session, context, goal)


def of_goal(session: Session, context: Context, goal: Goal) -> Iterator[Problem]:
    if session.call.at:
        return
    for todo in undone(context.state, goal.goal_id):
        if todo.unwanted or not _is_merged(session, goal, str(todo.commit)):
            message = f"{todo.todo_id} is {todo.status}, but {branch.name(goal.goal_id)} still has its work."
            advice = next_step(context, todo)
            yield Problem("work_not_removed", message, todo.path, advice=advice, severity="warning")


def next_step(context: Context, todo: Todo) -> str:
    """What takes the todo's work off the branch."""
    command = f"loopx work drop {todo.todo_id} --reason TEXT"
    if not todo.closed:
        command = f"loopx work revise {todo.todo_id} --comment TEXT"
    if not todo.unwanted:
        return f"Only an operator removes code. To take it off: {command}"
    if todo.removed_by is None:
        return "Its revert is due. `loopx work update` or a run lands it, in the clone that has the work."
    again = f"To try the revert again: {command}"
    _, status = context.state.outcome(todo.goal_id, todo.removed_by)
    if status == "done":
        return f"{todo.removed_by} has removed it. `loopx work update` or a run records that."
    if status in ("cancelled", None):
        return f"Its revert failed. {again}"
    return f"Its revert failed. {todo.removed_by} removes it once approved; see `loopx gate list`. {again}"


def _is_merged(session: Session, goal: Goal, commit: str) -> bool:
    """The answer is cached by the branches' tips, so that a warm read starts no process."""
    repo = session.repo
    base = goal.base or "main"
    names = (branch.ref(goal.goal_id), f"refs/heads/{base}", f"refs/remotes/origin/{base}")
    tips = " ".join(repo.ref(name) or "" for name in names)
    key = f"work merged {goal.goal_id} {commit}"
    answer = session.store.cache.get(key, tips)
    if answer is None:
        from loopx.work import unwanted

        answer = unwanted.is_merged(repo, goal, commit)
        session.store.cache.put(key, tips, answer)
    return bool(answer)
