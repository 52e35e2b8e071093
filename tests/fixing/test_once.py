"""Polling twice, from two clones, or after a kill, does each thing once."""

import random
import signal
import subprocess
import sys

import pytest

from loopx.errors import Unavailable
from loopx.forge.interface import Forge
from tests.forge.hosting.driver import MAINTAINER, ROBOT
from tests.support import Project, size

on_forges = pytest.mark.parametrize("hosted", size(["gitea"], ["github", "gitlab", "gitea"]), indirect=True)

# The program is killed just before or after its Nth act on the outside world.
KILLED = """
import itertools, os, signal, sys
from loopx.cli.app import main
from loopx.forge.api import Api
from loopx.git import transport
from loopx.writing import Write

points = itertools.count(1)
fatal = int(sys.argv[1])

def point():
    if next(points) == fatal:
        os.kill(os.getpid(), signal.SIGKILL)

def mortal(act):
    def wrapped(*args, **named):
        point()
        result = act(*args, **named)
        point()
        return result
    return wrapped

Api.send, transport.push, Write.run = mortal(Api.send), mortal(transport.push), mortal(Write.run)
sys.exit(main(sys.argv[2:]))
"""


def run_with_kills(shop, chance, kills):
    host = shop.hosts("grep -q $LOOPX_TURN x.txt || echo $LOOPX_TURN >> x.txt")
    words = ["run", "--until-idle", "--agent", "a", "--host-command", host]
    killed = 0
    for _ in range(kills):
        command = [sys.executable, "-c", KILLED, str(chance.randint(3, 16)), *words]
        ran = subprocess.run(command, cwd=shop.project.path, capture_output=True, text=True)
        assert ran.returncode in (0, -signal.SIGKILL), ran.stdout + ran.stderr
        if ran.returncode == 0:
            break
        killed += 1
    shop.run("grep -q $LOOPX_TURN x.txt || echo $LOOPX_TURN >> x.txt")
    return killed


@on_forges
def test_a_run_that_is_killed_duplicates_nothing(shop):
    forge = shop.forge
    chance = random.Random(forge.kind)
    kills = size(3, 30)
    shop.project.ok("goal", "configure", "--merge-policy", "auto")
    issue = shop.file()
    killed = run_with_kills(shop, chance, kills)
    forge.set_status(shop.pull.head_commit, "ci", "failing")
    forge.comment("pull", shop.pull.number, "Once more")
    killed += run_with_kills(shop, chance, kills)
    forge.set_status(shop.pull.head_commit, "ci", "passing")
    forge.next_second()
    forge.review(shop.pull.number, "approved")
    killed += run_with_kills(shop, chance, kills)
    shop.poll_until(lambda: forge.issue(issue).state == "closed")

    assert killed >= 3
    assert [pull.state for pull in forge.pulls()] == ["merged"]
    assert (len(shop.ours("issue", issue)), len(shop.ours("pull", shop.pull.number))) == (1, 1)
    assert (shop.todo["status"], len(shop.todo["notes"]), shop.turns) == ("done", 1, 2)
    assert shop.project.git("rev-list", "--count", f"main..{shop.pull.head_commit}") == "2"


@on_forges
def test_two_clones_post_once_and_repair_each_others_work(shop, tmp_path):
    first = shop.project
    first.ok("remote", "set", "origin")
    first.ok("sync")
    first.git("clone", "-q", f"{shop.forge.url}.git", tmp_path / "second")
    second = Project(tmp_path / "second")
    second.ok("init", "--no-hooks", "--state", "origin", "--code", "origin")
    second.ok("trust", "--yes")

    def race():
        for process in [project.spawn("capability", "run") for project in (first, second)]:
            out, err = process.communicate(timeout=120)
            assert process.returncode == 0 and '"error":{' not in out, out + err

    issue = shop.file()
    race()
    host = shop.hosts("echo ok > x.txt", commit_message="Make x say ok")
    first.ok("turn", "run-once", "--agent-id", "a", "--host-command", host)
    second.ok("sync")
    todo_id = shop.todo["todo_id"]
    assert second.ok("work", "diff", todo_id)["files"] == ["x.txt"], "it fetches the branch"
    assert "Make x say ok" in "".join(shop.poll("--dry-run", project=second))
    race()
    shop.forge.set_status(shop.pull.head_commit, "ci", "failing", log="x needs two lines")
    shop.forge.comment("issue", issue, "Thanks")
    race()
    shop.project = second
    second.ok("turn", "run-once", "--agent-id", "a", "--host-command", shop.hosts("echo ok >> x.txt"))
    race()
    shop.run()

    assert "x needs two lines" in shop.told and len(shop.todo["notes"]) == 1
    assert (len(shop.forge.pulls()), len(shop.ours("issue", issue)), shop.turns) == (1, 1, 2)
    assert second.git("show", f"{shop.pull.head_commit}:x.txt") == "ok\nok"
    assert len(shop.ours("pull", shop.pull.number)) == 1

    shop.forge.comment("pull", shop.pull.number, "Why twice?")
    shop.run(":", summary="No change is needed.")
    assert "No change is needed." in shop.ours("pull", shop.pull.number)[1].body
    shop.forge.merge(shop.pull.number)
    shop.poll(project=first)
    second.ok("sync")  # which brings the state, and not the forge's merge
    assert not second.ok("status")["contract"]["warning_count"]
    assert second.ok("work", "list")["submissions"][0]["files"] == ["x.txt"]
    assert "goal complete" not in second.run("status").out
    assert second.ok("work", "diff", todo_id)["files"] == ["x.txt"]


@pytest.mark.parametrize("hosted", ["github"], indirect=True)
def test_a_reply_that_was_posted_and_not_noted_is_not_posted_again(shop, monkeypatch):
    _, pull = shop.opened()
    shop.forge.comment("pull", pull.number, "Once more")
    post = Forge.post

    def post_and_lose_the_answer(*args):
        post(*args)
        raise Unavailable("forge_unreachable", "No answer.", "")

    monkeypatch.setattr(Forge, "post", post_and_lose_the_answer)
    shop.run()
    assert shop.poll() == [] and len(shop.ours("pull", pull.number)) == 1


@pytest.mark.parametrize("hosted", ["gitlab"], indirect=True)
def test_a_login_that_may_not_edit_a_teammates_comment_keeps_its_own(shop):
    shop.forge.log_in(MAINTAINER)
    issue = shop.file()
    shop.poll()
    shop.forge.log_in(ROBOT)
    shop.run()
    shop.forge.merge(shop.pull.number)
    shop.poll()
    (ours,) = shop.ours("issue", issue)
    assert "done, and merged" in ours.body and shop.forge.issue(issue).state == "closed"
