"""How LoopX answers an ACP agent that asks for permission. What is not allowed here is refused."""

import os
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from loopx.turns.hosts.assignment import Assignment

READING = ("read", "search")
EDITING = ("edit", "delete", "move")
# The protocol does not fix the names of a tool's arguments. These are the ones that agents use.
PATH_ARGUMENTS = ("path", "file_path", "filePath", "filepath", "notebook_path")
FOLDER_ARGUMENTS = ("cwd", "workdir")


@dataclass
class ToolCall:
    """What is known of one call. An agent tells it piece by piece."""

    kind: str = "other"
    title: str = ""
    status: str = "pending"
    arguments: dict[str, Any] = field(default_factory=dict)
    locations: list[str] = field(default_factory=list)
    changed_files: list[str] = field(default_factory=list)
    text: str = ""  # the agent's explanation at first, and the tool's output in the end
    shown: bool = False  # it has had its event
    refused: bool = False

    @property
    def command(self) -> str | None:
        match self.arguments.get("command"):
            case str(command) | ["sh" | "bash" | "/bin/sh" | "/bin/bash", "-c" | "-lc", str(command)]:
                return command
        return None

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys([*self.changed_files, *self.locations, *self.named(PATH_ARGUMENTS)]))

    def named(self, names: tuple[str, ...]) -> list[str]:
        return [str(self.arguments[name]) for name in names if self.arguments.get(name)]

    def describe(self) -> str:
        if self.kind in EDITING and self.paths:
            return f"{self.kind} {', '.join(self.paths)}"
        return self.command or self.title or self.kind


class Policy:
    def __init__(self, assignment: Assignment, network: tuple[str, ...]) -> None:
        request = assignment.request
        boundary = request["details"].get("boundary", request["turn_envelope"]["boundary"])
        self.validators = [validator.strip() for validator in boundary.get("validators", ())]
        self.folder = os.path.realpath(assignment.folder)
        self.network = network
        self.sandboxed = False  # the agent runs inside a sandbox of LoopX's

    def allows(self, call: ToolCall, command: str | None) -> bool:
        if call.kind == "think":
            return True
        if call.kind in READING:
            return all(self._inside(path) is not None for path in call.paths)
        if call.kind in EDITING:
            return bool(call.paths) and all(self._is_editable(path) for path in call.paths)
        if call.kind == "execute":
            return self.sandboxed or self._is_validator(call, command)
        if call.kind == "fetch":
            return "*" in self.network or _domain(call) in self.network
        return False

    def describe(self) -> str:
        """The policy, for the prompt."""
        if self.sandboxed:
            return (
                "You run in a sandbox. Run the project's tests and tools freely. You can write in the "
                "working folder, in $TMPDIR and in $XDG_CACHE_HOME, and nowhere else. "
                "Do not try to leave the sandbox; if it stops you, say so in your result."
            )
        rule = "You may read and edit files in the working folder. A command that needs permission is refused"
        if not self.validators:
            return f"{rule}."
        listed = "\n".join(f"- {validator}" for validator in self.validators)
        return f"{rule}, unless it is exactly one of these:\n{listed}"

    def _is_validator(self, call: ToolCall, command: str | None) -> bool:
        at_the_root = all(self._inside(folder) == "." for folder in call.named(FOLDER_ARGUMENTS))
        return command is not None and command.strip() in self.validators and at_the_root

    def _is_editable(self, path: str) -> bool:
        """Git's own files are not: its config and hooks name commands to run."""
        relative = self._inside(path)
        return relative is not None and ".git" not in relative.lower().split(os.sep)

    def _inside(self, path: str) -> str | None:
        """A path from the agent's folder, with links followed. None if it leads out of the folder."""
        if "\0" in path or path.startswith("~"):
            return None
        relative = os.path.relpath(os.path.realpath(os.path.join(self.folder, path)), self.folder)
        if relative.split(os.sep)[0] == os.pardir:
            return None
        return relative


def _domain(call: ToolCall) -> str | None:
    url = str(call.arguments.get("url", ""))
    if "\\" in url:  # parsers disagree on where its host ends
        return None
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None
