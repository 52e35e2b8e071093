"""The manager's actions, each taken by running its command as it is given, from another folder."""

import shlex

import pytest

from tests.support import cli
from tests.turns.support import OWN_FILE, WORK, Hosts, commit, turn


def offered(kind):
    actions = cli("global-summary", "--format", "json").json["actions"]
    return [action for action in actions if action["kind"] == kind]


def take(kind):
    [action] = offered(kind)
    assert (action["owner"], action["requires_user_approval"]) == ("user", True)
    ran = cli(*shlex.split(action["command"])[1:])
    assert ran.code == 0, ran.out + ran.err
    return action


@pytest.fixture
def hosts(goal, tmp_path):
    goal.ok("goal", "configure", "--validate", "true")
    return Hosts(tmp_path / "calls")


def test_a_promoted_suggestion_is_run_and_its_work_is_merged(goal, hosts):
    goal.ok("dreaming", "add", "Try a cache", "--agent-id", "a")
    take("promote_todo")
    assert offered("promote_todo") == offered("merge_or_publish") == []
    turn(goal, hosts("echo ok > cache.txt"))
    assert hosts.requests[0]["turn_envelope"]["task"]["title"] == "Try a cache"
    assert take("merge_or_publish")["preview"] == f"Merge 1 validated commit of {WORK} into main."
    assert (goal.path / "cache.txt").exists() and offered("merge_or_publish") == []


def test_work_is_validated_with_a_base_that_has_moved_before_it_is_merged(goal, hosts):
    goal.add("Work")
    turn(goal, hosts(OWN_FILE))
    commit(goal, "mine.txt", "mine")
    assert "work update" in take("merge_or_publish")["command"]
    take("merge_or_publish")
    assert goal.git("rev-parse", "main") == goal.git("rev-parse", WORK)


def test_unwanted_work_is_not_offered(goal, hosts):
    todo = goal.add("Work")
    turn(goal, hosts(OWN_FILE))
    assert offered("merge_or_publish")
    goal.ok("todo", "cancel", todo, "--reason", "Not wanted")
    assert offered("merge_or_publish") == []
