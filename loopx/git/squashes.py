"""Telling whether a branch has some work as other commits, after a squash merge or a rebase."""

from loopx.git import history, merges
from loopx.git.repo import Repo

CANDIDATES = 20  # how many of the branch's commits are tried as the squash
SEARCHED_COMMITS = 200  # how far back in the work `merged_up_to` looks
_MOST_PATHS = 100


def adds_nothing(repo: Repo, target: str, commit: str, base: str | None = None) -> bool:
    """Whether merging `commit` into `target` would be clean and change no file."""
    merged = merges.merge(repo, target, commit, base)
    return not merged.conflicts and merged.tree == history.tree_of(repo, target)


def holds(repo: Repo, target: str, commit: str, is_revert: bool = False) -> bool:
    """Whether `target` has the work up to `commit` as other commits.

    Later edits may hide the work at the tip, so the commits that touched its files are tried instead.
    A squash has no trace of a revert's files, so for a revert those of all the work are used.
    """
    if is_revert:
        paths = history.changed_paths(repo, history.merge_base(repo, target, commit), commit)[:_MOST_PATHS]
    else:
        paths = _own_paths(repo, commit)[:_MOST_PATHS]
    touching = history.ids(repo, "--reverse", "--first-parent", target, f"^{commit}", paths=paths)
    return any(adds_nothing(repo, candidate, commit) for candidate in touching[:CANDIDATES])


def merged_up_to(repo: Repo, tip: str, target: str) -> str | None:
    """The newest commit of the branch at `tip` that `target` holds as other commits."""
    own = history.ids(repo, "--first-parent", "--no-merges", tip, f"^{target}", limit=SEARCHED_COMMITS)
    if not own:
        return None
    touched = history.touched_paths(repo, target, f"^{own[-1]}")
    if not touched:
        return None
    reverts = history.ids(repo, "--grep=^Revert ", tip, f"^{target}")
    for commit in own:
        is_revert = commit in reverts
        may_be_held = is_revert or touched.intersection(_own_paths(repo, commit))
        if may_be_held and holds(repo, target, commit, is_revert):
            return commit
    return None


def is_quoted(messages: str, commit: str, trailer: str) -> bool:
    """Whether commit messages name a commit or repeat its trailer line, as those of a squash usually do.

    This works in a clone that never had the commit.
    """
    return commit[:10] in messages or trailer in messages


def _own_paths(repo: Repo, commit: str) -> list[str]:
    """The files that a commit changes. A merge or a root commit has none of its own."""
    parents = history.parents(repo, commit)
    if len(parents) != 1:
        return []
    return history.changed_paths(repo, parents[0], commit)
