"""Where the demo plays: a scratch repository, and commands that reach nothing outside its folder."""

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


class Stage:
    """Its repository, per-user files and programs are all under `folder`."""

    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self.folder = folder
        self.say = say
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

    def build(self) -> None:
        """Make the programs, and a library with one function and its test."""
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
        files = {
            ".gitignore": "__pycache__/\n",
            "textkit/__init__.py": '"""Small tools for text."""\n',
            "textkit/slug.py": agent.function("slug", '"-".join(text.lower().split())'),
            "tests/__init__.py": "",
            "tests/test_slug.py": agent.slug_test(),
        }
        for name, text in files.items():
            self._write(self.repo / name, text)
        self.run("git", "init", "-q", "-b", "main")
        self.run("git", "config", "user.name", "demo")
        self.run("git", "config", "user.email", "demo@example.com")
        self.run("git", "config", "commit.gpgsign", "false")
        self.run("git", "add", ".")
        self.run("git", "commit", "-qm", "Make URL slugs")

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
