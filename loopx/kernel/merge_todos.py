"""The todo that brings a branch into the work branch when the queue could not. A goal has at most one."""

from collections.abc import Callable

from loopx.kernel import ownership, todos
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.model.goal import Goal
from loopx.model.record import digest
from loopx.model.todo import Todo


def open_one(context: Context, goal: Goal) -> Todo | None:
    return next((todo for todo in context.state.todos(goal.goal_id) if todo.merges), None)


def add(draft: Draft, goal: Goal, name: str, commit: str, trouble: str) -> Todo | None:
    """None if one is open already, or if a person has cancelled the one for this commit."""
    todo_id = f"todo-{digest(goal.goal_id, commit, draft.actor.clone, size=12)}"
    if goal.status in ("completed", "archived") or draft.state.status_of(goal.goal_id, todo_id):
        return None
    if open_one(draft, goal):
        return None
    return todos.create(
        draft,
        goal,
        todo_id=todo_id,
        title=f"Merge {name} into the work branch",
        description=(
            f"The folder holds the merge of {name}, at {commit[:10]}. Make it keep the intent of both sides, "
            f"leave no conflict marker, and make the validators pass.\n\n{trouble}"
        ),
        priority="P0",
        merges=commit,
    )


def cancel_merged(draft: Draft, goal: Goal, is_merged: Callable[[str], bool]) -> None:
    """Cancel the todo if its commit has come in some other way, as after a person's own merge."""
    for todo in draft.state.todos(goal.goal_id):
        if todo.merges and not todo.claimed_by and is_merged(todo.merges):
            ownership.close(draft, todo, "cancelled", reason="The work branch has that commit now.")
            draft.say(f"Cancel {todo.todo_id}: it is merged already", goal.goal_id)
