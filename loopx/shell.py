"""Running a stored command: through `sh`, for a bounded time, with bounded output."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from loopx.git import neutral_env

TAIL_BYTES = 2_000
LONGEST_SECRET = 20_000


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
            code: int | None = process.wait(seconds)
        except subprocess.TimeoutExpired:
            code = None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        log.seek(max(0, log.seek(0, os.SEEK_END) - tail - LONGEST_SECRET))
        text = log.read().decode(errors="replace")
    return Ran(code, (_end(text, tail) if len(text) > tail else text).strip())


def _end(text: str, most: int) -> str:
    """The scanner would not know half of a secret, so keys are masked first and a cut line is dropped."""
    from loopx.boundary.engine import Scanner

    text = Scanner().redact(text, lambda match: match.category != "credential")
    return text[-most:].partition("\n")[2] if len(text) > most else text
