"""Accepting a proposal: its records as merged, and what it had to leave for this moment."""

from collections.abc import Iterable

from loopx.kernel import gates, ownership
from loopx.kernel.changes import Change
from loopx.kernel.draft import Draft
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.todo import Todo


def follow_up(draft: Draft, changes: Iterable[Change]) -> None:
    """Release removed agents' claims, hand claims to replacements, and record gate decisions as runs."""
    for change in changes:
        before, after = change.before, change.after
        if isinstance(before, Goal) and isinstance(after, Goal):
            gone = {*before.agents} - {*after.agents}
            for todo in draft.state.todos(after.goal_id) if gone else ():
                if todo.claimed_by in gone:
                    ownership.assign(draft, todo, None)
        elif isinstance(after, Todo) and after.superseded_by and "superseded_by" in change.fields():
            if heir := draft.state.todo(after.goal_id, after.superseded_by):
                ownership.hand_on(draft, after.claimed_by, heir)
        elif isinstance(after, Gate) and after.decided_at not in (None, getattr(before, "decided_at", None)):
            gate = draft.update(after, decided_by=draft.actor.name)
            if gate.decision:
                gates.announce(draft, gate)
