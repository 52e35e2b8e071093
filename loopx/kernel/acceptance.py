"""Who decides about work that has passed its validators: the goal's reviewer, or a person."""

from collections.abc import Sequence
from typing import NamedTuple

from loopx.kernel import gates, submissions
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.model import times
from loopx.model.goal import Goal
from loopx.model.submission import Submission
from loopx.model.values import clip

# How often a reviewer may return a todo's work. If it objects again, a person decides.
MOST_REVISIONS = 2
MOST_FAILED_REVIEWS = 3


class Doubt(NamedTuple):
    reason: str
    needs_person: bool = False  # no reviewer may settle it


def reviewers_of(goal: Goal, submission: Submission) -> list[str]:
    return [agent for agent in goal.reviewers if agent != submission.agent_id]


def needs_reading(goal: Goal, submission: Submission, doubts: Sequence[Doubt]) -> bool:
    if submission.accepted_by:
        return any(doubt.needs_person for doubt in doubts)
    return bool(doubts) or (bool(goal.reviewers) and not submission.landed_before)


def refer(draft: Draft, submission: Submission, doubts: Sequence[Doubt]) -> Submission:
    """Take work that has passed out of the queue, for someone to read."""
    reason = " ".join(doubt.reason for doubt in doubts)
    has_reviewer = bool(reviewers_of(draft.goal(submission.goal_id), submission))
    if not has_reviewer or any(doubt.needs_person for doubt in doubts):
        return ask_person(draft, submission, reason or "The goal's only reviewer is its author.")
    draft.say(f"Ask for a review of {submission.todo_id}", submission.goal_id)
    expires_at = times.stamp(draft.now + submissions.HELD_LASTS)
    return draft.update(submission, status="in_review", reason=reason or None, expires_at=expires_at)


def ask_person(draft: Draft, submission: Submission, reason: str) -> Submission:
    """Hold the work behind a gate. Approving that lets it land."""
    todo = draft.todo(submission.todo_id, submission.goal_id)
    question = (
        f'May the work on "{clip(todo.title)}" land? {reason} Read it with `loopx work diff {todo.todo_id}`. '
        f"{submission.agent_id} says: {submission.summary or ''}"
    )
    gate = gates.open_gate(draft, question, blocks=(todo.todo_id,))
    submission = draft.update(submission, gate_id=gate.gate_id)
    return submissions.hold(draft, submission, reason, gate_id=gate.gate_id)


def in_review(context: Context, goal_id: str) -> list[Submission]:
    """This clone's submissions that wait for a reviewer, oldest first. No other clone has their code."""
    found = [
        submission
        for submission in context.state.submissions(goal_id).values()
        if submission.status == "in_review" and submission.clone == context.actor.clone
    ]
    return sorted(found, key=lambda submission: submission.submitted_at)


def is_built_on_review(context: Context, submission: Submission) -> bool:
    """Whether the work was written on top of work that is now in review."""
    return any(other.turn_id in submission.built_on for other in in_review(context, submission.goal_id))


def approve(draft: Draft, submission: Submission) -> Submission:
    """The actor accepts work that is in review."""
    accepted_by = draft.actor.agent_id or draft.actor.name
    return submissions.requeue(draft, draft.update(submission, accepted_by=accepted_by))


def revise(draft: Draft, submission: Submission, comments: str) -> Submission:
    reason = f"{draft.agent()} asks for changes: {comments}"
    if submission.revisions >= MOST_REVISIONS:
        return _give_to_person(draft, submission, f"After {submission.revisions} revisions, {reason}")
    submission = draft.update(submission, revisions=submission.revisions + 1)
    return submissions.send_back(draft, submission, "repair_required", reason)


def escalate(draft: Draft, submission: Submission, comments: str) -> Submission:
    return _give_to_person(draft, submission, f"{draft.agent()} leaves it to a person: {comments}")


def review_failed(draft: Draft, submission: Submission, reason: str) -> Submission:
    submission = draft.update(submission, failed_reviews=submission.failed_reviews + 1)
    if submission.failed_reviews < MOST_FAILED_REVIEWS:
        return submission
    return _give_to_person(
        draft, submission, f"Its review failed {submission.failed_reviews} times. {reason}"
    )


def _give_to_person(draft: Draft, submission: Submission, reason: str) -> Submission:
    """The person also hears of the doubts that the reviewer was told."""
    return ask_person(draft, submission, f"{reason} {submission.reason or ''}".strip())
