"""What is left on disk when a goal is put away."""

from pathlib import Path

from loopx.git import Repo
from loopx.work.clone import clones_folder
from tests.turns.support import GOOD, OWN_FILE, landed, response, start, turn


def clones(project):
    folder = Path(clones_folder(Repo.require(str(project.path)), "g"))
    return [path.name for path in folder.glob("[!.]*")]


def test_archiving_removes_the_clones_and_no_work(goal, hosts):
    for title in ("First", "Second"):
        goal.add(title, "--validate", "test -f x.txt")
    turn(goal, hosts(GOOD))
    turn(goal, hosts("touch half", kind="repair_required"))
    goal.ok("goal", "archive", "--reason", "Later", "--dry-run")
    assert "a" in clones(goal)

    goal.ok("goal", "archive", "--reason", "Later")
    assert clones(goal) == []
    assert goal.git("for-each-ref", "refs/loopx/clones") == ""

    goal.ok("goal", "resume", "g")
    turn(goal, hosts("cp half whole"))
    assert sorted(landed(goal)) == ["First", "Second"]
    assert "whole" in goal.git("ls-tree", "loopx-work/g")


def test_a_running_turn_keeps_its_clone(goal, hosts):
    goal.add("First", "--validate", "true")
    running = start(goal, hosts(f"{OWN_FILE}; {hosts.hang()}"))
    hosts.hanging()
    goal.ok("goal", "archive", "--reason", "Later")
    assert "a" in clones(goal)
    hosts.release()
    response(running)
