"""What two sound states break only together. One rule settles it: what was shared first stands."""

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
from loopx.model.todo import Todo, todo_path, waits_for


class Sides(NamedTuple):
    base: State
    ours: State
    shared: State
    merged: State  # the caller makes each repair here before it asks for the next
    acknowledged: State | None  # our side, less a write that is still being made; None for a proposal
    # The agent that closed or parked a todo on one side. None if it was a person.
    stopping_agent: Callable[[State, Todo], str | None]

    def in_force(self, side: State) -> State:
        """The side as far as it already bound the other's work. A proposal binds nobody until accepted."""
        if self.acknowledged is None:
            return self.base
        return self.acknowledged if side is self.ours else side


class Repair(NamedTuple):
    path: str
    values: dict[str, Any] | None  # None removes the record
    clashes: Sequence[Clash] = ()


def repairs(sides: Sides, touched: Iterable[tuple[str, str]]) -> Iterator[Repair]:
    """`touched` are the goal and id of each todo that our side changed, or whose lease it did."""
    by_goal: dict[str, list[str]] = {}
    for goal_id, todo_id in sorted(touched):
        by_goal.setdefault(goal_id, []).append(todo_id)
    for goal_id, ids in by_goal.items():
        for rule in (_trespasses, _replacements, _leases, _cycles):
            for repair in rule(sides, goal_id, [*ids]):
                if (todo_id := layout.stem(repair.path)) not in ids:
                    ids.append(todo_id)
                yield repair


def cut_cycles(sides: Sides, touched: Iterable[tuple[str, str]]) -> Iterator[Repair]:
    """The last of those rules alone, for todos that were opened or moved after the others ran."""
    for goal_id, todo_id in sorted(touched):
        yield from _cycles(sides, goal_id, [todo_id])


def stored_todo(state: State, goal_id: str, todo_id: str) -> Todo | None:
    """The todo, if it is readable and in one of its two usual places."""
    found = (record_at(state.tree, todo_path(goal_id, todo_id, closed)) for closed in (False, True))
    return next((each for each in found if isinstance(each, Todo)), None)


def _trespasses(sides: Sides, goal_id: str, ids: list[str]) -> Iterator[Repair]:
    """An agent that had seen a peer's claim or lease could not have closed or parked its todo."""
    leases, leases_seen = sides.merged.leases(goal_id), sides.base.leases(goal_id)
    for todo_id in ids:
        todo = stored_todo(sides.merged, goal_id, todo_id)
        shared = stored_todo(sides.shared, goal_id, todo_id)
        if not todo or not shared or shared.closed or todo.status in ("open", shared.status):
            continue
        seen, lease = stored_todo(sides.base, goal_id, todo_id), leases.get(todo_id)
        agent = sides.stopping_agent(sides.ours, todo)
        if agent is None:
            continue
        if lease and not lease.released and lease != leases_seen.get(todo_id):
            cause = f"It is leased to {lease.owner}, who goes on"
        elif seen and shared.claimed_by not in (None, seen.claimed_by, agent):
            cause = f"It is claimed by {shared.claimed_by}, who goes on"
        else:
            continue
        names = (*Todo.status_fields(), "resume_when", "waiting_since")
        ours, theirs = ({name: getattr(each, name) for name in names} for each in (todo, shared))
        clash = Clash("status", todo.status, shared.status, "theirs", ours, theirs, cause, goes_on=True)
        yield Repair(todo.path, {"status": shared.status, **theirs}, [clash])


def _replacements(sides: Sides, goal_id: str, ids: list[str]) -> Iterator[Repair]:
    """What one side did to a todo that the other superseded reaches the replacement."""
    for base in filter(None, (stored_todo(sides.base, goal_id, each) for each in ids)):
        ours, shared, merged = (stored_todo(each, goal_id, base.todo_id) for each in sides[1:4])
        if not (ours and shared and merged):
            continue
        for replaced, other in ((shared, ours), (ours, shared)):
            fresh = replaced.superseded_by not in (None, base.superseded_by, other.superseded_by)
            if fresh and (heir := heir_of(sides.merged, replaced)):
                from loopx.kernel.merge_successors import catch_up

                yield Repair(heir.path, *catch_up(heir, base, replaced, other, merged, replaced is shared))


def heir_of(state: State, todo: Todo) -> Todo | None:
    """The last in a line of replacements."""
    seen = {todo.todo_id}
    with suppress(Refused):  # an unreadable todo is offered to nobody
        while todo.superseded_by not in seen and (found := state.todo(todo.goal_id, str(todo.superseded_by))):
            if not found.superseded_by:
                return found
            seen.add((todo := found).todo_id)
    return None


def _leases(sides: Sides, goal_id: str, ids: list[str]) -> Iterator[Repair]:
    """A lease lasts only while its owner has the claim on open work."""
    leases = sides.merged.leases(goal_id)
    for lease in (leases[each] for each in ids if each in leases):
        todo = stored_todo(sides.merged, goal_id, lease.todo_id)
        if todo and todo.closed:
            yield Repair(lease.path, None)
        elif todo and not lease.released and (todo.status != "open" or todo.claimed_by != lease.owner):
            ended = {"released": True, "version": lease.version + 1, "reserved_slots": 0, "reserved_usd": 0.0}
            yield Repair(lease.path, ended)


def _cycles(sides: Sides, goal_id: str, ids: list[str]) -> Iterator[Repair]:
    """Each cycle loses a link that was not shared yet, and a conflict keeps that link."""
    shared = sides.shared

    def now(todo_id: str) -> Todo | None:
        return stored_todo(sides.merged, goal_id, todo_id)

    def weakest(cycle: list[str], kind: str) -> tuple[Todo, str] | None:
        """A closed todo's link to its replacement is a fact, so then a shared link has to give way."""
        old = {a for a, b in pairwise(cycle) if b in _links(stored_todo(shared, goal_id, a), kind)}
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
            field, without = _without(todo, kind, target, stored_todo(shared, goal_id, todo.todo_id))
            cause = f"Together the two sides make a {kind} cycle: {describe(cycle)}"
            clash = Clash(field, getattr(todo, field), without, cause=cause)
            yield Repair(todo.path, {field: without}, [clash])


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
