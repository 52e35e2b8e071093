"""What this clone remembers of its declared remote. Nothing here uses the network."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from typing_extensions import TypedDict

from loopx import local, text
from loopx.errors import Unavailable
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


def addresses(repo: Repo, name: str) -> list[str]:
    """Where git fetches from, then each place that it pushes to, after its `insteadOf` rules."""
    found = re.findall(rf"(?m)^{re.escape(name)}\t(.*) \((?:fetch|push)\)", repo.git("remote", "-v"))
    return [local.address(url) for url in found]


def declare(repo: Repo, name: str) -> bool:
    """Returns whether that is news. What we saw at another address says nothing of this one."""
    found, before = addresses(repo, name), local.declared_addresses(repo)
    changed = found != before or name != local.declared_remote(repo)
    if found != before:
        remember(repo, Seen())
        for ref in repo.refs(f"refs/remotes/{name}/loopx/proposals/") if before else ():
            repo.git("update-ref", "-d", ref)  # or their absence there would read as a rejection
        local.write(local.clone_path(repo, "remote-address"), "\n".join(found))
    local.write(local.clone_path(repo, "remote"), name)
    return changed


def require_same_address(repo: Repo, name: str) -> None:
    """A URL that was changed or added since, say for a public mirror, was never chosen for the state."""
    if not (found := addresses(repo, name)):
        hint = "Nothing was lost. Run `loopx remote set NAME` with its new name, or `loopx remote unset`."
        raise Unavailable("remote_unreachable", f"Git no longer has a remote named {name}.", hint)
    if found != local.declared_addresses(repo):
        raise Unavailable(
            "remote_changed",
            f"Nothing was shared: {name} has a URL that it lacked when it was declared.",
            f"See `git remote -v`. If the state may go there, run `loopx remote set {name}` again; "
            "else put the URL back, or declare another remote.",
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


def standing(shared: text.Result) -> str:
    """A `Sharing` as one line of text, such as "origin: 2 commits to push, last synced 5m ago"."""
    waiting = "nothing to push"
    if shared["ahead_count"]:
        waiting = text.paint(f"{text.count(shared['ahead_count'], 'commit')} to push", "yellow")
    synced = "never synced"
    if shared["last_synced_at"]:
        synced = f"last synced {text.ago(shared['last_synced_at'])}"
    return f"{shared['remote']}: {waiting}, {synced}"
