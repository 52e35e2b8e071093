"""Moving the state branch: the compare-and-swap, and what can stand in its way."""

import os
import subprocess
import time
from contextlib import suppress
from glob import escape, glob

from loopx import git, local
from loopx.errors import Refused, Unavailable
from loopx.git import STATE_BRANCH, STATE_REF, Repo, read_text
from loopx.store.commits import DURABLE, failure
from loopx.store.store import ACKNOWLEDGED_REF

PATIENCE_SECONDS = 3  # git holds a ref's lock for milliseconds
ABANDONED_SECONDS = 300
LOOSE_SAMPLE_LIMIT = 27  # git's own threshold for packing: 6,700 loose objects, in 256 folders
MAINTENANCE_PAUSE_SECONDS = 600


class Branch(local.Lock):
    """The right to move the branch, held by one loopx writer of a clone at a time.

    The swap alone keeps writes safe, against plain git too. Queueing saves the losers' wasted work,
    and tells us that no other loopx writer is alive when we meet a leftover lock file.
    """

    def __init__(self, repo: Repo) -> None:
        super().__init__(local.clone_path(repo, "write.lock"))
        self.repo = repo

    def swap(self, old: str | None, new: str) -> bool:
        """Move the branch from `old` to `new` and acknowledge it. False if it was not at `old`."""
        folders = checkouts(self.repo) if old else []
        moved = False
        stepped = []
        try:
            for folder in folders:
                if self.repo.ref(STATE_REF) != old:
                    return False
                _step(folder, str(old), new)
                stepped.append(folder)
            moved = self._update(old, new)
        finally:
            for folder in [] if moved else stepped:
                with suppress(Refused):
                    _step(folder, new, str(old))
        if moved:
            _maintain(self.repo)
        return moved

    def _update(self, old: str | None, new: str) -> bool:
        orders = f"update {STATE_REF} {new} {old or '0' * 40}\nupdate {ACKNOWLEDGED_REF} {new}\n"
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            self._clear_own_locks()
            os.pwrite(self.fd, b"swapping", 0)
            # Git shares our lock and not our process group. If we are killed it finishes, and the
            # next writer waits for that.
            done = subprocess.run(
                ["git", *DURABLE, "update-ref", "-m", "loopx", "--stdin"],
                cwd=self.repo.root,
                env=self.repo.env(),
                input=orders.encode(),
                capture_output=True,
                pass_fds=[self.fd],
                start_new_session=True,
            )
            if done.returncode >= 0:
                os.ftruncate(self.fd, 0)
            now_at = self.repo.ref(STATE_REF) if done.returncode else new
            if now_at == new:
                _sync_folder(
                    os.path.join(
                        self.repo.common_dir, "reftable" if self.repo.reftable else "refs/heads/loopx"
                    )
                )
                return True
            if now_at != old:
                return False
            if done.returncode > 0 or time.monotonic() > deadline:  # a git that was killed is tried again
                self._wait_for_locks(done.stderr, deadline)

    def _clear_own_locks(self) -> None:
        """A mark that is still there means that git was killed in mid-swap, and left those locks."""
        mark = os.fstat(self.fd)
        for path in ref_locks(self.repo) if mark.st_size else ():
            with suppress(FileNotFoundError):
                made = os.stat(path).st_mtime
                if -1 < made - mark.st_mtime < PATIENCE_SECONDS:
                    time.sleep(max(0.0, min(1.0, made + 1 - time.time())))  # in case it is plain git's
                    if os.stat(path).st_mtime == made:
                        os.remove(path)

    def _wait_for_locks(self, stderr: bytes, deadline: float) -> None:
        locks = ref_locks(self.repo)
        if not locks and (time.monotonic() > deadline or b"lock" not in stderr):
            raise failure(f"move {STATE_BRANCH}", stderr)
        if not remove_locks(self.repo, ABANDONED_SECONDS) and time.monotonic() > deadline:
            raise Unavailable(
                "ref_locked",
                f"Another git process holds .git/{os.path.relpath(locks[0], self.repo.common_dir)}.",
                "If none is running, the lock is a leftover: run `loopx doctor --fix`, or delete that file.",
            )
        time.sleep(0.05)


def ref_locks(repo: Repo) -> list[str]:
    names = (f"{STATE_REF}.lock", f"{ACKNOWLEDGED_REF}.lock", "reftable/tables.list.lock")
    return [path for name in names if os.path.exists(path := os.path.join(repo.common_dir, name))]


def remove_locks(repo: Repo, older_than: float) -> bool:
    removed = False
    for path in ref_locks(repo):
        with suppress(FileNotFoundError):
            if os.stat(path).st_mtime < time.time() - older_than:
                os.remove(path)
                removed = True
    return removed


def _sync_folder(path: str) -> None:
    """Git syncs a ref's new file, but not the rename that puts it in place."""
    with suppress(FileNotFoundError):
        fd = os.open(path, os.O_RDONLY)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)


def checkouts(repo: Repo, ref: str = STATE_REF) -> list[str]:
    """The work trees that have the branch checked out."""
    heads = [f"{repo.common_dir}/HEAD", *glob(f"{escape(repo.common_dir)}/worktrees/*/HEAD")]
    if not repo.reftable and all(read_text(head) != f"ref: {ref}" for head in heads):
        return []
    blocks = (block.splitlines() for block in repo.git("worktree", "list", "--porcelain").split("\n\n"))
    folders = (lines[0].removeprefix("worktree ") for lines in blocks if f"branch {ref}" in lines)
    # Git lists a submodule's main work tree by its git dir.
    return [repo.root if each == repo.git_dir else each for each in folders if os.path.isdir(each)]


def _step(folder: str, old: str, new: str) -> None:
    """Bring a checkout along, or its next `git commit` would quietly undo the move.

    This comes before the swap. A kill between the two leaves the change staged, which reverts nobody.
    """
    for _ in range(10):
        git.run("update-index", "-q", "--refresh", cwd=folder, env=git.neutral_env(), check=False)
        done = git.run("read-tree", "-m", "-u", old, new, cwd=folder, env=git.neutral_env(), check=False)
        if not done.returncode:
            return
        if b"index.lock" not in done.stderr:
            break
        time.sleep(0.1)
    raise Refused(
        "branch_checked_out",
        f"{STATE_BRANCH} is checked out in {os.path.basename(folder)}, with edits in the way of this write.",
        "Commit them there, or run `git switch --detach` there; then try again.",
    )


def _maintain(repo: Repo) -> None:
    """Have git pack loose objects, in the background and under the user's own gc settings."""
    stamp = local.clone_path(repo, "maintained")
    with suppress(OSError):
        due = not os.path.exists(stamp) or os.stat(stamp).st_mtime < time.time() - MAINTENANCE_PAUSE_SECONDS
        if due and len(os.listdir(os.path.join(repo.common_dir, "objects", "17"))) > LOOSE_SAMPLE_LIMIT:
            local.write(stamp, "")
            if repo.run("config", "--type=bool", "maintenance.auto", check=False).stdout != b"false\n":
                quiet = subprocess.DEVNULL
                command = ["git", "gc", "--auto", "--quiet"]
                subprocess.Popen(
                    command,
                    cwd=repo.root,
                    env=repo.env(),
                    stdin=quiet,
                    stdout=quiet,
                    stderr=quiet,
                    start_new_session=True,
                )
