"""A merge completes no todo past a rule: one that did not meet the other side's terms is open again."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from loopx.kernel.family import Family, is_part, is_pending_part
from loopx.kernel.merge_repairs import Repair, Sides, heir_of, stored_todo
from loopx.kernel.merging import Clash, reopening_time
from loopx.kernel.state import State
from loopx.kernel.tree import record_at
from loopx.kernel.unmet import Terms, unmet
from loopx.model.goal import Goal
from loopx.model.todo import Todo


class Closing(NamedTuple):
    finisher: State
    other: State
    closed: Todo  # as the finisher has it


def past_terms(sides: Sides, changed: Iterable[tuple[str, str]]) -> Iterator[Repair]:
    """Reopen what one side completed without meeting the other's terms. `changed` are goal and todo ids."""
    for goal_id, todo_id in sorted(changed):
        merged = stored_todo(sides.merged, goal_id, todo_id)
        if merged is None or merged.status != "done":
            continue
        closing = _closing(sides, merged)
        objection = closing and next(_objections(sides, closing), None)
        if closing and objection:
            yield _reopen(sides, closing, merged, objection)


def past_children(sides: Sides, changed: Iterable[tuple[str, str]]) -> Iterator[Repair]:
    """Reopen the parents that one side closed while the merged state has a child of theirs unfinished."""
    for goal_id, todo_id in sorted(changed):
        yield from _parents_of(sides, goal_id, todo_id)


def _parents_of(sides: Sides, goal_id: str, todo_id: str) -> Iterator[Repair]:
    """Go up from a child, for as long as its parent closed without waiting for it."""
    child = stored_todo(sides.merged, goal_id, todo_id)
    while child and child.parent and is_part(child):
        parent = stored_todo(sides.merged, goal_id, child.parent)
        closing = _closing(sides, parent) if parent else None
        if parent is None or closing is None:
            return
        heir = heir_of(sides.merged, parent) if parent.superseded_by else None
        if heir and heir.todo_id != child.todo_id:
            yield Repair(child.path, {"parent": heir.todo_id})
            child = replace(child, parent=heir.todo_id)
            continue
        if not _overlooked(sides, closing, child):
            return
        if closing.closed.closes_with_children:  # in one clone too, it would simply open again
            cleared = dict.fromkeys(("reason", "evidence", "closed_at", "last_landed_part"))
            reopened_at = reopening_time(parent.values())
            yield Repair(parent.path, {**cleared, "status": "open", "reopened_at": reopened_at})
        elif parent.status == "done" and is_pending_part(child):
            yield _reopen(sides, closing, parent, f"had its child {child.todo_id} unfinished")
        else:
            return
        child = stored_todo(sides.merged, goal_id, parent.todo_id)
        if child and child.closed:  # the repair could not be made
            return


def _overlooked(sides: Sides, closing: Closing, child: Todo) -> bool:
    """Whether the side that closed a parent took this child for finished, or did not know of it."""
    parent = closing.closed
    seen = stored_todo(closing.finisher, child.goal_id, child.todo_id)
    if child.status == "cancelled":
        return seen is not None and seen.status == "done"
    if not is_pending_part(child) or (seen and seen.parent == parent.todo_id and is_pending_part(seen)):
        return False
    todos = [*sides.merged.todos(parent.goal_id), replace(parent, status="open")]
    family = Family.of(todos, lambda todo_id: sides.merged.outcome(parent.goal_id, todo_id)[0])
    return child.todo_id in family.awaited.get(parent.todo_id, ())


def _closing(sides: Sides, merged: Todo) -> Closing | None:
    """Which side closed the todo, if it is closed and just one of them did that since the base."""
    if not merged.closed:
        return None
    base, ours, shared = (
        stored_todo(state, merged.goal_id, merged.todo_id) for state in (sides.base, sides.ours, sides.shared)
    )
    if base and base.closed:
        return None
    if ours and ours.closed and not (shared and shared.closed):
        return Closing(sides.ours, sides.shared, ours)
    if shared and shared.closed and not (ours and ours.closed):
        return Closing(sides.shared, sides.ours, shared)
    return None


def _objections(sides: Sides, closing: Closing) -> Iterator[str]:
    finisher, other, done = closing
    goal_id, todo_id = done.goal_id, done.todo_id
    before = stored_todo(sides.base, goal_id, todo_id) or done
    asked = stored_todo(other, goal_id, todo_id) or done
    in_force = sides.in_force(other)
    goal = _goal(finisher, goal_id)
    if goal is None:
        return
    goal_before = _goal(sides.base, goal_id) or goal
    goal_asked = _goal(in_force, goal_id) or goal
    if done.closes_with_children:  # the goal's terms are for its children to meet
        goal_asked = goal
    yield from unmet(Terms(goal_before, before), Terms(goal, done), Terms(goal_asked, asked))

    parked = stored_todo(in_force, goal_id, todo_id)
    if parked and parked.status not in ("open", before.status) and not sides.stopping_agent(other, parked):
        yield f"marked it {parked.status}"
    for gate in in_force.gates(goal_id):
        if gate.covers(done) and finisher.gate(goal_id, gate.gate_id) is None:
            yield f"held it with gate {gate.gate_id}"


def _goal(state: State, goal_id: str) -> Goal | None:
    found = record_at(state.tree, f"goals/{goal_id}/goal.yaml")
    return found if isinstance(found, Goal) else None


def _reopen(sides: Sides, closing: Closing, done: Todo, objection: str) -> Repair:
    """Give the todo the status that it has on the other side. A conflict keeps the completion."""
    other, cause = closing.other, f"One clone completed it while another {objection}"
    unfinished = stored_todo(other, done.goal_id, done.todo_id)
    if unfinished is None:
        unfinished = replace(done, status="open", reason=None, closed_at=None, no_follow_up=False)
    done_with = {name: getattr(done, name) for name in Todo.status_fields()}
    open_with = {name: getattr(unfinished, name) for name in Todo.status_fields()}
    if other is sides.ours:
        clash = Clash("status", unfinished.status, "done", "ours", open_with, done_with, cause)
    else:
        clash = Clash("status", "done", unfinished.status, "theirs", done_with, open_with, cause)
    # A recorded reopening keeps it open when a third clone's copy of the completion is merged.
    values = {**open_with, "status": unfinished.status, "reopened_at": reopening_time(done.values())}
    return Repair(done.path, values, [clash])
