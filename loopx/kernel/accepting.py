"""Accepting a proposal: its records as merged, and what it had to leave for this moment."""

from collections.abc import Iterable

from loopx.kernel import gates, ownership
from loopx.kernel.changes import Change
from loopx.kernel.draft import Draft
from loopx.model.gate import Gate
from loopx.model.goal import Goal


def follow_up(draft: Draft, changes: Iterable[Change]) -> None:
    """Release what removed agents have claimed since, and record each gate's decision as a run."""
    for change in changes:
        before, after = change.before, change.after
        if isinstance(before, Goal) and isinstance(after, Goal):
            gone = {*before.agents} - {*after.agents}
            for todo in draft.state.todos(after.goal_id) if gone else ():
                if todo.claimed_by in gone:
                    ownership.assign(draft, todo, None)
        elif isinstance(after, Gate) and after.decided_at not in (None, getattr(before, "decided_at", None)):
            gate = draft.update(after, decided_by=draft.actor.name)
            if gate.decision:
                gates.announce(draft, gate)
