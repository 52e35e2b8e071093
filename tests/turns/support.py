"""Hosts written in a line of shell, and what tests ask about their turns."""

import json
import shlex
import subprocess
import sys
import time
from pathlib import Path

from tests.support import Project

GOOD = "echo ok > x.txt"
OWN_FILE = "echo ok > $LOOPX_TURN.txt"
WORK = "loopx-work/g"
LOOPX = f"{shlex.quote(sys.executable)} -m loopx"
# In a host's script, this stands for a person who acts in the project while the turn runs.
OPERATOR = f"env -u LOOPX_AGENT_ID -u LOOPX_RELAY {LOOPX}"


class Hosts:
    """Makes host commands, and keeps the request of each call."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def __call__(self, script=":", kind="validated_completion", **fields):
        result = json.dumps({"result_kind": kind, "summary": "Did it.", **fields})
        return f"cat >> {self.folder}/requests; {script}; printf '%s\\n' {shlex.quote(result)}"

    @property
    def requests(self):
        file = self.folder / "requests"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    def hang(self):
        """A script that starts a child, and waits until `release`."""
        wait = f"until [ -e {self.folder}/go ]; do sleep 0.02; done"
        return f"sleep 60 & echo $$ $! > {self.folder}/p; mv {self.folder}/p {self.folder}/pids; {wait}"

    def hanging(self):
        wait_for((self.folder / "pids").exists)
        return [int(pid) for pid in (self.folder / "pids").read_text().split()]

    def release(self):
        (self.folder / "go").touch()


def turn(project, command, *flags, agent="a", code=0):
    words = ("turn", "run-once", "--agent-id", agent, "--host-command", command, *flags)
    ran = project.run("--format", "json", *words)
    assert ran.code == code, ran.out + ran.err
    return ran.json


def start(project, command, *flags, agent="a"):
    return project.spawn("turn", "run-once", "--agent-id", agent, "--host-command", command, *flags)


def response(process):
    out, err = process.communicate(timeout=90)
    assert out, err
    return json.loads(out)


def route(project, agent="a"):
    return project.ok("turn", "plan", "--agent-id", agent)["route"]


def quota(project):
    return project.should_run("a")["quota"]


def records(project, folder):
    return [path for path in project.state_files() if f"/{folder}/" in path]


def landed(project):
    """The subjects of the work branch's own commits, oldest first."""
    return project.git("log", "--reverse", "--format=%s", f"main..{WORK}", check=False).splitlines()


def commit(project, name, text):
    (project.path / name).write_text(text)
    project.git("add", name)
    project.git("commit", "-qm", f"Edit {name}")


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def alive(pid):
    if sys.platform != "linux":
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
        return state.strip()[:1] not in ("", "Z")
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def two_clones(project):
    """Share the project through a bare remote, and return a second clone."""
    bare = project.path.parent / "remote.git"
    subprocess.run(["git", "init", "-q", "--bare", bare], check=True)
    project.git("remote", "add", "origin", bare)
    project.git("push", "-q", "origin", "main")
    project.ok("remote", "set", "origin")
    project.ok("sync")
    other = Project(bare).clone(project.path.parent / "other")
    other.ok("init", "--no-hooks")
    other.ok("remote", "set", "origin")
    other.ok("trust", "--yes")
    return other


def host_request(*validators):
    """The least request that a host can be asked with."""
    envelope = {"agent_id": "a", "goal_id": "g", "boundary": {"validators": validators}}
    return {"turn_id": "turn-1", "brief": "Do it.", "turn_envelope": envelope, "details": {}}
