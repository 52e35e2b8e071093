"""What the landing queue has to see to: this clone's submissions, and the branches to merge."""

from functools import lru_cache
from typing import NamedTuple

from loopx import trust
from loopx.git import Repo, history
from loopx.kernel import acceptance, ownership, submissions, telling
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.submissions import Obstacle
from loopx.model import scopes
from loopx.model.goal import Goal
from loopx.model.submission import Submission
from loopx.model.values import clip
from loopx.work import branch, operator_inbox
from loopx.work.following import Incoming
from loopx.work.goal_code import GoalCode


class Pending(NamedTuple):
    """A submission that the queue has something to do about."""

    submission: Submission
    obstacle: Obstacle | None


def pending(context: Context, goal: Goal, code: GoalCode) -> list[Pending]:
    """This clone's waiting submissions, oldest first. Those that wait for someone else are left out."""
    ours = [
        submission
        for submission in context.state.submissions(goal.goal_id).values()
        if submission.waiting and submission.clone == context.actor.clone
    ]
    if not ours:
        return []
    # The work was built on its dependencies' code, so there is no need to look for that again.
    facts = Eligibility(Context(context.state, context.actor, context.now, goal.goal_id, context.grace), goal)
    found = []
    for submission in sorted(ours, key=lambda submission: submission.submitted_at):
        obstacle = submissions.obstacle(facts, submission) or _local_obstacle(context, goal, code, submission)
        stays_held = obstacle is not None and obstacle.status == submission.status
        if not stays_held and (obstacle or not _waits_for_review(context, goal, submission)):
            found.append(Pending(submission, obstacle))
    return found


def _waits_for_review(context: Context, goal: Goal, submission: Submission) -> bool:
    if submission.status == "in_review":
        return bool(acceptance.reviewers_of(goal, submission))
    return submission.needs_earlier_work and acceptance.is_built_on_review(context, submission)


def _local_obstacle(context: Context, goal: Goal, code: GoalCode, submission: Submission) -> Obstacle | None:
    repo = code.repo
    if submission.commit and repo.ref(branch.kept(goal.goal_id, submission.todo_id)) != submission.commit:
        return Obstacle("dropped", "Its work was discarded.", work_is_gone=True)
    if telling.missed(operator_inbox.waiting(repo, goal), submission):
        return Obstacle("returned", "This work was done without a message in the operator's inbox.")
    commands = [*validators(context, goal, code, submission), *code.stored_commands(goal)]
    for command in trust.untrusted(repo, commands):
        return Obstacle("held", f"`{clip(command, 80)}` is not trusted in this clone; see `loopx trust`.")
    if submission.red_base:
        tip = str(code.for_todo(context.todo(submission.todo_id, goal.goal_id)).starting_point(goal))
        same_base = history.tree_of(repo, tip) == submission.red_base
        if same_base and not code.base.known_green(goal, tip, code.validation(goal)):
            return Obstacle("held", "The base is red.")
    return None


def incoming(context: Context, goal: Goal, code: GoalCode) -> list[Incoming]:
    """The branches that the work branch lacks, less those that this process has tried and refused."""
    tip = code.branch.tip
    if tip is None or trust.untrusted(code.repo, [*goal.validators, *code.stored_commands(goal)]):
        return []
    return [other for other in code.incoming(goal, tip) if not _is_refused(context, code, other, tip)]


def _is_refused(context: Context, code: GoalCode, other: Incoming, tip: str) -> bool:
    refusal = code.refusals.get(other.commit)
    if refusal and refusal.todo_id:
        return context.state.status_of(code.goal_id, refusal.todo_id) not in ("done", "cancelled")
    return refusal is not None and refusal.tip in (None, tip)


def validators(context: Context, goal: Goal, code: GoalCode, submission: Submission) -> tuple[str, ...]:
    """All that a submission has to pass, with the checks for the paths that it changes."""
    paths = list(submission.files)
    if goal.path_validators and submission.commit:
        base = history.parents(code.repo, submission.commit)[0]
        paths = history.changed_paths(code.repo, base, submission.commit)
    todo = context.state.todo(goal.goal_id, submission.todo_id)
    if todo is None:
        return ()
    return ownership.validators(goal, todo, paths)


def validators_for_new_paths(repo: Repo, goal: Goal, tip: str) -> list[str]:
    """The path validators whose paths the tip does not have. That they fail there does not make it red."""
    return [
        validator["command"]
        for validator in goal.path_validators
        if not _has_paths(repo, tip, validator["glob"])
    ]


@lru_cache
def _has_paths(repo: Repo, commit: str, glob: str) -> bool:
    return any(scopes.contains([glob], path) for path in history.changed_paths(repo, None, commit))
