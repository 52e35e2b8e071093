"""What a turn comes to. Finished work goes to the landing queue; anything else is judged here."""

from contextlib import suppress

from loopx import trust
from loopx.errors import Refused
from loopx.git import history, merges
from loopx.kernel import followed
from loopx.kernel.decision import turns_on
from loopx.kernel.red_base import Red
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.model.values import clip, listing
from loopx.session import Session
from loopx.turns import capture, journal
from loopx.turns.journal import Journal
from loopx.work import capacity, checkout_validation, feedback, messages, operator_inbox
from loopx.work.base import validate_twice
from loopx.work.failures import Failure
from loopx.work.goal_code import GoalCode
from loopx.work.setup import SetupError


def judge(session: Session, turn: Journal, code: GoalCode) -> None:
    """Set the turn's result kind. The host's word is never enough for a validated one."""
    answer = turn.answer
    turn.kind = answer.kind
    turn.reason = answer.fault
    turn.detail = answer.stderr or turn.detail
    if turn.offence and answer.kind != "host_failure":
        _fail(turn, turn.offence, turn.detail)
    elif answer.kind == "validation_failed":
        turn.reason = "The host says that its work does not pass."
    elif turn.action == "validate":
        _judge_checkout(session, turn)
    elif turn.action == "deliver" and answer.kind in ("validated_progress", "validated_completion"):
        _judge_work(session, turn, code)
        if turn.ignored:
            turn.reason = f"{turn.reason or ''} {turn.ignored}".strip()


def _fail(turn: Journal, reason: str, detail: str | None = None) -> None:
    turn.kind = "validation_failed"
    turn.reason = reason
    turn.detail = detail or None


def _judge_checkout(session: Session, turn: Journal) -> None:
    """A todo that only awaits validation was done in a session, so its work is in the user's checkout."""
    submission = session.context().state.submission(turn.goal_id, str(turn.todo_id))
    if submission and submission.status == "landed":  # or its own work landed before its children's
        turn.submits = True
        return
    failure = checkout_validation.first_failure(session, turn.validators, session.repo.root)
    if failure:
        _fail(turn, feedback.describe(failure), failure.output)
    else:
        turn.passed = turn.validators


def _judge_work(session: Session, turn: Journal, code: GoalCode) -> None:
    if turn.work and (turn.resumed or turn.merges):
        marked = merges.files_with_markers(session.repo, turn.base, turn.work)
        if marked:
            _fail(turn, session.redactor.redact(f"Conflict markers remain in {clip(listing(marked))}."))
            return
    if _pass_on_reply(session, turn) and not turn.work:
        turn.kind = "wait"  # nothing was validated; the inbox withdraws its todo, as no reply is due
        turn.reason = "Its summary was passed on as the reply."
        turn.blameless = True
    elif turn.kind == "validated_completion":
        _submit(session, turn)
    elif turn.validators:
        _validate_progress(session, turn, code)
    elif not turn.changed:
        _fail(turn, "No file changed, and no validator is declared.")


def _pass_on_reply(session: Session, turn: Journal) -> bool:
    """File the summary of a turn that was to answer the inbox, which a host's sandbox cannot write to."""
    context = session.context()
    todo = context.state.todo(turn.goal_id, str(turn.todo_id))
    if todo is None or todo.action_kind != operator_inbox.REPLY_ACTION or not turn.answer.summary:
        return False
    if turn.kind != "validated_completion":
        return False
    return operator_inbox.answer(session.repo, context.goal(), turn.heard or (), turn.answer.summary)


def _submit(session: Session, turn: Journal) -> None:
    """Give the work the message that it will land with."""
    repo = session.repo
    if turn.work:
        try:
            message = messages.landing_message(
                repo, turn.work, turn.title, turn.trailers, _offer(session, turn)
            )
        except messages.MessageRejected as error:
            reason = "The project's commit-msg hook refuses the commit message. Give one as `commit_message`."
            _fail(turn, reason, session.redactor.redact(error.output))
            return
        if message != history.commit(repo, turn.work).message:
            turn.work = capture.commit_work(session, turn, history.tree_of(repo, turn.work), message)
            capture.keep(repo, turn)
    turn.submits = True


def _offer(session: Session, turn: Journal) -> str | None:
    """The agent's commit message. Without one, its summary says more than a title that is only a number."""
    if turn.answer.commit_message:
        return turn.answer.commit_message
    todo = session.context().state.todo(turn.goal_id, str(turn.todo_id))
    if todo is None:
        return None
    earlier = _earlier_offer(session, turn, todo)
    if not earlier and followed.has_plain_title(todo):
        return messages.from_summary(turn.answer.summary)
    return earlier


def _earlier_offer(session: Session, turn: Journal, todo: Todo) -> str | None:
    """The latest commit message from the turns that this one finishes. Delivered work has used its own."""
    runs = list(turns_on(session.context(), todo))
    delivered = {facts["turn_id"] for run, facts in runs if run.classification == "validated_completion"}
    for _, facts in runs:
        if facts["turn_id"] in delivered:
            break
        with suppress(Refused):  # a damaged journal only costs its message
            earlier = journal.load(journal.path(session.repo, facts["turn_id"], "json"))
            if earlier and earlier.wording == turn.wording and earlier.answer.commit_message:
                return earlier.answer.commit_message
    return None


def _validate_progress(session: Session, turn: Journal, code: GoalCode) -> None:
    """The agent goes on with the same todo, so it waits for this."""
    goal = session.context().goal()
    trust.require(session.repo, turn.validators)
    session.progress(f"Validating {turn.agent_id}'s work so far")
    try:
        failure = _failure(code, goal, turn.work or turn.tip, turn.validators)
    except SetupError as error:
        if error.network:
            raise
        _fail(turn, feedback.describe_setup(error), error.output)
        return
    if failure is None:
        if not turn.changed:
            turn.reason = "The validators pass, but no file changed."
        return
    _fail(turn, feedback.describe(failure), failure.output)
    if turn.built_on:  # the fault may be in that work, and the next turn starts without it
        turn.blameless = True
        return
    todo = session.context().state.todo(turn.goal_id, str(turn.todo_id))
    if failure.command not in goal.validators or turn.own_pr or (todo and todo.repairs_base):
        return
    base_failure = _failure(code, goal, turn.tip, list(goal.validators))
    if base_failure:
        tree = history.tree_of(session.repo, turn.tip)
        red = Red(turn.tip, tree, feedback.describe(base_failure), base_failure.output)
        code.base.note_red(goal, red, code.validation(goal))
        turn.reason = f"{turn.reason} The base fails too."
        turn.blameless = True


def _failure(code: GoalCode, goal: Goal, commit: str, commands: list[str]) -> Failure | None:
    profile = capacity.load_profile(code.repo, goal.validators)
    alone = profile is not None and not profile.can_overlap
    outcome = validate_twice(code.validation(goal), commit, commands, code.interrupt, alone)
    if outcome.stopped:
        raise KeyboardInterrupt
    return outcome.failure
