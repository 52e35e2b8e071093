"""Leases: exclusion, expiry and versions."""

import pytest

from loopx.kernel import leases
from tests.kernel.support import World, refused


@pytest.fixture
def world():
    """Ann has leased `a`, with the files under src, for an hour."""
    world = World()
    world.add_todo("a")
    world.add_todo("b")
    with world.write("ann") as draft:
        leases.acquire(draft, world.todo("a"), "1h", ("src/**",))
    return world


def test_a_live_lease_keeps_out_other_agents_and_other_clones(world):
    for draft in (world.draft("bob"), world.draft("ann", clone="elsewhere")):
        with refused("todo_lease_conflict"):
            leases.acquire(draft, world.todo("a"), "1h")


def test_leases_on_different_todos_must_lock_different_files(world):
    for overlapping in ((), ("src/main.py",)):
        with refused("write_scope_conflict"):
            leases.acquire(world.draft("bob"), world.todo("b"), "1h", overlapping)
    assert leases.acquire(world.draft("bob"), world.todo("b"), "1h", ("docs/**",)).lease.owner == "bob"


def test_an_expired_lease_is_taken_with_its_claim(world):
    world.wait("61m")
    todo, lease = leases.acquire(world.draft("bob"), world.todo("a"), "1h")
    assert (todo.claimed_by, lease.owner, lease.version) == ("bob", "bob", 2)


def test_renewing_checks_the_version_and_the_length(world):
    with refused("version_mismatch"):
        leases.renew(world.draft("ann"), world.todo("a"), "1h", expected_version=7)
    with refused("invalid_value"):
        leases.renew(world.draft("ann"), world.todo("a"), "25h")
    renewed = leases.renew(world.draft("ann"), world.todo("a"), "2h", expected_version=1)
    assert renewed.lease.expires_at > world.lease("a").expires_at


def test_the_claim_follows_a_transfer_and_a_release(world):
    with world.write("ann") as draft:
        leases.transfer(draft, world.todo("a"), "bob", "1h")
    assert world.todo("a").claimed_by == "bob"
    with world.write("bob", clone="elsewhere") as draft:
        leases.release(draft, world.todo("a"))
    assert world.todo("a").claimed_by is None
    assert world.lease("a").released
