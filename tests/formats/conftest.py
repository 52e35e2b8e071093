import json
import os
import subprocess
import sys

import pytest

from tests.support import ROOT, Project, Ran

LAST_OF_FORMAT_1 = "22fba88"


class OldRelease(Project):
    """A project, driven by the last release of format 1."""

    source = None

    def spawn(self, *args, **options):
        command = [sys.executable, "-m", "loopx", "--format", "json", *map(str, args)]
        env = {**os.environ, "PYTHONPATH": str(self.source), **options.pop("env", {})}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.path, env=env, text=True, **pipes, **options)

    def run(self, *args):
        process = self.spawn(*args[2:] if args[0] == "--format" else args)
        out, err = process.communicate()
        return Ran(process.returncode, out, err)

    def turn(self, host, crash=None, agent="a"):
        """One turn. It dies once the journal has the step `crash`, or with `landed` just before `judged`."""
        words = ("turn", "run-once", "--agent-id", agent, "--host-command", host, "--turn-usd", "2")
        process = self.spawn(*words, env={"CRASH_AT": crash or ""})
        out, err = process.communicate()
        assert (process.returncode == 9) == bool(crash), out + err
        return out and json.loads(out)


CRASHES = """
_save = Journal.save


def _save_and_crash(self, repo, step):
    crash = os.environ.get("CRASH_AT")
    if (crash, step) == ("landed", "judged"):
        os._exit(9)
    _save(self, repo, step)
    if crash == step:
        os._exit(9)


Journal.save = _save_and_crash
"""


@pytest.fixture(scope="session")
def old_release(tmp_path_factory):
    archive = subprocess.run(["git", "archive", LAST_OF_FORMAT_1], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout lacks the history of the release")
    source = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x"], cwd=source, input=archive.stdout, check=True)
    with open(source / "loopx/turns/journal.py", "a") as journal:
        journal.write(CRASHES)
    return type("Built", (OldRelease,), {"source": source})


@pytest.fixture
def old(repo, old_release):
    """`repo` as that release sees it, with goal `g` and agents `a` and `b`."""
    project = old_release(repo.path)
    agents = ("--agent", "a", "--agent", "b")
    project.ok("bootstrap", "--goal-id", "g", "--objective", "Ship it", *agents, "--no-hooks")
    return project
