"""The remote that this clone sends its work branches to. It may differ from the state's."""

import os
from contextlib import suppress
from typing import NamedTuple

from loopx import local
from loopx.errors import Unavailable
from loopx.git import Repo, read_text
from loopx.sharing.remote import addresses

FILE = "code-remote"


class CodeRemote(NamedTuple):
    name: str
    addresses: list[str]  # as they were when it was declared


def declared(repo: Repo) -> CodeRemote | None:
    lines = (read_text(local.clone_path(repo, FILE)) or "").splitlines()
    if not lines:
        return None
    return CodeRemote(lines[0], lines[1:])


def declare(repo: Repo, name: str) -> bool:
    """Record the remote and its addresses. Return whether either has changed."""
    previous = declared(repo)
    current = CodeRemote(name, addresses(repo, name))
    local.write(local.clone_path(repo, FILE), "\n".join([name, *current.addresses]))
    return current != previous


def withdraw(repo: Repo) -> None:
    with suppress(FileNotFoundError):
        os.remove(local.clone_path(repo, FILE))


def require_same_address(repo: Repo, name: str) -> None:
    """Refuse if this is the code's remote, and it has been repointed since it was declared."""
    remote = declared(repo)
    if remote and remote.name == name and addresses(repo, name) != remote.addresses:
        raise Unavailable(
            "remote_changed",
            f"No code was shared: {name} is gone, or has a URL that it lacked when it was declared.",
            f"See `git remote -v`. If the code may go there, run `loopx remote set {name} --code` again; "
            "else put the URL back, or run `loopx remote unset --code`.",
        )
