"""Pushing code, which no hook sees, so it is scanned here."""

from loopx.boundary.objects import Objects
from loopx.boundary.scan import Scan
from loopx.errors import Unavailable
from loopx.git import Repo
from loopx.sharing import transport


def push(repo: Repo, remote: str, commit: str, ref: str) -> bool:
    """Fast-forward the remote's `ref` to `commit`. False if it has commits that this one lacks."""
    require_clean(repo, commit, remote)
    pushed = transport.push(repo, remote, commit, ref)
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
