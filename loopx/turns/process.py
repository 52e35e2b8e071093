"""Running a host: for a bounded time, with a bounded log, and leaving nothing behind."""

import os
import selectors
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from typing import BinaryIO, NamedTuple

from loopx.shell import watched

HEAD_BYTES = 200_000
TAIL_BYTES = 800_000
LINE_BYTES = 8_000_000
ERROR_BYTES = 2_000


class Ended(NamedTuple):
    how: str  # exited, timed_out, stopped or interrupted
    exit_code: int
    stderr: str  # its end


class Log:
    """The start and the end of the output. The start is written as it comes, for whoever watches."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.size = 0
        self.tail = bytearray()

    def add(self, data: bytes) -> None:
        room = max(HEAD_BYTES - self.size, 0)
        self.file.write(data[:room])
        self.tail += data[room:]
        del self.tail[:-TAIL_BYTES]
        self.size += len(data)

    def finish(self) -> None:
        if (left_out := self.size - HEAD_BYTES - len(self.tail)) > 0:
            self.file.write(b"\n[%d bytes left out]\n" % left_out)
        self.file.write(self.tail)


def run(
    argv: Sequence[str],
    *,
    cwd: str,
    env: Mapping[str, str],
    stdin: bytes,
    seconds: float,
    log_path: str,
    on_line: Callable[[bytes], bool],
    lock_fd: int,
) -> Ended:
    """`on_line` gets each line of stdout, and returns whether to go on.

    `lock_fd` stays locked until the host is gone, so that a repeat after a crash never runs beside it.
    """
    pipe, errors = subprocess.PIPE, bytearray()
    private = os.open(log_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    with tempfile.TemporaryFile() as source, open(private, "wb", buffering=0) as file:
        source.write(stdin)
        source.seek(0)
        log = Log(file)
        with subprocess.Popen(
            argv, cwd=cwd, env=env, stdin=source, stdout=pipe, stderr=pipe, start_new_session=True
        ) as host:
            try:
                with watched(host, lock_fd):
                    how = _follow(host, time.monotonic() + seconds, log, errors, on_line)
            except KeyboardInterrupt:
                how = "interrupted"
        log.finish()
    # The scanner would not know half of a secret, so a line that was cut is dropped.
    whole = errors.partition(b"\n")[2] if len(errors) == ERROR_BYTES else errors
    return Ended(how, host.returncode, whole.decode(errors="replace"))


def _follow(
    host: subprocess.Popen[bytes],
    deadline: float,
    log: Log,
    errors: bytearray,
    on_line: Callable[[bytes], bool],
) -> str:
    assert host.stdout and host.stderr
    pending, last_read = bytearray(), deadline
    with selectors.DefaultSelector() as pipes:
        for pipe in (host.stdout, host.stderr):
            pipes.register(pipe, selectors.EVENT_READ)
        while (now := time.monotonic()) < last_read:
            # What the host left running may hold the pipes open, so its exit is what ends the turn.
            if exited := host.poll() is not None:
                last_read = min(last_read, now + 1)
            ready = pipes.select(0 if exited else 0.05 if pipes.get_map() else 0.002)
            if exited and not ready:
                break
            for key, _ in ready:
                log.add(data := os.read(key.fd, 1 << 16))
                if not data:
                    pipes.unregister(key.fileobj)
                elif key.fileobj is host.stderr:
                    errors += data
                    del errors[:-ERROR_BYTES]
                else:
                    *lines, rest = data.split(b"\n")
                    for line in lines:
                        if not on_line(bytes(pending) + line):
                            return "stopped"
                        pending.clear()
                    pending += rest
                    del pending[:-LINE_BYTES]
    on_line(bytes(pending))
    return "timed_out" if host.poll() is None else "exited"
