"""Running a stored command: through `sh`, for a bounded time, with bounded output."""

import re
import threading
from collections.abc import Callable, Mapping
from typing import NamedTuple

from loopx.git import neutral_env
from loopx.process import Lines, Process, Tail

# The shell's exit codes for a program that cannot be run, and for one that is not there.
CANNOT_START = (126, 127)
TAIL_BYTES = 2_000
LONGEST_SECRET = 20_000
# Reading a flood line by line would take longer than the command, so only its start and its end are read.
MOST_FIRST_LINES = 500_000
LAST_LINES_BYTES = 200_000
# The files that a shell line runs: a program by its path, or the script given to an interpreter.
SCRIPTS = (
    re.compile(r"(?P<lead>\b(sh|bash|python[\d.]*|node|uv run) +(-[A-Zeux]+ +)*)(?P<path>[\w./-]+)"),
    re.compile(r"(?P<lead>^|[;&|]\s*)(?P<path>[\w.-]+/[\w./-]+)"),
)


class Ran(NamedTuple):
    exit_code: int | None  # None if it ran out of time or was stopped
    output: str  # the end of what it printed
    stopped: bool = False
    seconds: float = 0.0
    cpu_seconds: float = 0.0  # of the command and everything that it started
    peak_bytes: int = 0


def run(
    command: str,
    cwd: str,
    seconds: float,
    env: Mapping[str, str] | None = None,
    tail: int = TAIL_BYTES,
    stop: threading.Event | None = None,
    on_line: Callable[[str], object] | None = None,
) -> Ran:
    """Run a command that the caller has checked is trusted. Nothing that it starts outlives it.

    `env` holds extra variables. `on_line` gets each line of stdout and stderr as it comes, unredacted.
    Of a flood, it gets the first lines and the last.
    """
    kept = Tail(tail + LONGEST_SECRET)
    lines = None
    if on_line:
        lines = Lines(lambda line: on_line(line.decode(errors="replace")))

    line_count = 0
    unread = Tail(LAST_LINES_BYTES)

    def on_output(data: bytes) -> None:
        nonlocal line_count
        kept.add(data)
        if line_count > MOST_FIRST_LINES:
            unread.add(data)
        elif lines:
            line_count += data.count(b"\n")
            lines.add(data)

    with Process(["sh", "-c", command], cwd, {**neutral_env(), **(env or {})}, merge_stderr=True) as process:
        ended = process.wait(seconds, on_output, stop=stop)
    if lines:
        rest = bytes(unread.data)
        if len(rest) >= LAST_LINES_BYTES:  # it starts in mid-line, which may be in the middle of a secret
            rest = b"\n" + rest.partition(b"\n")[2]
        lines.add(rest)
        lines.finish()
    output = kept.data.decode(errors="replace")
    if len(output) > tail:
        output = _end(output, tail)
    return Ran(
        exit_code=ended.exit_code if ended.how == "exited" else None,
        output=output.strip(),
        stopped=ended.how == "stopped",
        seconds=ended.seconds,
        cpu_seconds=ended.cpu_seconds,
        peak_bytes=ended.peak_bytes,
    )


def _end(text: str, most: int) -> str:
    """The scanner would not know half of a secret, so keys are masked first and a cut line is dropped."""
    from loopx.boundary.engine import Scanner

    text = Scanner().redact(text, lambda match: match.category != "credential")
    if len(text) <= most:
        return text
    return text[-most:].partition("\n")[2]
