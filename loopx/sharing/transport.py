"""Pushing to a remote, after checking that the declared remote still has its declared address."""

from loopx import local
from loopx.git import Repo, transport
from loopx.git.transport import Pushed
from loopx.sharing.remote import require_same_address


def push(repo: Repo, remote: str, revision: str, ref: str) -> Pushed:
    """Fast-forward the remote's `ref` to `revision`. The caller must have scanned what this publishes."""
    if remote == local.declared_remote(repo):
        require_same_address(repo, remote)
    return transport.push(repo, remote, revision, ref)
