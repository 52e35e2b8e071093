"""A submission's life: it waits in the queue or for a person, and then lands, goes back or is dropped.

The turn's money is spent when it submits. Its run is written, and its slot spent, when the submission
first leaves the queue, since only then is the turn's result known.
"""

from collections.abc import Collection
from datetime import timedelta
from typing import Literal, NamedTuple

from loopx.errors import LoopxError
from loopx.kernel import completion, escalation, gates, ownership, telling, turn_results
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.turn_results import STRIKES
from loopx.model import times
from loopx.model.goal import Goal
from loopx.model.run import Turn
from loopx.model.submission import Submission
from loopx.model.todo import Todo
from loopx.model.values import clip

# How long other clones leave a todo alone while its work waits for a person.
HELD_LASTS = timedelta(days=30)
# These stop an agent from starting a todo, and not its finished work from landing.
HARMLESS_HOLDS = ("submitted", "monitor", "lease_overlap", "children", "capability", "missing_work")


class Obstacle(NamedTuple):
    """Why a waiting submission cannot land, and the status that follows."""

    status: Literal["held", "returned", "dropped"]
    reason: str
    work_is_gone: bool = False  # so the todo has to be done again


def submit(draft: Draft, goal: Goal, todo: Todo, submission: Submission, has_validators: bool) -> Submission:
    """Put a todo's work in the queue. With no validator to judge it, a person is asked instead."""
    earlier = draft.state.submission(goal.goal_id, todo.todo_id)
    if earlier:
        draft.remove(earlier)
    submission = draft.add(submission)
    if earlier and not earlier.closed:
        submission = draft.update(submission, revisions=earlier.revisions, rounds=earlier.rounds)
    todo = draft.update(draft.todo(todo.todo_id, goal.goal_id), unwanted=False)
    draft.say(f"Submit {todo.todo_id}: {todo.title}", goal.goal_id)
    if has_validators or _is_only_a_report(todo, submission):
        return submission
    see = "No file changed."
    if submission.commit:
        where = f"in the clone where {submission.person} ran {submission.agent_id}"
        see = f"See the work with `loopx work diff {todo.todo_id}`, {where}."
    question = (
        f'Is "{clip(todo.title)}" done? No validator can tell; approve to accept it. {see} '
        f"{submission.agent_id} says: {submission.summary or ''}"
    )
    gate = gates.open_gate(draft, question, blocks=(todo.todo_id,))
    submission = draft.update(submission, gate_id=gate.gate_id)
    reason = "No validator is declared, so a person has to say whether it is done."
    return hold(draft, submission, reason, gate_id=gate.gate_id)


def _is_only_a_report(todo: Todo, submission: Submission) -> bool:
    return bool(todo.gathers) and not submission.commit


def obstacle(facts: Eligibility, submission: Submission) -> Obstacle | None:
    """What in the state keeps a waiting submission from landing."""
    todo = facts.state.todo(submission.goal_id, submission.todo_id)
    if todo is None:
        return Obstacle("dropped", f"{submission.todo_id} no longer exists.")
    if todo.closed:
        return Obstacle("dropped", f"{todo.todo_id} is already {todo.status}.")
    sign_off = None
    if submission.gate_id:
        sign_off = facts.state.gate(todo.goal_id, submission.gate_id)
    if sign_off and sign_off.status == "rejected":
        told = ["The user rejected this work.", sign_off.reason, sign_off.answer]
        return Obstacle("returned", " ".join(part for part in told if part))
    if submission.gate_id and (sign_off is None or sign_off.status == "withdrawn"):
        return Obstacle("returned", "The question about this work was removed, so nobody has accepted it.")
    if todo.claimed_by != submission.agent_id:
        return Obstacle("returned", f"{submission.agent_id} no longer has the claim on {todo.todo_id}.")
    if todo.wording != submission.wording:
        return Obstacle("returned", "The todo was reworded after this work began. Read it again.")
    news = telling.news(facts.context, facts.goal, todo, submission)
    if news:
        return Obstacle("returned", news)
    hold = facts.gate_hold(todo, todo.claimed_by) or facts.work_hold(todo, todo.claimed_by)
    if facts.goal_hold and facts.goal_hold.code == "blocked_health":
        hold = facts.goal_hold
    if hold and hold.code not in HARMLESS_HOLDS:
        return Obstacle("held", f"It cannot land yet: {hold.reason.removesuffix('.')}.")
    if _is_only_a_report(todo, submission):
        return None
    all_listed = submission.file_count == len(submission.files)  # or another file may have a validator
    if all_listed and not submission.gate_id and not ownership.validators(facts.goal, todo, submission.files):
        return Obstacle("returned", "Its validators were removed, so nothing can judge it.")
    return None


def apply(draft: Draft, submission: Submission, found: Obstacle) -> Submission:
    if found.status == "dropped":
        return drop(draft, submission, found.reason)
    if found.status == "returned":
        _withdraw_open_question(draft, submission)
        return send_back(draft, submission, "repair_required", found.reason)
    return hold(draft, submission, found.reason)


def _withdraw_open_question(draft: Draft, submission: Submission) -> None:
    """A question about work that goes back would only hold up its repair."""
    if submission.gate_id is None:
        return
    gate = draft.state.gate(submission.goal_id, submission.gate_id)
    if gate and gate.status == "open":
        gates.withdraw(draft, submission.goal_id, gate.gate_id)


def hold(
    draft: Draft,
    submission: Submission,
    reason: str,
    *,
    gate_id: str | None = None,
    red_base: str | None = None,
) -> Submission:
    expires_at = times.stamp(draft.now + HELD_LASTS)
    submission = draft.update(
        submission, status="held", reason=reason, red_base=red_base, expires_at=expires_at
    )
    if not submission.turn_recorded:
        submission = record(draft, submission, "user_action_required", gate_id=gate_id)
    draft.say(f"Hold the work on {submission.todo_id}: {reason}", submission.goal_id)
    return submission


def requeue(draft: Draft, submission: Submission) -> Submission:
    expires_at = queue_expiry(draft, draft.goal(submission.goal_id))
    draft.say(f"Queue the work on {submission.todo_id}", submission.goal_id)
    return draft.update(submission, status="queued", reason=None, red_base=None, expires_at=expires_at)


def queue_expiry(context: Context, goal: Goal) -> str:
    return times.stamp(context.now + times.span(goal.claim_stale_after))


def land(
    draft: Draft,
    submission: Submission,
    commit: str | None,
    validated_with: str | None,
    passed: Collection[str],
) -> Submission:
    """Complete the todo, whose work is on the branch now. The actor must be the submission's agent."""
    submission = draft.update(
        submission, status="landed", reason=None, commit=commit, validated_with=validated_with
    )
    submission = draft.update(submission, passed=own_validators(draft, submission, passed))
    kind = "validated_completion"
    try:
        report = completion.Report(submission.summary, no_follow_up=submission.no_follow_up)
        completion.complete(draft, draft.todo(submission.todo_id), report, passed, commit, after_turn=True)
    except LoopxError as error:  # the todo changed in the moment since the queue last looked
        kind = "writeback_failed"
        submission = draft.update(submission, reason=f"Its work landed, but: {error.message}")
        note_late_landing(draft, submission, commit)
    subject = draft.subject
    submission = record(draft, submission, kind)
    draft.say(subject or f"Land the work on {submission.todo_id}", submission.goal_id)
    return submission


def own_validators(draft: Draft, submission: Submission, passed: Collection[str]) -> tuple[str, ...]:
    """Those of the commands that are this work's, and not another todo's in the same stack."""
    todo = draft.state.todo(submission.goal_id, submission.todo_id)
    if todo is None:
        return ()
    own = ownership.validators(draft.goal(todo.goal_id), todo, submission.files)
    return tuple(command for command in own if command in passed)


def note_late_landing(draft: Draft, submission: Submission, commit: str | None) -> None:
    """The work landed just after its todo was stopped. The todo gets the commit, so that this is seen."""
    todo = draft.state.todo(submission.goal_id, submission.todo_id)
    if todo and commit and todo.status != "done":
        draft.update(todo, commit=commit)
        draft.say(f"Note that the work on {todo.todo_id} has landed", todo.goal_id)


def send_back(
    draft: Draft,
    submission: Submission,
    kind: str,
    reason: str,
    *,
    strike: bool = False,
    question: str | None = None,
    gate_id: str | None = None,
) -> Submission:
    """Return the work, for the todo's next turn to start from. A `question` holds that turn up."""
    goal = draft.goal(submission.goal_id)
    todo = draft.todo(submission.todo_id, goal.goal_id)
    submission = draft.update(submission, status="returned", reason=reason, red_base=None)
    strikes = submission.turn.get("strikes", 0) + int(strike)
    successor = None
    if strike and not question and not gate_id:
        successor = escalation.escalate(draft, goal, todo, submission.agent_id, strikes)
    if successor:
        turn: Turn = {**submission.turn, "escalated_to": successor}
        submission = draft.update(submission, keeps_claim=True, turn=turn)
    elif question:
        gate_id = turn_results.ask_about(draft, goal, todo, question, cause=reason)
    elif strike and strikes == STRIKES:
        gate_id = turn_results.ask_after_strikes(draft, goal, todo, kind, reason)
    if not (submission.keeps_claim or submission.commit) and todo.claimed_by == submission.agent_id:
        ownership.assign(draft, todo, None)  # no kept work ties it to this clone
    submission = record(draft, submission, kind, gate_id=gate_id, strikes=strikes)
    draft.say(f"Record {kind} on {todo.todo_id}: {todo.title}", goal.goal_id)
    return submission


def reserve_repair(draft: Draft, todo: Todo) -> None:
    """Keep idle peers from taking over the todo's returned work."""
    submission = draft.state.submissions(todo.goal_id).get(todo.todo_id)
    if submission:
        draft.update(submission, keeps_claim=True)


def drop(draft: Draft, submission: Submission, reason: str) -> Submission:
    submission = draft.update(submission, status="dropped", reason=reason)
    if not submission.turn_recorded:
        submission = record(draft, submission, "writeback_failed")
    draft.say(f"Drop the work on {submission.todo_id}: {reason}", submission.goal_id)
    return submission


def give_up(draft: Draft, submission: Submission, reason: str) -> Submission:
    """Drop work that cannot be had any more, and free its todo to be done again."""
    todo = draft.state.todo(submission.goal_id, submission.todo_id)
    if todo and not todo.closed and todo.claimed_by == submission.agent_id:
        ownership.assign(draft, todo, None)
    if submission.gate_id:
        gates.withdraw(draft, submission.goal_id, submission.gate_id)
    return drop(draft, submission, reason)


def clear_stale(draft: Draft, goal: Goal) -> None:
    """Close the submissions whose todo is closed, and those whose clone seems to be gone."""
    for submission in draft.state.submissions(goal.goal_id).values():
        ours = submission.clone == draft.actor.clone
        if submission.waiting and ours:
            continue  # this clone's queue sees to it
        status = draft.state.status_of(goal.goal_id, submission.todo_id)
        if status in ("done", "cancelled"):
            drop(draft, submission, f"{submission.todo_id} is already {status}.")
        elif submission.status == "published":
            continue  # it waits for a merge, and for no clone
        elif not ours and submission.expires_at < draft.lease_time:
            give_up(draft, submission, "It expired: the clone that holds the work has not landed it.")


def record(
    draft: Draft, submission: Submission, kind: str, gate_id: str | None = None, strikes: int = 0
) -> Submission:
    """Write a run for what has just become of the submission."""
    turn = submission.turn.copy()
    turn.pop("strikes", None)
    if submission.turn_recorded:  # only the first run shows the cost
        turn = Turn(turn_id=turn["turn_id"], host=turn["host"], cost_usd=0.0)
        if "flagged" in submission.turn:
            turn["flagged"] = submission.turn["flagged"]
        if "escalated_to" in submission.turn:
            turn["escalated_to"] = submission.turn["escalated_to"]
    if submission.commit and submission.status == "landed":
        turn["commit"] = submission.commit
    elif submission.commit and submission.status != "published":
        turn["kept"] = submission.commit
    if submission.reason:
        turn["reason"] = submission.reason
    if strikes:
        turn["strikes"] = strikes
    if gate_id:
        turn["gate_id"] = gate_id
    if gate_id and gate_id == submission.gate_id:
        turn["sign_off"] = True
    turn_results.record_run(
        draft,
        draft.goal(submission.goal_id),
        kind,
        turn,
        agent_id=submission.agent_id,
        todo_id=submission.todo_id,
        summary=submission.summary,
        next_action=submission.next_action,
    )
    return draft.update(submission, turn_recorded=True)
