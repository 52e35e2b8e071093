"""Whether the code of a finished todo is in what this clone would build on."""

from loopx.git import Repo, history, squashes
from loopx.work import branch

SQUASH_CANDIDATES = 20


class Presence:
    """It remembers its answers, so make a new one when a branch may have moved."""

    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self._tips: dict[str, str | None] = {}
        self._known: dict[tuple[str, str], bool] = {}

    def __call__(self, goal_id: str, commit: str, todo_id: str) -> bool:
        if goal_id not in self._tips:
            self._tips[goal_id] = branch.tip(self.repo, goal_id) or self.repo.resolve("HEAD")
        tip = self._tips[goal_id]
        if (goal_id, commit) not in self._known:
            self._known[goal_id, commit] = tip is not None and has_commit(
                self.repo, tip, goal_id, commit, todo_id
            )
        return self._known[goal_id, commit]


def has_commit(repo: Repo, tip: str, goal_id: str, commit: str, todo_id: str) -> bool:
    """Whether `tip` has a commit or its squash. A squash usually quotes it, which any clone can read."""
    if history.is_ancestor(repo, commit, tip):
        return True
    known = repo.resolve(f"{commit}^{{commit}}")
    quoting = ["-F", f"--grep={commit[:10]}", f"--grep={branch.TODO_TRAILER}: {todo_id}", tip]
    if known:
        quoting.append(f"^{known}")
    if history.ids(repo, *quoting, limit=1):
        return True
    if not known:
        return False
    later = history.ids(
        repo, "--ancestry-path", f"--glob={branch.trail(goal_id)}*", f"^{known}", limit=SQUASH_CANDIDATES
    )
    return any(squashes.holds(repo, tip, landed) for landed in (known, *later))
