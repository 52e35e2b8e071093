"""Repairing the rules that two legal sides break together."""

import random
from dataclasses import replace
from graphlib import TopologicalSorter

from loopx.kernel.merge_repairs import Sides, repairs
from loopx.kernel.merging import merge_records
from loopx.kernel.state import State
from loopx.kernel.tree import Overlay, record_at
from loopx.model.todo import Lease, Todo
from tests.kernel.support import GOAL_ID, World


def tree_of(records):
    tree = Overlay()
    for record in records:
        tree.set(record.path, record)
    return tree


def merge(world, ours, theirs, stopped_by=None, their_leases=()):
    """Merge two sets of edits, given as fields by todo id. Return the repaired state and the clashes."""
    others = [record for record in world.records.values() if not isinstance(record, Todo)]
    todos = world.state.todos(GOAL_ID)
    our_todos = [replace(todo, **ours.get(todo.todo_id, {})) for todo in todos]
    their_todos = [replace(todo, **theirs.get(todo.todo_id, {})) for todo in todos]
    merged_todos = [merge_records(*sides)[0] for sides in zip(todos, our_todos, their_todos, strict=True)]
    merged = tree_of([*others, *merged_todos, *their_leases])
    our_state = State(tree_of([*others, *our_todos]))
    their_state = State(tree_of([*others, *their_todos, *their_leases]))
    sides = Sides(
        world.state,
        our_state,
        their_state,
        State(merged),
        our_state,
        lambda *_: stopped_by,
        lambda _: our_state,
    )
    clashes = []
    for repair in repairs(sides, [(GOAL_ID, todo_id) for todo_id in ours]):
        old = record_at(merged, repair.path)
        merged.set(repair.path, None)
        if repair.values is not None:
            new = replace(old, **repair.values)
            merged.set(new.path, new)
        clashes += repair.clashes
    return State(merged), clashes


def world_with(todo_ids):
    world = World()
    for todo_id in todo_ids:
        world.add_todo(todo_id)
    return world


def test_a_parent_cycle_loses_the_link_that_was_not_shared():
    state, [clash] = merge(world_with("ab"), {"b": {"parent": "a"}}, {"a": {"parent": "b"}})
    assert [state.todo(GOAL_ID, todo_id).parent for todo_id in "ab"] == ["b", None]
    assert (clash.field, clash.ours) == ("parent", "a")


def test_an_agent_cannot_cancel_what_a_peer_has_claimed_but_a_person_can():
    edits = {"a": {"status": "cancelled"}}, {"a": {"claimed_by": "bob"}}
    state, [clash] = merge(world_with("a"), *edits, stopped_by="ann")
    assert (state.todo(GOAL_ID, "a").status, clash.goes_on) == ("open", True)
    state, clashes = merge(world_with("a"), *edits, stopped_by=None)
    assert (state.todo(GOAL_ID, "a").status, clashes) == ("cancelled", [])


def test_a_lease_ends_when_a_person_blocks_or_closes_its_todo():
    lease = Lease(goal_id=GOAL_ID, todo_id="a", owner="bob", version=1, expires_at="2027-02-01T00:00:00Z")
    claimed = {"a": {"claimed_by": "bob"}}
    state, _ = merge(world_with("a"), {"a": {"status": "blocked"}}, claimed, their_leases=[lease])
    assert state.leases(GOAL_ID)["a"].released
    state, _ = merge(world_with("a"), {"a": {"status": "done"}}, claimed, their_leases=[lease])
    assert not state.leases(GOAL_ID)


def test_an_edit_to_a_superseded_todo_reaches_its_replacement():
    superseded = {"a": {"status": "cancelled", "superseded_by": "b"}}
    state, clashes = merge(world_with("ab"), {"a": {"labels": ("urgent",)}}, superseded)
    assert (state.todo(GOAL_ID, "b").labels, clashes) == (("urgent",), [])


def random_dependencies(rng, todo_ids):
    order = rng.sample(todo_ids, len(todo_ids))
    return {
        todo_id: {"depends_on": tuple(earlier for earlier in order[:position] if rng.random() < 0.4)}
        for position, todo_id in enumerate(order)
    }


def test_merged_dependencies_have_no_cycle_and_every_cut_link_is_ours_and_reported():
    rng = random.Random(1)
    cuts = 0
    for _ in range(60):
        ours = random_dependencies(rng, "abcde")
        theirs = random_dependencies(rng, "abcde")
        state, clashes = merge(world_with("abcde"), ours, theirs)
        graph = {todo.todo_id: set(todo.depends_on) for todo in state.todos(GOAL_ID)}
        TopologicalSorter(graph).prepare()  # raises on a cycle
        assert all(graph[todo_id] >= set(theirs[todo_id]["depends_on"]) for todo_id in graph)
        assert sum(len(set(ours[todo_id]["depends_on"]) - graph[todo_id]) for todo_id in graph) == len(
            clashes
        )
        cuts += len(clashes)
    assert cuts > 0
