"""The follow-up to merging a proposal. A proposal holds no claim, lease or run, so these change only now."""

from collections.abc import Iterable
from dataclasses import replace

from loopx.kernel import gates, ownership, parents
from loopx.kernel.changes import Change
from loopx.kernel.draft import Draft
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.todo import Todo


def follow_up(draft: Draft, changes: Iterable[Change]) -> None:
    """Release removed agents' claims, hand claims to replacements, and record gate decisions as runs."""
    for change in changes:
        _, before, after = change
        if isinstance(before, Goal) and isinstance(after, Goal):
            _release_claims(draft, after.goal_id, {*before.agents} - {*after.agents})
        elif isinstance(after, Todo) and after.superseded_by and "superseded_by" in change.fields():
            _hand_on(draft, after, after.superseded_by)
        elif isinstance(after, Gate) and after.decided_at not in (None, getattr(before, "decided_at", None)):
            gate = draft.update(after, decided_by=draft.actor.name)
            if gate.decision:
                gates.announce(draft, gate)


def follow_up_later(draft: Draft, merged: Iterable[Change]) -> None:
    """The same for changes that the state already has, as far as they still stand and still need it.

    Git merged them by line, so their leases and parents are brought into line here too.
    """
    current = [_as_it_stands(draft, change) for change in merged]
    standing = [change for change in current if change]
    follow_up(draft, standing)
    todos: list[tuple[Todo | None, Todo]] = []
    for _, before, after in standing:
        if isinstance(after, Todo):
            _end_lease(draft, draft.todo(after.todo_id, after.goal_id))
            if not isinstance(before, Todo):
                before = None
            todos.append((before, after))
    parents.follow_merged(draft, todos)


def _as_it_stands(draft: Draft, change: Change) -> Change | None:
    """A change with today's record as its result. None if it has been overtaken, or needs nothing."""
    after = change.after
    if isinstance(after, Goal):
        goal = draft.state.goal(after.goal_id)
        if goal:  # an agent that has been added again since keeps its claims
            return change._replace(after=replace(after, agents=(*after.agents, *goal.agents)))
    if isinstance(after, Todo):
        todo = draft.state.todo(after.goal_id, after.todo_id)
        if todo and (todo.status, todo.superseded_by) == (after.status, after.superseded_by):
            return change._replace(after=todo)
    if isinstance(after, Gate):
        gate = draft.state.gate(after.goal_id, after.gate_id)
        if gate and gate.decided_at == after.decided_at and gate.decided_in_proposal:
            return change._replace(after=gate)
    return None


def _release_claims(draft: Draft, goal_id: str, agents: set[str]) -> None:
    if not agents:
        return
    for todo in draft.state.todos(goal_id):
        if todo.claimed_by in agents:
            ownership.assign(draft, todo, None)


def _hand_on(draft: Draft, replaced: Todo, heir_id: str) -> None:
    heir = draft.state.todo(replaced.goal_id, heir_id)
    goal = draft.state.goal(replaced.goal_id)
    if heir and goal:
        claimer = None
        if replaced.claimed_by in goal.agents:
            claimer = replaced.claimed_by
        ownership.hand_on(draft, claimer, heir)


def _end_lease(draft: Draft, todo: Todo) -> None:
    """A lease lasts only while its owner has the claim on open work."""
    lease = ownership.lease_on(draft, todo)
    if lease and todo.closed:
        draft.remove(lease)
    elif lease and (todo.status != "open" or todo.claimed_by != lease.owner):
        ownership.end_lease(draft, lease)
