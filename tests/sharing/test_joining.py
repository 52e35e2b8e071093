"""A teammate joins with one command."""

import shlex
import subprocess

import pytest

from tests.support import Project
from tests.turns.support import GOOD, WORK, Hosts

pytestmark = pytest.mark.slow


@pytest.fixture
def team(goal, tmp_path):
    """Code on `origin` and state on `private`, with one todo landed."""
    for name in ("origin", "private"):
        subprocess.run(["git", "init", "-q", "--bare", tmp_path / f"{name}.git"], check=True)
        goal.git("remote", "add", name, tmp_path / f"{name}.git")
    goal.git("push", "-q", "origin", "main")
    goal.ok("init", "--state", "private", "--code", "origin", "--no-hooks")
    goal.add("Write x", "--validate", "grep -q ok x.txt")
    goal.ok("run", "--host-command", Hosts(tmp_path / "calls")(GOOD), "--until-idle")
    goal.add("Write y", "--validate", "grep -q ok y.txt")
    goal.ok("sync")
    return goal


@pytest.mark.parametrize("flags", [(), ("--depth", "1")])
def test_one_command_brings_the_state_and_the_code(team, tmp_path, flags):
    assert "loopx init --state" in team.run("remote", "show").out
    origin = Project(tmp_path / "origin.git")
    mate = origin.clone(tmp_path / "mate", *flags)
    command = f"init --state {shlex.quote(str(tmp_path / 'private.git'))} --code origin"
    joined = mate.ok(*shlex.split(command))
    assert (joined["adopted"], joined["untrusted_count"], joined["warnings"]) == (True, 1, [])
    assert (mate.tip, mate.git("show", f"{WORK}:x.txt")) == (team.tip, "ok")
    assert mate.ok("hooks", "status")["active"]
    assert mate.ok(*shlex.split(command))["changed"] is False
    mate.ok("todo", "claim", "--next", "--agent-id", "b")
    assert Project(tmp_path / "private.git").tip == mate.tip
    assert "loopx/state" not in origin.git("for-each-ref")


def test_a_url_that_does_not_answer_leaves_nothing_behind(team, tmp_path):
    mate = Project(tmp_path / "origin.git").clone(tmp_path / "mate")
    assert mate.fails("init", "--state", tmp_path / "typo.git", code=4)["code"] == "remote_unreachable"
    assert (mate.git("remote"), mate.git("for-each-ref", "refs/heads/loopx")) == ("origin", "")
    assert mate.ok("remote", "show")["remote"] is None
    [warning] = mate.ok("init", "--state", tmp_path / "private.git")["warnings"]
    assert "loopx remote set origin --code" in warning


def test_only_a_fresh_clone_with_both_remotes_takes_a_name(team, tmp_path):
    assert team.fails("init", "--clone-name", "ci")["code"] == "clone_in_use"
    mate = Project(tmp_path / "origin.git").clone(tmp_path / "mate")
    assert mate.fails("init", "--clone-name", "ci", code=2)["code"] == "invalid_usage"
    assert mate.fails("init", "--state", "origin", "--agent-id", "a")["code"] == "operator_only"
