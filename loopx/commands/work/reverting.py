"""What the commands that take landed work back share: finding that work, and waiting for its revert."""

from loopx import trust
from loopx.attention.unwanted_code import next_step
from loopx.errors import Refused
from loopx.git import history
from loopx.kernel.context import Context
from loopx.model.todo import Todo
from loopx.session import Session
from loopx.work import branch, unwanted


def landed_commit(session: Session, context: Context, todo: Todo) -> str | None:
    """The newest commit of the todo's work that has landed and is not merged, here or in another clone."""
    if todo.merges or not (todo.commit or context.state.submission(todo.goal_id, todo.todo_id)):
        return None
    repo = session.repo
    goal = context.goal(todo.goal_id)
    tip = branch.tip(repo, goal.goal_id)
    if todo.commit and not (tip and history.is_ancestor(repo, todo.commit, tip)):
        if unwanted.is_merged(repo, goal, todo.commit):
            return None
        return todo.commit
    if tip is None:
        return None
    # The branch is asked, since a kill can come between a landing and its record.
    unmerged = unwanted.unmerged(repo, goal, tip)
    own = unwanted.commits_of(todo, unmerged)
    if own:
        return own[0].id
    if any(commit.id == todo.commit for commit in unmerged):
        return todo.commit  # its revert has landed, and is not yet recorded
    return None


def serve_reverts(session: Session, goal_id: str) -> None:
    """Return once this clone's queue has landed or refused each revert. With no run alive, serve it here."""
    from loopx.work import reverts
    from loopx.work.goal_code import GoalCode
    from loopx.work.queue import Queue

    code = GoalCode(session.repo, goal_id)
    goal = session.context().goal(goal_id)
    trust.require(session.repo, reverts.stored_commands(goal, code))
    code.fetch(goal)
    session.progress("Validating the revert")
    queue = Queue(session, code)
    queue.serve(lambda: not queue.has_reverts())


def await_revert(session: Session, goal_id: str, todo_id: str) -> str | None:
    """Wait for the revert that the todo is owed, if any. Returns a warning if it is left for later."""
    if session.call.dry_run or session.call.propose:
        return None
    todo = session.context().todo(todo_id, goal_id)
    if not todo.awaits_revert:
        return None
    if not session.confined:
        serve_reverts(session, goal_id)
    context = session.context()
    todo = context.todo(todo_id, goal_id)
    if not todo.awaits_revert:
        return None
    message = f"{todo_id} is {todo.status}, but {branch.name(goal_id)} still has its work."
    if todo.removed_by is None:
        return f"{message} {next_step(context, todo)}"
    questions = [gate.question for gate in context.state.gates(goal_id) if todo.removed_by in gate.blocks]
    message = next(iter(questions), message)
    raise Refused("revert_failed", message, next_step(context, todo), removal_todo_id=todo.removed_by)
