"""Driving loopx and git in scratch repositories."""

import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from loopx.cli.app import main

ROOT = Path(__file__).parent.parent
DATA = ROOT.parent / "shared" / "data"
FULL = os.environ.get("LOOPX_TEST_FULL") == "1"  # read now: each test gets a clean environment
LOOPX = [sys.executable, "-m", "loopx"]


def size(usual, full):
    """LOOPX_TEST_FULL=1 runs the stress tests at their full size."""
    return full if FULL else usual


def find_chromium():
    """The program's path, or None. The headless shell draws no window, so a tab costs it less than half."""
    for name in ("chromium-headless-shell", "chromium", "chromium-browser"):
        program = shutil.which(name)
        if program:
            return program
    return None


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def cli(*args, cwd="."):
    """The real command line, in this process, which is ten times faster than a new one."""
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) for _ in range(2))
    with contextlib.chdir(cwd), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = main([str(arg) for arg in args])
    return Ran(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


class Project:
    def __init__(self, path):
        self.path = Path(path)

    @classmethod
    def create(cls, path, *init_flags):
        path.mkdir(parents=True)
        project = cls(path)
        project.git("init", "-q", *init_flags)
        (path / "README.md").write_text("# Project\n")
        project.git("add", ".")
        project.git("commit", "-qm", "Start")
        return project

    def clone(self, path, *flags):
        self.git("clone", "-q", *flags, self.path.as_uri(), str(path))
        return Project(path)

    def git(self, *args, check=True):
        done = subprocess.run(["git", *map(str, args)], cwd=self.path, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def run(self, *args):
        """Text output."""
        return cli(*args, cwd=self.path)

    def ok(self, *args):
        """The JSON of a command that must succeed."""
        ran = self.run("--format", "json", *args)
        assert ran.code == 0, ran.out + ran.err
        return ran.json

    def fails(self, *args, code=1):
        """The `error` of a command that must exit with `code`."""
        ran = self.run("--format", "json", *args)
        assert ran.code == code, ran.out + ran.err
        assert ran.json["ok"] is False
        return ran.json["error"]

    def spawn(self, *args, **options):
        """A real process, for races and kills."""
        command = [*LOOPX, "--format", "json", *map(str, args)]
        return subprocess.Popen(
            command, cwd=self.path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
        )

    def add(self, title, *flags):
        return self.ok("todo", "add", title, *flags)["todo"]["todo_id"]

    def show(self, todo_id):
        return self.ok("todo", "show", todo_id)["todo"]

    def should_run(self, agent, *flags):
        return self.ok("quota", "should-run", "--agent-id", agent, *flags)

    @property
    def tip(self):
        return self.git("rev-parse", "loopx/state")

    def state_files(self):
        return self.git("ls-tree", "-r", "--full-tree", "--name-only", "loopx/state").splitlines()

    def file_of(self, record_id):
        return next(path for path in self.state_files() if record_id in path and "/leases/" not in path)

    def read(self, path):
        return self.git("show", f"loopx/state:{path}") + "\n"

    @contextlib.contextmanager
    def by_hand(self, message="Edit by hand"):
        """Check the state branch out, let the caller change its files, and commit with plain git."""
        checkout = Project(self.path.parent / f"{self.path.name}-by-hand")
        self.git("worktree", "add", "-q", checkout.path, "loopx/state")
        yield checkout.path
        checkout.git("add", "-A")
        checkout.git("-c", "core.hooksPath=/dev/null", "commit", "-qm", message)
        self.git("worktree", "remove", checkout.path)
