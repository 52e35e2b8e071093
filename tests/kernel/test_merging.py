"""Merging two versions of one record."""

import random
from dataclasses import replace

import pytest

from loopx.kernel.merging import merge_lists, merge_records
from loopx.model.gate import Gate
from loopx.model.todo import Todo

EARLY = "2027-01-01T00:00:00Z"
LATE = "2027-01-02T00:00:00Z"
BASE = Todo(goal_id="goal", todo_id="a", title="Base", labels=("x", "y"), created_at=EARLY)
CHOICES = {
    "title": ["Base", "One", "Two"],
    "description": [None, "One", "Two"],
    "priority": ["P0", "P1", "P2"],
    "labels": [(), ("x",), ("x", "y", "z"), ("w", "y")],
}


def merged(ours, theirs, base=BASE):
    return merge_records(base, replace(base, **ours), replace(base, **theirs))


def random_edit(rng):
    names = rng.sample(sorted(CHOICES), rng.randint(0, len(CHOICES)))
    return replace(BASE, **{name: rng.choice(CHOICES[name]) for name in names})


def test_edits_to_different_fields_are_both_kept():
    todo, clashes = merged({"title": "Ours"}, {"description": "Theirs"})
    assert (todo.title, todo.description, clashes) == ("Ours", "Theirs", [])


def test_in_a_clash_the_shared_value_stands_and_ours_is_kept():
    todo, [clash] = merged({"title": "Ours"}, {"title": "Theirs"})
    assert todo.title == "Theirs"
    assert (clash.field, clash.ours, clash.theirs, clash.stands) == ("title", "Ours", "Theirs", "theirs")


def test_the_later_update_time_is_kept_without_a_clash():
    todo, clashes = merged({"updated_at": LATE}, {"updated_at": EARLY})
    assert (todo.updated_at, clashes) == (LATE, [])


def test_two_narrowings_of_a_write_scope_do_not_add_up_to_every_file():
    base = replace(BASE, write_scopes=("src/**", "docs/**"))
    todo, [clash] = merged({"write_scopes": ("src/**",)}, {"write_scopes": ("docs/**",)}, base)
    assert (todo.write_scopes, clash.field) == (("docs/**",), "write_scopes")


def test_closing_wins_over_blocking_and_a_note_keeps_the_reason():
    todo, clashes = merged({"status": "done", "closed_at": LATE}, {"status": "blocked", "reason": "No key"})
    assert (todo.status, todo.reason, clashes) == ("done", None, [])
    assert "No key" in todo.notes[-1]["text"]


def test_overruling_a_shared_closing_records_a_reopening():
    todo, [clash] = merged({"status": "done", "closed_at": LATE}, {"status": "cancelled", "closed_at": EARLY})
    assert (todo.status, todo.reopened_at, clash.stands) == ("done", EARLY, "ours")


@pytest.mark.parametrize(("ours", "theirs"), [("approved", "rejected"), ("rejected", "approved")])
def test_a_disputed_gate_stays_shut(ours, theirs):
    base = Gate(goal_id="goal", gate_id="g", question="Go?", created_at=EARLY)
    gate, [clash] = merged({"status": ours}, {"status": theirs}, base)
    assert (gate.status, clash.field) == ("rejected", "status")


def test_merging_with_an_unchanged_or_equal_side_changes_nothing():
    rng = random.Random(1)
    for _ in range(200):
        edit = random_edit(rng)
        for ours, theirs in [(edit, BASE), (BASE, edit), (edit, edit)]:
            assert merge_records(BASE, ours, theirs) == (edit, [])


def test_no_edit_is_lost_and_both_directions_find_the_same_clashes():
    rng = random.Random(2)
    for _ in range(300):
        ours = random_edit(rng)
        theirs = random_edit(rng)
        todo, clashes = merge_records(BASE, ours, theirs)
        swapped, swapped_clashes = merge_records(BASE, theirs, ours)
        disputed = {clash.field: (clash.ours, clash.theirs) for clash in clashes}
        assert disputed == {clash.field: (clash.theirs, clash.ours) for clash in swapped_clashes}
        assert set(todo.labels) == set(swapped.labels)
        for name in ("title", "description", "priority"):
            edits = {getattr(ours, name), getattr(theirs, name)} - {getattr(BASE, name)}
            assert edits <= {getattr(todo, name), *disputed.get(name, ())}


def test_lists_merge_as_sets():
    rng = random.Random(3)
    for _ in range(300):
        base, ours, theirs = (set(rng.sample(range(6), rng.randint(0, 6))) for _ in range(3))
        items = merge_lists(tuple(base), tuple(ours), tuple(theirs))
        assert sorted(items) == sorted((ours & theirs) | (ours - base) | (theirs - base))
