"""What this clone remembers of its declared remote. Nothing here uses the network."""

import os
from contextlib import suppress
from typing import NamedTuple

from typing_extensions import TypedDict

from loopx import local
from loopx.git import Repo, read_text
from loopx.store.store import Store


class Seen(NamedTuple):
    """The remote's tip when we last looked. A later tip that lacks it was rewound or rewritten."""

    revision: str | None = None
    synced_at: str | None = None


class Sharing(TypedDict):
    remote: str
    ahead_count: int  # commits here that the remote did not have when we last looked
    last_synced_at: str | None


def seen(repo: Repo) -> Seen:
    words = (read_text(local.clone_path(repo, "remote-seen")) or "").split()
    return Seen(*(None if word == "-" else word for word in words[:2]))


def remember(repo: Repo, found: Seen) -> None:
    local.write(local.clone_path(repo, "remote-seen"), " ".join(word or "-" for word in found))


def declare(repo: Repo, name: str, address: str) -> None:
    """`address` is a digest of the URL. What we saw at another address says nothing of this one."""
    if read_text(local.clone_path(repo, "remote-address")) != address:
        remember(repo, Seen())
        local.write(local.clone_path(repo, "remote-address"), address)
    local.write(local.clone_path(repo, "remote"), name)


def withdraw(repo: Repo) -> None:
    local.write(local.clone_path(repo, "alone"), "")
    with suppress(FileNotFoundError):
        os.remove(local.clone_path(repo, "remote"))


def count(store: Store, tip: str | None, without: str | None) -> int:
    """How many commits `tip` has that `without` lacks."""
    if tip in (None, without):
        return 0
    excluded = [f"^{without}"] if without else []
    return int(store.repo.git("rev-list", "--count", "--ignore-missing", str(tip), *excluded, "--"))


def sharing(store: Store) -> Sharing | None:
    """None if no remote is declared. A process is started only when the two tips differ."""
    if (name := local.declared_remote(store.repo)) is None:
        return None
    last = seen(store.repo)
    ahead = count(store, store.tip().revision, last.revision)
    return {"remote": name, "ahead_count": ahead, "last_synced_at": last.synced_at}
