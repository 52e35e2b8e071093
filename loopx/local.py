"""Files that stay on this machine: per clone under the common git dir, per user under `LOOPX_HOME`."""

from __future__ import annotations

import fcntl
import os

from loopx.errors import Unavailable
from loopx.git import Repo, read_text
from loopx.git.repo import flush_descriptor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Self


def clone_path(repo: Repo, *parts: str) -> str:
    """A path shared by all worktrees of one clone."""
    return os.path.join(repo.common_dir, "loopx", *parts)


def user_path(*parts: str) -> str:
    """A path shared by all of the user's projects."""
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return os.path.join(os.environ.get("LOOPX_HOME") or os.path.join(config, "loopx"), *parts)


def write(path: str, text: str, mode: int = 0o600) -> None:
    """Replace a file, whole and durably. It is private unless `mode` says otherwise."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    temporary = f"{path}.{os.urandom(4).hex()}.tmp"
    with open(os.open(temporary, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.write(os.fsencode(text))
        file.flush()
        os.fchmod(file.fileno(), mode)
        flush_descriptor(file.fileno())
    os.replace(temporary, path)


def update(path: str, change: Callable[[str], str]) -> str:
    """Read, change and replace a file, one process at a time. Returns the new text."""
    with Lock(f"{path}.lock"):
        before = read_text(path) or ""
        after = change(before)
        if after != before:
            write(path, after)
        return after


class Lock:
    """An exclusive lock that the system drops when its holder dies, so it is never stale."""

    def __init__(self, path: str, patience: float = 120) -> None:
        self.path = path
        self.patience = patience

    def __enter__(self) -> Self:
        import time

        os.makedirs(os.path.dirname(self.path), exist_ok=True)
        self.fd = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666)
        start = time.monotonic()
        while True:
            try:
                fcntl.flock(self.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return self
            except BlockingIOError:
                waited = time.monotonic() - start
                if waited >= self.patience:
                    os.close(self.fd)
                    raise Unavailable(
                        "busy",
                        f"Another loopx process has held {os.path.basename(self.path)} for {waited:.0f} s.",
                        "Wait for it, or end it if it is stuck, then try again.",
                    ) from None
                time.sleep(min(0.002 + waited / 20, 0.05))

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)


def is_locked(path: str) -> bool:
    """Whether a `Lock` is held at this moment. It writes nothing, and two who ask do not see each other."""
    try:
        fd = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
        fcntl.flock(fd, fcntl.LOCK_UN)  # a child forked by another thread would keep it past the close
    except BlockingIOError:
        return True
    finally:
        os.close(fd)
    return False


def clone_id(repo: Repo) -> str:
    """A random name for this clone. Leases carry it, since two clones may use one agent id.

    It stays with a clone that is moved. A copy gets its own.
    """
    from loopx import places

    folder = clone_path(repo)
    id_file = clone_path(repo, "clone-id")
    places_file = clone_path(repo, "clone-places")
    name = read_text(id_file) or update(id_file, lambda text: text or os.urandom(8).hex())
    listed = read_text(places_file) or ""
    if places.with_here(listed, folder) != listed:
        listed = update(places_file, lambda text: places.with_here(text, folder))
    return f"{name}{places.suffix_here(listed, folder)}"


def known_clone_id(repo: Repo) -> str | None:
    """Like `clone_id`, but it writes nothing, and so gives None for a new clone or a new copy."""
    from loopx import places

    name = read_text(clone_path(repo, "clone-id"))
    if not name:
        return None
    suffix = places.suffix_here(read_text(clone_path(repo, "clone-places")) or "", clone_path(repo))
    if suffix is None:
        return None
    return name + suffix


def declared_remote(repo: Repo) -> str | None:
    """The one remote that may receive state."""
    return read_text(clone_path(repo, "remote")) or None


def declared_addresses(repo: Repo) -> list[str]:
    """Where that remote fetched from and pushed to when it was declared. The name alone can be repointed."""
    return (read_text(clone_path(repo, "remote-address")) or "").splitlines()
