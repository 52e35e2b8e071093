"""Reading work, sending it back and dropping it, before and after it lands."""

import json

import pytest

from loopx.work.landing import WorkBranch
from tests.sharing.support import offline
from tests.turns.support import WORK, two_clones, wait_for
from tests.work.rig import answers

pytestmark = pytest.mark.slow


def land(rig, *titles):
    rig.add_all(*titles)
    rig.run("--agent", "a")


def drop(rig, title, *flags):
    return rig.project.ok("work", "drop", rig.ids[title], "--reason", "Not needed", *flags)


def warned_by(project):
    """The commands that say that the branch has work whose todo is not done."""
    commands = ("status", "check", "work show")
    return [name for name in commands if "still has its work" in project.run(*name.split()).out]


def test_diff_shows_a_todo_or_the_branch_within_bounds(rig):
    rig.add("long", "--accept", "It counts", does=r"seq 1 1500 > long.txt; printf '\033[2J\n' > escape.txt")
    rig.add("wrong", does="echo bad > wrong.txt")
    land(rig, "short")
    shown = rig.project.ok("work", "diff", rig.ids["long"])
    work = shown["work"]
    assert (work["summary"], work["acceptance"], work["cost_usd"]) == ("Did it.", ["It counts"], 0.5)
    assert [check["passed"] for check in work["checks"]] == [True]
    assert shown["files"] == ["escape.txt", "long.txt"] and shown["patch"].count("\n") == 1000
    assert rig.project.ok(*shown["rest"].split()[1:])["patch"].endswith("+1500\n")
    text = rig.project.run("work", "diff", rig.ids["long"], "--path", "escape.txt").out
    assert "\033" not in text and "+\\x1b[2J" in text and "long.txt" not in text

    returned = rig.project.ok("work", "diff", rig.ids["wrong"])
    assert "+bad" in returned["patch"] and not returned["work"]["checks"][0]["passed"]
    assert rig.project.ok("work", "diff")["files"] == ["escape.txt", "long.txt", "short.txt"]


def test_drop_lands_a_validated_revert_and_names_dependents(rig):
    rig.add("one")
    rig.add("later", "--depends-on", rig.ids["one"])
    land(rig)
    before = rig.project.git("rev-parse", WORK)
    refused = rig.project.fails("work", "drop", rig.ids["one"], "--reason", "No", "--agent-id", "a")
    assert refused["code"] == "operator_only"
    assert [other["title"] for other in drop(rig, "one", "--dry-run")["dependents"]] == ["later"]
    assert rig.project.git("rev-parse", WORK) == before

    drop(rig, "one")
    assert rig.files() == ["later.txt"] and rig.project.git("rev-parse", f"{WORK}^") == before
    assert rig.tree(WORK) in rig.lines("passed")
    assert (rig.todo("one")["status"], rig.work()["one"]["status"]) == ("cancelled", "dropped")
    assert [commit["todo_id"] for commit in rig.project.ok("work", "show")["commits"]] == [rig.ids["later"]]
    assert not drop(rig, "one")["changed"] and not warned_by(rig.project)
    assert rig.project.ok("check")["error_count"] == 0

    rig.project.git("merge", "--squash", WORK)
    rig.project.git("commit", "-qm", "Squashed")
    assert rig.project.fails("work", "drop", rig.ids["later"], "--reason", "No")["code"] == "already_merged"
    rig.project.ok("todo", "reopen", rig.ids["later"])
    assert rig.files() == ["later.txt"] and not warned_by(rig.project)


def test_revise_gives_the_next_turn_the_work_and_the_comments(rig):
    todo = rig.add("one", first="echo first > one.txt", does="echo second >> one.txt")
    land(rig)
    revise = ("work", "revise", todo, "--comment")
    assert rig.project.fails(*revise, "Hm", "--at-line", "one.txt", code=2)["code"] == "invalid_value"
    rig.project.ok(*revise, "Add a line", "--at-line", "one.txt:1")
    rig.project.ok(*revise, "Keep it short")
    assert rig.files() == [] and rig.work()["one"]["status"] == "returned"
    assert "+first" in rig.project.ok("work", "diff", todo)["patch"]
    land(rig)
    request = json.dumps(rig.requests("one")[1])
    assert "At one.txt:1: Add a line" in request and "Keep it short" in request
    assert rig.text("one.txt") == "first\nsecond"
    assert "strikes" not in rig.project.git("log", "-p", "loopx/state")
    drop(rig, "one")
    assert rig.files() == []


def test_only_an_operator_s_reopening_or_cancelling_removes_code(rig):
    land(rig, "one", "two")
    rig.project.ok("todo", "reopen", rig.ids["one"])
    rig.project.ok("todo", "cancel", rig.ids["one"])
    assert rig.files() == ["two.txt"]
    for verb in ("reopen", "cancel"):
        rig.project.ok("todo", verb, rig.ids["two"], "--agent-id", "a")
    land(rig)
    assert rig.files() == ["two.txt"] and len(warned_by(rig.project)) == 3
    rig.project.ok("todo", "cancel", rig.ids["two"])
    assert rig.files() == [] and not warned_by(rig.project)


def test_a_conflicting_revert_offers_a_todo_and_stops_the_pull_request(rig):
    rig.add("one")
    rig.add("edit", "--depends-on", rig.ids["one"], does="echo more >> one.txt")
    land(rig)
    error = rig.project.fails("work", "drop", rig.ids["one"], "--reason", "No")
    assert error["code"] == "revert_failed" and "one.txt" in error["message"]
    assert rig.project.fails("work", "pr")["code"] == "unwanted_work"
    rig.script("Remove", "echo more > one.txt")
    (gate,) = rig.gates()
    rig.project.ok("gate", "approve", gate["gate_id"])
    land(rig)
    assert rig.text("one.txt") == "more" and rig.work()["one"]["status"] == "dropped"
    assert not warned_by(rig.project)


def test_a_failing_revert_is_tried_again_once_its_obstacle_is_dropped(rig):
    rig.validator_also("[ -e one.txt ] || [ ! -e two.txt ] || exit 1")
    land(rig, "one", "two")
    assert rig.project.fails("work", "drop", rig.ids["one"], "--reason", "No")["code"] == "revert_failed"
    assert rig.files() == ["one.txt", "two.txt"]
    drop(rig, "two")
    drop(rig, "one")
    assert rig.files() == [] and not rig.gates() and not rig.project.ok("todo", "list")["todos"]


def test_a_revert_survives_a_kill(rig):
    land(rig, "one", "two")
    rig.touch("paused")
    started = len(rig.lines("started"))
    process = rig.project.spawn("work", "drop", rig.ids["one"], "--reason", "No")
    wait_for(lambda: len(rig.lines("started")) > started, 60)
    process.kill()
    process.communicate()
    rig.resume()
    assert len(warned_by(rig.project)) == 3
    land(rig)
    assert rig.files() == ["two.txt"] and rig.turns == ["one", "two"]


def test_a_cancel_that_crosses_the_landing_in_another_clone_removes_the_work(rig):
    todo = rig.add("one")
    other = two_clones(rig.project)
    land(rig)
    with offline(other):
        other.ok("todo", "cancel", todo)
    other.run("sync")
    rig.project.run("sync")
    rig.project.ok("work", "update")
    assert rig.files() == [] and rig.work()["one"]["status"] == "dropped"


def test_drop_discards_kept_work_and_a_deleted_branch(rig):
    rig.add("part", does=f"echo ok > part.txt; {answers()}")
    rig.once()
    drop(rig, "part", "--keep-todo")
    assert rig.todo("part")["status"] == "open" and not rig.project.ok("work", "show")["unfinished"]
    rig.project.ok("todo", "cancel", rig.ids["part"])
    land(rig, "one")
    whole = ("work", "drop", "--deleted-branch", "--reason", "Start again")
    assert rig.project.fails(*whole)["code"] == "branch_exists"
    rig.project.git("branch", "-D", WORK)
    rig.project.ok(*whole)
    assert rig.project.ok("work", "show")["tip"] is None and not warned_by(rig.project)
    assert (rig.todo("one")["status"], rig.work()["one"]["status"]) == ("cancelled", "dropped")


def test_waiting_work_is_revised_or_dropped_without_a_revert(rig):
    rig.add_all("one", "two")
    process = rig.start_paused("--until-idle", "--max-turns", "2", waiting=2)
    assert "+ok" in rig.project.ok("work", "diff", rig.ids["one"])["patch"]
    drop(rig, "one")
    rig.project.ok("work", "revise", rig.ids["two"], "--comment", "Again")
    rig.resume()
    process.wait(60)
    assert {title: row["status"] for title, row in rig.work().items()} == {
        "one": "dropped",
        "two": "returned",
    }
    assert not rig.project.ok("work", "show")["commits"]


def test_a_live_run_lands_the_revert_and_takes_the_revision(rig):
    todo = rig.add("one", first="echo first > one.txt", does="echo second >> one.txt")
    rig.start("run", "--agent", "a", "--max-turns", "9")
    wait_for(lambda: rig.todo("one")["status"] == "done", 40)
    rig.project.ok("work", "revise", todo, "--comment", "Add a line")
    wait_for(lambda: rig.todo("one")["status"] == "done", 40)
    assert rig.text("one.txt") == "first\nsecond"
    assert rig.turns.count("one") == 2  # the idle agent may have planned in between


def test_with_shared_code_any_clone_lands_the_revert(rig):
    rig.add_all("one", "two")
    other = two_clones(rig.project)
    for clone in (rig.project, other):
        clone.ok("remote", "set", "origin", "--code")
    land(rig)
    other.ok("sync")
    other.ok("work", "drop", rig.ids["one"], "--reason", "No")
    rig.project.ok("sync")
    rig.project.ok("work", "update")
    assert rig.files() == ["two.txt"] and rig.work()["one"]["status"] == "dropped"


def test_work_that_lands_just_after_it_was_dropped_is_reverted(rig, monkeypatch):
    advance = WorkBranch.advance

    def drop_first(branch, old, new):
        monkeypatch.setattr(WorkBranch, "advance", advance)
        process = rig.project.spawn("work", "drop", rig.ids["one"], "--reason", "No")
        process.communicate()
        return advance(branch, old, new)

    monkeypatch.setattr(WorkBranch, "advance", drop_first)
    land(rig, "one")
    assert rig.project.git("log", "-1", "--format=%s", WORK).startswith("Revert") and rig.files() == []
