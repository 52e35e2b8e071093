"""Which todos and gates hold up the most work, and the longest chain of work that is left."""

from heapq import nlargest
from itertools import chain
from typing import NamedTuple

from loopx.kernel.eligibility import Eligibility
from loopx.kernel.graph import postorder
from loopx.model.todo import waits_for

SHOWN_HOLDERS = 5


class Bottlenecks(NamedTuple):
    holds: dict[str, int]  # by todo or gate, the open todos that wait for it, directly or through others
    holding_most: list[str]  # among those that wait for no other, since the rest cannot be started
    critical_path: list[str]  # first to last; empty if nothing waits for anything


def find(facts: Eligibility) -> Bottlenecks:
    waiters = _waiters(facts)
    # A set of todos is an integer with one bit for each, so that ten thousand unions stay quick.
    bits: dict[str, int] = {}
    held: dict[str, int] = {}
    length: dict[str, int] = {}
    successor: dict[str, str | None] = {}
    for node in postorder(waiters, lambda each: waiters.get(each, ())):
        known = [waiter for waiter in waiters.get(node, ()) if waiter in held]  # all, except in a cycle
        bits[node] = 1 << len(bits)
        held[node] = 0
        for waiter in known:
            held[node] |= bits[waiter] | held[waiter]
        length[node] = 1 + max((length[waiter] for waiter in known), default=0)
        successor[node] = max(known, key=length.__getitem__, default=None)
    holds = {node: held[node].bit_count() for node in waiters}
    path = []
    step = max(waiters, key=lambda node: (length[node], holds[node]), default=None)
    while step:
        path.append(step)
        step = successor[step]
    holds.update({gate.gate_id: len(facts.todos) for gate in facts.gates if gate.goal_wide})
    waiting = set(chain.from_iterable(waiters.values()))
    first = (node for node in holds if node not in waiting and holds[node])
    return Bottlenecks(holds, nlargest(SHOWN_HOLDERS, first, key=holds.__getitem__), path)


def _waiters(facts: Eligibility) -> dict[str, list[str]]:
    """By open todo or gate, the open todos that wait for it directly. A parent waits for its parts."""
    open_ids = {todo.todo_id for todo in facts.todos}
    waiters: dict[str, list[str]] = {}
    for gate in facts.gates:
        for todo in facts.held_by(gate):
            waiters.setdefault(gate.gate_id, []).append(todo.todo_id)
    for todo in facts.todos:
        for needed in (*waits_for(todo), *facts.family.awaited.get(todo.todo_id, ())):
            replacement, _ = facts.outcome(needed)
            if replacement in open_ids:
                waiters.setdefault(replacement, []).append(todo.todo_id)
    return waiters
