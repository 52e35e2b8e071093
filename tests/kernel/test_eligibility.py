"""Which todos may run, and what should-run makes of that."""

import pytest

from loopx.kernel.verdict import verdict
from tests.kernel.support import World


def hold_code(world, todo_id, agent="ann", capabilities=()):
    hold = world.eligibility(agent, capabilities).hold(world.todo(todo_id), agent)
    return hold and hold.code


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({}, None),
        ({"claimed_by": "ann"}, None),
        ({"claimed_by": "bob"}, "claimed"),
        ({"status": "blocked"}, "blocked"),
        ({"role": "user"}, "user_todo"),
        ({"optional": True}, "optional"),
        ({"excluded_agents": ("ann",)}, "excluded"),
        ({"required_capabilities": ("gpu",)}, "capability"),
        ({"required_capabilities": ("shell",)}, None),
        ({"depends_on": ("open",)}, "dependency"),
        ({"depends_on": ("done",)}, None),
        ({"depends_on": ("superseded",)}, None),
        ({"depends_on": ("cancelled",)}, "dead_dependency"),
        ({"depends_on": ("missing",)}, "dead_dependency"),
        ({"resume_when": "todo_done:open"}, "resume_when"),
        ({"resume_when": "todo_done:done", "status": "deferred"}, "deferred_ready"),
        ({"write_scopes": ("docs/**",)}, "write_scope"),
    ],
)
def test_what_holds_a_todo(fields, code):
    world = World(write_scopes=("src/**",))
    for status in ("open", "done", "cancelled"):
        world.add_todo(status, status=status)
    world.add_todo("superseded", status="cancelled", superseded_by="done")
    world.add_todo("a", **fields)
    assert hold_code(world, "a") == code


def test_a_lane_has_own_claims_first_and_never_a_peers():
    world = World()
    world.add_todo("old")
    world.add_todo("urgent", priority="P0")
    world.add_todo("mine", priority="P2", claimed_by="ann")
    world.add_todo("theirs", priority="P0", claimed_by="bob")
    world.add_todo("preempting", priority="P2", preempts=True)
    lane = [todo.todo_id for todo in world.eligibility().lane("ann")]
    assert lane == ["preempting", "mine", "urgent", "old"]


def test_a_gate_on_one_agent_leaves_the_work_to_the_other():
    world = World()
    world.add_todo("a")
    world.add_todo("not-bob", excluded_agents=("bob",))
    world.add_gate("g", blocks_agents=("ann",))
    assert verdict(world.eligibility(), "ann").state == "operator_gate"
    assert verdict(world.eligibility(), "bob").selected.todo_id == "a"
    assert hold_code(world, "a", agent=None) is None
    assert hold_code(world, "not-bob", agent=None) == "gate"


def test_a_paused_goal_holds_everything():
    world = World(status="paused")
    world.add_todo("a")
    assert hold_code(world, "a") == "paused"


def test_an_empty_goal_asks_for_a_plan_until_a_completion_says_that_nothing_follows():
    world = World()
    assert verdict(world.eligibility(), "ann").action == "replan_required"
    world.add_todo("last", status="done", no_follow_up=True, closed_at="2027-01-01T00:00:01.500000Z")
    assert verdict(world.eligibility(), "ann").action == "stop"
    world.add_todo("more")
    assert verdict(world.eligibility(), "ann").action == "normal_run"
