"""`turn run-once`: one turn, and then the landing queue until that turn's work has left it."""

from typing import Any, cast

from loopx.errors import LoopxError, Refused
from loopx.kernel import submissions
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.model.submission import Submission
from loopx.session import Session
from loopx.turns import journal, result
from loopx.turns.driver import Driver
from loopx.turns.options import Once, Planning
from loopx.turns.plan import Plan, plan
from loopx.turns.result import TurnResult
from loopx.turns.starting import Interrupted
from loopx.work import feedback, landing, waiting
from loopx.work.goal_code import GoalCode
from loopx.work.queue import Queue


def waiting_submission(context: Context, code: GoalCode, agent: str) -> Submission | None:
    """The agent's submission that the queue has to see to: one that was signed off, or left by a crash."""
    for pending in waiting.pending(context, context.goal(code.goal_id), code):
        if pending.submission.agent_id == agent and pending.obstacle is None:
            return pending.submission
    return None


def next_turn(draft: Draft, code: GoalCode, options: Planning) -> Plan:
    """What `take_turn` would do. Work that only has to land comes before a turn with a host."""
    for rejected, obstacle in waiting.pending(draft, draft.goal(code.goal_id), code):
        if obstacle and obstacle.status == "returned":
            submissions.apply(draft, rejected, obstacle)
    chosen = plan(draft, code, options)
    submission = None
    if draft.actor.agent_id:
        submission = waiting_submission(draft, code, draft.actor.agent_id)
    if submission is None:
        return chosen
    reason = f"the work on {submission.todo_id} is ready to land"
    todo = draft.todo(submission.todo_id)
    return Plan("ready_for_host", "eligible", _action(submission), reason, chosen.goal, chosen.decision, todo)


def _action(submission: Submission) -> str:
    """The turn's action, for a turn that only lands this submission."""
    if submission.gate_id:
        return "sign_off"
    return "validate"


def take_turn(session: Session, code: GoalCode, agent: str, options: Once) -> dict[str, Any]:
    """Land the agent's waiting work if it has any. Otherwise run the host, and land what that submits."""
    queue = Queue(session, code)
    if not journal.pending(code.repo, code.goal_id, agent):
        landing.require_lasting(code.repo, code.remote)
        session.catch_up()
        code.fetch(session.context().goal(code.goal_id))
        queue.catch_up()
        _clear_obstructed(session, queue, code)
        left = waiting_submission(session.context(), code, agent)
        if left and not session.replay():
            outcome = _await_landing(session, queue, _as_result(session.context(), left))
            # Landing signed-off work counts as this call's turn. Work that a crash left belongs to an earlier
            # turn, so a caller who asks for a new one, with a new idempotency key, still gets it below.
            if left.gate_id or session.call.idempotency_key is None:
                return session.remember(outcome)
    driver = Driver(session, code, agent, options)
    taken = driver.take_turn()
    taken.pop("ok", None)
    if driver.was_interrupted:
        raise Interrupted("interrupted", taken["reason"], "Its work is kept for the next turn.", **taken)
    if taken["result_kind"] == result.SUBMITTED:
        return _await_landing(session, queue, taken)
    if taken["action"] == "review":  # approved work lands now
        queue.serve_todo(taken["todo"]["todo_id"])
        reviewed = queue.session.context().state.submission(code.goal_id, taken["todo"]["todo_id"])
        if reviewed and reviewed.status == "landed":
            taken["commit"] = reviewed.commit
        taken.update(
            result.with_todo(queue.session.context(), cast(TurnResult, taken), taken["todo"]["todo_id"])
        )
    return taken


def _clear_obstructed(session: Session, queue: Queue, code: GoalCode) -> None:
    """Return, hold or drop the waiting work that cannot land, such as work that a person has rejected."""
    context = session.context()
    for submission, obstacle in waiting.pending(context, context.goal(code.goal_id), code):
        if obstacle:
            queue.serve_todo(submission.todo_id)


def _as_result(context: Context, submission: Submission) -> dict[str, Any]:
    """A turn's result for work that an earlier call submitted."""
    made = result.blank(submission.goal_id, submission.agent_id, "ready_for_host", _action(submission))
    made["turn_id"] = submission.turn_id
    return {"changed": True, **result.with_todo(context, made, submission.todo_id)}


def _await_landing(session: Session, queue: Queue, submitted: dict[str, Any]) -> dict[str, Any]:
    """Serve the queue until the turn's work has left it, and return the turn's real result."""
    turn_id = submitted["turn_id"]
    session.progress("Validating")
    try:
        queue.serve_todo(submitted["todo"]["todo_id"])
    except LoopxError as error:
        raise Refused(
            error.code,
            session.safe(error).message,
            f"{error.hint} The work stays in the queue, and the next run lands it without calling the host.",
            result_kind="writeback_failed",
            unfinished=True,
            route=submitted["route"],
            turn_id=turn_id,
            agent_id=submitted["agent_id"],
            replayed=False,
        ) from None
    context = queue.session.context()
    run = result.run_of(context, submitted["goal_id"], turn_id, since="")
    submission = context.state.submission(submitted["goal_id"], submitted["todo"]["todo_id"])
    if submission and submission.status in ("queued", "in_review"):
        reason = "It waits for a review, which `loopx run` or a turn of the goal's reviewer gives."
        return {
            **submitted,
            "result_kind": result.SUBMITTED,
            "reason": reason,
            "revision": context.state.revision,
        }
    assert run, "a submission leaves the queue with a run"
    outcome = result.with_run(context, cast(TurnResult, submitted), run)
    return {**outcome, "revision": context.state.revision, "detail": feedback.load(session.repo, turn_id)}
