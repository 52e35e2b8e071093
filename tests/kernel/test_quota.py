"""The ledger, spending and voiding, and how long should-run tells an agent to wait."""

import random
from dataclasses import replace
from datetime import timedelta

import pytest

from loopx.kernel import ledger, spending
from loopx.kernel.decision import decision
from loopx.kernel.next_change import NEVER, next_change
from loopx.model import layout, times
from loopx.model.record import Unreadable
from loopx.model.reservation import Reservation
from loopx.model.run import Spend
from loopx.model.todo import Lease
from tests.kernel.support import GOAL_ID, World, refused


def spend(world, agent="ann", slots=1, **costs):
    world.wait("1s")
    with world.write(agent) as draft:
        return spending.spend(draft, slots, **costs)


def void(world, agent, spend_id=None):
    world.wait("1s")
    with world.write(agent) as draft:
        return spending.void(draft, spend_id)


def usage(world):
    return ledger.usage(world.state, world.goal, world.now)


def answer(world, agent):
    return decision(world.eligibility(agent), agent)


def wait_advised(world, agent):
    return answer(world, agent)["scheduler_hint"]["interval_seconds"]


def lease_for_a_minute(world, **fields):
    world.add_todo("held", claimed_by="ann", write_scopes=("src/**",))
    expires_at = times.stamp(world.now + timedelta(seconds=60))
    world.put(Lease(goal_id=GOAL_ID, todo_id="held", owner="ann", version=1, expires_at=expires_at, **fields))


def test_a_slot_comes_back_when_its_spend_leaves_the_window():
    world = World(quota_slots=1, quota_window="1h")
    spend(world)
    with refused("quota_exhausted"):
        spend(world)
    world.wait("1h")
    assert spend(world).slots == 1


def test_money_is_recorded_even_when_the_slots_are_refused():
    draft = World(quota_slots=1).draft("ann")
    recorded = spending.spend(draft, 2, tokens=7, cost_usd=0.5)
    assert (recorded.slots, recorded.tokens, recorded.cost_usd) == (0, 7, 0.5)
    assert draft.refusal.code == "quota_exhausted"


def test_an_unreadable_spend_stops_spending():
    world = World()
    world.put(Unreadable(location=layout.spend_path(GOAL_ID, "broken", world.time), cause="not YAML"))
    with refused("blocked_health"):
        spend(world)


def test_a_void_returns_the_slots_once_and_keeps_the_money():
    world = World()
    spent = spend(world, slots=3, cost_usd=2.0)
    assert void(world, "ann").voids == spent.spend_id
    assert (usage(world)["spent_slots"], usage(world)["spent_usd"]) == (0, 2.0)
    with refused("spend_not_found"):
        void(world, "ann", spent.spend_id)


def test_only_the_operator_voids_the_spend_of_another():
    world = World()
    anns = spend(world, "ann")
    bobs = spend(world, "bob")
    assert void(world, "ann").voids == anns.spend_id
    with refused("operator_only"):
        void(world, "ann", bobs.spend_id)
    assert void(world, None).voids == bobs.spend_id


def test_voiding_a_spend_dated_ahead_counts_its_money_from_now():
    world = World(quota_window="1h")
    ahead = times.stamp(world.now + timedelta(days=400))
    world.put(Spend(goal_id=GOAL_ID, spend_id="ahead", created_at=ahead, slots=1, cost_usd=5.0))
    void(world, None, "ahead")
    assert (usage(world)["spent_slots"], usage(world)["spent_usd"]) == (0, 5.0)
    world.wait("2h")
    assert usage(world)["spent_usd"] == 0


def test_a_copied_spend_counts_once():
    world = World()
    spent = spend(world, slots=2)
    world.put(replace(spent, found_at=layout.spend_path(GOAL_ID, spent.spend_id, "2020-01-01")))
    assert [(entry.spend_id, entry.slots) for entry in ledger.since(world.state, GOAL_ID, "")] == [
        (spent.spend_id, 2)
    ]


@pytest.mark.parametrize("seed", range(5))
def test_a_spend_is_allowed_exactly_when_the_window_has_room(seed):
    rng = random.Random(seed)
    world = World(quota_slots=6, quota_window="10h")
    accepted = []
    for _ in range(40):
        world.wait(f"{rng.randint(1, 5)}h")
        slots = rng.randint(1, 4)
        used = sum(count for time, count in accepted if world.now - time < timedelta(hours=10))
        if used + slots > 6:
            with refused("quota_exhausted"):
                spending.spend(world.draft("ann"), slots)
        else:
            with world.write("ann") as draft:
                spending.spend(draft, slots)
            accepted.append((world.now, slots))


def test_the_wait_ends_with_the_lease_that_locks_the_files():
    world = World()
    world.add_todo("next", write_scopes=("src/app.py",))
    lease_for_a_minute(world, write_scopes=("src/**",))
    assert not answer(world, "bob")["should_run"]
    assert wait_advised(world, "bob") == 61
    world.wait("61s")
    assert answer(world, "bob")["should_run"]


def test_the_wait_ends_with_the_reservation_of_the_last_slot():
    world = World(quota_slots=1)
    world.add_todo("next")
    end = times.stamp(world.now + timedelta(minutes=1))
    world.put(Reservation(goal_id=GOAL_ID, turn_id="turn", agent_id="ann", slots=1, expires_at=end))
    assert answer(world, "bob")["state"] == "throttled"
    assert wait_advised(world, "bob") == 61


def test_a_released_lease_does_not_shorten_the_wait():
    world = World()
    lease_for_a_minute(world, released=True)
    assert wait_advised(world, "bob") == 600


def test_a_spend_that_leaves_the_window_wakes_only_a_throttled_agent():
    world = World(quota_slots=1, quota_window="2m")
    world.add_todo("work", claimed_by="ann")
    spend(world)
    assert wait_advised(world, "ann") == 121
    assert wait_advised(world, "bob") == 600
    assert next_change(world.eligibility()) == times.stamp(world.now + timedelta(minutes=2))
    world.wait("3m")
    assert next_change(world.eligibility()) == NEVER


def test_the_wait_doubles_while_nothing_changes():
    world = World()
    world.add_todo("work", claimed_by="ann")
    waits = []
    for _ in range(5):
        waits.append(wait_advised(world, "bob"))
        world.wait(f"{waits[-1]}s")
    assert waits == [600, 1200, 2400, 3600, 3600]
