"""Pushing code, which no hook sees, so it is scanned here."""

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
    """A push also publishes the user's own commits that the work was built on."""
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
    """Refuse work that was built, before code was shared, on commits that the user has not pushed."""
    unpublished = ("--no-merges", commit, "--not", f"--remotes={remote}")
    users = [each.id for each in history.walk(repo, *unpublished) if not each.trailer(branch.TODO_TRAILER)]
    if not users:
        return
    made_on_work_branch = history.ids(repo, *unpublished, f"--exclude={branch.PREFIX}*", "--branches")
    for unpushed in users:
        if unpushed not in made_on_work_branch:
            message = (
                f"Nothing was pushed: the work is built on your commit {unpushed[:12]}, which {remote} lacks."
            )
            hint = f"Push its branch to {remote}, then run again. Or stop sharing code."
            raise Unavailable("unpushed_commits", message, hint)
