"""Reading a goal's work branch: its name and refs, where it is, and what it holds. Nothing moves a ref.

`status` needs only the names, so the rest of `loopx.git` is imported where it is used.
"""

from contextlib import suppress

from loopx.errors import Unavailable
from loopx.git import STATE_BRANCH, Repo

PREFIX = "loopx-work/"
TODO_TRAILER = "Loopx-Todo"
TURN_TRAILER = "Loopx-Turn"
REVERT_TRAILER = "Loopx-Reverts"


def name(goal_id: str) -> str:
    return f"{PREFIX}{goal_id}"


def ref(goal_id: str) -> str:
    return f"refs/heads/{name(goal_id)}"


def trail(goal_id: str) -> str:
    """The folder of `last`, and of the final tips of the branch each earlier time that it was deleted."""
    return f"refs/loopx/landed/{goal_id}/"


def last(goal_id: str) -> str:
    """The ref that follows the branch, so that its tip outlives a deletion."""
    return f"{trail(goal_id)}last"


def kept(goal_id: str, todo_id: str) -> str:
    """The ref of a todo's work that has not landed, as one commit. It stays in this clone."""
    return f"refs/loopx/kept/{goal_id}/{todo_id}"


def unlanded(repo: Repo, goal_id: str, todo_id: str) -> str | None:
    """A todo's kept work, unless the user has taken it into what later work builds on."""
    from loopx.git import history, squashes

    commit = repo.ref(kept(goal_id, todo_id))
    if commit is None:
        return None
    onto = tip(repo, goal_id) or repo.resolve("HEAD")
    with suppress(Unavailable):  # merging writes objects, and a read has to work in a read-only .git
        if onto and squashes.adds_nothing(repo, onto, commit, base=history.parents(repo, commit)[0]):
            return None
    return commit


def tip(repo: Repo, goal_id: str) -> str | None:
    """The branch's tip. A deleted branch still has one for as long as its work is unmerged."""
    current = repo.ref(ref(goal_id))
    if current:
        return current
    deleted = repo.ref(last(goal_id))
    if deleted is None:
        return None
    targets = {repo.resolve("HEAD"), repo.resolve(main(repo) or "HEAD")}
    if any(target and is_merged(repo, deleted, target) for target in targets):
        return None
    return deleted


def is_merged(repo: Repo, work: str, target: str) -> bool:
    """Whether `target` has the commits of every todo in `work`, as they are or squashed."""
    from loopx.git import history, squashes

    unmerged = history.walk(repo, work, f"^{target}")
    own = [commit for commit in unmerged if commit.trailer(TODO_TRAILER) or commit.trailer(REVERT_TRAILER)]
    if not own:
        return True
    messages = "\n".join(commit.message for commit in history.walk(repo, target, f"^{work}"))
    if all(quotes(messages, commit.id, commit.trailer(TODO_TRAILER)) for commit in own):
        return True
    return squashes.holds(repo, target, own[0].id, is_revert=bool(own[0].trailer(REVERT_TRAILER)))


def quotes(messages: str, commit: str, todo_id: str | None) -> bool:
    """Whether commit messages name a todo's commit, as those of a squash do."""
    from loopx.git import squashes

    return squashes.is_quoted(messages, commit, f"{TODO_TRAILER}: {todo_id}")


def main(repo: Repo, named: str | None = None) -> str | None:
    """The branch that was named; else the remote's default, main, master, or the one that is checked out."""
    from loopx.git import refs

    candidates = [named]
    if not named:
        default = refs.symbolic_target(repo, "refs/remotes/origin/HEAD") or ""
        candidates = [
            default.removeprefix("origin/"),
            default,
            "main",
            "master",
            refs.symbolic_target(repo, "HEAD"),
        ]
    for candidate in candidates:
        if not candidate or candidate.endswith(STATE_BRANCH) or candidate.startswith((PREFIX, "-")):
            continue
        if repo.resolve(f"{candidate}^{{commit}}"):
            return candidate
    return None
