"""Merge repairs that reopen a todo which one clone closed without knowing what another required of it.

The other clone may have added a validator, a gate or a child, or may have blocked the todo.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from loopx.kernel.family import Family, is_part, is_pending_part
from loopx.kernel.merge_repairs import Repair, Sides, heir_of, stored_todo
from loopx.kernel.merging import Clash, reopening_time
from loopx.kernel.parents import CLOSING_FIELDS, readable_goal
from loopx.kernel.state import State
from loopx.kernel.unmet import Terms, unmet
from loopx.model.todo import Todo


class Closing(NamedTuple):
    """A todo that just one side of a merge has closed."""

    finisher: State
    other: State
    todo: Todo  # as the finisher has it


def past_terms(sides: Sides, changed: Iterable[tuple[str, str]]) -> Iterator[Repair]:
    """Reopen what one side completed without meeting the other's terms. `changed` are goal and todo ids."""
    for goal_id, todo_id in sorted(changed):
        merged = stored_todo(sides.merged, goal_id, todo_id)
        if merged is None or merged.status != "done":
            continue
        closing = _closing(sides, merged)
        if closing is None:
            continue
        objection = next(_objections(sides, closing), None)
        if objection:
            yield _reopen(sides, closing, merged, objection)


def past_children(sides: Sides, changed: Iterable[tuple[str, str]]) -> Iterator[Repair]:
    """Reopen the parents that one side closed, if the merged state has an unfinished child of theirs."""
    for goal_id, todo_id in sorted(changed):
        yield from _repair_ancestors(sides, goal_id, todo_id)


def _repair_ancestors(sides: Sides, goal_id: str, todo_id: str) -> Iterator[Repair]:
    """Go up from a child, for as long as its parent closed without waiting for it.

    The caller applies each repair to `sides.merged` before it asks for the next.
    """
    child = stored_todo(sides.merged, goal_id, todo_id)
    while child and child.parent and is_part(child):
        parent = stored_todo(sides.merged, goal_id, child.parent)
        if parent is None:
            return
        closing = _closing(sides, parent)
        if closing is None:
            return
        if parent.superseded_by:
            replacement = heir_of(sides.merged, parent)
            if replacement and replacement.todo_id != child.todo_id:
                yield Repair(child.path, {"parent": replacement.todo_id})
                child = replace(child, parent=replacement.todo_id)
                continue
        if not _was_overlooked(sides, closing, child):
            return
        if closing.todo.closes_with_children:
            # This is no conflict, since in a single clone it would simply reopen too.
            cleared = dict.fromkeys(CLOSING_FIELDS)
            reopened_at = reopening_time(parent.values())
            yield Repair(parent.path, {**cleared, "status": "open", "reopened_at": reopened_at})
        elif parent.status == "done" and is_pending_part(child):
            yield _reopen(sides, closing, parent, f"had its child {child.todo_id} unfinished")
        else:
            return
        child = stored_todo(sides.merged, goal_id, parent.todo_id)
        if child and child.closed:
            return  # the repair could not be made


def _was_overlooked(sides: Sides, closing: Closing, child: Todo) -> bool:
    """Whether the side that closed a parent took this child for finished, or did not know of it."""
    parent = closing.todo
    as_seen = stored_todo(closing.finisher, child.goal_id, child.todo_id)
    if child.status == "cancelled":
        return as_seen is not None and as_seen.status == "done"
    if not is_pending_part(child):
        return False
    if as_seen and as_seen.parent == parent.todo_id and is_pending_part(as_seen):
        return False

    def replacement(todo_id: str) -> str:
        replacement_id, _ = sides.merged.outcome(parent.goal_id, todo_id)
        return replacement_id

    todos = [*sides.merged.todos(parent.goal_id), replace(parent, status="open")]
    return child.todo_id in Family.of(todos, replacement).awaited.get(parent.todo_id, ())


def _closing(sides: Sides, merged: Todo) -> Closing | None:
    """Find the side that closed a todo. None unless exactly one did so since the merge base."""

    def closed_in(state: State) -> Todo | None:
        todo = stored_todo(state, merged.goal_id, merged.todo_id)
        if todo and todo.closed:
            return todo
        return None

    if not merged.closed or closed_in(sides.base):
        return None
    ours = closed_in(sides.ours)
    shared = closed_in(sides.shared)
    if ours and not shared:
        return Closing(sides.ours, sides.shared, ours)
    if shared and not ours:
        return Closing(sides.shared, sides.ours, shared)
    return None


def _objections(sides: Sides, closing: Closing) -> Iterator[str]:
    """What the other side did that the completion ignored, worded to follow "while another clone"."""
    finisher, other, done = closing
    goal_id = done.goal_id
    goal = readable_goal(finisher, goal_id)
    if goal is None:
        return
    in_force = sides.in_force(other)

    base_goal = readable_goal(sides.base, goal_id) or goal
    base_todo = stored_todo(sides.base, goal_id, done.todo_id) or done
    other_goal = readable_goal(in_force, goal_id) or goal
    other_todo = stored_todo(other, goal_id, done.todo_id) or done
    if done.closes_with_children:
        other_goal = goal  # the goal's terms are for its children to meet
    before = Terms(base_goal, base_todo)
    requirements = list(unmet(before, Terms(goal, done), Terms(other_goal, other_todo)))
    if requirements and other is sides.ours:
        # A clone may be weeks behind. Terms that it gives a goal do not bind what was finished earlier.
        goal_then = readable_goal(sides.ours_at_closing(done), goal_id) or other_goal
        required_then = set(unmet(before, Terms(goal, done), Terms(goal_then, other_todo)))
        requirements = [each for each in requirements if each in required_then]
    yield from requirements

    stopped = stored_todo(in_force, goal_id, done.todo_id)
    newly_stopped = stopped and stopped.status not in ("open", base_todo.status)
    if stopped and newly_stopped and not sides.stopping_agent(other, stopped):
        yield f"marked it {stopped.status}"
    for gate in in_force.gates(goal_id):
        if gate.covers(done) and finisher.gate(goal_id, gate.gate_id) is None:
            yield f"held it with gate {gate.gate_id}"


def _reopen(sides: Sides, closing: Closing, done: Todo, objection: str) -> Repair:
    """Give the todo the status that it has on the other side, and keep the completion in a conflict."""
    unfinished = stored_todo(closing.other, done.goal_id, done.todo_id)
    if unfinished is None:
        unfinished = replace(done, status="open", reason=None, closed_at=None, no_follow_up=False)
    done_values = {name: getattr(done, name) for name in Todo.status_fields()}
    open_values = {name: getattr(unfinished, name) for name in Todo.status_fields()}
    cause = f"One clone completed it while another {objection}"
    if closing.other is sides.ours:
        clash = Clash("status", unfinished.status, "done", "ours", open_values, done_values, cause)
    else:
        clash = Clash("status", "done", unfinished.status, "theirs", done_values, open_values, cause)
    # A recorded reopening keeps it open when a third clone's copy of the completion is merged.
    values = {**open_values, "status": unfinished.status, "reopened_at": reopening_time(done.values())}
    return Repair(done.path, values, [clash])
