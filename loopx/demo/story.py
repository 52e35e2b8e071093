"""The demo's scenes, and the scratch repository that they play in."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from loopx.demo import agent
from loopx.errors import Unavailable
from loopx.host_markers import HOST_MARKERS

GOAL = "textkit"
AGENTS = ("agent-1", "agent-2", "agent-3")
TEST = """\
import unittest

from textkit.{name} import {name}


class Test(unittest.TestCase):
    def test_example(self):
        self.assertEqual({example}, {expected})
"""


class Story:
    """One showing of the demo. Its repository, per-user files and programs are all under `folder`."""

    def __init__(self, folder: Path, say: Callable[[str], None], runner: str = "python -m unittest") -> None:
        self.folder = folder
        self.say = say
        self.runner = runner
        self.repo = folder / GOAL
        inherited = {}
        for name, value in os.environ.items():
            if name not in HOST_MARKERS and not name.startswith(("GIT_", "LOOPX_")):
                inherited[name] = value
        self.env = {
            **inherited,
            "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            "LOOPX_HOME": str(folder / "home"),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
        }

    def play(self) -> list[dict[str, Any]]:
        """Play every scene, and return the goal's runs."""
        self._build()
        self._set_goal()
        self._stop_leaks()
        self._work()
        self._look_back()
        runs: list[dict[str, Any]] = self.ask("history", "--limit", "0")["runs"]
        return runs

    def _build(self) -> None:
        python = shlex.quote(sys.executable)
        script = f"{shlex.quote(agent.__file__)} {shlex.quote(str(self.folder / 'home'))}"
        programs = {
            "python": python,
            "loopx": f"{python} -P -m loopx",
            "scripted-agent": f"{python} -I {script}",
        }
        for name, command in programs.items():
            self._write(self.folder / "bin" / name, f'#!/bin/sh\nexec {command} "$@"\n').chmod(0o755)
        (self.folder / "home").mkdir()
        self._write(self.repo / ".gitignore", "__pycache__/\n")
        self._write(self.repo / "textkit/__init__.py", '"""Small tools for text."""\n')
        self._write(self.repo / "tests/__init__.py", "")
        for name, task in agent.TASKS.items():
            self._write(self.repo / f"tests/test_{name}.py", TEST.format(name=name, **task._asdict()))
        self.run("git", "init", "-q", "-b", "main")
        self.run("git", "config", "user.name", "demo")
        self.run("git", "config", "user.email", "demo@example.com")
        self.run("git", "config", "commit.gpgsign", "false")
        self.run("git", "add", ".")
        self.run("git", "commit", "-qm", "Write the tests first")

    def _set_goal(self) -> None:
        self.scene(
            "1. A goal", "A small library has ten failing tests and no code. Three agents are to write it."
        )
        agents = []
        for name in AGENTS:
            agents += ["--agent", name]
        self.show("loopx", "bootstrap", "--goal-id", GOAL, "--objective", "Make the tests pass", *agents)
        self.run("loopx", "goal", "configure", "--write-scope", "textkit/**", "--quota-usd", "3")
        self.say("\nThey may write only textkit/** and spend $3. Each todo has its test as a validator.")
        ids: dict[str, str] = {}
        for name, task in agent.TASKS.items():
            needs = []
            for needed in task.needs:
                needs += ["--depends-on", ids[needed]]
            added = self.ask(
                "todo", "add", task.title, "--validate", f"{self.runner} tests/test_{name}.py", *needs
            )
            ids[name] = added["todo"]["todo_id"]
        self.show("loopx", "todo", "list")

    def _stop_leaks(self) -> None:
        self.scene(
            "2. A leak is stopped", "A token is pasted into deploy.sh. The git hook refuses the commit."
        )
        self._write(self.repo / "deploy.sh", f"export GITHUB_TOKEN={agent.secret()}\n")
        self.run("git", "add", "deploy.sh")
        self.show("git", "commit", "-m", "Add a deploy script", expect=1)
        self.run("git", "rm", "-qf", "deploy.sh")

    def _work(self) -> None:
        self.scene(
            "3. Unattended work",
            "The agents are scripts with made-up costs; all else is real. One claims work that it has\n"
            "not done, one writes a token into the code, two edit the same line, and one has a question.",
        )
        run = ("loopx", "run", "--host-command", "scripted-agent", "--turn-usd", "0.25", "--until-idle")
        self.show(*run)
        self.scene("4. A question for you", "Only the work that depends on the answer has waited.")
        self.show("loopx", "status")
        [gate] = self.ask("gate", "list")["gates"]
        self.show("loopx", "gate", "approve", gate["gate_id"], "--answer", "...")
        self.show(*run)

    def _look_back(self) -> None:
        self.scene("5. The result", "The work is on a branch of its own, one commit a todo. You merge it.")
        self.show("loopx", "work", "show")
        self.show("git", "merge", "-q", f"loopx-work/{GOAL}")
        self.show(*self.runner.split())
        self.show("loopx", "status")
        self.scene("6. The audit log", "Every change to the state is a commit on the branch loopx/state.")
        self.show("loopx", "log", "--limit", "6")

    def scene(self, title: str, text: str) -> None:
        self.say(f"\n{title}\n{'-' * len(title)}\n{text}")

    def show(self, *command: str, expect: int = 0) -> None:
        """Run a command, and show it with its output."""
        self.say(f"\n$ {shlex.join(command)}")
        self.run(*command, expect=expect, each_line=lambda line: self.say(f"  {line}".rstrip()))

    def ask(self, *words: str) -> Any:
        """Run loopx unseen, and return its JSON."""
        return json.loads(self.run("loopx", "--format", "json", *words))

    def run(self, *command: str, expect: int = 0, each_line: Callable[[str], None] = lambda _: None) -> str:
        """Run a command in the repository, and return its output. It must exit with `expect`."""
        lines = []
        with subprocess.Popen(
            command,
            cwd=self.repo,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process:
            for line in process.stdout or ():
                lines.append(line)
                each_line(line.rstrip("\n"))
        if process.returncode != expect:
            last_lines = "".join(lines[-5:]).strip()
            message = f"`{' '.join(command[:3])}` exited with {process.returncode}: {last_lines}"
            raise Unavailable("demo_failed", message, "Run `loopx doctor` to check the installation.")
        return "".join(lines)

    def _write(self, path: Path, text: str) -> Path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path
