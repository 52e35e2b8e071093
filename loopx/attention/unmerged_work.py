"""How much of a goal's work branch waits for a person to merge it."""

from loopx.errors import Unavailable
from loopx.git import Repo
from loopx.model.goal import Goal
from loopx.session import Session
from loopx.work import branch


def commit_count(session: Session, goal: Goal) -> int:
    """The commits that the base lacks. Cached by the branches' tips, so a warm read starts no process."""
    if session.call.at:  # branches are not part of an earlier state
        return 0
    repo = session.repo
    tips = [repo.ref(branch.ref(goal.goal_id)), repo.ref(branch.last(goal.goal_id))]
    if not any(tips):
        return 0
    for base in filter(None, (goal.base, "main", "master")):
        tips += [repo.ref(f"{folder}/{base}") for folder in ("refs/heads", "refs/remotes/origin")]
    key = f"unmerged commits {goal.goal_id}"
    version = " ".join(tip or "" for tip in tips)
    number: int | None = session.store.cache.get(key, version)
    if number is None:
        try:
            number = _count(repo, goal)
        except Unavailable:  # looking for a squash writes objects, and .git may be read-only
            return 0
        session.store.cache.put(key, version, number)
    return number


def _count(repo: Repo, goal: Goal) -> int:
    from loopx.work import unwanted

    tip = branch.tip(repo, goal.goal_id)
    if tip is None or not unwanted.base_tips(repo, goal):
        return 0
    commits = unwanted.without_reverted(unwanted.unmerged(repo, goal, tip))
    return sum(len(commit.parents) < 2 or bool(commit.trailer(branch.TODO_TRAILER)) for commit in commits)
