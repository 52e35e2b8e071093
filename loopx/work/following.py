"""The goal's base branch: where work starts, and what the work branch has yet to take in."""

from functools import lru_cache
from typing import Literal, NamedTuple

from loopx import local
from loopx.git import STATE_BRANCH, Repo, config, history, objects, refs, squashes, transport
from loopx.model.goal import Goal
from loopx.sharing import code_remote
from loopx.work import branch
from loopx.work.stack import Patch

MERGE_TRAILER = "Loopx-Merged"


class Incoming(NamedTuple):
    """A branch with commits that the work branch lacks."""

    name: str
    commit: str
    is_remote_copy: bool = False  # of the work branch


class Refusal(NamedTuple):
    """Why the queue did not merge a commit. It is tried again once `todo_id` closes or `tip` is left."""

    kind: Literal["conflict", "fails", "red", "unrelated"]
    reason: str = ""
    conflicts: tuple[str, ...] = ()
    todo_id: str | None = None
    tip: str | None = None


def usual_remote(repo: Repo) -> str:
    """Where a copy of the work branch is looked for."""
    declared = code_remote.declared(repo)
    if declared:
        return declared.name
    state_remote = local.declared_remote(repo)
    if state_remote and repo.refs(transport.tracking_ref(state_remote, branch.PREFIX)):
        return state_remote
    return "origin"


def base_name(repo: Repo, goal: Goal) -> str | None:
    """The stored base. Until one is stored, the branch that the work starts or started from.

    It is None if that cannot be told, since a wrong guess would merge in code that nobody asked for.
    """
    if goal.base:
        return goal.base
    tip = branch.tip(repo, goal.goal_id)
    if tip is None:
        return _checked_out(repo)
    users_commits = (commit for commit in _first_parents(repo, tip) if not _is_landed(commit))
    started_from = next(users_commits, None)
    if started_from is None:
        return None
    names = list(filter(_is_code_branch, refs.branches_containing(repo, started_from.id)))
    if len({repo.ref(f"refs/heads/{name}") for name in names}) != 1:
        return None
    current = refs.symbolic_target(repo, "HEAD")
    if current in names:
        return current
    return names[0]


def _first_parents(repo: Repo, tip: str) -> list[history.Commit]:
    return history.walk(repo, "--first-parent", "--no-merges", tip, limit=squashes.SEARCHED_COMMITS)


def _is_landed(commit: history.Commit) -> bool:
    return any(map(commit.trailer, (branch.TODO_TRAILER, branch.REVERT_TRAILER, MERGE_TRAILER)))


def was_validated(repo: Repo, commit: str) -> bool:
    """Whether a landing queue made the commit, and not a person."""
    return _is_landed(history.commit(repo, commit))


def _is_code_branch(name: str) -> bool:
    return name != STATE_BRANCH and not name.startswith((branch.PREFIX, "loopx/"))


def _checked_out(repo: Repo) -> str | None:
    """HEAD's branch. A detached HEAD gives the main branch if it is there, and else its own commit."""
    head = repo.resolve("HEAD")
    current = refs.symbolic_target(repo, "HEAD")
    if head is None or (current and not _is_code_branch(current)):
        return None
    if current:
        return current
    main = branch.main(repo)
    if main and repo.resolve(main) == head:
        return main
    return head


@lru_cache(maxsize=32)
def upstream(repo: Repo, base: str, remote: str) -> str:
    """The base branch's full name on the remote."""
    if config.get(repo, f"branch.{base}.remote") == remote:
        return config.get(repo, f"branch.{base}.merge") or f"refs/heads/{base}"
    return f"refs/heads/{base.removeprefix(f'{remote}/')}"


def base_refs(repo: Repo, goal: Goal, remote: str | None) -> list[str]:
    """Where to look for the base branch, in order. Shared code follows only what is already published."""
    if not goal.base:
        return []
    if remote:
        return [transport.tracking_ref(remote, upstream(repo, goal.base, remote))]
    return [f"refs/heads/{goal.base}", f"refs/remotes/{goal.base}", f"refs/remotes/origin/{goal.base}"]


def base_commit(repo: Repo, goal: Goal, remote: str | None) -> str | None:
    for ref in base_refs(repo, goal, remote):
        commit = repo.ref(ref)
        if commit:
            return commit
    if not goal.base or goal.base.startswith("-"):
        return None
    return _if_published(repo, repo.resolve(f"{goal.base}^{{commit}}"), remote)


def _if_published(repo: Repo, commit: str | None, remote: str | None) -> str | None:
    if commit and remote and history.ids(repo, commit, "--not", f"--remotes={remote}", limit=1):
        return None
    return commit


def missing_base(goal: Goal, remote: str | None) -> tuple[str, str]:
    """Why the base has no commit, and what to do about it."""
    other = "choose another with `loopx goal configure --base BRANCH`"
    if remote and goal.base and not objects.is_id(goal.base):
        cure = f"run `git push {remote} {goal.base}`, or {other}"
        return f"the base branch {goal.base} is not on {remote}, and unpushed commits are never shared", cure
    if remote:
        return (
            f"the base commit is not on {remote}, and unpushed commits are never shared",
            f"push it, or {other}",
        )
    return f"the base branch {goal.base} does not exist", other


def starting_point(repo: Repo, goal: Goal, remote: str | None) -> str | None:
    """What the next work builds on: the work branch, or until there is one, the base."""
    tip = branch.tip(repo, goal.goal_id)
    if tip:
        return tip
    if goal.base:
        return base_commit(repo, goal, remote)
    return _if_published(repo, repo.resolve("HEAD"), remote)


def sources(repo: Repo, goal: Goal, remote: str | None, copy_remote: str | None) -> list[Incoming]:
    """What the work branch should contain: its copy on `copy_remote` as last fetched, and its base."""
    branches = []
    base = base_commit(repo, goal, remote)
    copy = copy_remote and repo.ref(transport.tracking_ref(copy_remote, branch.ref(goal.goal_id)))
    # A copy that is not pushed to may be left over from a pull request that has been merged.
    if copy and (remote or not (base and branch.is_merged(repo, copy, base))):
        branches.append(Incoming(f"{copy_remote}/{branch.name(goal.goal_id)}", copy, is_remote_copy=True))
    if base:
        branches.append(Incoming(str(goal.base), base))
    return branches


def merge_patch(repo: Repo, goal_id: str, tip: str, other: Incoming) -> Patch | None:
    """What merging the other branch adds. None if the two share no history."""
    base = fork_point(repo, tip, other.commit)
    if base is None:
        return None
    message = f"Merge {other.name} into {branch.name(goal_id)}\n\n{MERGE_TRAILER}: {other.commit}\n"
    return Patch(other.commit, base, message, other.commit)


def fork_point(repo: Repo, tip: str, other: str) -> str | None:
    """The base for a merge. After a squash, git's own would take the same work for two clashing edits."""
    common = history.merge_base(repo, tip, other)
    if common is None or common == tip:
        return common
    return squashes.merged_up_to(repo, tip, other) or common
