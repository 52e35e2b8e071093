"""Gemini CLI, over ACP.

It runs inside a sandbox of LoopX's. Its own sandbox for tools is of no use here: over ACP, a request to
leave that sandbox looks like a request to run a command in it.
"""

import os
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from glob import escape, glob
from typing import Any

from loopx import local
from loopx.model.record import digest
from loopx.turns.answers import Answer
from loopx.turns.hosts import acp_sandbox
from loopx.turns.hosts.acp import Acp, require_sdk
from loopx.turns.hosts.acp_policy import ToolCall
from loopx.turns.hosts.assignment import Assignment, HostChoice
from loopx.turns.hosts.base import Host
from loopx.turns.hosts.preset import UNKNOWN_SHAPE
from loopx.turns.hosts.prices import Tokens
from loopx.turns.hosts.records import Records
from loopx.turns.hosts.sandbox import Scratch

# What it keeps in `.gemini` about its sessions. The rest is the user's settings and login.
SESSION_STATE = ("tmp", "history", "projects.json")
# What it reads in the home folder, beside `.gemini`.
ALSO_READ = (".agents", ".env")


class Gemini(Acp):
    selects_model = False

    def __init__(self, choice: HostChoice, assignment: Assignment) -> None:
        super().__init__(choice, assignment)
        self.policy.sandboxed = acp_sandbox.obstacle() is None
        self.scratch = Scratch(assignment)
        self.home = Home(assignment.folder)
        self.usage.expects_records = True
        self.began = datetime.now(UTC)
        self.chats = {path: Records(path, from_end=True) for path in self.home.chats()}

    @classmethod
    def require(cls, choice: HostChoice, checkout: str) -> list[str]:
        require_sdk()
        Host.require(choice, checkout)
        obstacle = acp_sandbox.obstacle()
        if obstacle:
            return [
                f"The sandbox for Gemini CLI {obstacle}. Until then its agent can read and edit, "
                "and can run no command but the validators."
            ]
        if "*" in choice.network:
            return []
        return [
            "Gemini CLI's commands can reach the whole network, this machine's own servers included. "
            "The sandbox limits only what they write, and --network only what its fetch tool reads."
        ]

    def argv(self) -> list[str]:
        argv = ["gemini", "--acp"]
        if self.choice.model:
            argv += ["--model", self.choice.model]
        argv += self.choice.args
        if not self.policy.sandboxed:
            return argv
        folder = self.assignment.folder
        protected = []
        if self.assignment.in_place:
            protected.append(os.path.join(folder, ".git"))
        return acp_sandbox.around(argv, [folder, self.home.settings, *self.scratch.folders], protected)

    def variables(self) -> dict[str, str]:
        return {**super().variables(), **self.scratch.variables(), "GEMINI_CLI_HOME": self.home.path}

    def command_of(self, call: ToolCall) -> str | None:
        """It gives a command only as the call's title, and the command's folder in the call's text."""
        if call.text.startswith("[current working directory "):
            return call.title
        return None

    def poll(self) -> None:
        """Its chat files have what ACP does not: each request's model, cached tokens and reasoning."""
        super().poll()
        for path in self.home.chats():
            for record in self.chats.setdefault(path, Records(path)).new():
                with suppress(*UNKNOWN_SHAPE):
                    self._count_request(record)

    def _count_request(self, record: Any) -> None:
        if datetime.fromisoformat(record["timestamp"]) < self.began:
            return
        used = {name: max(int(count), 0) for name, count in record["tokens"].items()}
        fresh = max(used["input"] + used["tool"] - used["cached"], 0)
        tokens = Tokens(fresh, used["output"] + used["thoughts"], used["cached"])
        self.usage.record(str(record["id"]), str(record["model"]), tokens)

    def ask(self) -> Answer:
        try:
            self.home.fill()
            return super().ask()
        finally:
            self.home.clear()
            self.scratch.remove_temporary()


class Home:
    """Gemini CLI's home for one agent: the agent's own sessions, and a copy of the user's settings.

    Gemini CLI must be able to write there, and so can its commands. The user's own settings name hooks
    and servers to run, so they stay out of reach.
    """

    def __init__(self, folder: str) -> None:
        self.path = os.path.realpath(local.user_path("gemini", digest(folder)))
        self.settings = os.path.join(self.path, ".gemini")

    def fill(self) -> None:
        self.clear()
        os.makedirs(self.settings, mode=0o700, exist_ok=True)
        users_home = os.path.abspath(os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~"))
        for name in ALSO_READ:
            if os.path.exists(os.path.join(users_home, name)):
                os.symlink(os.path.join(users_home, name), os.path.join(self.path, name))
        for entry in _entries(os.path.join(users_home, ".gemini")):
            if entry.name in SESSION_STATE:
                continue
            if entry.is_file():  # a copy, since it rewrites its login when that expires
                shutil.copy(entry.path, self.settings)
            else:
                os.symlink(entry.path, os.path.join(self.settings, entry.name))

    def chats(self) -> list[str]:
        """The files of its sessions, and of their subagents."""
        chats = os.path.join(escape(self.settings), "tmp", "*", "chats")
        paths = glob(os.path.join(chats, "*.jsonl")) + glob(os.path.join(chats, "*", "*.jsonl"))
        return list(filter(os.path.isfile, paths))

    def clear(self) -> None:
        """Remove all but the sessions. No link is followed, since the agent may have made it."""
        for entry in _entries(self.path):
            if entry.is_symlink():
                os.unlink(entry.path)
        for entry in _entries(self.settings):
            if entry.name in SESSION_STATE and not entry.is_symlink():
                continue
            if entry.is_dir(follow_symlinks=False):
                shutil.rmtree(entry.path, ignore_errors=True)
            else:
                os.unlink(entry.path)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with suppress(FileNotFoundError, NotADirectoryError):
        return list(os.scandir(folder))
    return []
