"""Changing refs. Every change is one `git update-ref` transaction; `Repo.ref` reads a ref."""

import os
import subprocess
from collections.abc import Mapping, Sequence

from loopx.git.repo import DURABLE, Repo, sync_to_disk, write_failure

ANY = "any"  # as an old value: whatever the ref holds now
_ABSENT = "0" * 40

# The old and the new object id of each full ref name. None means that the ref does not exist.
Changes = Mapping[str, tuple[str | None, str | None]]


def update(repo: Repo, changes: Changes) -> bool:
    """Make all of the changes durably, or none. Returns False if a ref did not hold its old value."""
    # A rival's flush to disk can outlast git's usual wait.
    process = try_update(repo, changes, wait_ms=1000)
    if process.returncode == 0:
        return True
    for name, (old, _new) in changes.items():
        if old != ANY and repo.ref(name) != old:
            return False
    names = ", ".join(name.removeprefix("refs/heads/") for name in changes)
    raise write_failure(f"move {names}", process.stderr)


def force(repo: Repo, name: str, new: str | None) -> None:
    """Point a ref at `new`, or delete it, whatever it holds now."""
    update(repo, {name: (ANY, new)})


def try_update(
    repo: Repo, changes: Changes, held_locks: Sequence[int] = (), wait_ms: int = 100
) -> subprocess.CompletedProcess[bytes]:
    """Run the transaction once, for a caller that handles failures itself.

    Git runs in its own session, so it finishes even if we are killed. It keeps the file descriptors
    in `held_locks` open until then, and waits `wait_ms` for a ref that another process has locked.
    """
    instructions = "".join(_instruction(name, old, new) for name, (old, new) in changes.items())
    patience = ("-c", f"core.filesRefLockTimeout={wait_ms}", "-c", f"reftable.lockTimeout={wait_ms}")
    process = subprocess.run(
        ["git", *DURABLE, *patience, "update-ref", "-m", "loopx", "--stdin"],
        cwd=repo.root,
        env=repo.env(),
        input=os.fsencode(instructions),
        capture_output=True,
        pass_fds=held_locks,
        start_new_session=True,
    )
    if process.returncode == 0:
        # The refs that move along with a branch only follow it, so a power cut may leave them behind.
        branches = [name for name in changes if name.startswith("refs/heads/")]
        flush(repo, branches or list(changes))
    return process


def _instruction(name: str, old: str | None, new: str | None) -> str:
    if old == ANY:
        return f"update {name} {new or _ABSENT}\n"
    return f"update {name} {new or _ABSENT} {old or _ABSENT}\n"


def flush(repo: Repo, names: Sequence[str]) -> None:
    """Flush the folders that hold these refs. Git flushes a ref's new file, but not its renaming."""
    folders = {os.path.dirname(name) for name in names}
    if repo.reftable:
        folders = {"reftable"}
    for folder in folders:
        sync_to_disk(os.path.join(repo.common_dir, folder))


def lock_files(repo: Repo, names: Sequence[str]) -> list[str]:
    """The lock files that now keep git from changing these refs."""
    paths = [os.path.join(repo.common_dir, f"{name}.lock") for name in (*names, "reftable/tables.list")]
    return [path for path in paths if os.path.exists(path)]


def symbolic_target(repo: Repo, name: str) -> str | None:
    """The short name of the branch that a symbolic ref such as HEAD points to."""
    output = repo.run("symbolic-ref", "-q", "--short", name, check=False).stdout
    return os.fsdecode(output).strip() or None


def branches_containing(repo: Repo, commit: str) -> list[str]:
    """The short names of the local branches that have a commit."""
    return repo.git(
        "for-each-ref", "--format=%(refname:lstrip=2)", "--contains", commit, "refs/heads"
    ).split()
