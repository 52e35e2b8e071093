"""What this clone remembers of its declared remote. Nothing here uses the network."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from typing_extensions import TypedDict

from loopx import local, text
from loopx.errors import Refused, Unavailable
from loopx.git import Repo, read_text, remotes
from loopx.git.repo import address
from loopx.store.store import Store

ADDED_NAME = "loopx"  # of the git remote that is added for a URL


class Seen(NamedTuple):
    """The remote's tip when we last looked. A later tip that lacks it was rewound or rewritten."""

    revision: str | None = None
    synced_at: str | None = None


class Sharing(TypedDict):
    remote: str
    ahead_count: int  # commits here that the remote did not have when we last looked
    last_synced_at: str | None


def seen(repo: Repo) -> Seen:
    """Read what `remember` stored. A dash stands for an unset value."""
    words = (read_text(local.clone_path(repo, "remote-seen")) or "").split()
    return Seen(*(None if word == "-" else word for word in words[:2]))


def remember(repo: Repo, latest: Seen) -> None:
    local.write(local.clone_path(repo, "remote-seen"), " ".join(word or "-" for word in latest))


def addresses(repo: Repo, name: str) -> list[str]:
    """Where git fetches from, then each place that it pushes to, after its `insteadOf` rules."""
    return [address(url) for url in remotes.all_urls(repo, name)]


@contextmanager
def added_if_url(repo: Repo, given: str) -> Iterator[str]:
    """The name of the remote that `given` names. A URL that none has is added, unless the block fails."""
    names = remotes.names(repo)
    if given in names or not ("/" in given or ":" in given):
        yield given
        return
    if os.path.isdir(given):  # git would read it from the root of the checkout
        given = os.path.abspath(given)
    for name in names:
        if addresses(repo, name)[:1] == [address(given)]:
            yield name
            return
    if ADDED_NAME in names:
        hint = "Add the URL under another name with `git remote add NAME URL`, and give that name."
        raise Refused("name_taken", f"The remote {ADDED_NAME} has another URL.", hint)
    remotes.add(repo, ADDED_NAME, given)
    try:
        yield ADDED_NAME
    except BaseException:
        remotes.remove(repo, ADDED_NAME)
        raise
    local.write(local.clone_path(repo, "added-remote"), ADDED_NAME)


def added(repo: Repo) -> str | None:
    """The git remote that LoopX added, if it is still there."""
    name = read_text(local.clone_path(repo, "added-remote"))
    if name in remotes.names(repo):
        return name
    return None


def require_usable(repo: Repo, name: str) -> list[str]:
    """Refuse a remote that does not exist or pushes to several places. Return warnings about any other."""
    names = remotes.names(repo)
    if name not in names:
        known = "This repository has none."
        if names:
            known = f"This repository has: {', '.join(names)}."
        hint = f"{known} Add one with `git remote add NAME URL`, and give its name."
        raise Refused("remote_not_found", f"There is no git remote named {name}.", hint)
    fetch_url, *push_urls = addresses(repo, name) or [""]
    if len(push_urls) != 1:
        message = f"{name} pushes to {len(push_urls)} addresses, and a claim needs one place that decides it."
        raise Refused("remote_ambiguous", message, "Add a remote with one URL, and declare that.")
    if push_urls != [fetch_url]:
        return [f"{name} fetches from one URL and pushes to another. They must be one repository."]
    return []


def declare(repo: Repo, name: str) -> bool:
    """Record the remote and its addresses. Return whether either has changed."""
    current = addresses(repo, name)
    previous = local.declared_addresses(repo)
    changed = current != previous or name != local.declared_remote(repo)
    if current != previous:
        remember(repo, Seen())  # what we saw at another address says nothing about this one
        if previous:
            from loopx.git import refs

            # If these stayed, their absence at the new address would read as a rejection.
            fetched = repo.refs(f"refs/remotes/{name}/loopx/proposals/")
            refs.update(repo, dict.fromkeys(fetched, (refs.ANY, None)))
        local.write(local.clone_path(repo, "remote-address"), "\n".join(current))
    local.write(local.clone_path(repo, "remote"), name)
    return changed


def require_same_address(repo: Repo, name: str) -> None:
    """Refuse if the remote's URLs have changed since it was declared. A new one may be a public mirror."""
    current = addresses(repo, name)
    if not current:
        hint = "Nothing was lost. Run `loopx remote set NAME` with its new name, or `loopx remote unset`."
        raise Unavailable("remote_unreachable", f"Git no longer has a remote named {name}.", hint)
    if current != local.declared_addresses(repo):
        raise Unavailable(
            "remote_changed",
            f"Nothing was shared: {name} has a URL that it lacked when it was declared.",
            f"See `git remote -v`. If the state may go there, run `loopx remote set {name}` again; "
            "else put the URL back, or declare another remote.",
        )


def withdraw(repo: Repo) -> None:
    """Forget the declared remote, and record that this clone works alone."""
    local.write(local.clone_path(repo, "alone"), "")
    with suppress(FileNotFoundError):
        os.remove(local.clone_path(repo, "remote"))


def count(store: Store, tip: str | None, without: str | None) -> int:
    """How many commits `tip` has that `without` lacks."""
    if tip in (None, without):
        return 0
    from loopx.git import history

    selection = ["--ignore-missing", str(tip)]
    if without:
        selection.append(f"^{without}")
    return history.count(store.repo, *selection)


def sharing(store: Store) -> Sharing | None:
    """How this clone stands against its remote, or None if none is declared."""
    name = local.declared_remote(store.repo)
    if name is None:
        return None
    last = seen(store.repo)
    tip = store.tip().revision
    cache_key = f"{tip} {last.revision}"
    ahead = store.cache.get("ahead", cache_key)
    if ahead is None:
        ahead = count(store, tip, last.revision)
        store.cache.put("ahead", cache_key, ahead)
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
