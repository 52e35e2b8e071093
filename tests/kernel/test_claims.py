"""Claims: who gets a todo, and who may let go of it."""

from loopx.kernel import claims
from tests.kernel.support import World, refused


def test_a_claim_keeps_out_other_agents_until_it_is_released():
    world = World()
    todo = world.add_todo("a")
    with world.write("ann") as draft:
        todo = claims.take(draft, todo)
    with refused("claimed"):
        claims.take(world.draft("bob"), todo)
    with refused("claimed"):
        claims.release(world.draft("bob"), todo)
    with world.write("ann") as draft:
        todo = claims.release(draft, todo, "Stuck")
    assert todo.notes[0]["text"] == "Released: Stuck"
    assert claims.take(world.draft("bob"), todo).claimed_by == "bob"


def test_claiming_again_changes_nothing():
    world = World()
    todo = world.add_todo("a", claimed_by="ann")
    draft = world.draft("ann")
    claims.take(draft, todo)
    assert not draft.changes


def test_anyone_may_release_a_stale_claim():
    world = World(claim_stale_after="1h")
    todo = world.add_todo("a", claimed_by="ann", claimed_at=world.time)
    world.wait("2h")
    assert claims.release(world.draft("bob"), todo).claimed_by is None


def test_an_optional_todo_can_be_claimed_by_its_id():
    world = World()
    todo = world.add_todo("a", optional=True)
    assert world.eligibility().select("ann") is None
    assert claims.take(world.draft("ann"), todo).claimed_by == "ann"
