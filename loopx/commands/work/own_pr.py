"""Getting one todo's work ready for `work pr --todo`: on a branch of its own, and validated on the base."""

from dataclasses import replace

from loopx import trust
from loopx.commands.work.seen import Seen, latest_commit
from loopx.errors import ConflictError, Refused
from loopx.git import commits, history, merges, refs
from loopx.kernel import own_prs
from loopx.kernel.draft import Draft
from loopx.model.goal import Goal
from loopx.model.submission import Submission
from loopx.model.todo import Todo
from loopx.model.values import listing, printable
from loopx.session import Session
from loopx.work import branch, feedback, following, unwanted, waiting
from loopx.work.base import validate_twice
from loopx.work.goal_code import GoalCode, OwnCode
from loopx.work.queue import Queue

NEEDS_OTHERS = "It needs other todos' work. Merge that first, or open the goal's pull request: loopx work pr"


def ready(session: Session, code: GoalCode, todo: Todo, seen: Seen, preview: bool) -> Submission:
    """The todo's published submission. A preview gets what that would be, and nothing is run or changed."""
    context = session.context()
    seen.require_current(latest_commit(session, context, todo))
    submission = context.state.submission(todo.goal_id, todo.todo_id)
    if submission and submission.status == "landed" and todo.status == "done":
        goal = code.with_base(context.goal(todo.goal_id))
        if not preview:
            code.fetch(goal)
        moved = replace(submission, commit=_on_the_base(session, OwnCode(code, todo), goal, todo))
        if preview:
            return moved
        _resubmit(session, code, goal, moved)
    if todo.own_pr or todo.status == "done":
        if not (preview or session.confined):
            Queue(session, code).serve_todo(todo.todo_id)
        context = session.context()
        published = own_prs.published(context, context.todo(todo.todo_id, todo.goal_id))
        if published:
            return published
    raise _not_ready(session, todo)


def _not_ready(session: Session, todo: Todo) -> Refused:
    submission = session.context().state.open_submission(todo.goal_id, todo.todo_id)
    message = f"{todo.todo_id} has no work that has passed."
    hint = "A run does its work: loopx run --until-idle"
    if todo.closed and submission is None:
        message = f"{todo.todo_id} is {todo.status}, and has no work to merge."
        hint = "See `loopx work list`."
    elif submission:
        status = submission.status.replace("_", " ")
        message = f"The work on {todo.todo_id} is {status}. {submission.reason or ''}".strip()
        hint = "It gets a pull request once it has passed; see `loopx work list`."
    elif not todo.own_pr:
        hint = f"To keep its work off the work branch, run `loopx todo update {todo.todo_id} --own-pr` first."
    return Refused("nothing_to_merge", message, hint)


def _on_the_base(session: Session, code: OwnCode, goal: Goal, todo: Todo) -> str:
    """The todo's landed work alone, as one commit on the base."""
    repo = code.repo
    tip = branch.tip(repo, goal.goal_id)
    base = code.base_commit(goal)
    if base is None:
        why, cure = following.missing_base(goal, code.remote)
        raise Refused("branch_not_found", f"The pull request has no base: {why}.", f"To go on, {cure}.")
    own = []
    if tip:
        own = unwanted.commits_of(todo, unwanted.unmerged(repo, goal, tip))
    if not own:
        message = f"This clone's work branch has no unmerged work on {todo.todo_id}."
        raise Refused("nothing_to_merge", message, "See `loopx work show`.")
    tree = history.tree_of(repo, base)
    for commit in reversed(own):
        tree, conflicts = merges.merge(repo, tree, commit.id, base=commit.parents[0])
        if conflicts:
            files = listing([printable(path) for path in conflicts])
            message = f"By itself, the work on {todo.todo_id} conflicts with {goal.base} in {files}."
            raise ConflictError("merge_conflict", message, NEEDS_OTHERS, conflicts=conflicts)
    return commits.create(repo, tree, own[0].message, [base], session.identity._replace(sign=False))


def _resubmit(session: Session, code: GoalCode, goal: Goal, moved: Submission) -> None:
    """It is validated first, so that work which cannot stand alone stays done, and costs no repair."""
    if session.confined:
        raise Refused("confined", "The work has to be validated on the base.", "Run this from a shell.")
    work = str(moved.commit)
    commands = waiting.validators(session.context(), goal, code, moved)
    trust.require(code.repo, [*commands, *code.stored_commands(goal)])
    session.progress(f"Validating the work on {goal.base}")
    validation = code.validation(goal)
    outcome = validate_twice(validation, work, commands, code.interrupt)
    if outcome.failure:
        message = f"By itself, the work fails on {goal.base}. {feedback.describe(outcome.failure)}"
        raise Refused("validation_failed", message, NEEDS_OTHERS)
    for command in outcome.passed:
        validation.remember(history.tree_of(code.repo, work), command)
    refs.force(code.repo, branch.kept(goal.goal_id, moved.todo_id), work)

    def decide(draft: Draft) -> dict[str, object]:
        landed = draft.state.submission(goal.goal_id, moved.todo_id)
        if landed and landed.status == "landed":
            own_prs.resubmit(draft, draft.todo(moved.todo_id, goal.goal_id), landed, work)
        return {}

    session.write("work pr", decide, one_winner=True)
