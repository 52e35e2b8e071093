"""What deciding a gate does to the work that it holds."""

from dataclasses import replace

import pytest

from loopx.kernel import gates, lifecycle
from tests.kernel.support import World, refused


@pytest.fixture
def world():
    """Gate `g` holds todo `a`."""
    world = World()
    world.add_todo("a")
    with world.write("ann") as draft:
        gates.open_gate(draft, "Deploy?", blocks=("a",), gate_id="g")
    return world


def decide(world, decision, **fields):
    with world.write() as draft:
        return gates.decide(draft, world.gate("g"), decision, **fields)


def hold_code(world):
    hold = world.eligibility().hold(world.todo("a"))
    return hold and hold.code


@pytest.mark.parametrize(("decision", "code"), [("approve", None), ("reject", "blocked"), ("defer", "gate")])
def test_each_decision_reaches_the_todo_and_the_history(world, decision, code):
    assert decide(world, decision).run.resume_contract["decision"] == decision
    assert hold_code(world) == code


def test_an_agent_neither_decides_nor_undoes_a_rejection(world):
    with refused("operator_only"):
        gates.decide(world.draft("ann"), world.gate("g"), "approve")
    decide(world, "reject")
    with refused("operator_only"):
        lifecycle.reopen(world.draft("ann"), world.todo("a"))


def test_a_decision_may_be_repeated_but_is_changed_only_by_reopening(world):
    decide(world, "reject")
    assert decide(world, "reject").repeated
    with refused("gate_decided"):
        decide(world, "approve")
    with world.write() as draft:
        assert gates.reopen(draft, world.gate("g")).decision is None
    decide(world, "approve")
    assert hold_code(world) is None


def test_an_approval_does_not_cover_reworded_work(world):
    decide(world, "approve")
    world.put(replace(world.todo("a"), title="Do something else"))
    assert hold_code(world) == "gate"


def test_a_choice_needs_an_answer(world):
    world.put(replace(world.gate("g"), options=("red", "blue")))
    with refused("answer_required"):
        decide(world, "approve", answer=" ")
    decide(world, "approve", answer="blue")
    assert world.todo("a").rulings[0]["answer"] == "blue"


def test_a_gate_follows_a_superseded_todo(world):
    with world.write("ann") as draft:
        replacement = lifecycle.supersede(draft, world.todo("a")).replacement
    assert world.gate("g").blocks == (replacement.todo_id,)
