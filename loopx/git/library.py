"""Opening a repository with libgit2. Import this module only inside the function that needs it.

Use libgit2 for objects alone. It cannot read a reftable or run hooks, so refs go through `Repo` and `refs`.
"""

import os
import threading
from weakref import WeakKeyDictionary

import pygit2

from loopx.errors import Refused
from loopx.git.repo import Repo

# libgit2 refuses a repository with an extension that it does not know. These leave objects alone.
_HARMLESS_EXTENSIONS = ["refstorage", "partialclone", "relativeworktrees"]
pygit2.option(pygit2.enums.Option.SET_EXTENSIONS, _HARMLESS_EXTENSIONS, len(_HARMLESS_EXTENSIONS))
pygit2.option(pygit2.enums.Option.ENABLE_CACHING, False)
# `Repo` has asked git about ownership, and git reads `safe.directory` from more places.
pygit2.option(pygit2.enums.Option.SET_OWNER_VALIDATION, False)

# What pygit2 raises for an object that is absent or damaged.
ERRORS = (KeyError, ValueError, OSError, pygit2.GitError)


class _Handles(threading.local):
    """libgit2 does not let threads share a handle, so each thread has its own."""

    def __init__(self) -> None:
        self.by_repo: WeakKeyDictionary[Repo, pygit2.Repository] = WeakKeyDictionary()


_handles = _Handles()


def handle(repo: Repo) -> pygit2.Repository:
    """This thread's libgit2 handle on the repository."""
    if repo not in _handles.by_repo:
        _handles.by_repo[repo] = _open(repo)
    return _handles.by_repo[repo]


def _open(repo: Repo) -> pygit2.Repository:
    try:
        opened = pygit2.Repository(repo.common_dir, pygit2.enums.RepositoryOpenFlag.NO_SEARCH)
    except pygit2.GitError as error:
        message = f"Cannot open this repository: {error}."
        raise Refused("unsupported_repository", message, "Run `git fsck`.") from None
    # While a pre-receive hook runs, the pushed objects are in a folder of their own.
    quarantine = os.environ.get("GIT_QUARANTINE_PATH")
    if quarantine:
        opened.odb.add_disk_alternate(os.path.abspath(quarantine))
    return opened
