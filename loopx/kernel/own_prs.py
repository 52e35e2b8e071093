"""A todo with a pull request of its own: its work lands on a branch of its own, and it is done at the merge.

Between the two its submission is `published`. Feedback returns it, and the repair lands on the same branch.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from loopx.kernel import completion, lifecycle, ownership, submissions, telling
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.model import times
from loopx.model.goal import Goal
from loopx.model.run import Turn
from loopx.model.submission import MOST_LISTED_FILES, Submission
from loopx.model.todo import Todo
from loopx.model.values import clip

# How often feedback goes to an agent before a person is asked whether to go on.
MOST_ROUNDS = 5


class Head(NamedTuple):
    """The tip of a todo's own branch, and what all of its commits change."""

    commit: str
    files: Sequence[str]
    flagged: Sequence[str]  # the tests and build files among them


def published(context: Context, todo: Todo) -> Submission | None:
    """The todo's submission, if all that it waits for is the merge."""
    submission = context.state.open_submission(todo.goal_id, todo.todo_id)
    if submission and submission.status == "published" and todo.own_pr and not todo.closed:
        return submission
    return None


def publish(draft: Draft, submission: Submission, head: Head, passed: Collection[str]) -> None:
    """Record that the todo's own branch is at `head`, which has passed with this work."""
    branch = draft.todo(submission.todo_id, submission.goal_id).own_branch
    submission = draft.update(
        submission,
        status="published",
        reason=f"It is on {branch}. The todo closes when its pull request merges.",
        commit=head.commit,
        passed=submissions.own_validators(draft, submission, passed),
    )
    submission = submissions.record(draft, submission, "validated_completion")
    if submission.rounds:  # the run has what this repair changed
        turn: Turn = {**submission.turn, "flagged": tuple(head.flagged)}
        files = tuple(head.files[:MOST_LISTED_FILES])
        draft.update(submission, files=files, file_count=len(head.files), turn=turn)
    draft.say(f"Publish the work on {submission.todo_id}", submission.goal_id)


def resubmit(draft: Draft, todo: Todo, landed: Submission, work: str) -> None:
    """Queue work that is on the work branch for a pull request of its own. The todo is open until then."""
    draft.require_operator("give landed work a pull request of its own")
    goal = draft.goal(todo.goal_id)
    if landed.agent_id not in goal.agents:
        landed = draft.update(landed, agent_id=next(iter(goal.agents), landed.agent_id))
    todo = draft.update(lifecycle.reopen(draft, todo), own_pr=True)
    todo = ownership.assign(draft, todo, landed.agent_id)
    draft.update(
        landed,
        status="queued",
        commit=work,
        clone=draft.actor.clone,
        validated_with=None,
        built_on=(),
        wording=todo.wording,
        heard=tuple(said["message_id"] for said in telling.said_to(draft, goal, landed.agent_id, todo)),
        turn=Turn(turn_id=draft.new_id("turn"), host=landed.turn["host"], cost_usd=0.0),
        submitted_at=draft.tick(),
        expires_at=submissions.queue_expiry(draft, goal),
    )
    draft.say(f"Give {todo.todo_id} a pull request of its own", todo.goal_id)


def send_back(draft: Draft, submission: Submission, reason: str, log: str | None = None) -> None:
    """Return published work for a repair. It is no strike, but the rounds are counted."""
    rounds = submission.rounds + 1
    question = None
    if rounds > MOST_ROUNDS:
        rounds = 1
        question = too_many_rounds(reason)
    expires_at = times.stamp(draft.now + submissions.HELD_LASTS)
    submission = draft.update(submission, rounds=rounds, log=log, expires_at=expires_at)
    submissions.send_back(draft, submission, "repair_required", reason, question=question)


def too_many_rounds(reason: str) -> str:
    return (
        f"The pull request has been repaired {MOST_ROUNDS} times, and has more feedback. {reason} "
        f"Approve to allow {MOST_ROUNDS} more repairs, or reject to leave it to a person."
    )


def staleness(goal: Goal, todo: Todo, submission: Submission) -> str | None:
    """What a person has said about the todo since its published work was done.

    A message to the whole goal does not count. Like landed work, this work is finished.
    """
    if todo.wording != submission.wording:
        return "The todo was reworded after this work began. Read it again."
    unheard = telling.missed(telling.notes_on(goal, todo), submission)
    if unheard:
        return f"A person has commented on this work: {clip(unheard[-1]['text'], 300)}"
    return None


def return_stale(draft: Draft, goal: Goal) -> None:
    """Return the published work that a person has said something about, or that is to get no pull request."""
    for submission in draft.state.submissions(goal.goal_id).values():
        if submission.status != "published":
            continue
        todo = draft.state.todo(goal.goal_id, submission.todo_id)
        if todo is None or todo.status != "open":
            continue
        if not todo.own_pr:
            give_up(draft, todo, "The todo is no longer to have a pull request of its own.")
            continue
        reason = staleness(goal, todo, submission)
        if reason:
            send_back(draft, submission, reason)


def give_up(draft: Draft, todo: Todo, reason: str) -> Todo:
    """Drop the work, and leave its branch behind. Any later work on the todo starts a new one."""
    submission = draft.state.open_submission(todo.goal_id, todo.todo_id)
    if submission:
        submissions.give_up(draft, submission, reason)
    todo = draft.todo(todo.todo_id, todo.goal_id)
    return draft.update(todo, ended_prs=todo.ended_prs + 1)


def merged(draft: Draft, todo: Todo, number: int, commit: str | None) -> None:
    """Complete the todo, whatever has become of it meanwhile: its code is in the base. For the operator."""
    if todo.status == "cancelled":
        todo = lifecycle.reopen(draft, todo)
    submission = draft.state.submission(todo.goal_id, todo.todo_id)
    if submission and submission.status in ("published", "returned", "dropped"):
        draft.update(submission, status="landed", reason=None, log=None, commit=commit, merged=True)
    elif submission and submission.waiting:
        submissions.drop(draft, submission, f"Pull request #{number} was merged without this repair.")
    todo = draft.update(todo, ended_prs=todo.ended_prs + 1)
    goal = draft.goal(todo.goal_id)
    report = completion.Report(f"Pull request #{number} was merged.")
    completion.complete(draft, todo, report, ownership.validators(goal, todo), commit, after_turn=True)
