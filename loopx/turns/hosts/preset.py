"""What the coding agents share: each reads a prompt on stdin, and prints events as JSON lines."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from loopx.process import Process
from loopx.turns import answers, prompt
from loopx.turns.hosts.base import Host
from loopx.turns.hosts.events import Edited, Ran

# What reading an event of a shape that we do not know raises. Hosts add and change events often.
UNKNOWN_SHAPE = (ValueError, LookupError, TypeError, AttributeError)
EDITING_TOOLS = ("edit", "write", "multiedit", "notebookedit")
# The argument that says most about a tool call, by the names that hosts give it.
SUBJECTS = ("command", "file_path", "filePath", "notebook_path", "path", "pattern", "url", "description")


class Preset(Host):
    # How the prompt asks for the result. It has to agree with any schema that the host enforces.
    result_form = answers.AS_LAST_LINE

    def surroundings(self) -> str:
        """What the prompt says that the agent can and cannot do."""
        return "Run the project's tests and tools freely. Write only in the working folder."

    def prompt(self) -> str:
        assignment = self.assignment
        return prompt.closed(assignment.request, self.surroundings(), self.result_form, assignment.in_place)

    def begin(self, process: Process) -> None:
        process.send(self.prompt().encode(errors="replace"))
        process.close_input()

    def take(self, line: bytes) -> None:
        with suppress(*UNKNOWN_SHAPE):
            self.read_event(json.loads(line))

    def read_event(self, event: Any) -> None:
        raise NotImplementedError


def describe_call(tool: str, arguments: Mapping[str, Any]) -> str:
    if tool.lower() == "bash":
        return _subject(arguments)
    return f"{tool} {_subject(arguments)}".strip()


def activity(tool: str, arguments: Mapping[str, Any]) -> Edited | Ran:
    if tool.lower() in EDITING_TOOLS:
        return Edited(_subject(arguments))
    return Ran(describe_call(tool, arguments))


def _subject(arguments: Mapping[str, Any]) -> str:
    for name in SUBJECTS:
        if name in arguments:
            return str(arguments[name])
    return ""


def without_sandbox(title: str) -> str:
    """The warning for a host that has no sandbox."""
    return f"{title} has no sandbox: its agent's commands can write and connect wherever you can."
