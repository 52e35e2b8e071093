"""What this clone remembers of its declared remote. Nothing here uses the network."""

import os
from contextlib import suppress
from typing import NamedTuple

from typing_extensions import TypedDict

from loopx import local
from loopx.errors import Unavailable
from loopx.git import Repo, read_text
from loopx.model.record import digest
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


def urls(repo: Repo, name: str, *options: str) -> list[str]:
    listed = repo.run("remote", "get-url", "--all", *options, "--", name, check=False)
    return os.fsdecode(listed.stdout).splitlines()


def declare(repo: Repo, name: str) -> None:
    """What we saw at another address says nothing of this one. A URL may hold a password, hence a digest."""
    address = digest(urls(repo, name, "--push"))
    if read_text(local.clone_path(repo, "remote-address")) != address:
        remember(repo, Seen())
        local.write(local.clone_path(repo, "remote-address"), address)
    local.write(local.clone_path(repo, "remote"), name)


def require_same_address(repo: Repo, name: str) -> None:
    """A push URL added since, say for a public mirror, was never chosen for the state.

    A remote that moved as a whole is fine: the fetch has shown that it holds the history we knew.
    """
    found = urls(repo, name, "--push")
    if digest(found) != read_text(local.clone_path(repo, "remote-address")) and found != urls(repo, name)[:1]:
        raise Unavailable(
            "remote_changed",
            f"Nothing was pushed: {name} has a push URL that it lacked when it was declared.",
            f"If the state may go there, run `loopx remote set {name}` again; else declare another remote.",
        )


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
    tip = store.tip().revision
    ahead = store.cache.get("ahead", f"{tip} {last.revision}")
    if ahead is None:
        store.cache.put("ahead", f"{tip} {last.revision}", ahead := count(store, tip, last.revision))
    return {"remote": name, "ahead_count": ahead, "last_synced_at": last.synced_at}
