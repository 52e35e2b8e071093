"""Creating goals, changing their status, and their agents, sources and runs."""

import pytest

from loopx.kernel import closings, goals, roster, runs
from loopx.model.goal import Goal
from tests.kernel.support import GOAL_ID, World, refused


def create(world, goal_id, objective):
    with world.write() as draft:
        goals.create(draft, goal_id, "# $goal_id: $objective", objective=objective)
    return draft


def change_status(world, verb, reason=None, agent=None):
    with world.write(agent) as draft:
        return goals.change_status(draft, world.goal, verb, reason)


def test_creating_the_same_goal_again_changes_nothing():
    world = World()
    create(world, "docs", "Write them")
    assert world.state.document("docs").text == "# docs: Write them"
    assert create(world, "docs", "Write them").changes == {}


@pytest.mark.parametrize(("goal_id", "objective"), [(GOAL_ID, "Another"), (GOAL_ID.upper(), "Ship it")])
def test_a_taken_id_is_refused(goal_id, objective):
    with refused("goal_exists"):
        create(World(), goal_id, objective)


@pytest.mark.parametrize("verb", goals.STATUS_BY_VERB)
def test_an_agent_can_only_propose_a_change_of_status(verb):
    world = World()
    with refused("operator_only"):
        change_status(world, verb, agent="ann")
    proposed = goals.change_status(world.draft("ann", proposing=True), world.goal, verb)
    assert proposed.status == goals.STATUS_BY_VERB[verb]


def test_a_reason_lasts_until_the_status_changes():
    world = World()
    change_status(world, "pause", "Holiday")
    assert change_status(world, "pause").reason == "Holiday"
    assert change_status(world, "resume").reason is None


def test_completing_needs_a_reason_only_while_required_work_is_left():
    world = World()
    world.add_todo("extra", optional=True)
    assert change_status(world, "complete").status == "completed"
    change_status(world, "resume")
    world.add_todo("needed")
    with refused("work_remains"):
        change_status(world, "complete")
    assert change_status(world, "complete", "Good enough").status == "completed"


def test_the_default_goal_is_the_only_active_one():
    world = World()
    world.put(Goal(goal_id="other", objective="Later", status="paused"))
    assert world.context().goal().goal_id == GOAL_ID
    world.put(Goal(goal_id="other", objective="Now"))
    with refused("goal_required"):
        world.context().goal()


def test_a_removed_agent_loses_its_claims_and_stops_coordinating():
    world = World(coordinator="ann")
    world.add_todo("hers", claimed_by="ann")
    world.add_todo("his", claimed_by="bob")
    with world.write() as draft:
        roster.remove_agents(draft, world.goal, ["ann"])
    assert (world.goal.agents, world.goal.coordinator) == (("bob",), None)
    assert (world.todo("hers").claimed_by, world.todo("his").claimed_by) == (None, "bob")


def test_a_source_keeps_its_rank_and_hides_a_ref_that_becomes_private():
    world = World()
    with world.write() as draft:
        goal = roster.set_source(draft, world.goal, "spec", ref="https://example.com/spec")
        goal = roster.set_source(draft, goal, "notes")
        roster.set_source(draft, goal, "spec", boundary="local_private")
    spec, notes = roster.ranked(world.goal)
    assert (spec["source_id"], notes["source_id"]) == ("spec", "notes")
    assert "ref" not in spec and spec["ref_sha256"]


@pytest.mark.parametrize("classification", ["human_reward", "operator_gate_approved"])
def test_a_report_cannot_pose_as_an_act_of_the_operator(classification):
    with refused("reserved_classification"):
        runs.report(World().draft("ann"), classification)


def test_a_reward_rates_the_newest_run_that_is_not_a_reward():
    world = World()
    with world.write("ann") as draft:
        run = runs.report(draft, "progress")
    for rating in ("positive", "negative"):
        world.wait("1s")
        with world.write() as draft:
            assert runs.add_reward(draft, rating).reward == {"run_id": run.run_id, "reward": rating}


def test_closings_come_newest_first_across_shards():
    world = World()
    paths = [world.add_todo(f"todo-{n}", status="done", closed_at=world.time).path for n in range(200)]
    assert [closing.path for closing in closings.latest_first(world.state, GOAL_ID)] == paths[::-1]
