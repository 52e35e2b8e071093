"""Moving the state branch: the compare-and-swap, and what can stand in its way."""

import os
import time
from contextlib import suppress

from loopx import local
from loopx.errors import Refused, Unavailable
from loopx.git import STATE_BRANCH, STATE_REF, Repo, objects, refs, worktrees
from loopx.git.repo import write_failure
from loopx.store.store import ACKNOWLEDGED_REF

PATIENCE_SECONDS = 3  # git holds a ref's lock for milliseconds
ABANDONED_SECONDS = 300  # another program's lock counts as left over once it is this old
# Git packs at 6,700 loose objects, which it estimates by counting one of their 256 folders.
LOOSE_SAMPLE_LIMIT = 27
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
        if old is None:
            moved = self._update(old, new)
        else:
            moved = self._update_with_checkouts(old, new)
        if moved:
            _pack_if_due(self.repo)
        return moved

    def _update_with_checkouts(self, old: str, new: str) -> bool:
        """A checkout of the branch must move too, or its next `git commit` would quietly undo the write.

        It moves first. A kill before the swap then leaves the change staged, which reverts nobody.
        """
        moved = False
        advanced = []
        try:
            for folder in worktrees.on_branch(self.repo, STATE_REF):
                if self.repo.ref(STATE_REF) != old:
                    return False
                if not worktrees.advance(folder, old, new):
                    raise _edits_in_the_way(folder)
                advanced.append(folder)
            moved = self._update(old, new)
        finally:
            if not moved:
                for folder in advanced:
                    worktrees.advance(folder, new, old)
        return moved

    def _update(self, old: str | None, new: str) -> bool:
        """Have git swap the refs, trying again while a lock file is in the way."""
        changes = {STATE_REF: (old, new), ACKNOWLEDGED_REF: (refs.ANY, new)}
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            self._clear_own_locks()
            # Mark our lock file. The mark stays if git is killed, which tells `_clear_own_locks` to clean up.
            os.pwrite(self.fd, b"swapping", 0)
            # Git shares our lock. If we are killed it finishes, and the next writer waits for that.
            process = refs.try_update(self.repo, changes, held_locks=[self.fd])
            was_killed = process.returncode < 0
            if not was_killed:
                os.ftruncate(self.fd, 0)
            if process.returncode == 0:
                return True
            current = self.repo.ref(STATE_REF)
            if current == new:
                refs.flush(self.repo, [STATE_REF])
                return True
            if current != old:
                return False
            if not was_killed or time.monotonic() > deadline:
                self._wait_for_locks(process.stderr, deadline)

    def _clear_own_locks(self) -> None:
        """Remove the ref locks of an earlier swap whose git was killed. Its mark is still in our file."""
        mark = os.fstat(self.fd)
        if not mark.st_size:
            return
        for path in ref_locks(self.repo):
            with suppress(FileNotFoundError):
                locked_at = os.stat(path).st_mtime
                made_by_that_swap = -1 < locked_at - mark.st_mtime < PATIENCE_SECONDS
                if made_by_that_swap:
                    # Only its time says so. If it is plain git's after all, it is gone within a second.
                    time.sleep(max(0.0, min(1.0, locked_at + 1 - time.time())))
                    if os.stat(path).st_mtime == locked_at:
                        os.remove(path)

    def _wait_for_locks(self, stderr: bytes, deadline: float) -> None:
        """Pause before another attempt, or raise if there is no point in one."""
        locks = ref_locks(self.repo)
        is_late = time.monotonic() > deadline
        if not locks and (is_late or b"lock" not in stderr):
            raise write_failure(f"move {STATE_BRANCH}", stderr)
        if not remove_locks(self.repo, ABANDONED_SECONDS) and is_late:
            raise Unavailable(
                "ref_locked",
                f"Another git process holds .git/{os.path.relpath(locks[0], self.repo.common_dir)}.",
                "If none is running, the lock is a leftover: run `loopx doctor --fix`, or delete that file.",
            )
        time.sleep(0.05)


def ref_locks(repo: Repo) -> list[str]:
    """Git's lock files that stand in the way of a swap."""
    return refs.lock_files(repo, [STATE_REF, ACKNOWLEDGED_REF])


def remove_locks(repo: Repo, older_than: float) -> bool:
    """Remove those lock files that are older than so many seconds. True if there were any."""
    removed = False
    for path in ref_locks(repo):
        with suppress(FileNotFoundError):
            if os.stat(path).st_mtime < time.time() - older_than:
                os.remove(path)
                removed = True
    return removed


def _edits_in_the_way(folder: str) -> Refused:
    return Refused(
        "branch_checked_out",
        f"{STATE_BRANCH} is checked out in {os.path.basename(folder)}, with edits in the way of this write.",
        "Commit them there, or run `git switch --detach` there; then try again.",
    )


def _pack_if_due(repo: Repo) -> None:
    """Writes leave loose objects, and git packs them unasked only after commands such as `git commit`."""
    stamp = local.clone_path(repo, "maintained")
    with suppress(OSError):
        if os.path.exists(stamp) and os.stat(stamp).st_mtime >= time.time() - MAINTENANCE_PAUSE_SECONDS:
            return
        if objects.loose_sample(repo) > LOOSE_SAMPLE_LIMIT:
            local.write(stamp, "")
            objects.pack_in_background(repo)
