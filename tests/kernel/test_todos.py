"""Editing todos."""

import pytest

from loopx.kernel import lifecycle, todos
from loopx.kernel.lists import ListEdits
from loopx.model import times
from tests.kernel.support import World, refused


def update(world, todo_id, agent=None, unset=(), **asked):
    with world.write(agent) as draft:
        return todos.update(draft, world.todo(todo_id), asked, ListEdits(unset=unset)).todo


def polled_monitor(cadence):
    world = World()
    monitor = world.add_todo("monitor", cadence=cadence)
    with world.write() as draft:
        lifecycle.poll(draft, monitor, "seen")
    return world


@pytest.mark.parametrize(("cadence", "due_after"), [("1h", "1h"), ("1m", "1m"), ("1d", "1d"), ("7d", "1d")])
def test_a_shorter_cadence_counts_from_the_last_poll(cadence, due_after):
    world = polled_monitor("1d")
    polled_at = world.now
    world.wait("10m")
    due = update(world, "monitor", cadence=cadence).next_due_at
    assert times.moment(due) == polled_at + times.span(due_after)


def test_a_cadence_that_is_set_anew_does_not_wait_out_the_old_one():
    world = polled_monitor("7d")
    update(world, "monitor", unset=("cadence",))
    update(world, "monitor", cadence="1h")
    world.wait("1h")
    assert world.eligibility().select("ann").todo_id == "monitor"


@pytest.mark.parametrize(
    ("stored", "asked", "unset"),
    [
        ({"depends_on": ("a",)}, {"depends_on": ("b",)}, "depends_on=a"),
        ({"resume_when": "todo_done:a"}, {"depends_on": ("b",)}, "resume_when"),
        ({"parent": "a"}, {"parent": "b"}, "parent"),
    ],
)
def test_a_cycle_is_refused_with_the_link_to_drop(stored, asked, unset):
    world = World()
    world.add_todo("a")
    world.add_todo("b", **stored)
    with refused("cycle") as raised:
        update(world, "a", **asked)
    assert raised.value.hint.endswith(f"update b --goal-id goal --unset {unset}")


def test_only_an_operator_loosens_a_guard():
    world = World()
    world.add_todo("a", validators=("make test",))
    with refused("operator_only"):
        update(world, "a", "ann", unset=("validate",))
    assert update(world, "a", unset=("validate",)).validators == ()
