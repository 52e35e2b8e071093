"""A named clone's unlanded work on the code's remote, so that the next clone of that name goes on with it.

A CI job's machine does not come back. Each spare is a ref that ends in its commit, so none is ever forced.
"""

import threading

from loopx import local
from loopx.errors import LoopxError
from loopx.git import Repo, history, read_text, refs, transport
from loopx.kernel.state import State
from loopx.work import branch, publishing

ID_PREFIX = "named-"
KEPT = "refs/loopx/kept/"
PUSHED = "refs/loopx/spares/"  # what the remote is known to have
_saving = threading.Lock()


def clone_name(repo: Repo) -> str | None:
    clone_id = read_text(local.clone_path(repo, "clone-id")) or ""
    if clone_id.startswith(ID_PREFIX):
        return clone_id.removeprefix(ID_PREFIX)
    return None


def _on_remote(name: str) -> str:
    return f"refs/loopx-unlanded/{name}/"


def save(repo: Repo, remote: str | None) -> str | None:
    """Make the remote's spares match the kept work, if this clone is named. Returns a warning on failure."""
    name = clone_name(repo)
    if not (name and remote):
        return None
    with _saving:
        wanted = {f"{ref.removeprefix(KEPT)}/{commit}": commit for ref, commit in repo.refs(KEPT).items()}
        pushed = {ref.removeprefix(PUSHED) for ref in repo.refs(PUSHED)}
        try:
            for spare in wanted.keys() - pushed:
                if publishing.push(repo, remote, wanted[spare], _on_remote(name) + spare):
                    refs.force(repo, PUSHED + spare, wanted[spare])
            for spare in pushed - wanted.keys():
                publishing.require_declared_address(repo, remote)
                if transport.push(repo, remote, "", _on_remote(name) + spare).status == "accepted":
                    refs.force(repo, PUSHED + spare, None)
        except LoopxError as error:
            return f"Work that has not landed is only on this machine. {error.message}"
    return None


def restore(repo: Repo, remote: str, name: str, state: State) -> None:
    """Fetch what earlier clones of this name left, and keep it as they did."""
    transport.fetch(repo, remote, f"{_on_remote(name)}*", into=f"{PUSHED}*")
    by_todo: dict[tuple[str, str], list[str]] = {}
    for ref, commit in repo.refs(PUSHED).items():
        goal_id, _, rest = ref.removeprefix(PUSHED).partition("/")
        by_todo.setdefault((goal_id, rest.partition("/")[0]), []).append(commit)
    for (goal_id, todo_id), commits in by_todo.items():
        chosen = _current(repo, state, goal_id, todo_id, commits)
        if chosen:
            transport.fetch_lfs(repo, remote, chosen)
            refs.force(repo, branch.kept(goal_id, todo_id), chosen)


def _current(repo: Repo, state: State, goal_id: str, todo_id: str, commits: list[str]) -> str | None:
    """A machine may have gone before it deleted a spare that was replaced, had landed or was dropped."""
    submission = state.submission(goal_id, todo_id)
    if submission and submission.commit in commits:
        if submission.waiting:
            return submission.commit
        if submission.status == "dropped":
            commits.remove(submission.commit)
    is_published = submission is not None and submission.status == "published"
    if is_published or state.status_of(goal_id, todo_id) == "done":
        return None
    return max(commits, key=lambda commit: history.commit(repo, commit).time, default=None)
