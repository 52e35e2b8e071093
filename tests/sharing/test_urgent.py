"""A write that stops, changes or tightens existing work is pushed at once, or says that it was not."""

import pytest

from tests.sharing.support import executable, offline, sync

URGENT = [
    "todo cancel ID",
    "todo block ID",
    "todo defer ID",
    "todo supersede ID --next Other",
    "todo update ID --validate false",
    "todo update ID --title Reworded",
    "todo update ID --accept Fast",
    "todo update ID --note Careful",
    "todo add Part --parent ID",
    "gate open Sure? --blocks ID",
    "goal configure --guard Gently",
    "goal pause",
    "agent remove b",
]


@pytest.mark.parametrize("command", URGENT)
def test_it_is_pushed_or_says_that_it_was_not(team, command):
    one = team.first
    words = command.replace("ID", one.add("Work")).split()
    sync(one)
    with offline(one):
        saved = one.ok(*words, "--idempotency-key", "k")
    assert saved["pushed"] is False and "other machines go on" in saved["warnings"][-1]
    assert team.bare.tip != one.tip
    assert one.ok(*words, "--idempotency-key", "k")["pushed"] and team.bare.tip == one.tip


@pytest.mark.parametrize(
    "command", ["todo add More", "todo update ID --label x", "refresh-state --summary Hi"]
)
def test_other_writes_do_not_use_the_network(team, command):
    one = team.first
    words = command.replace("ID", one.add("Work")).split()
    before = team.bare.tip
    assert "pushed" not in one.ok(*words) and team.bare.tip == before


def test_cancelled_work_is_not_run_in_another_clone(pair):
    one, two, todo = pair
    assert one.ok("todo", "cancel", todo)["pushed"]
    assert two.ok("todo", "claim", "--next", "--agent-id", "a")["todo"] is None


def test_an_edit_and_a_settlement_are_pushed(team, pair, tmp_path, monkeypatch):
    one, two, todo = pair
    executable(tmp_path / "editor", 'sed "s/Shared/By one/" "$1" >"$1.new" && mv "$1.new" "$1"')
    monkeypatch.setenv("GIT_EDITOR", str(tmp_path / "editor"))
    assert one.ok("edit", one.file_of(todo))["pushed"] and team.bare.tip == one.tip
    assert "conflict" in two.ok("todo", "update", todo, "--title", "By two")["warnings"][0]
    (clash,) = two.ok("conflict", "list")["conflicts"]
    assert two.ok("conflict", "resolve", clash["conflict_id"], "--take", "theirs")["pushed"]
    assert team.bare.tip == two.tip


@pytest.mark.slow
def test_a_write_that_changes_nothing_here_is_decided_on_the_remote(team, pair):
    one, two, todo = pair
    one.ok("todo", "cancel", todo)
    sync(two)
    one.ok("todo", "reopen", todo)
    one.ok("todo", "claim", todo, "--agent-id", "a")
    assert two.fails("todo", "cancel", todo, "--agent-id", "b", code=3)["code"] == "claimed"
    one.ok("goal", "pause")
    sync(two)
    one.ok("goal", "resume")
    assert two.ok("goal", "pause")["changed"] and team.bare.tip == two.tip


@pytest.mark.slow
def test_a_persons_cancel_stands_against_a_completion_that_did_not_see_it(pair):
    one, two, todo = pair
    later = one.add("Later", "--depends-on", todo)
    sync(one, two)
    with offline(two):
        two.ok("todo", "cancel", todo, "--reason", "Obsolete")
    one.ok("todo", "complete", todo)
    (clash,) = sync(two, one)["conflicts"]
    assert (one.show(todo)["status"], one.show(todo)["reason"]) == ("cancelled", "Obsolete")
    assert one.fails("todo", "claim", later, "--agent-id", "a")["code"] == "dead_dependency"
    one.ok("conflict", "resolve", clash["conflict_id"], "--take", "theirs")
    assert one.ok("todo", "claim", later, "--agent-id", "a")


def test_a_cancel_that_comes_too_late_says_so(pair):
    one, two, todo = pair
    one.ok("todo", "complete", todo)
    (warning,) = two.ok("todo", "cancel", todo)["warnings"]
    assert f'status of {todo} is "done"' in warning
