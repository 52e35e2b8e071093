"""What the coding agents share: each reads a prompt on stdin, and prints events as JSON lines."""

import json
from contextlib import suppress
from typing import Any

from loopx.process import Process
from loopx.turns import answers
from loopx.turns.hosts.base import Host


class Preset(Host):
    def begin(self, process: Process) -> None:
        process.send(answers.prompt(self.assignment.request).encode(errors="replace"))
        process.close_input()

    def take(self, line: bytes) -> None:
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # not an event that we know
            self.read_event(json.loads(line))

    def read_event(self, event: Any) -> None:
        raise NotImplementedError
