"""Parents wait for their children, and close with them."""

from dataclasses import replace

import pytest

from loopx.kernel import completion, lifecycle
from loopx.kernel.state import State
from loopx.model import layout
from tests.kernel.support import GOAL_ID, World, refused


def complete(world, todo_id):
    with world.write() as draft:
        completion.complete(draft, world.todo(todo_id), completion.Report(), ())


def family(**parent_fields):
    world = World()
    world.add_todo("top")
    world.add_todo("parent", parent="top", **parent_fields)
    world.add_todo("a", parent="parent")
    world.add_todo("b", parent="parent")
    return world


def test_ancestors_close_with_the_last_child_and_reopen_with_any():
    world = family()
    with refused("children"):
        complete(world, "parent")
    complete(world, "a")
    assert world.todo("parent").status == "open"
    complete(world, "b")
    assert world.todo("top").status == "done"
    with world.write() as draft:
        lifecycle.reopen(draft, world.todo("a"))
    assert world.todo("top").status == "open"


@pytest.mark.parametrize("own_work", [{"description": "Then ship"}, {"acceptance": ("It ships",)}])
def test_a_parent_with_work_of_its_own_becomes_runnable(own_work):
    world = family(**own_work)
    complete(world, "a")
    complete(world, "b")
    assert world.eligibility().select("ann").todo_id == "parent"


def test_a_parent_is_cancelled_with_all_of_its_children():
    world = family()
    for child in ("a", "b"):
        with world.write() as draft:
            lifecycle.cancel(draft, world.todo(child))
    assert world.todo("parent").status == "cancelled"


def test_a_child_that_waits_for_its_parent_through_a_replacement_does_not_hold_it():
    world = World()
    world.add_todo("parent")
    world.add_todo("old", status="cancelled", superseded_by="parent")
    world.add_todo("child", parent="parent", depends_on=("old",))
    assert world.eligibility().select("ann").todo_id == "parent"


def test_a_child_left_open_in_the_archive_still_holds_its_parent():
    world = World()
    parent = world.add_todo("parent")
    archived = layout.todo_path(GOAL_ID, "child", closed=True)
    world.put(replace(parent, todo_id="child", parent="parent", found_at=archived))
    assert world.eligibility().children_hold(parent).ref == "child"


def test_completing_children_never_loads_all_open_todos(monkeypatch):
    world = family()
    monkeypatch.setattr(State, "todos", lambda *_: pytest.fail("every open todo was loaded"))
    complete(world, "a")
    complete(world, "b")
    assert world.todo("top").status == "done"
