"""Finding landed work whose todo is no longer done. Nothing here moves a ref or loads a library."""

from collections.abc import Sequence

from loopx.git import Repo, history, squashes
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.work import branch


def base_tips(repo: Repo, goal: Goal) -> list[str]:
    """The base branch here, and on each remote as last fetched. Work that any of them has is merged."""
    base = goal.base or branch.main(repo)
    if base is None:
        return []
    return tips_of(repo, base)


def tips_of(repo: Repo, base: str) -> list[str]:
    """A branch here, and on each remote as last fetched."""
    names = [f"refs/heads/{base}", f"refs/remotes/{base}"]
    names += [name for name in repo.refs("refs/remotes/") if name.split("/", 3)[-1] == base]
    tips = {repo.ref(name) for name in names}
    return sorted(tip for tip in tips if tip)


def unmerged(repo: Repo, goal: Goal, tip: str) -> list[history.Commit]:
    """The work branch's commits that the base lacks, even as a squash, newest first."""
    merged = base_tips(repo, goal)
    squashed = [squashes.merged_up_to(repo, tip, base) for base in merged]
    return history.walk(repo, "--topo-order", tip, *(f"^{commit}" for commit in merged + squashed if commit))


def without_reverted(commits: Sequence[history.Commit]) -> list[history.Commit]:
    """These commits, less each revert among them together with what it took back."""
    present = {commit.id for commit in commits}
    cancelled = set()
    for commit in commits:
        reverted = commit.trailer_values(branch.REVERT_TRAILER)
        if reverted and present.issuperset(reverted):
            cancelled.update([commit.id, *reverted])
    return [commit for commit in commits if commit.id not in cancelled]


def commits_of(todo: Todo, commits: Sequence[history.Commit]) -> list[history.Commit]:
    """Those that hold the todo's work. A merge is left out, since its revert would undo the base's work."""
    return [
        commit
        for commit in without_reverted(commits)
        if commit.trailer(branch.TODO_TRAILER) == todo.todo_id and len(commit.parents) == 1
    ]


def is_merged(repo: Repo, goal: Goal, commit: str) -> bool:
    """Whether the base branch has a landed commit, as it is or squashed."""
    if history.missing(repo, [commit]):
        return False
    tip = branch.tip(repo, goal.goal_id)
    if tip and history.is_ancestor(repo, commit, tip):
        return all(other.id != commit for other in unmerged(repo, goal, tip))
    return any(branch.is_merged(repo, commit, base) for base in base_tips(repo, goal))
