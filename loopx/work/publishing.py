"""Pushing the agents' code. These pushes run no git hook, so the scan for private text happens here."""

from contextlib import suppress

from loopx import local
from loopx.boundary.objects import Objects
from loopx.boundary.scan import Scan
from loopx.errors import Unavailable
from loopx.git import Repo, history, transport
from loopx.sharing import code_remote
from loopx.sharing.remote import require_same_address
from loopx.work import branch


def require_declared_address(repo: Repo, remote: str) -> None:
    """Refuse a declared remote that has been repointed."""
    code_remote.require_same_address(repo, remote)
    if remote == local.declared_remote(repo):
        require_same_address(repo, remote)


def push(repo: Repo, remote: str, commit: str, ref: str) -> bool:
    """Fast-forward the remote's `ref` to `commit`. False if it has commits that this one lacks."""
    require_declared_address(repo, remote)
    require_clean(repo, commit, remote)
    lfs_trouble = transport.push_lfs(repo, remote, commit)
    if lfs_trouble:
        message = f"{remote} did not take the Git LFS content: {lfs_trouble}"
        raise Unavailable("push_failed", message, "Nothing was lost. Fix that, then run again.")
    pushed = transport.push(repo, remote, commit, ref)
    if pushed.status in ("cut", "silent"):  # it may have arrived all the same
        with suppress(Unavailable):
            theirs = transport.fetch(repo, remote, ref)
            if theirs and history.is_ancestor(repo, commit, theirs):
                return True
    if pushed.status in ("accepted", "raced"):
        return pushed.status == "accepted"
    message = f"{remote} did not take {ref.removeprefix('refs/heads/')}: {pushed.said}"
    raise Unavailable("push_failed", message, "Nothing was lost. Fix that, then run again.")


def require_clean(repo: Repo, commit: str, remote: str) -> None:
    """Refuse if any commit that the remote lacks holds private text, the user's own commits included."""
    with Objects(repo) as objects:
        scan = Scan(objects)
        scan.revisions(commit, "--not", f"--remotes={remote}")
    if scan.findings:
        first = scan.findings[0]
        message = (
            f"Nothing was pushed: commit {str(first.commit)[:12]} has a {first.category} in {first.path}."
        )
        raise Unavailable("boundary_violation", message, "See `loopx scan --history`.")


def require_no_unpushed(repo: Repo, commit: str, remote: str) -> None:
    """Refuse to push work if that would publish commits that the user has so far kept to themselves.

    Work can be built on such commits before sharing is turned on. A commit that a person made on a work
    branch, and that no other branch has, is part of the work.
    """
    unpublished = ("--no-merges", commit, "--not", f"--remotes={remote}")
    commits = history.walk(repo, *unpublished)
    by_people = [each.id for each in commits if not each.trailer(branch.TODO_TRAILER)]
    if not by_people:
        return
    # `--branches` comes after `--not`, so this leaves out what any branch but a work branch has.
    made_on_work_branch = history.ids(repo, *unpublished, f"--exclude={branch.PREFIX}*", "--branches")
    for unpushed in by_people:
        if unpushed not in made_on_work_branch:
            message = (
                f"Nothing was pushed: the work is built on your commit {unpushed[:12]}, which {remote} lacks."
            )
            hint = f"Push its branch to {remote}, then run again. Or stop sharing code."
            raise Unavailable("unpushed_commits", message, hint)
