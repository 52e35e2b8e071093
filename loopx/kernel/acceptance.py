"""Who decides about work that has passed its validators, when they are not enough."""

from collections.abc import Sequence
from typing import NamedTuple

from loopx.kernel import gates, submissions
from loopx.kernel.draft import Draft
from loopx.model.submission import Submission
from loopx.model.values import clip


class Doubt(NamedTuple):
    reason: str
    needs_person: bool = False  # no reviewer may settle it


def refer(draft: Draft, submission: Submission, doubts: Sequence[Doubt]) -> Submission:
    """Take work that has passed out of the queue, for someone to read."""
    return ask_person(draft, submission, " ".join(doubt.reason for doubt in doubts))


def ask_person(draft: Draft, submission: Submission, reason: str) -> Submission:
    """Hold the work behind a gate. Approving that lets it land, and rejecting it returns the work."""
    todo = draft.todo(submission.todo_id, submission.goal_id)
    question = (
        f'May the work on "{clip(todo.title)}" land? {reason} Read it with `loopx work diff {todo.todo_id}`. '
        f"{submission.agent_id} says: {submission.summary or ''}"
    )
    gate = gates.open_gate(draft, question, blocks=(todo.todo_id,))
    submission = draft.update(submission, gate_id=gate.gate_id)
    return submissions.hold(draft, submission, reason, gate_id=gate.gate_id)
