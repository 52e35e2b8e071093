"""A todo with a pull request of its own, as far as no forge is needed."""

import pytest

from tests.turns.support import GOOD, WORK, commit, turn


@pytest.fixture
def own(goal):
    return goal.add("Write x", "--validate", "grep -q ok x.txt", "--own-pr")


def branch_of(todo_id):
    return f"{WORK}--{todo_id}"


def status(project):
    return project.ok("work", "list")["submissions"][0]["status"]


def test_its_work_lands_on_its_own_branch_and_the_todo_stays_open(goal, own, hosts):
    other = goal.add("Write y", "--validate", "test -e y.txt", "--priority", "P0")
    later = goal.add("Use x", "--depends-on", own)
    turn(goal, hosts("touch y.txt"))
    done = turn(goal, hosts(f"test ! -e y.txt && {GOOD}"))

    assert (done["result_kind"], done["todo"]["status"]) == ("validated_completion", "open")
    assert goal.git("diff", "--name-only", "main", branch_of(own)) == "x.txt"
    assert goal.git("diff", "--name-only", "main", WORK) == "y.txt"
    assert goal.ok("todo", "show", other)["todo"]["status"] == "done"
    assert status(goal) == "published"
    assert turn(goal, hosts(), agent="b")["result_kind"] is None, f"{later} has to wait for the merge"
    assert goal.fails("todo", "complete", own, "--agent-id", "a")["code"] == "published"
    assert f"loopx work pr --todo {own}" in goal.run("status").out
    assert goal.ok("check")["ok"]


def test_it_is_validated_on_the_base_without_the_work_branch(goal, hosts):
    goal.add("Write y", "--validate", "test -e y.txt", "--priority", "P0")
    own = goal.add("Needs y", "--validate", "test -e y.txt", "--own-pr")
    turn(goal, hosts("touch y.txt"))
    assert turn(goal, hosts(GOOD), code=1)["result_kind"] == "validation_failed"
    assert not goal.git("branch", "--list", branch_of(own))


def test_it_waits_until_the_base_has_what_it_depends_on(goal, hosts):
    first = goal.add("Write y", "--validate", "test -e y.txt")
    goal.add("Needs y", "--validate", "test -e y.txt", "--own-pr", "--depends-on", first)
    turn(goal, hosts("touch y.txt"))
    assert "to be merged first" in turn(goal, hosts(GOOD))["reason"]
    goal.git("merge", "-q", WORK)
    assert turn(goal, hosts(GOOD))["result_kind"] == "validated_completion"


@pytest.mark.parametrize("words", [("work", "revise", "ID", "--comment"), ("tell", "--todo-id", "ID")])
def test_a_repair_goes_on_the_same_branch(goal, own, hosts, words):
    turn(goal, hosts(GOOD))
    first = goal.git("rev-parse", branch_of(own))
    goal.ok(*[word.replace("ID", own) for word in words], "Add a z")
    turn(goal, hosts("grep -q ok x.txt && touch z.txt"))

    assert "Add a z" in str(hosts.requests[-1]["messages"])
    assert goal.git("rev-parse", f"{branch_of(own)}^") == first
    assert status(goal) == "published"
    assert goal.ok("work", "diff", own)["files"] == ["x.txt", "z.txt"]


def test_a_repair_may_change_the_tests_that_the_request_added(goal, hosts):
    own = goal.add("Write x", "--validate", "sh tests/test_x.sh", "--own-pr")
    turn(goal, hosts(f"{GOOD}; mkdir tests; echo 'test -e x.txt' > tests/test_x.sh"))
    goal.ok("work", "revise", own, "--comment", "Call it y")
    turn(goal, hosts("mv x.txt y.txt; echo 'test -e y.txt' > tests/test_x.sh"))
    assert status(goal) == "published"


def test_a_repair_resolves_a_conflict_with_the_base(goal, own, hosts):
    turn(goal, hosts(GOOD))
    commit(goal, "x.txt", "theirs\n")
    goal.ok("work", "revise", own, "--comment", "It conflicts")
    turn(goal, hosts("echo ok theirs > x.txt"))

    assert hosts.requests[-1]["resume"]["conflicts"] == ["x.txt"]
    assert goal.git("rev-parse", f"{branch_of(own)}^2") == goal.git("rev-parse", "main")
    assert status(goal) == "published"


def test_dropped_work_is_done_afresh_on_a_new_branch(goal, own, hosts):
    turn(goal, hosts(f"{GOOD}; touch wrong.txt"))
    goal.ok("work", "drop", own, "--keep-todo", "--reason", "No")
    turn(goal, hosts(GOOD))
    assert goal.git("diff", "--name-only", "main", f"{branch_of(own)}--2") == "x.txt"


def test_protected_files_and_the_reviewer_apply_as_to_any_work(goal, own, hosts):
    goal.ok("goal", "configure", "--protect", "x.txt")
    turn(goal, hosts(GOOD))
    assert status(goal) == "held"
    assert not goal.git("branch", "--list", branch_of(own))
    goal.ok("work", "approve", own)
    assert status(goal) == "published"


@pytest.mark.slow
def test_a_red_base_that_the_work_branch_skipped_costs_one_turn(goal, hosts):
    goal.ok("goal", "configure", "--validate", "test ! -e red.txt")
    goal.add("Write y")
    turn(goal, hosts("touch y.txt"))
    commit(goal, "red.txt", "red\n")
    goal.add("Write x", "--own-pr")
    goal.ok("run", "--until-idle", "--max-turns", "3", "--host-command", hosts(GOOD))
    assert (len(hosts.requests), status(goal)) == (2, "held")

    goal.git("revert", "--no-edit", "HEAD")
    goal.ok("run", "--until-idle", "--host-command", hosts(GOOD))
    assert (len(hosts.requests), status(goal)) == (2, "published")
