"""One agent within a run. Each of its turns is a `loopx turn run-once` process, so a crash costs one turn."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import fields
from typing import IO, Any

from loopx.git import Repo
from loopx.kernel.operation import spelling
from loopx.turns.options import Once

GRACE_SECONDS = 2
# Its stdin closes when we die, even by SIGKILL. It then ends the process group.
WATCHDOG = """read _; kill -s TERM -- "-$0"
for _ in 1 2 3 4 5 6 7 8 9 10; do kill -s 0 -- "-$0" || exit; sleep 0.1; done; kill -s KILL -- "-$0\""""


class Lane:
    def __init__(self, repo: Repo, goal_id: str, agent: str) -> None:
        self.repo, self.goal_id, self.agent = repo, goal_id, agent
        self.process: subprocess.Popen[bytes] | None = None
        self.output: IO[bytes] | None = None
        self.tied = ExitStack()  # ends the turn if the run dies, even by SIGKILL
        self.cap_usd = 0.0
        self.title: str | None = None  # of the todo, once the turn has leased one
        self.began = 0.0
        self.rests_until = 0.0
        self.faults = 0

    def start(self, options: Once, cap_usd: float) -> None:
        where = [f"--project={self.repo.root}", f"--goal-id={self.goal_id}", f"--agent-id={self.agent}"]
        # -P: a folder called loopx in the user's project is not this program.
        command = [sys.executable, "-P", "-m", "loopx", "turn", "run-once", "--format=json", *where]
        self.output = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, *_flags(options)],
            stdin=subprocess.DEVNULL,
            stdout=self.output,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.tied.enter_context(_watched(self.process))
        self.cap_usd, self.title, self.began = cap_usd, None, time.monotonic()

    def finished(self) -> tuple[int, dict[str, Any]] | None:
        """The exit code and the response of a turn that has just ended."""
        if not (self.process and self.output) or (code := self.process.poll()) is None:
            return None
        with self.tied, self.output as output:
            output.seek(0)
            printed = output.read()
        self.process, self.output, self.cap_usd = None, None, 0.0
        try:
            return code, json.loads(printed)
        except ValueError:
            return code, {"error": {"message": f"Its turn's process ended with {code}.", "hint": ""}}

    def rest(self, seconds: float) -> None:
        self.rests_until = time.monotonic() + seconds


def _flags(options: Once) -> list[str]:
    found = []
    for each in fields(options):
        value = getattr(options, each.name)
        for item in () if value == each.default else value if isinstance(value, tuple) else (value,):
            found.append(spelling(each) if item is True else f"{spelling(each)}={item}")
    return found


@contextmanager
def _watched(leader: subprocess.Popen[bytes], *locks: int) -> Iterator[None]:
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
