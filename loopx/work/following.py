"""The goal's base branch: where work starts, and what the work branch has yet to take in."""

from typing import NamedTuple

from loopx.git import STATE_BRANCH, Repo, history, refs, squashes, transport
from loopx.model.goal import Goal
from loopx.work import branch
from loopx.work.stack import Patch


class Incoming(NamedTuple):
    """A branch with commits that the work branch lacks."""

    name: str
    commit: str
    is_remote_copy: bool = False  # of the work branch, which has to come in before anything can be pushed


def base_name(repo: Repo, goal: Goal) -> str | None:
    """The stored base branch. Until one is stored, the branch that the work starts or started from."""
    if goal.base:
        return goal.base
    current = refs.symbolic_target(repo, "HEAD")
    if current and (current == STATE_BRANCH or current.startswith(branch.PREFIX) or not repo.resolve("HEAD")):
        current = None
    tip = branch.tip(repo, goal.goal_id)
    if tip is None:
        return current
    names = [name for name in (current, branch.main(repo)) if name]
    # The work started from the branch that it shares most with, and of two such, from the nearer.
    return min(
        names,
        key=lambda name: (history.count(repo, tip, f"^{name}"), history.count(repo, name, f"^{tip}")),
        default=None,
    )


def base_refs(goal: Goal, remote: str | None) -> list[str]:
    """Where to look for the base branch, in order. Shared code follows only what is already published."""
    if not goal.base:
        return []
    if remote:
        return [f"refs/remotes/{remote}/{goal.base}"]
    return [f"refs/heads/{goal.base}", f"refs/remotes/{goal.base}", f"refs/remotes/origin/{goal.base}"]


def base_commit(repo: Repo, goal: Goal, remote: str | None) -> str | None:
    for ref in base_refs(goal, remote):
        commit = repo.ref(ref)
        if commit:
            return commit
    return None


def starting_point(repo: Repo, goal: Goal, remote: str | None) -> str | None:
    """What the next work builds on: the work branch, or until there is one, the base branch or HEAD."""
    return branch.tip(repo, goal.goal_id) or base_commit(repo, goal, remote) or repo.resolve("HEAD")


def incoming(repo: Repo, goal: Goal, remote: str | None, tip: str) -> list[Incoming]:
    found = []
    if remote:
        copy = repo.ref(transport.tracking_ref(remote, branch.ref(goal.goal_id)))
        if copy:
            found.append(Incoming(f"{remote}/{branch.name(goal.goal_id)}", copy, is_remote_copy=True))
    base = base_commit(repo, goal, remote)
    if base:
        found.append(Incoming(str(goal.base), base))
    return [other for other in found if not history.is_ancestor(repo, other.commit, tip)]


def merge_patch(repo: Repo, goal_id: str, tip: str, other: Incoming) -> Patch | None:
    """What merging the other branch adds. None if the two share no history."""
    base = fork_point(repo, tip, other.commit)
    if base is None:
        return None
    return Patch(other.commit, base, f"Merge {other.name} into {branch.name(goal_id)}\n", other.commit)


def fork_point(repo: Repo, tip: str, other: str) -> str | None:
    """The base for a merge. After a squash, git's own would take the same work for two clashing edits."""
    common = history.merge_base(repo, tip, other)
    if common is None or common == tip:
        return common
    return squashes.merged_up_to(repo, tip, other) or common
