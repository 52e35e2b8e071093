"""Which changes to a record the kernel's own operations could have made."""

import random
from dataclasses import replace

import pytest

from loopx.kernel.changes import Change
from loopx.kernel.legality import find_violation
from loopx.model.todo import Lease
from tests.kernel.support import GOAL_ID, World


def broken_rule(world, before, after):
    """Replace a record in the world, and name the rule that this breaks."""
    if before:
        del world.records[before.path]
    if after:
        world.put(after)
    violation = find_violation(world.state, Change((after or before).path, before, after), world.time)
    return violation and violation.rule


def leased_world():
    world = World()
    world.add_todo("a", claimed_by="ann")
    world.put(Lease(goal_id=GOAL_ID, todo_id="a", owner="ann", version=1, expires_at="2027-01-01T01:00:00Z"))
    return world


def test_a_todo_may_not_be_deleted():
    world = World()
    assert broken_rule(world, world.add_todo("a"), None) == "record_dropped"


@pytest.mark.parametrize(("wait", "rule"), [("1m", "lease_stolen"), ("2h", None)])
def test_a_claim_or_lease_may_be_taken_only_after_the_lease_runs_out(wait, rule):
    world = leased_world()
    world.wait(wait)
    assert broken_rule(world, world.todo("a"), replace(world.todo("a"), claimed_by="bob")) == rule
    assert broken_rule(world, world.lease("a"), None) == rule


def test_releasing_a_live_lease_needs_a_new_version():
    for version, rule in [(1, "lease_stolen"), (2, None)]:
        world = leased_world()
        lease = world.lease("a")
        assert broken_rule(world, lease, replace(lease, released=True, version=version)) == rule


def test_a_status_change_is_illegal_only_if_it_leaves_a_closed_status_without_a_reopening():
    rng = random.Random(1)
    world = World()
    todo = world.add_todo("a")
    for _ in range(300):
        world.wait("1s")
        changed = replace(todo, status=rng.choice(["open", "blocked", "deferred", "done", "cancelled"]))
        reopens = rng.random() < 0.3
        if reopens:
            changed = replace(changed, reopened_at=world.time)
        illegal = todo.closed and changed.status != todo.status and not reopens
        assert (broken_rule(world, todo, changed) == "illegal_transition") == illegal
        todo = changed
