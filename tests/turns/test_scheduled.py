"""The CI template's own steps, each job in a throwaway clone with a home of its own."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support import ROOT, Project, size
from tests.turns.support import GOOD, OWN_FILE, WORK, alive, landed, quota, wait_for

pytestmark = pytest.mark.slow

TEMPLATE = ROOT / "templates/ci/loopx-run.yml"
WORKFLOW = YAML(typ="safe").load(TEMPLATE)
STEPS = {step["name"]: step for step in WORKFLOW["jobs"]["run"]["steps"] if "run" in step}


class Job:
    def __init__(self, folder, state_url):
        (folder / "home").mkdir(parents=True)
        self.folder = folder
        self.clone = Project(folder.parent / "origin.git").clone(folder / "checkout")
        self.expressions = {
            "${{ vars.LOOPX_SOURCE }}": "git+https://example.com/loopx@1234",
            "${{ secrets.LOOPX_STATE_URL }}": state_url,
            "${{ secrets.LOOPX_STATE_URL != '' }}": str(bool(state_url)).lower(),
            "${{ secrets.LOOPX_NOTIFY_URL }}": "",
            "${{ secrets.LOOPX_FORGE_TOKEN }}": "",
            "${{ secrets.ANTHROPIC_API_KEY }}": "",
        }

    def start(self, name):
        step = STEPS[name]
        env = {
            **os.environ,
            **WORKFLOW["env"],
            **{key: self.expressions[value] for key, value in step.get("env", {}).items()},
            "CI": "true",
            "HOME": str(self.folder / "home"),
            "LOOPX_HOME": str(self.folder / "home/loopx"),
            "LOOPX_GOAL_ID": "g",
            "HOST": "",
            "MAX_USD": "20",
            "PATH": f"{self.folder}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        }
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(["bash", "-ec", step["run"]], cwd=self.clone.path, env=env, **pipes)

    def step(self, name):
        with self.start(name) as process:
            output = process.communicate(timeout=120)[0]
        assert process.returncode == 0, output
        return output

    def whole(self):
        return "".join(map(self.step, ("Join the project", "Run", "Push what is left")))

    def vanish(self, wait, how=signal.SIGKILL):
        """Lose the machine during the run."""
        self.step("Join the project")
        with self.start("Run") as process:
            wait()
            process.send_signal(how)
            process.communicate(timeout=60)
        shutil.rmtree(self.folder, ignore_errors=True)


@pytest.fixture
def jobs(goal, tmp_path):
    """Shares the goal, with one agent on this host command, and yields fresh jobs."""

    def share(host, state="origin"):
        for name in {"origin", state}:
            subprocess.run(["git", "init", "-q", "--bare", tmp_path / f"{name}.git"], check=True)
            goal.git("remote", "add", name, tmp_path / f"{name}.git")
        goal.git("push", "-q", "origin", "main")
        goal.ok("agent", "remove", "b")
        goal.ok("agent", "configure", "a", "--host-command", host)
        goal.ok("init", "--state", state, "--code", "origin", "--no-hooks")
        goal.ok("sync")
        url = ""
        if state != "origin":
            url = str(tmp_path / f"{state}.git")
        return (Job(tmp_path / f"job{number}", url) for number in range(100))

    return share


def catch_up(project):
    project.ok("sync")
    project.git("fetch", "-q", "origin", f"+{WORK}:{WORK}", check=False)


def spares(project):
    return project.git("ls-remote", "origin", "refs/loopx-unlanded/*")


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_workflows_pass_actionlint():
    workflows = [*(ROOT / "templates/ci").glob("*.yml"), *(ROOT / ".github/workflows").glob("*.yml")]
    done = subprocess.run(["actionlint", *workflows], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_it_installs_our_distribution_from_a_git_url(jobs, hosts):
    job = next(jobs(hosts()))
    (job.folder / "pipx").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (job.folder / "pipx").chmod(0o755)
    assert job.step("Install loopx") == "install\nloopx-git @ git+https://example.com/loopx@1234\n"


def test_a_turn_that_dies_with_its_machine_is_charged_and_taken_again(goal, todo, jobs, hosts):
    machines = jobs(hosts(f"{hosts.hang()}; {GOOD}", cost_usd=1), state="private")
    next(machines).vanish(hosts.hanging)
    wait_for(lambda: not any(map(alive, hosts.hanging())))
    hosts.release()
    assert "Write x" not in next(machines).whole()  # the log of a private state
    catch_up(goal)
    assert (goal.show(todo)["status"], landed(goal)) == ("done", ["Write x"])
    assert (quota(goal)["spent_usd"], quota(goal)["reserved_usd"]) == (6, 0)
    assert "loopx/state" not in goal.git("ls-remote", "origin")


def test_work_that_waited_in_the_queue_lands_with_no_second_turn(goal, jobs, hosts):
    todo = goal.add("Write x", "--validate", f"grep -q ok x.txt && {{ {hosts.hang()}; }}")
    machines = jobs(hosts(GOOD, cost_usd=1))
    next(machines).vanish(hosts.hanging)
    hosts.release()
    assert spares(goal)
    next(machines).whole()
    catch_up(goal)
    assert (goal.show(todo)["status"], landed(goal), len(hosts.requests)) == ("done", ["Write x"], 1)
    assert (quota(goal)["spent_usd"], spares(goal)) == (1, "")


def test_held_work_outlives_its_job_and_lands_after_an_approval(goal, jobs, hosts):
    goal.add("Write x")
    machines = jobs(hosts(GOOD, cost_usd=1))
    next(machines).whole()
    catch_up(goal)
    [gate] = goal.ok("gate", "list")["gates"]
    goal.ok("gate", "approve", gate["gate_id"])
    next(machines).whole()
    catch_up(goal)
    assert (landed(goal), len(hosts.requests)) == (["Write x"], 1)


def test_a_cancelled_jobs_unfinished_files_reach_the_next(goal, jobs, hosts):
    goal.add("Write x", "--validate", "grep -q ok x.txt")
    first_or_second = f"if [ -e half.txt ]; then {GOOD}; else echo half > half.txt; {hosts.hang()}; fi"
    machines = jobs(hosts(first_or_second, cost_usd=1))
    next(machines).vanish(hosts.hanging, signal.SIGINT)
    hosts.release()
    next(machines).whole()
    catch_up(goal)
    assert goal.git("show", f"{WORK}:half.txt", f"{WORK}:x.txt") == "half\nok"


@pytest.mark.parametrize("seed", range(size(1, 25)))
def test_machines_that_go_at_random_lose_and_repeat_nothing(goal, jobs, hosts, seed):
    chance = random.Random(seed)
    titles = [f"Task {number}" for number in range(4)]
    for title in titles:
        goal.add(title, "--validate", "ls turn-*.txt")
    machines = jobs(hosts(OWN_FILE, cost_usd=1))
    for _ in range(2):
        next(machines).vanish(lambda: time.sleep(chance.uniform(0.5, 2.5)))
    next(machines).whole()
    catch_up(goal)
    assert sorted(landed(goal)) == titles
    assert goal.ok("status")["goals"][0]["todo_counts"]["done"] == len(titles)
    assert quota(goal)["spent_usd"] >= len(hosts.requests)
    assert (quota(goal)["reserved_usd"], spares(goal)) == (0, "")
