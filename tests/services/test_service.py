import http.client
import os
import plistlib
import re
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from loopx.services import managers
from tests.notify.support import Webhook, serving
from tests.support import Project
from tests.turns.support import GOOD, OWN_FILE, alive, quota, wait_for

AWKWARD = '100%h $HOME ${x} "it\'s" \\n é'


@pytest.fixture(autouse=True)
def systemd(monkeypatch):
    monkeypatch.setattr(managers, "current", managers.Systemd)


def install(project, *flags):
    return {row["kind"]: row for row in project.ok("service", "install", *flags)["services"]}


def argv_of(row):
    """The unit's command, read by the rules of systemd.service(5)."""
    [line] = re.findall(r"(?m)^ExecStart=/bin/sh (.*)", Path(row["path"]).read_text())
    assert not re.search(r"[%$]", line.replace("%%", "").replace("$$", ""))
    words = (word.replace("%%", "%").replace("$$", "$") for word in re.findall(r'"([^"]*)"', line))
    return ["/bin/sh", *(re.sub(r"\\x(..)", lambda code: chr(int(code[1], 16)), word) for word in words)]


def start(argv):
    """As a manager would: in another folder, with next to no environment."""
    return subprocess.Popen(argv, cwd="/", env={"HOME": os.environ["HOME"], "PATH": "/usr/bin:/bin"})


def run_once(row):
    with start(argv_of(row)) as process:
        return process.wait(120)


@pytest.fixture
def awkward(tmp_path, monkeypatch):
    """A project, a per-user folder and an interpreter whose paths are full of markup."""
    folder = tmp_path / AWKWARD
    project = Project.create(folder / "my project")
    monkeypatch.setenv("LOOPX_HOME", str(folder / "home"))
    project.ok("bootstrap", "--goal-id", "g", "--objective", "Ship it", "--agent", "a", "--no-hooks")
    (folder / "venv").symlink_to(sys.prefix)
    monkeypatch.setattr(sys, "executable", str(folder / "venv/bin/python"))
    return project


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_the_units_pass_systemds_own_check(awkward, hosts):
    rows = install(awkward, "--host-command", hosts(), "--max-usd", "20")
    env = {"HOME": os.environ["HOME"], "PATH": os.defpath}
    paths = [row["path"] for row in rows.values()]
    command = [shutil.which("systemd-analyze"), "--user", "--generators=no", "--man=no", "verify", *paths]
    with tempfile.TemporaryDirectory(dir="/tmp") as runtime:  # the path of a socket in it has to be short
        done = subprocess.run(
            command, env={**env, "XDG_RUNTIME_DIR": runtime}, capture_output=True, text=True
        )
    assert (len(paths), done.returncode, done.stdout + done.stderr) == (2, 0, "")


@pytest.mark.slow
def test_the_host_has_the_shells_path_and_key_and_the_unit_has_neither(awkward, hosts, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/my-host").write_text('#!/bin/sh\n[ "$HOST_KEY" = made-up-key ] && echo ok > x.txt\n')
    (tmp_path / "bin/my-host").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("HOST_KEY", "made-up-key")
    monkeypatch.setenv("CLAUDECODE", "1")
    todo = awkward.add("Write x", "--validate", "grep -q ok x.txt")
    awkward.ok("trust", "--yes", "--as-operator")
    row = install(awkward, "--host-command", hosts("my-host"), "--until-idle", "--as-operator")["run"]
    assert run_once(row) == 0
    assert awkward.show(todo)["status"] == "done"
    assert "made-up-key" not in Path(row["path"]).read_text()
    assert "Write x" in Path(row["log"]).read_text()
    assert {stat.S_IMODE(path.stat().st_mode) for path in Path(row["log"]).parent.iterdir()} == {0o600}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "turns"), [(("--max-usd", "5", "--turn-usd", "2"), 2), (("--max-turns", "3"), 3)]
)
def test_a_restart_does_not_start_the_limits_afresh(goal, hosts, limit, turns):
    for number in range(6):
        goal.add(f"Task {number}", "--validate", "ls turn-*.txt")
    row = install(goal, "--host-command", hosts(OWN_FILE, cost_usd=2), *limit, "--only", "run")["run"]
    with serving(Webhook()) as hook:
        goal.ok("notify", "add", hook.url)
        assert [run_once(row), run_once(row)] == [0, 0]
    assert len(hosts.requests) == turns
    [shown] = goal.ok("service", "status")["services"]
    assert (shown["spent_usd"], shown["turn_count"]) == (2 * turns, turns)
    assert hook.texts == [shown["outcome"]]


@pytest.mark.slow
def test_a_turn_that_was_killed_counts_before_any_other_starts(goal, hosts):
    first = goal.add("Task", "--validate", "ls turn-*.txt")
    goal.ok("todo", "claim", first, "--agent-id", "b")
    host = hosts(f"{hosts.hang()}; {OWN_FILE}", cost_usd=2)
    row = install(goal, "--host-command", host, "--max-usd", "5", "--turn-usd", "2", "--until-idle")["run"]
    with start(argv_of(row)) as process:
        pids = hosts.hanging()
        process.kill()
    wait_for(lambda: not any(map(alive, pids)))
    hosts.release()
    for number in range(4):
        goal.add(f"Task {number}", "--validate", "ls turn-*.txt")
    assert run_once(row) == 0
    assert (len(hosts.requests), quota(goal)["spent_usd"]) == (2, 4)


def test_stopping_it_books_the_turn(goal, hosts):
    goal.add("Write x", "--validate", "grep -q ok x.txt")
    row = install(goal, "--host-command", hosts(f"{GOOD}; {hosts.hang()}"), "--max-usd", "10")["run"]
    with start(argv_of(row)) as process:
        hosts.hanging()
        process.terminate()
    assert f"SuccessExitStatus={process.returncode}\n" in Path(row["path"]).read_text()
    assert (quota(goal)["spent_usd"], quota(goal)["reserved_usd"]) == (5, 0)


@pytest.mark.slow
def test_the_dashboards_link_is_in_the_status(goal):
    row = install(goal, "--only", "dashboard", "--port", "0")["dashboard"]
    with start(argv_of(row)) as process:
        try:
            wait_for(lambda: goal.ok("service", "status")["services"][0]["link"])
            link = urlsplit(goal.ok("service", "status")["services"][0]["link"])
            connection = http.client.HTTPConnection(link.netloc, timeout=60)
            connection.request("GET", f"/?{link.query}")
            assert connection.getresponse().status < 400
        finally:
            process.terminate()


def test_installing_and_removing_drive_systemd(goal, hosts, manager):
    rows = install(goal, "--host-command", hosts(), "--max-usd", "1")
    assert [row["state"] for row in rows.values()] == ["running", "running"]
    assert (manager / "lingers").exists()
    (manager / "lingers").unlink()
    assert "loginctl enable-linger" in goal.ok("service", "status")["warnings"][0]
    goal.ok("service", "uninstall", "--only", "run")
    assert [row["kind"] for row in goal.ok("service", "status")["services"]] == ["dashboard"]
    goal.ok("service", "uninstall")
    assert not any(os.path.exists(row["path"]) for row in rows.values())
    assert not [*manager.glob("*.up"), *Path(os.environ["LOOPX_HOME"], "services").iterdir()]


@pytest.mark.slow
def test_launchd_gets_an_agent_that_runs(awkward, hosts, manager, monkeypatch):
    monkeypatch.setattr(managers, "current", managers.Launchd)
    todo = awkward.add("Write x", "--validate", "grep -q ok x.txt")
    for _ in range(2):
        row = install(awkward, "--host-command", hosts(GOOD), "--until-idle", "--only", "run")["run"]
    agent = plistlib.loads(Path(row["path"]).read_bytes())
    assert (agent["Label"], row["state"]) == (Path(row["path"]).stem, "running")
    with start(agent["ProgramArguments"]) as process:
        assert process.wait(120) == 0
    assert awkward.show(todo)["status"] == "done"
    awkward.ok("service", "uninstall")
    verbs = re.findall(r"launchctl (boot\w+)", (manager / "calls").read_text())
    assert verbs == ["bootstrap", "bootout", "bootstrap", "bootout"]


def test_what_could_not_run_is_refused_before_anything_is_written(goal, hosts, manager):
    command = ("service", "install", "--host-command")
    assert goal.fails(*command, hosts(), code=2)["code"] == "limit_required"
    assert goal.run(*command, "no-such-host", "--max-usd", "1").code != 0
    assert goal.fails(*command, hosts(), "--max-usd", "1", "--agent-id", "a")["code"] == "operator_only"
    assert goal.fails(*command, hosts(), "--only", "dashboard", code=2)["code"] == "invalid_usage"
    assert "[Service]" in goal.run(*command, hosts(), "--max-usd", "1", "--dry-run").out
    assert not (manager / "calls").exists()
    assert goal.ok("service", "status")["services"] == []


def test_with_no_manager_it_says_so_and_can_be_removed(goal, manager):
    (manager / "systemctl-fails").touch()
    error = goal.fails("service", "install", "--only", "dashboard", code=4)
    assert "not running" in error["message"]
    assert goal.ok("service", "uninstall")["changed"]
