"""`work merge`: move the base branch of this clone up to the work branch."""

import os
from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx.commands.work.seen import Seen
from loopx.commands.work.show import Based, Show, nothing_to_merge, show
from loopx.errors import ConflictError, Refused
from loopx.git import Repo, history, refs, worktrees
from loopx.kernel.operation import option, request, runs
from loopx.session import Session
from loopx.text import Result, count, paint, renders


@request
class Merge(Seen, Based):
    preview: bool = option("Say what would happen, and move no branch.", default=False, flag="--dry-run")


class Merged(TypedDict):
    branch: str
    base: str
    commit: str
    commit_count: int
    dry_run: bool


@runs("work merge")
def merge(session: Session, request: Merge) -> Merged:
    """Fast-forward the base branch to the work branch, so that it gets a tree that passed. Push nothing."""
    session.actor.require_operator("merge the work branch")
    repo = session.repo
    shown = show(session, Show(base=request.base))
    name, base, tip = shown["branch"], shown["base"], shown["tip"]
    if not tip or not shown["matched_count"]:
        raise nothing_to_merge(name, base, shown["pull_first"])
    request.require_current(tip)
    for disagreement in shown["disagreements"]:
        raise Refused("unwanted_work", disagreement["message"], "Settle that first; see `loopx work show`.")
    ref = f"refs/heads/{base}"
    old = repo.ref(ref)
    if old is None:
        raise Refused("branch_not_found", f"{base} is not a branch of this clone.", "Use `loopx work pr`.")
    if not repo.is_ancestor(old, tip):
        message = f"{base} has commits that the work was not validated with."
        raise Refused("update_first", message, f"Run `loopx work update --base {base}`, then this again.")
    if not request.preview:
        _fast_forward(repo, base, old, tip)
    return {
        "branch": name,
        "base": base,
        "commit": tip,
        "commit_count": shown["matched_count"],
        "dry_run": request.preview,
    }


def _fast_forward(repo: Repo, base: str, old: str, new: str) -> None:
    """Move the branch and its checkouts, or neither. Unlike `git merge`, it runs no hook of the work's."""
    ref = f"refs/heads/{base}"
    added = set(history.changed_paths(repo, old, new)).difference(history.changed_paths(repo, None, old))
    advanced = []
    moved = False
    try:
        for folder in worktrees.on_branch(repo, ref):
            # Git would overwrite an ignored file, such as a local .env, with one that the work adds.
            is_in_the_way = any(os.path.isfile(os.path.join(folder, path)) for path in added)
            if is_in_the_way or not worktrees.advance(folder, old, new):
                message = f"The checkout of {base} has changes to files that the work changes too."
                raise Refused("uncommitted_changes", message, "Nothing moved. Commit or stash them first.")
            advanced.append(folder)
        moved = refs.update(repo, {ref: (old, new)})
        if not moved:
            raise ConflictError("base_moved", f"{base} moved meanwhile.", "Try again.")
    finally:
        if not moved:
            for folder in advanced:
                worktrees.advance(folder, new, old)


@renders("work merge")
def render_merged(result: Result) -> Iterator[str]:
    gained = f"{count(result['commit_count'], 'commit')} of {result['branch']}"
    if result["dry_run"]:
        yield f"{result['base']} would gain {gained}."
    else:
        yield f"{result['base']} gained {gained}, and is at {paint(result['commit'][:10], 'yellow')}."
