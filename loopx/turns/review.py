"""A review turn: which work a reviewer gets, what it is told, and what its verdict does."""

from loopx.git import Repo, history
from loopx.kernel import acceptance, runs, submissions
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.turn_results import VALIDATED
from loopx.model.goal import Goal
from loopx.model.run import FAILURES
from loopx.model.submission import Submission
from loopx.model.todo import Todo
from loopx.model.values import clip
from loopx.turns import budget
from loopx.turns.journal import Journal
from loopx.work import branch, feedback, waiting
from loopx.work.goal_code import GoalCode

MOST_PATCH_CHARACTERS = 200_000
MOST_COMMENT_CHARACTERS = 12_000


def next_todo(context: Context, goal: Goal, repo: Repo) -> Todo | None:
    """The todo whose work the acting agent should review."""
    agent = context.actor.agent_id
    taken = {reservation.todo_id for reservation in context.state.reservations(goal.goal_id)}
    for submission in acceptance.in_review(context, goal.goal_id):
        if agent == submission.agent_id or submission.todo_id in taken:
            continue
        has_code = submission.commit in (None, repo.ref(branch.kept(goal.goal_id, submission.todo_id)))
        if has_code and _could_land(context, goal, submission):
            return context.todo(submission.todo_id, goal.goal_id)
    return None


def _could_land(context: Context, goal: Goal, submission: Submission) -> bool:
    return submissions.obstacle(Eligibility(context, goal), submission) is None


def prepare(context: Context, goal: Goal, code: GoalCode, todo: Todo, turn: Journal) -> None:
    """Put the work into the turn's request. The reviewer's folder will show it too."""
    submission = context.state.submissions(goal.goal_id)[todo.todo_id]
    turn.reviews = submission.turn_id
    patch = ""
    if submission.commit:
        turn.tip = submission.commit
        patch = history.patch(code.repo, history.parents(code.repo, submission.commit)[0], submission.commit)
    commands = waiting.validators(context, goal, code, submission)
    doubts = None
    if submission.reason:
        doubts = f"{submission.reason}\n{feedback.load(code.repo, turn.reviews) or ''}".strip()
    turn.request["review"] = {
        "todo_id": todo.todo_id,
        "author": submission.agent_id,
        "summary": submission.summary,
        "acceptance": list(todo.acceptance),
        "checks": [{"command": command, "passed": True} for command in commands],
        "doubts": doubts,
        "revisions": submission.revisions,
        "patch_is_cut": len(patch) > MOST_PATCH_CHARACTERS,
        "patch": patch[:MOST_PATCH_CHARACTERS],
    }


def write_back(draft: Draft, goal: Goal, turn: Journal) -> None:
    """Record the review, and act on it. It takes no slot, since the work has one."""
    facts = budget.facts(turn)
    verdict = _verdict(turn)
    kind = "validated_progress"
    if verdict:
        facts["verdict"] = verdict
        facts["reason"] = f"The review's verdict is {verdict}."
    elif turn.stopped:
        facts["reason"] = turn.reason or "The review was stopped."
        kind = "wait"
    else:
        facts["reason"] = turn.reason or "The review gave no verdict of approve, revise or escalate."
        kind = "host_failure"
    # This run comes first, so that the author's next turn goes by the run that returns the work.
    runs.append(draft, goal, kind, turn=facts, todo_id=turn.todo_id, summary=turn.answer.summary)
    submission = draft.state.submission(goal.goal_id, str(turn.todo_id))
    if submission and submission.turn_id == turn.reviews:
        submission = draft.update(submission, cost_usd=round(submission.cost_usd + facts["cost_usd"], 6))
        if submission.status == "in_review" and _could_land(draft, goal, submission):
            _act(draft, submission, turn, facts["reason"])
    draft.say(f"Review {turn.todo_id}: {verdict or 'no verdict'}", goal.goal_id)


def _verdict(turn: Journal) -> str | None:
    """An approval counts only from a turn that says it has finished."""
    if turn.kind in FAILURES or (turn.answer.verdict == "approve" and turn.kind not in VALIDATED):
        return None
    return turn.answer.verdict


def _act(draft: Draft, submission: Submission, turn: Journal, reason: str) -> None:
    verdict = _verdict(turn)
    comments = clip("\n".join([turn.answer.summary, *turn.answer.comments]).strip(), MOST_COMMENT_CHARACTERS)
    if verdict == "approve":
        acceptance.approve(draft, submission)
    elif verdict == "revise":
        acceptance.revise(draft, submission, comments)
    elif verdict == "escalate":
        acceptance.escalate(draft, submission, comments)
    elif turn.answer.excuse != "interrupted":
        acceptance.review_failed(draft, submission, reason)
