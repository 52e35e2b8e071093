"""The todos in a host's result keep every field, so none slips past a gate or a validator."""

import random

import pytest

from loopx.kernel import planned
from loopx.turns import answers
from tests.turns.support import GOOD, landed, route, turn


def plan(goal, hosts, *todos):
    turn(goal, hosts(":", "validated_progress", todos=todos))
    listed = goal.ok("todo", "list", "--status", "all", "--limit", "0")["todos"]
    return {todo["title"]: goal.show(todo["todo_id"]) for todo in listed}


@pytest.mark.parametrize("scope", [{"decision_scope": "publish"}, {"decision_scopes": ["publish"]}])
def test_a_planned_todo_waits_for_the_gate_on_its_decision_scope(goal, hosts, scope):
    first = goal.add("First")
    goal.ok("gate", "open", "May we publish?", "--decision-scope", "publish")
    turn(goal, hosts(":", "replan_required", todos=[{"title": "Publish", **scope}]))
    assert len(goal.show(first)["depends_on"]) == 1
    assert route(goal) == "user_action_required"


def test_every_field_of_todo_add_is_kept(goal, hosts):
    fields = {
        "description": "All of it.",
        "acceptance": ["It works."],
        "optional": True,
        "role": "user",
        "priority": "P3",
        "action_kind": "docs",
        "labels": ["l"],
        "links": ["pr:#1"],
        "claimed_by": "a",
        "excluded_agents": ["b"],
        "write_scopes": ["docs/**"],
        "required_capabilities": ["network"],
        "decision_scopes": ["publish"],
        "validators": ["true"],
        "resume_when": "observed:x",
        "cadence": "1h",
        "probe": "date",
        "own_pr": True,
    }
    assert {*fields, "parent", "depends_on", "repairs_base"} == set(planned.FIELDS)
    assert set(answers.SCHEMA["properties"]["todos"]["items"]["required"]) == {"title", *planned.FIELDS}
    todos = plan(goal, hosts, {"title": "Full", "parent": 1, "depends_on": [2], **fields}, "Whole", "Later")
    assert {name: todos["Full"][name] for name in fields} == fields
    assert todos["Full"]["parent"] == todos["Whole"]["todo_id"]
    assert todos["Full"]["depends_on"] == [todos["Later"]["todo_id"]]


@pytest.mark.slow
def test_a_planned_validator_runs_only_once_trusted_and_holds_up_no_other_todo(goal, hosts, tmp_path):
    ran = tmp_path / "ran"
    goal.ok("goal", "configure", "--validate", "true")
    plan(goal, hosts, {"title": "Checked", "priority": "P0", "validators": ["touch $MARK"]}, "Plain")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MARK", str(ran))
        turn(goal, hosts(GOOD))
        assert (landed(goal), route(goal), ran.exists()) == (["Plain"], "blocked", False)
        goal.ok("trust", "--yes")
        turn(goal, hosts("touch y"))
    assert (landed(goal), ran.exists()) == (["Plain", "Checked"], True)


def test_a_guard_that_cannot_be_kept_blocks_its_todo(goal, hosts):
    goal.ok("goal", "configure", "--write-scope", "src/**")
    todos = plan(
        goal,
        hosts,
        {"title": "Wide", "write_scopes": ["docs/**"]},
        {"title": "Unknown", "depends_on": ["todo-none"]},
        {"title": "Odd", "decision_scopes": [{"kind": "publish"}]},
        {"title": "Circular", "depends_on": [3]},
        {"title": "Harmless", "priority": "urgent"},
    )
    assert [title for title, todo in todos.items() if todo["status"] == "open"] == ["Harmless"]
    assert "docs/**" in todos["Wide"]["reason"]


def test_no_plan_is_lost_to_a_malformed_field(goal, hosts):
    chance = random.Random(18)
    values = [
        None,
        True,
        -1,
        0,
        3,
        99,
        1.5,
        "",
        "a",
        "/x",
        "todo_done:no",
        [],
        [0, 1],
        [[1]],
        [None],
        {"a": 1},
    ]
    offered = [
        {"title": f"T{number}", **{name: chance.choice(values) for name in chance.sample(planned.FIELDS, 5)}}
        for number in range(50)
    ]
    assert len(plan(goal, hosts, *offered)) == 50
    goal.ok("check")
