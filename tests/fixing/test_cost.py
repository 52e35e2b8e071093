"""An hour of watching 100 pull requests costs under a tenth of GitHub's 5,000 calls or points."""

import math
import time
from types import SimpleNamespace

import pytest

from loopx.capabilities import issue_fix, pr_watch
from loopx.capabilities.forge_work import issues, todo_pulls, visit
from loopx.forge.github import BATCH
from tests.support import size

TENTH = 500


@pytest.fixture
def hosted(github):
    return github


def test_those_that_todos_link_to(goal, github):
    github.attach(goal)
    pulls = [github.add_pull("Fix", checks={"test": "passing"}) for _ in range(100)]
    for start in range(0, 100, 20):
        goal.add(f"Part {start}", *(f"--link=pr:#{pull.number}" for pull in pulls[start : start + 20]))
    goal.ok("capability", "enable", "pr_watch")
    goal.ok("capability", "run")
    assert len([path for path in goal.state_files() if "/observations/" in path]) == 100
    assert github.spent * 3600 / pr_watch.CAPABILITY.every == 120


@pytest.mark.parametrize("stage", ["in review", "approved, and held by the forge's rules"])
def test_those_of_labelled_issues(shop, monkeypatch, stage):
    """One that is unchanged costs only its share of a query, so a few stand for a hundred."""
    forge, project = shop.forge, shop.project
    number = size(2, 100)
    forge.protect("main", checks=["deploy"])
    project.ok("goal", "configure", "--merge-policy", "auto")
    for _ in range(number):
        shop.file()
    host = shop.hosts("touch $LOOPX_TURN.txt")
    project.ok("run", "--until-idle", "--agent", "a", "--host-command", host)
    assert len(forge.pulls()) == number
    if stage != "in review":
        for pull in forge.pulls():
            forge.review(pull.number, "approved")
    shop.poll()

    before, began = forge.spent, time.time()
    passes = 3600 // issue_fix.EVERY_SECONDS
    minutes = size((1, 2, 70), range(1, passes + 1))  # comments are read again after an hour
    for minute in minutes:
        for module in (visit, issues, todo_pulls):
            monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda m=minute: began + 62 * m))
        assert shop.poll() == []
    spent = forge.spent - before
    print(f"{len(minutes)} passes over {number} requests {stage}: {spent} calls and points")
    once = spent - len(minutes) * math.ceil(number / BATCH)  # for what changed just before
    assert passes * math.ceil(100 / BATCH) + once * 100 / number < TENTH
