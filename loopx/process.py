"""Running a program for a bounded time, so that nothing it starts outlives it or us.

Any number of threads may each run their own. Output goes to the caller as it comes, and is never stored here.
`supervisor.py` is the other half.
"""

import marshal
import os
import queue
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO, Literal, NamedTuple, Self

SUPERVISOR = os.path.join(os.path.dirname(os.path.abspath(__file__)), "supervisor.py")
# How long a program has between SIGTERM and SIGKILL.
GRACE_SECONDS = 2.0
STOP_GRACE_SECONDS = 0.04
# An Event cannot be waited for together with pipes, so it is looked at this often.
STOP_CHECK_SECONDS = 0.03
LINE_BYTES = 8_000_000
READ_BYTES = 1 << 16
# Linux lets a program enlarge a pipe to this size.
PIPE_BYTES = 1 << 20

Sink = Callable[[bytes], object]
How = Literal["exited", "timed_out", "stopped"]


class Ended(NamedTuple):
    how: How
    exit_code: int  # minus the signal's number, if one killed it
    seconds: float
    cpu_seconds: float  # of the program and everything that it started
    peak_bytes: int  # the largest process, or on Linux the largest sampled sum of them all


class Process:
    """A running program. Use it in a `with` block, which ends it and everything that it started.

    With `talk`, its stdin is a pipe that `send` writes to; otherwise it is the null device.
    The descriptors in `locks` stay open until the last process is gone, even if we die first. Their files
    are then touched, which tells the next holder when that was.
    `send`, `close_input` and `end` never block, and may be called from any thread or from a sink.
    """

    def __init__(
        self,
        argv: Sequence[str],
        cwd: str,
        env: Mapping[str, str],
        *,
        talk: bool = False,
        merge_stderr: bool = False,
        locks: Sequence[int] = (),
    ) -> None:
        if any("\0" in text for text in (*argv, *env, *env.values())):
            raise ValueError("embedded null byte")
        self._program = argv[0]
        self._how: How = "exited"
        self._ending = False
        self._lock = threading.Lock()
        self._input: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._reported = b""
        self._began = time.monotonic()

        orders_in, orders_out = os.pipe()
        reports_in, reports_out = os.pipe()
        self._orders = os.fdopen(orders_out, "wb")
        self._reports = os.fdopen(reports_in, "rb", buffering=0)
        passed = (orders_in, reports_out, *locks)
        try:
            self._supervisor = subprocess.Popen(
                [sys.executable, "-I", "-S", SUPERVISOR, *map(str, passed)],
                cwd=cwd,
                stdin=subprocess.PIPE if talk else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if merge_stderr else subprocess.PIPE,
                pass_fds=passed,
                start_new_session=True,
            )
        except BaseException:
            self._orders.close()
            self._reports.close()
            raise
        finally:
            os.close(orders_in)
            os.close(reports_out)
        command = marshal.dumps((list(argv), dict(env)))
        self._order(len(command).to_bytes(4) + command)
        if self._supervisor.stdin:
            threading.Thread(target=self._feed, args=(self._supervisor.stdin,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self._supervisor.returncode is None:
                self.end()
                self._follow(float("inf"), _discard, _discard, None, GRACE_SECONDS)
        finally:
            self.close_input()
            with self._lock, suppress(BrokenPipeError):
                self._ending = True
                self._orders.close()
            for pipe in (self._reports, self._supervisor.stdout, self._supervisor.stderr):
                if pipe:
                    pipe.close()

    def send(self, data: bytes) -> None:
        """Queue bytes for the program's stdin. What it does not read is dropped."""
        self._input.put(data)

    def close_input(self) -> None:
        """Close the program's stdin once all that was sent has been written."""
        self._input.put(None)

    def end(self, grace: float = GRACE_SECONDS) -> None:
        """Send SIGTERM to all its processes, and SIGKILL after `grace` seconds."""
        self._end("stopped", grace)

    def wait(
        self,
        seconds: float,
        on_stdout: Sink,
        on_stderr: Sink | None = None,
        stop: threading.Event | None = None,
        stop_grace: float = STOP_GRACE_SECONDS,
    ) -> Ended:
        """Hand output to the sinks until every process is gone. Raises OSError if it could not be started.

        The program is ended `seconds` after its start, or when `stop` is set.
        """
        self._follow(self._began + seconds, on_stdout, on_stderr or _discard, stop, stop_grace)
        reports = self._read_reports()
        if "failed" in reports:
            number = int(reports["failed"][0])
            raise OSError(number, os.strerror(number), self._program)
        if "ended" not in reports:
            return Ended(self._how, -signal.SIGKILL, time.monotonic() - self._began, 0.0, 0)
        exit_code, wall, cpu, peak = reports["ended"]
        return Ended(self._how, int(exit_code), float(wall), float(cpu), int(peak))

    def _follow(
        self, deadline: float, on_stdout: Sink, on_stderr: Sink, stop: threading.Event | None, grace: float
    ) -> None:
        with selectors.PollSelector() as pipes:
            pipes.register(self._reports, selectors.EVENT_READ, self._add_report)
            for pipe, sink in ((self._supervisor.stdout, on_stdout), (self._supervisor.stderr, on_stderr)):
                if pipe:
                    pipes.register(pipe, selectors.EVENT_READ, sink)
            while self._reports in pipes.get_map():
                _read_ready(pipes, self._enforce(deadline, stop, grace))
            # A process that could not be ended may still hold the pipes, so only what is in them is read.
            for _ in range(PIPE_BYTES // READ_BYTES):
                if not _read_ready(pipes, 0):
                    break
        self._supervisor.wait()
        reports = self._read_reports()
        if "started" in reports and "ended" not in reports:  # something killed the supervisor
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(int(reports["started"][0]), signal.SIGKILL)

    def _enforce(self, deadline: float, stop: threading.Event | None, grace: float) -> float | None:
        """End the program if it is time to. Returns how long we may sleep before looking again."""
        left = deadline - time.monotonic()
        if stop and stop.is_set():
            self._end("stopped", grace)
        elif left <= 0:
            self._end("timed_out", GRACE_SECONDS)
        if self._ending:
            return None
        return min(left, STOP_CHECK_SECONDS if stop else 3600)

    def _end(self, how: How, grace: float) -> None:
        with self._lock:
            if not self._ending:
                self._ending = True
                self._how = how
                self._order(str(grace).encode())

    def _order(self, message: bytes) -> None:
        with suppress(BrokenPipeError):
            self._orders.write(message)
            self._orders.flush()

    def _add_report(self, data: bytes) -> None:
        self._reported += data

    def _read_reports(self) -> dict[str, list[str]]:
        lines = map(str.split, self._reported.decode().splitlines())
        return {kind: values for kind, *values in lines}

    def _feed(self, stdin: IO[bytes]) -> None:
        with suppress(BrokenPipeError), stdin:
            for data in iter(self._input.get, None):
                stdin.write(data)
                stdin.flush()


class Tail:
    """A sink that keeps the last `size` bytes."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.data = bytearray()
        self.dropped = 0

    def add(self, data: bytes) -> None:
        self.data += data
        extra = len(self.data) - self.size
        if extra > 0:
            del self.data[:extra]
            self.dropped += extra


class Lines:
    """A sink that calls `on_line` with each line, less its newline. An overlong line loses its start."""

    def __init__(self, on_line: Sink) -> None:
        self.on_line = on_line
        self.pending = bytearray()

    def add(self, data: bytes) -> None:
        *lines, rest = data.split(b"\n")
        for line in lines:
            self.on_line(bytes(self.pending) + line)
            self.pending.clear()
        self.pending += rest
        del self.pending[:-LINE_BYTES]

    def finish(self) -> None:
        """Hand over a last line that has no newline."""
        if self.pending:
            self.add(b"\n")


def _read_ready(pipes: selectors.BaseSelector, seconds: float | None) -> bool:
    """Read once from each pipe that is ready within `seconds`. Returns whether any was."""
    ready = pipes.select(seconds)
    for key, _ in ready:
        data = os.read(key.fd, READ_BYTES)
        if data:
            key.data(data)
        else:
            pipes.unregister(key.fileobj)
    return bool(ready)


def _discard(data: bytes) -> None:
    pass
