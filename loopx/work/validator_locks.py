"""File locks that let validators run side by side or alone, across threads and processes."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

POLL_SECONDS = 0.02


class Stopped(Exception):
    """The caller asked to stop while we waited."""


class FileLock:
    """A lock that the system drops when its holder dies."""

    def __init__(self, path: str) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        self.fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)

    def take(self, mode: int = fcntl.LOCK_EX) -> bool:
        try:
            fcntl.flock(self.fd, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def wait(self, mode: int, stop: threading.Event) -> None:
        while not self.take(mode):
            if stop.wait(POLL_SECONDS):
                raise Stopped

    def close(self) -> None:
        # Closing alone would leave it held by a child that another thread has just forked.
        fcntl.flock(self.fd, fcntl.LOCK_UN)
        os.close(self.fd)


class Admission:
    """One validator's time among the running ones. Each writes a new mark in the lock file as it starts."""

    def __init__(self, running: FileLock, others_running: bool) -> None:
        self._running = running
        self._others_running = others_running
        self._mark = os.urandom(8)
        os.pwrite(running.fd, self._mark, 0)

    def overlapped(self) -> bool:
        """Whether another was running when this one started, or has started since."""
        return self._others_running or os.pread(self._running.fd, len(self._mark), 0) != self._mark


@contextmanager
def admitted(folder: str, alone: bool, stop: threading.Event) -> Iterator[Admission]:
    """Wait until a validator may run. Raises `Stopped`.

    All enter through one lock. One that must run alone holds it while it waits, so no later one gets ahead.
    """
    running = FileLock(os.path.join(folder, "running.lock"))
    try:
        entrance = FileLock(os.path.join(folder, "entrance.lock"))
        try:
            entrance.wait(fcntl.LOCK_EX, stop)
            if alone:
                running.wait(fcntl.LOCK_EX, stop)
                others_running = False
            else:
                running.wait(fcntl.LOCK_SH, stop)
                others_running = not running.take(fcntl.LOCK_EX)
                running.wait(fcntl.LOCK_SH, stop)
            admission = Admission(running, others_running)
        finally:
            entrance.close()
        yield admission
    finally:
        running.close()
