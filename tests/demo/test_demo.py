import json
import os
import subprocess
from collections import Counter
from pathlib import Path

from loopx.demo.agent import TASKS, secret
from loopx.demo.story import AGENTS, Story
from tests.support import LOOPX, Project


def test_three_agents_finish_ten_todos_past_a_gate_a_liar_a_leak_and_a_conflict(tmp_path):
    story = Story(tmp_path / "story", lambda _: None, "python -m pytest -q")
    story.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    turns = [run for run in story.play() if run["agent_id"]]
    assert Counter(run["classification"] for run in turns) == {
        "validated_completion": 10,
        "validation_failed": 2,
        "repair_required": 1,
        "user_action_required": 1,
    }
    assert {run["agent_id"] for run in turns} == set(AGENTS)
    project = Project(story.repo)
    project.git("switch", "-q", "loopx-work/textkit")
    assert "10 passed" in story.run("python", "-m", "pytest", "-q")
    order = project.git("log", "--reverse", "--format=%s").splitlines()[1:]
    assert sorted(order) == sorted(task.title for task in TASKS.values())
    for task in TASKS.values():
        assert all(order.index(TASKS[needed].title) < order.index(task.title) for needed in task.needs)
    assert secret() not in project.git("log", "--all", "-p")
    used = story.ask("quota", "should-run")["quota"]
    assert (used["spent_slots"], used["spent_usd"], used["reserved_usd"]) == (10, 0.7, 0)


def test_the_demo_needs_no_identity_runs_under_a_host_and_touches_nothing_else(repo, tmp_path):
    home = Path(os.environ["HOME"])
    (home / ".gitconfig").write_text("[commit]\ngpgsign = true\n[core]\nhooksPath = nowhere\n")
    hostile = {"CLAUDECODE": "1", "LOOPX_AGENT_ID": "x", "GIT_DIR": str(repo.path / ".git")}
    command = [*LOOPX, "--format", "json", "demo", "--dir", tmp_path / "a demo"]
    done = subprocess.run(
        command, cwd=repo.path, env={**os.environ, **hostile}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout)["done_count"] == 10
    assert "commit stopped" in done.stderr and secret() not in done.stderr
    assert [path.name for path in home.iterdir()] == [".gitconfig"]
    assert repo.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert not (repo.path / ".git/loopx").exists()
    assert repo.fails("demo", "--dir", tmp_path / "a demo")["code"] == "not_empty"
