"""Real repositories for the scan and hook tests, and leaks built at run time."""

import os
import random
import shutil
import string
import subprocess
import sys
from pathlib import Path

import pytest

from loopx.git import Repo
from loopx.githooks.install import installer
from loopx.githooks.install.report import inspect
from tests.support import Project


def token(seed=0):
    return "gh" + "p_" + "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=36))


TOKEN = token()
HOME_PATH = "/".join(("", "home", "rmoreno", "work", "notes.txt"))
HOST_URL = "https://" + ".".join(("wiki", "fabrikam-ops", "internal")) + "/runbook"


class Clone:
    def __init__(self, path):
        self.path = Path(path)

    @classmethod
    def new(cls, path, *options):
        subprocess.run(["git", "init", "-q", "-b", "main", *options, str(path)], check=True)
        return cls(path)

    @property
    def repo(self):
        return Repo.require(str(self.path))

    @property
    def loopx(self):
        return Project(self.path)

    def run(self, *command, **options):
        command = [str(word) for word in command]
        options.setdefault("input", "")
        return subprocess.run(
            command, cwd=self.path, capture_output=True, text=True, errors="replace", **options
        )

    def attempt(self, *args, **options):
        return self.run("git", *args, **options)

    def git(self, *args, **options):
        done = self.attempt(*args, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def stopped(self, *args, **options):
        """Run git, expect our hook to refuse, and return what it said."""
        done = self.attempt(*args, **options)
        said = done.stdout + done.stderr
        assert done.returncode != 0 and " stopped" in said and "Traceback" not in said, said
        assert TOKEN[4:] not in said and "no-verify" not in said
        return said

    def write(self, name, content, mode=None):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if mode:
            path.chmod(mode)
        return path

    def stage(self, name, content):
        self.write(name, content)
        self.git("add", "-f", "--", name)

    def plant(self, name, content, message="Add a file"):
        """Commit past the hooks, as someone without them would."""
        self.stage(name, content)
        self.git("commit", "-q", "--no-verify", "-m", message)
        return self.git("rev-parse", "HEAD")

    def remote(self, name):
        server = Clone.new(self.path.parent / f"{name}.git", "--bare")
        self.git("remote", "add", name, server.path)
        return server

    def guard(self):
        report = installer.install(self.repo)
        assert report["active"], report
        return report

    def hook_status(self):
        return inspect(self.repo, probe=True)

    def refs(self):
        return self.git("for-each-ref", "--format=%(refname)").split()


def needs(program):
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    return pytest.mark.skipif(not shutil.which(program, path=path), reason=f"needs {program}")


def assert_guarded(clone):
    """Both the status and real git agree that LoopX is reached."""
    report = clone.hook_status()
    assert report["active"] and not report["warnings"], report
    assert_commit_stopped(clone)


def assert_commit_stopped(clone):
    clone.stage("leak.txt", TOKEN)
    clone.stopped("commit", "-m", "Leak")
    clone.git("rm", "-qf", "leak.txt")


def assert_push_guarded(clone):
    """The leak is on a branch that is neither checked out nor first in the push."""
    clone.remote("origin")
    clone.git("push", "-u", "origin", "main")
    clone.git("branch", "topic", clone.git("commit-tree", "HEAD^{tree}", "-pHEAD", "-m", TOKEN))
    clone.stopped("push", "origin", "main:copy", "topic")


def has_config_hooks(program="git"):
    words = subprocess.run([program, "--version"], capture_output=True, text=True, check=True).stdout.split()
    major, minor = words[2].split(".")[:2]
    return (int(major), int(minor)) >= (2, 54)


def git_folder(config_hooks):
    """The first folder on PATH whose git has config-based hooks, or lacks them. Skips if there is none."""
    for folder in os.get_exec_path():
        program = shutil.which("git", path=folder)
        if program and has_config_hooks(program) == config_hooks:
            return folder
    pytest.skip("needs git 2.54 or later" if config_hooks else "needs a git older than 2.54")


LEFTHOOK_CONFIG = 'pre-commit:\n  commands:\n    lint:\n      run: echo lint >>"$LOG"\n'


def use_lefthook(clone):
    clone.plant("lefthook.yml", LEFTHOOK_CONFIG)
    assert clone.run("lefthook", "install").returncode == 0
