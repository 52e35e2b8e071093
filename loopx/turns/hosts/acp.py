"""Any agent that speaks the Agent Client Protocol (ACP).

This file does not import the protocol's SDK, which is optional and slow to load. `acp_conversation.py` does.
"""

import time
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING

from loopx.errors import Refused
from loopx.process import Process
from loopx.turns.answers import Answer
from loopx.turns.hosts.acp_base import AcpBase
from loopx.turns.hosts.assignment import Assignment, HostChoice
from loopx.turns.hosts.base import Ending
from loopx.turns.hosts.command import shell_argv
from loopx.turns.hosts.failures import FAULTS
from loopx.turns.hosts.log import HostLog

if TYPE_CHECKING:
    from loopx.turns.hosts.acp_conversation import Conversation

# How long a cancelled agent has to save its session and report what it used.
CANCEL_SECONDS = 1.5


def require_sdk() -> None:
    if find_spec("acp") is None:
        raise Refused(
            "host_missing",
            "This host speaks the Agent Client Protocol, and LoopX was installed without its `acp` extra.",
            "Install LoopX again with the extra, as in `pip install '.[acp]'` in its source folder.",
        )


class Acp(AcpBase):
    def __init__(self, choice: HostChoice, assignment: Assignment) -> None:
        require_sdk()
        super().__init__(choice, assignment)
        self.conversation: Conversation
        self._end_at: float | None = None

    @classmethod
    def require(cls, choice: HostChoice, checkout: str) -> list[str]:
        require_sdk()
        super().require(replace(choice, name=None), checkout)
        return [
            "LoopX puts no sandbox around this agent. Of the commands that it asks to run, only the "
            "validators are allowed: turn on its own sandbox to let it run others. "
            "What it does without asking is up to its own settings."
        ]

    def argv(self) -> list[str]:
        return shell_argv(str(self.choice.command), self.assignment)

    def begin(self, process: Process) -> None:
        from loopx.turns.hosts.acp_conversation import Conversation

        self.conversation = Conversation(self, process)

    def take(self, line: bytes) -> None:
        self.conversation.take(line)

    def poll(self) -> None:
        if self._end_at is not None and time.monotonic() > self._end_at:
            self.conversation.process.end()

    def cancel(self, process: Process) -> None:
        self._end_at = time.monotonic() + CANCEL_SECONDS
        self.conversation.stop()

    def _follow(self, process: Process, log: HostLog) -> Ending:
        with self.conversation:
            return super()._follow(process, log)

    def _outcome(self, ending: Ending) -> Answer:
        answer = super()._outcome(ending)
        if not self.conversation.prompted and answer.excuse in (None, "outage"):
            return self._failed(answer, FAULTS["host_missing"], "host_missing", ending)
        return answer

    def with_cost(self, answer: Answer, ending: Ending) -> Answer:
        if not self.conversation.prompted:
            return replace(answer, cost_usd=0.0, tokens=0)
        if self.usage.unmetered_requests and not (self.meter.charges or self.meter.free):
            return replace(answer, cost_usd=None, tokens=0)
        return super().with_cost(answer, ending)
