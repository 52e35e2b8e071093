"""What a clone remembers of its hooks: that they are turned off, or how things stood when they last worked.

Every write reads this, so it starts no process and imports nothing heavy.
"""

import os

import loopx
from loopx import local
from loopx.git import Repo, read_text


def is_turned_off(repo: Repo) -> bool:
    return os.path.exists(_turned_off_path(repo))


def set_turned_off(repo: Repo, turned_off: bool) -> None:
    if turned_off:
        local.write(_turned_off_path(repo), "")
        stale = _stats_path(repo)
    else:
        stale = _turned_off_path(repo)
    if os.path.exists(stale):
        os.remove(stale)


def stat_all(paths: list[str]) -> list[str]:
    """One entry for each path, which differs once the file is written, replaced, created or deleted."""
    return [_entry(path) for path in dict.fromkeys(paths)]


def save(repo: Repo, entries: list[str]) -> None:
    local.write(_stats_path(repo), "\0".join([_heading(repo), *entries]))


def is_unchanged(repo: Repo) -> bool:
    """Whether everything that the hooks depend on is as it was when they last worked."""
    heading, *entries = (read_text(_stats_path(repo)) or "").split("\0")
    if heading != _heading(repo):
        return False
    return all(entry == _entry(entry.rpartition(" ")[0]) for entry in entries)


def _entry(path: str) -> str:
    try:
        stat = os.stat(path)
    except OSError:
        return f"{path} absent"
    return f"{path} {stat.st_ino},{stat.st_size},{stat.st_mode},{stat.st_mtime_ns}"


def _heading(repo: Repo) -> str:
    """Another release may write other scripts, and a copied clone must not trust its original's files."""
    return f"{loopx.__version__} {repo.root}"


def _turned_off_path(repo: Repo) -> str:
    return local.clone_path(repo, "no-hooks")


def _stats_path(repo: Repo) -> str:
    """Each worktree has its own, since each can have its own config."""
    return os.path.join(repo.git_dir, "loopx", "hooks-stats")
