"""One agent within a run. Each of its turns is a `loopx turn run-once` process, so a crash costs one turn."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import fields
from typing import IO, Any

from loopx import shell
from loopx.git import Repo
from loopx.kernel.operation import spelling
from loopx.turns.options import Once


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
        self.tied.enter_context(shell.watched(self.process))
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
