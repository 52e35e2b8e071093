"""No todo ends up done past a rule that another clone added meanwhile."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.sharing.support import offline, sync, tree

TERMS = [
    "todo update ID --validate false",
    "todo update ID --title Reworded",
    "todo update ID --accept Fast",
    "todo update ID --write-scope src/**",
    "todo update ID --decision-scope deploy",
    "goal configure --validate false",
    "goal configure --guard Gently",
    "goal configure --write-scope src/**",
]
HOLDS = [
    "todo update ID --excluded-agent a",
    "todo update ID --role user",
    "todo update ID --resume-when resume_at:2999-01-01T00:00:00Z",
    "todo block ID",
    "gate open Sure? --blocks ID",
]


def finish(clone, todo):
    clone.ok("todo", "claim", todo, "--agent-id", "a")
    clone.ok("todo", "complete", todo, "--evidence", "It works", "--agent-id", "a")


@pytest.mark.parametrize("command", TERMS + HOLDS)
def test_a_guard_added_offline_reopens_the_todo(pair, command):
    one, two, todo = pair
    with offline(one):
        one.ok(*command.replace("ID", todo).split())
    finish(two, todo)
    (clash,) = sync(one, two)["conflicts"]
    assert (clash["todo_id"], clash["theirs"], clash["holds_work"]) == (todo, "done", True)
    shown = two.show(todo)
    assert shown["status"] == clash["ours"] != "done" and shown["evidence"] == "It works"
    assert tree(one) == tree(two)


@pytest.mark.parametrize(("side", "status"), [("ours", "open"), ("theirs", "done")])
def test_a_person_settles_it_either_way(team, pair, side, status):
    one, two, todo = pair
    three = team.join("third")
    finish(two, todo)
    sync(three)
    assert "conflict" in one.ok("todo", "update", todo, "--validate", "false")["warnings"][0]
    three.ok("todo", "update", todo, "--note", "Seen as done")
    (clash,) = sync(three)["conflicts"]
    assert "`false`, which never ran" in clash["cause"] and three.show(todo)["status"] == "open"
    three.ok("conflict", "resolve", clash["conflict_id"], "--take", side)
    assert sync(one, two)["conflicts"] == [] and two.show(todo)["status"] == status
    two.ok("check")
    if status == "open":
        assert one.fails("todo", "complete", todo, "--agent-id", "a")["code"] == "validation_failed"


def test_a_completion_by_hand_does_not_escape_a_shared_validator(pair):
    one, two, todo = pair
    with two.by_hand() as folder:
        path = folder / two.file_of(todo)
        path.write_text(path.read_text().replace("status: open", "status: done"))
    one.ok("goal", "configure", "--validate", "false")
    (clash,) = sync(two)["conflicts"]
    assert (clash["ours"], two.show(todo)["status"]) == ("done", "open")


@pytest.mark.parametrize("command", TERMS)
def test_a_completion_stops_at_terms_that_it_has_only_just_fetched(pair, command):
    one, two, todo = pair
    two.ok("todo", "claim", todo, "--agent-id", "a")
    one.ok(*command.replace("ID", todo).split())
    refusal = two.fails("todo", "complete", todo, "--agent-id", "a", code=3)
    assert refusal["code"] in ("todo_changed", "validators_changed") and two.show(todo)["status"] == "open"
    if "--validate" not in command:
        two.ok("todo", "complete", todo, "--agent-id", "a")


def test_notes_priorities_and_loosened_guards_reopen_nothing(pair):
    one, two, todo = pair
    one.ok("todo", "update", todo, "--write-scope", "src/app/**", "--decision-scope", "deploy")
    sync(two)
    with offline(one):
        one.ok("todo", "update", todo, "--note", "Hi", "--priority", "P0", "--excluded-agent", "b")
        one.ok("todo", "update", todo, "--write-scope", "src/**", "--unset", "decision_scopes")
        one.ok("goal", "configure", "--quota-slots", "9")
    finish(two, todo)
    assert sync(one)["conflicts"] == [] and one.show(todo)["status"] == "done"


def test_a_goals_new_validator_leaves_alone_what_the_remote_already_had_as_done(pair):
    one, two, todo = pair
    finish(two, todo)
    assert one.ok("goal", "configure", "--validate", "false")["pushed"]
    assert sync(one, two)["conflicts"] == [] and one.show(todo)["status"] == "done"


def finish_by_hand(clone, todo, closed_at):
    with clone.by_hand() as folder:
        path = folder / clone.file_of(todo)
        path.write_text(path.read_text().replace("status: open", f"status: done\nclosed_at: '{closed_at}'"))
    sync(clone)


@pytest.mark.parametrize("command", TERMS)
def test_a_goals_offline_terms_leave_alone_what_was_finished_before_them(pair, command):
    one, two, todo = pair
    finish_by_hand(two, todo, (datetime.now(UTC) - timedelta(hours=1)).isoformat())
    with offline(one):
        one.ok(*command.replace("ID", todo).split())
    conflicts = sync(one, two)["conflicts"]
    if command.startswith("goal"):
        assert conflicts == [] and two.show(todo)["status"] == "done"
    else:
        assert len(conflicts) == 1 and two.show(todo)["status"] == "open"


def test_a_proposed_validator_binds_no_work_done_during_its_review(goal):
    todo = goal.add("Work")
    goal.ok("goal", "configure", "--validate", "false", "--propose", "p")
    finish(goal, todo)
    goal.ok("proposal", "accept", "p")
    assert goal.show(todo)["status"] == "done"


def add_offline(clone, parent, *flags):
    with offline(clone):
        return clone.add("Late part", "--parent", parent, *flags)


def test_a_child_added_elsewhere_reopens_a_completed_parent(pair):
    one, two, parent = pair
    child = add_offline(one, parent)
    finish(two, parent)
    (clash,) = sync(one, two)["conflicts"]
    assert child in clash["cause"] and two.show(parent)["status"] == "open"


@pytest.mark.parametrize("flags", ["--optional", "--cadence 1h", "--depends-on ID"])
def test_a_child_that_holds_nothing_reopens_nothing(pair, flags):
    one, two, parent = pair
    add_offline(one, parent, *flags.replace("ID", parent).split())
    finish(two, parent)
    assert sync(one)["conflicts"] == [] and one.show(parent)["status"] == "done"


@pytest.mark.parametrize("how", ["child", "validator", "cancel"])
def test_parents_that_closed_with_their_children_open_again(pair, how):
    one, two, top = pair
    middle = one.add("Middle", "--parent", top)
    leaf = one.add("Leaf", "--parent", middle)
    sync(two)
    late = {
        "child": ("todo", "add", "Late part", "--parent", middle),
        "validator": ("todo", "update", leaf, "--validate", "false"),
        "cancel": ("todo", "cancel", leaf),
    }
    with offline(one):
        one.ok(*late[how])
    finish(two, leaf)
    assert two.show(top)["status"] == "done"
    conflicts = sync(one, two)["conflicts"]
    assert "done" not in {two.show(each)["status"] for each in (top, middle)}
    if how == "child":
        assert conflicts == []
        finish(two, two.should_run("a")["selected_todo"]["todo_id"])
        assert two.show(top)["status"] == "done"
        two.ok("check")


def test_a_stale_cancel_of_a_claimed_child_does_not_cancel_its_parent(pair):
    one, two, parent = pair
    child = one.add("Part", "--parent", parent)
    sync(two)
    one.ok("todo", "claim", child, "--agent-id", "a")
    two.ok("todo", "cancel", child, "--agent-id", "b")
    assert [two.show(each)["status"] for each in (child, parent)] == ["open", "open"]


def test_a_child_follows_its_parent_to_the_replacement(pair):
    one, two, parent = pair
    child = add_offline(one, parent)
    heir = two.ok("todo", "supersede", parent, "--next", "Take 2")["successor"]["todo_id"]
    assert sync(one)["conflicts"] == [] and one.show(child)["parent"] == heir
