"""What two sound states break only together. One rule settles it: what was shared first stands."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

from loopx.kernel.graph import cycles
from loopx.kernel.merging import Clash
from loopx.kernel.state import State
from loopx.kernel.tree import record_at
from loopx.model.todo import Lease, Todo, todo_path, waits_for


class Repair(NamedTuple):
    path: str
    values: dict[str, Any] | None  # None removes the record
    clash: Clash | None = None


def repairs(merged: State, shared: State, touched: Iterable[tuple[str, str]]) -> Iterator[Repair]:
    """`touched` are the goal and id of each todo that differs between the two, or whose lease does."""
    by_goal: dict[str, list[str]] = {}
    for goal_id, todo_id in sorted(touched):
        by_goal.setdefault(goal_id, []).append(todo_id)
    for goal_id, ids in by_goal.items():
        yield from _leases(merged, goal_id, ids)
        yield from _cycles(merged, shared, goal_id, ids)


def _todo(state: State, goal_id: str, todo_id: str) -> Todo | None:
    found = (record_at(state.tree, todo_path(goal_id, todo_id, closed)) for closed in (False, True))
    return next((each for each in found if isinstance(each, Todo)), None)


def _leases(merged: State, goal_id: str, ids: list[str]) -> Iterator[Repair]:
    """A lease lasts only while its owner has the claim on open work."""
    leases: dict[str, Lease] = merged.leases(goal_id)
    for lease in (leases[each] for each in ids if each in leases):
        todo = _todo(merged, goal_id, lease.todo_id)
        if todo and todo.closed:
            yield Repair(lease.path, None)
        elif todo and not lease.released and (todo.status != "open" or todo.claimed_by != lease.owner):
            ended = {"released": True, "version": lease.version + 1, "reserved_slots": 0, "reserved_usd": 0.0}
            yield Repair(lease.path, ended)


def _cycles(merged: State, shared: State, goal_id: str, ids: list[str]) -> Iterator[Repair]:
    """Each cycle loses a link that was not shared yet, and a conflict keeps that link."""
    cut: dict[str, Todo] = {}

    def now(todo_id: str) -> Todo | None:
        return cut.get(todo_id) or _todo(merged, goal_id, todo_id)

    def weakest(cycle: list[str], kind: str) -> tuple[Todo, str] | None:
        """A closed todo's link to its replacement is a fact, so then a shared link has to give way."""
        old = {a for a, b in pairwise(cycle) if b in _links(_todo(shared, goal_id, a), kind)}
        links = [(todo, b) for a, b in pairwise(cycle) if (todo := now(a)) and not todo.closed]
        if old >= {*cycle}:
            return None
        return min(links, key=lambda link: (link[0].todo_id in old, link[0].todo_id), default=None)

    for kind in ("dependency", "parent"):
        while True:
            found = cycles(ids, lambda node, kind=kind: _links(now(node), kind))  # type: ignore[misc]
            cycle, link = next(((c, link) for c in found if (link := weakest(c, kind))), ([], None))
            if link is None:
                break
            todo, target = link
            field, without = _without(todo, kind, target, _todo(shared, goal_id, todo.todo_id))
            cause = f"Together the two sides make a {kind} cycle: {' -> '.join(cycle)}"
            yield Repair(
                todo.path, {field: without}, Clash(field, getattr(todo, field), without, cause=cause)
            )
            cut[todo.todo_id] = replace(todo, **{field: without})


def _links(todo: Todo | None, kind: str) -> tuple[str, ...]:
    if todo is None:
        return ()
    if kind == "parent":
        return (todo.parent,) if todo.parent and not todo.closed else ()
    return (todo.superseded_by,) if todo.superseded_by else () if todo.closed else waits_for(todo)


def _without(todo: Todo, kind: str, target: str, shared: Todo | None) -> tuple[str, Any]:
    if kind == "dependency" and target in todo.depends_on:
        return "depends_on", tuple(each for each in todo.depends_on if each != target)
    field = "parent" if kind == "parent" else "resume_when"
    before = getattr(shared, field, None)
    return field, None if before == getattr(todo, field) else before
