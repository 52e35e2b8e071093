"""Repair rules that a merge breaks although each side obeyed them, such as a dependency cycle.

Throughout, what was shared first stands.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from loopx.errors import Refused
from loopx.kernel.graph import cycles, describe
from loopx.kernel.merging import Clash
from loopx.kernel.state import State
from loopx.kernel.tree import record_at
from loopx.model import layout
from loopx.model.todo import Todo, waits_for


class Sides(NamedTuple):
    """The states that take part in a merge."""

    base: State
    ours: State
    shared: State
    merged: State  # the caller makes each repair here before it asks for the next
    acknowledged: State | None  # our side, less a write that is still being made; None for a proposal
    # The agent that closed or parked a todo on one side. None if it was a person.
    stopping_agent: Callable[[State, Todo], str | None]
    # Our side as it stood when a todo was closed, as far as the todo's goal is concerned.
    ours_at_closing: Callable[[Todo], State]

    def in_force(self, side: State) -> State:
        """The part of a side that the other side's work had to obey. A proposal has none until accepted."""
        if self.acknowledged is None:
            return self.base
        if side is self.ours:
            return self.acknowledged
        return side


class Repair(NamedTuple):
    """New values for the merged record at `path`, and the clashes that keep what they replace."""

    path: str
    values: dict[str, Any] | None  # None removes the record
    clashes: Sequence[Clash] = ()


def repairs(sides: Sides, touched: Iterable[tuple[str, str]]) -> Iterator[Repair]:
    """Apply every rule. `touched` are the goal and id of each todo whose file or lease our side changed."""
    by_goal: dict[str, list[str]] = {}
    for goal_id, todo_id in sorted(touched):
        by_goal.setdefault(goal_id, []).append(todo_id)
    for goal_id, todo_ids in by_goal.items():
        for rule in (_protect_claims, _update_replacements, _end_leases, _break_cycles):
            for repair in rule(sides, goal_id, list(todo_ids)):
                repaired_id = layout.stem(repair.path)
                if repaired_id not in todo_ids:  # the later rules must see it too
                    todo_ids.append(repaired_id)
                yield repair


def cut_cycles(sides: Sides, touched: Iterable[tuple[str, str]]) -> Iterator[Repair]:
    """Apply only the rule against cycles, to todos that were reopened after the other rules ran."""
    for goal_id, todo_id in sorted(touched):
        yield from _break_cycles(sides, goal_id, [todo_id])


def stored_todo(state: State, goal_id: str, todo_id: str) -> Todo | None:
    """The todo, if it is readable and in one of its two usual places."""
    for path in layout.todo_paths(goal_id, todo_id):
        record = record_at(state.tree, path)
        if isinstance(record, Todo):
            return record
    return None


def _protect_claims(sides: Sides, goal_id: str, todo_ids: list[str]) -> Iterator[Repair]:
    """Undo an agent's closing or parking of a todo that another agent had claimed or leased meanwhile."""
    leases = sides.merged.leases(goal_id)
    original_leases = sides.base.leases(goal_id)
    for todo_id in todo_ids:
        todo = stored_todo(sides.merged, goal_id, todo_id)
        shared = stored_todo(sides.shared, goal_id, todo_id)
        if not todo or not shared or shared.closed or todo.status in ("open", shared.status):
            continue
        agent = sides.stopping_agent(sides.ours, todo)
        if agent is None:
            continue
        original = stored_todo(sides.base, goal_id, todo_id)
        lease = leases.get(todo_id)
        if lease and not lease.released and lease != original_leases.get(todo_id):
            cause = f"It is leased to {lease.owner}, who goes on"
        elif original and shared.claimed_by not in (None, original.claimed_by, agent):
            cause = f"It is claimed by {shared.claimed_by}, who goes on"
        else:
            continue
        names = (*Todo.status_fields(), "resume_when", "waiting_since")
        ours = {name: getattr(todo, name) for name in names}
        theirs = {name: getattr(shared, name) for name in names}
        clash = Clash("status", todo.status, shared.status, "theirs", ours, theirs, cause, goes_on=True)
        yield Repair(todo.path, {"status": shared.status, **theirs}, [clash])


def _update_replacements(sides: Sides, goal_id: str, todo_ids: list[str]) -> Iterator[Repair]:
    """If one side superseded a todo, apply what the other side did to it to the replacement."""
    for todo_id in todo_ids:
        base = stored_todo(sides.base, goal_id, todo_id)
        if base is None:
            continue
        ours = stored_todo(sides.ours, goal_id, todo_id)
        shared = stored_todo(sides.shared, goal_id, todo_id)
        merged = stored_todo(sides.merged, goal_id, todo_id)
        if not (ours and shared and merged):
            continue
        for replaced, other in ((shared, ours), (ours, shared)):
            if replaced.superseded_by in (None, base.superseded_by, other.superseded_by):
                continue
            heir = heir_of(sides.merged, replaced)
            if heir:
                from loopx.kernel.merge_successors import catch_up

                values, clashes = catch_up(heir, base, replaced, other, merged, replaced is shared)
                yield Repair(heir.path, values, clashes)


def heir_of(state: State, todo: Todo) -> Todo | None:
    """The last in a todo's chain of replacements. None if the chain is broken or loops."""
    seen = {todo.todo_id}
    with suppress(Refused):  # an unreadable todo is offered to nobody
        while todo.superseded_by not in seen:
            replacement = state.todo(todo.goal_id, str(todo.superseded_by))
            if replacement is None or not replacement.superseded_by:
                return replacement
            seen.add(replacement.todo_id)
            todo = replacement
    return None


def _end_leases(sides: Sides, goal_id: str, todo_ids: list[str]) -> Iterator[Repair]:
    """A lease lasts only while its owner has the claim on open work."""
    leases = sides.merged.leases(goal_id)
    for todo_id in todo_ids:
        lease = leases.get(todo_id)
        if lease is None:
            continue
        todo = stored_todo(sides.merged, goal_id, todo_id)
        if todo is None:
            continue
        if todo.closed:
            yield Repair(lease.path, None)
        elif not lease.released and (todo.status != "open" or todo.claimed_by != lease.owner):
            ended = {"released": True, "version": lease.version + 1}
            yield Repair(lease.path, ended)


def _break_cycles(sides: Sides, goal_id: str, todo_ids: list[str]) -> Iterator[Repair]:
    """Remove a link from each cycle that the merge made. A conflict keeps that link."""
    for kind in ("dependency", "parent"):
        while True:
            repair = _break_one_cycle(sides, goal_id, todo_ids, kind)
            if repair is None:
                break
            yield repair


def _break_one_cycle(sides: Sides, goal_id: str, todo_ids: list[str], kind: str) -> Repair | None:
    def merged_links(todo_id: str) -> tuple[str, ...]:
        return _links(stored_todo(sides.merged, goal_id, todo_id), kind)

    for cycle in cycles(todo_ids, merged_links):
        link = _link_to_cut(sides, goal_id, cycle, kind)
        if link is None:
            continue
        todo, target = link
        field, value = _without_link(todo, kind, target, stored_todo(sides.shared, goal_id, todo.todo_id))
        cause = f"Together the two sides make a {kind} cycle: {describe(cycle)}"
        return Repair(todo.path, {field: value}, [Clash(field, getattr(todo, field), value, cause=cause)])
    return None


def _link_to_cut(sides: Sides, goal_id: str, cycle: list[str], kind: str) -> tuple[Todo, str] | None:
    """A todo of the cycle and the id that it links to. None if the whole cycle was shared already.

    A link that is not shared yet goes first. A closed todo's link to its replacement cannot be cut,
    so a shared link may have to go instead.
    """
    shared_links = []
    new_links = []
    is_new_cycle = False
    for source, target in sorted(pairwise(cycle)):
        is_shared = target in _links(stored_todo(sides.shared, goal_id, source), kind)
        if not is_shared:
            is_new_cycle = True
        todo = stored_todo(sides.merged, goal_id, source)
        if todo is None or todo.closed:
            continue
        if is_shared:
            shared_links.append((todo, target))
        else:
            new_links.append((todo, target))
    if not is_new_cycle:
        return None
    return next(iter(new_links + shared_links), None)


def _links(todo: Todo | None, kind: str) -> tuple[str, ...]:
    """The ids that a todo points to, in the graph of parents or of dependencies."""
    if todo is None:
        return ()
    if kind == "dependency" and todo.superseded_by:
        return (todo.superseded_by,)
    if todo.closed:
        return ()
    if kind == "dependency":
        return waits_for(todo)
    if todo.parent:
        return (todo.parent,)
    return ()


def _without_link(todo: Todo, kind: str, target: str, shared: Todo | None) -> tuple[str, Any]:
    """The field that holds the link to `target`, and its value without that link."""
    if kind == "parent":
        field = "parent"
    elif target in todo.depends_on:
        return "depends_on", tuple(todo_id for todo_id in todo.depends_on if todo_id != target)
    else:
        field = "resume_when"
    shared_value = getattr(shared, field, None)
    if shared_value == getattr(todo, field):
        return field, None
    return field, shared_value
