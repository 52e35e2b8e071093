import json
import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from loopx.demo import story
from loopx.demo.agent import OPENING, TASKS, secret
from loopx.demo.stage import Stage
from tests.support import LOOPX, Project

pytestmark = pytest.mark.slow

SCREEN_LINES = 40


def test_the_story_that_the_demo_tells_is_what_happens(tmp_path):
    said = []
    stage = Stage(tmp_path / "story", said.append)
    story.play(stage)
    runs = stage.ask("history", "--limit", "0")["runs"]
    turns = [run for run in reversed(runs) if run["agent_id"] and run["todo_id"]]
    project = Project(stage.repo)
    titles = {todo["todo_id"]: todo["title"] for todo in stage.ask("work", "list")["submissions"]}
    setbacks = {name: [] for name in TASKS}
    first_agents = {}
    for run in turns:
        [name] = [name for name, task in TASKS.items() if task.title == titles[run["todo_id"]]]
        first_agents.setdefault(name, run["agent_id"])
        if run["classification"] != "validated_completion":
            setbacks[name].append(run["classification"])
    assert {name: kinds for name, kinds in setbacks.items() if kinds} == {
        "slug": ["user_action_required", "repair_required"],
        "shorten": ["user_action_required"],
        "count": ["validation_failed"],
        "header": ["validation_failed"],
    }
    assert len({first_agents[name] for name in OPENING}) == 3

    order = project.git("log", "--reverse", "--format=%s", "main").splitlines()[1:]
    assert Counter(order) == Counter(task.title for task in TASKS.values())
    for task in TASKS.values():
        assert all(order.index(TASKS[needed].title) < order.index(task.title) for needed in task.needs)
    assert project.git("status", "--short") == ""
    for kept_out in (secret(), "Big-Cat"):
        assert kept_out not in project.git("log", "-p", "main", "loopx-work/textkit")
    assert secret() not in project.git("log", "--all", "-p")
    used = stage.ask("goal", "show")["quota"]
    assert (used["spent_usd"], used["reserved_usd"]) == (3.0, 0)

    shown = "\n".join(said)
    for line in ("└─ 7. Link to an article", "holds a credential", "$3.00", "Ran 8 tests", "yo... (5 words)"):
        assert line in shown
    assert max(scene.count("\n") for scene in shown.split("\n---")) <= 2 * SCREEN_LINES


def test_the_demo_needs_no_identity_runs_under_a_host_and_touches_nothing_else(repo, tmp_path):
    home = Path(os.environ["HOME"])
    (home / ".gitconfig").write_text("[commit]\ngpgsign = true\n[core]\nhooksPath = nowhere\n")
    hostile = {"CLAUDECODE": "1", "LOOPX_AGENT_ID": "x", "GIT_DIR": str(repo.path / ".git")}
    command = [*LOOPX, "--format", "json", "demo", "--dir", tmp_path / "a demo"]
    done = subprocess.run(
        command, cwd=repo.path, env={**os.environ, **hostile}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    played = json.loads(done.stdout)
    assert (played["done_count"], played["turn_count"]) == (7, 12)
    assert played["path"] == str(tmp_path / "a demo/textkit")
    assert "holds a credential" in done.stderr and secret() not in done.stderr
    assert [path.name for path in home.iterdir()] == [".gitconfig"]
    assert repo.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert not (repo.path / ".git/loopx").exists()
    assert repo.fails("demo", "--dir", tmp_path / "a demo")["code"] == "not_empty"
    Stage(tmp_path / "a demo", print).run("sh", "-ec", "\n".join(played["explore"]))
