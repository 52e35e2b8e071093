"""Real repositories for the scan and hook tests, and leaks built at run time."""

import random
import string
import subprocess
from pathlib import Path

from loopx.boundary import install
from loopx.git import Repo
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
        report = install.install(self.repo)
        assert report["active"], report
        return report

    def refs(self):
        return self.git("for-each-ref", "--format=%(refname)").split()
