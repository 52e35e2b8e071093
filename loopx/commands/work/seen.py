"""Which commits are a todo's work, and `--commit`, which ties a decision to the one that the person read."""

from loopx.errors import ConflictError
from loopx.git import Repo, history
from loopx.kernel.context import Context
from loopx.kernel.operation import option, request
from loopx.model.todo import Todo
from loopx.model.values import Name
from loopx.session import Session
from loopx.work import branch

SHORTEST_PREFIX = 7


@request
class Seen:
    commit: Name | None = option("Refuse unless the work is still the commit that you read.", default=None)

    def require_current(self, current: str | None) -> None:
        if self.commit is None:
            return
        if current is None or len(self.commit) < SHORTEST_PREFIX or not current.startswith(self.commit):
            message = f"The work is no longer commit {self.commit[:10]}."
            raise ConflictError("work_changed", message, "Read it again, and decide on what it is now.")


def latest_commit(session: Session, context: Context, todo: Todo) -> str | None:
    """The commit with the todo's latest work, or None if there is none or it changed no file."""
    submission = context.state.submission(todo.goal_id, todo.todo_id)
    commit = None
    if not session.call.at and not (submission and submission.waiting):
        commit = session.repo.ref(branch.kept(todo.goal_id, todo.todo_id))
    if submission:
        commit = commit or submission.commit
    return commit or todo.commit


def fork_point(repo: Repo, context: Context, todo: Todo, commit: str) -> str | None:
    """Where a todo's open pull request leaves the base, so that its repairs are shown with the rest."""
    if not todo.own_pr or todo.closed:
        return None
    from loopx.work import unwanted

    bases = unwanted.base_tips(repo, context.goal(todo.goal_id))
    if not bases or history.missing(repo, [commit]):
        return None
    fork = history.merge_base(repo, commit, *bases)
    if fork == commit:
        return None
    return fork
