"""Work that has landed or been signed off, wherever it is."""

import pytest

from tests.turns.support import GOOD, OWN_FILE, WORK, commit, landed, quota, turn, two_clones


def run(project, command):
    return project.run("run", "--agent", "a", "--until-idle", "--host-command", command)


@pytest.fixture
def signed(goal, hosts):
    """A second clone, which has approved work that only the first has."""
    todo, other = goal.add("Write x"), two_clones(goal)
    gate = turn(goal, hosts(GOOD, cost_usd=1))["gate_id"]
    other.ok("sync")
    assert "in the clone where" in other.ok("gate", "list")["gates"][0]["question"]
    other.ok("gate", "approve", gate)
    return other, todo


@pytest.mark.slow
def test_signed_off_work_lands_from_its_clone_and_is_paid_for_once(goal, hosts, signed):
    other, todo = signed
    other.add("Other work", "--validate", "true")
    run(other, hosts(OWN_FILE, cost_usd=0))
    assert other.show(todo)["status"] == "open" and not other.should_run("a")["should_run"]
    assert (landed(other), other.ok("gate", "list")["gates"]) == (["Other work"], [])
    assert turn(goal, hosts())["result_kind"] == "validated_completion"
    assert (landed(goal), len(hosts.requests), quota(goal)["spent_usd"]) == (["Write x"], 2, 1)
    assert goal.ok("check")["ok"]


@pytest.mark.slow
def test_signed_off_work_can_be_started_over_elsewhere_on_purpose(hosts, signed):
    other, todo = signed
    other.ok("todo", "release", todo)
    other.ok("gate", "approve", turn(other, hosts(GOOD))["gate_id"])
    turn(other, hosts())
    assert (landed(other), len(hosts.requests)) == (["Write x"], 2)


@pytest.mark.parametrize("by", ["update", "run"])
def test_unmerged_work_comes_back_after_its_branch_is_deleted(goal, todo, hosts, by):
    tip = turn(goal, hosts(GOOD))["commit"]
    goal.git("branch", "-D", WORK)
    shown = goal.run("work", "show").out
    assert "Write x" in shown and "loopx work update" in shown and "work merge" not in shown
    if by == "update":
        assert "is back" in goal.run("work", "update").out
        assert goal.git("rev-parse", WORK) == tip
    else:
        goal.add("Next", "--validate", "test -f x.txt")
        assert "was deleted" in run(goal, hosts(OWN_FILE)).out
        assert landed(goal) == ["Write x", "Next"]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["merge", "squash", "edited squash", "merge, from another branch"])
def test_a_branch_deleted_after_its_merge_stays_gone(goal, todo, hosts, how):
    turn(goal, hosts(GOOD))
    goal.git("branch", "old")
    goal.git("merge", "-q", "--squash" if "squash" in how else "--ff", WORK)
    if how == "squash":
        goal.git("commit", "-qm", "Squashed")
    elif how == "edited squash":
        (goal.path / "x.txt").write_text("better\n")
        goal.git("commit", "-qa", "--no-edit")
    commit(goal, "x.txt", "mine\n")
    goal.git("branch", "-D", WORK)
    if "another" in how:
        goal.git("switch", "-q", "old")
    assert goal.ok("work", "show")["tip"] is None
    goal.add("Next", "--validate", "true")
    turn(goal, hosts(OWN_FILE))
    assert goal.git("rev-parse", f"{WORK}^") == goal.git("rev-parse", "main")


@pytest.mark.slow
def test_show_and_update_tell_of_work_that_landed_in_another_clone(goal, todo, hosts):
    goal.add("Second", "--validate", "true")
    other = two_clones(goal)

    def counts():
        shown = other.ok("work", "show")
        return shown["matched_count"], shown["fetched_count"], shown["elsewhere_count"]

    for n in range(2):
        turn(goal, hosts(f"{GOOD}; {OWN_FILE}"))
        other.ok("sync")
        assert counts() == (n, 0, 1)
        assert "Nothing has landed" not in other.run("work", "show").out
        goal.git("push", "-q", "origin", WORK), other.git("fetch", "-q")
        assert counts() == (n, 1, 0)
        refs = other.git("for-each-ref")
        preview = other.ok("work", "update", "--dry-run", "--share-work")
        assert (preview["changed"], preview["would_change"], other.git("for-each-ref")) == (False, True, refs)
        assert f"now has origin/{WORK}" in other.run("work", "update").out
        assert counts() == (n + 1, 0, 0)


def test_show_at_an_earlier_revision_leaves_out_later_work(goal, todo, hosts):
    turn(goal, hosts(GOOD))
    then = goal.tip
    goal.add("Later", "--validate", "true")
    turn(goal, hosts(OWN_FILE))
    shown = goal.ok("work", "show", "--at", then)
    assert (shown["revision"], [each["title"] for each in shown["commits"]]) == (then, ["Write x"])


def test_after_work_in_place_the_hint_is_to_commit_first(goal, todo, hosts):
    turn(goal, hosts(GOOD), "--in-place")
    assert "Commit x.txt" in goal.run("work", "show").out
    goal.git("add", "x.txt"), goal.git("commit", "-qm", "Mine")
    assert goal.ok("work", "show")["uncommitted"] == []
    goal.git("merge", "-q", "--no-edit", WORK)
