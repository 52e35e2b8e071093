"""What the end of any turn writes: a run, a spend, and perhaps a question."""

from collections.abc import Sequence

from loopx.kernel import gates, ledger, runs, spending
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.model.goal import Goal
from loopx.model.run import Run, Turn, in_plain_words
from loopx.model.todo import Todo
from loopx.model.values import clip

VALIDATED = ("validated_progress", "validated_completion")
# After this many failed or stalled turns in a row on one todo, a person is asked.
STRIKES = 3


def record_run(
    draft: Draft,
    goal: Goal,
    kind: str,
    turn: Turn,
    *,
    agent_id: str,
    todo_id: str | None,
    summary: str | None,
    next_action: str | None,
) -> Run:
    """Append a turn's run. Spend its slot if it was validated. Its money was spent when its host ended."""
    slots = int(kind in VALIDATED)
    if slots and ledger.free_slots(ledger.usage(draft.state, goal, draft.now)) < 1:
        turn = {
            **turn,
            "reason": f"The turn ended in {kind}, which stands, but the quota has no slot left for it.",
        }
        slots = 0
        kind = "quota_spend_failed"
    outcome = None
    if slots and not turn.get("strikes"):
        outcome = "outcome_progress"
    run = runs.append(
        draft,
        goal,
        kind,
        turn=turn,
        delivery_outcome=outcome,
        todo_id=todo_id,
        summary=summary or "",
        next_action=next_action,
    )
    run = draft.update(run, agent_id=agent_id)  # another agent may be clearing up after this one
    if slots:
        spending.record(draft, goal, agent_id=agent_id, todo_id=todo_id, run_id=run.run_id, slots=slots)
    return run


def ask_about(
    draft: Draft, goal: Goal, todo: Todo, question: str, options: Sequence[str] = (), cause: str | None = None
) -> str:
    """Open a gate on a todo, unless its host or a person has opened one. Returns the gate's id."""
    hold = Eligibility(draft, goal).gate_hold(todo, todo.claimed_by)
    if hold and hold.ref:
        return hold.ref
    return gates.open_gate(
        draft, question, blocks=(todo.todo_id,), options=tuple(options), cause=cause
    ).gate_id


def ask_after_strikes(draft: Draft, goal: Goal, todo: Todo, kind: str, reason: str) -> str:
    question = (
        f'"{clip(todo.title)}" failed or stalled {STRIKES} turns in a row. Approve to try again, '
        f"with advice in --answer, or reject to leave it. The last turn: {in_plain_words(kind)}. {reason}"
    )
    return ask_about(draft, goal, todo, question, cause=reason or kind)
