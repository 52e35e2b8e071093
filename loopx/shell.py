"""Running a stored command: through `sh`, for a bounded time, with bounded output."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from loopx.git import neutral_env

TAIL_BYTES = 2_000
LONGEST_SECRET = 20_000
GRACE_SECONDS = 2
# Its stdin closes when we die, even by SIGKILL. It then ends the process group.
WATCHDOG = """read _; kill -s TERM -- "-$0"
for _ in 1 2 3 4 5 6 7 8 9 10; do kill -s 0 -- "-$0" || exit; sleep 0.1; done; kill -s KILL -- "-$0\""""


class Ran(NamedTuple):
    exit_code: int | None  # None if it ran out of time
    output: str  # the end of what it printed


def run(
    command: str, cwd: str, seconds: float, env: Mapping[str, str] | None = None, tail: int = TAIL_BYTES
) -> Ran:
    """The caller has checked that the command is trusted. Nothing that it starts outlives it."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            ["sh", "-c", command],
            cwd=cwd,
            env={**neutral_env(), **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            with watched(process):
                code: int | None = process.wait(seconds)
        except subprocess.TimeoutExpired:
            code = None
        log.seek(max(0, log.seek(0, os.SEEK_END) - tail - LONGEST_SECRET))
        text = log.read().decode(errors="replace")
    return Ran(code, (_end(text, tail) if len(text) > tail else text).strip())


@contextmanager
def watched(leader: subprocess.Popen[bytes], *locks: int) -> Iterator[None]:
    """End the leader's process group with the block, or with this process. `locks` stay held until then."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        ["sh", "-c", WATCHDOG, str(leader.pid)],
        stdin=subprocess.PIPE,
        stdout=quiet,
        stderr=quiet,
        pass_fds=locks,
        start_new_session=True,
    ) as watchdog:
        try:
            yield
        finally:
            # A program may start its tools in groups of their own, which it ends on SIGTERM.
            for sent in (signal.SIGTERM, signal.SIGKILL):
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(leader.pid, sent)
                with suppress(subprocess.TimeoutExpired):
                    leader.wait(GRACE_SECONDS)
            watchdog.kill()


def _end(text: str, most: int) -> str:
    """The scanner would not know half of a secret, so keys are masked first and a cut line is dropped."""
    from loopx.boundary.engine import Scanner

    text = Scanner().redact(text, lambda match: match.category != "credential")
    return text[-most:].partition("\n")[2] if len(text) > most else text
