"""Opening a gate, which asks a person a question, and applying the decision to the work that waits."""

from typing import Any, NamedTuple

from loopx.errors import ConflictError, Refused, UsageError
from loopx.kernel import ownership, runs
from loopx.kernel.context import require_registered
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.lists import unique
from loopx.model.gate import READ_ONLY_MAP_GATE, Gate
from loopx.model.goal import Goal
from loopx.model.run import Run
from loopx.model.todo import CLOSED, Ruling, Todo
from loopx.model.values import clip, listing

PAST = {"approve": "approved", "reject": "rejected", "defer": "deferred"}
RESULTING_ACTION = {
    "approve": "Read the current state again, then go on with the released work. Nothing is rewound.",
    "reject": "Leave the gated work blocked. Take other work, or plan another way.",
    "defer": "The gate stays open. Leave the gated work alone.",
}


class DecisionOutcome(NamedTuple):
    gate: Gate
    run: Run | None = None  # a proposal and a repeat write none
    repeated: bool = False  # the gate already had this decision, so nothing changed


def open_gate(
    draft: Draft,
    question: str,
    *,
    blocks: tuple[str, ...] = (),
    blocks_agents: tuple[str, ...] = (),
    decision_scopes: tuple[str, ...] = (),
    options: tuple[str, ...] = (),
    gate_id: str | None = None,
    cause: str | None = None,
    goal_id: str | None = None,
) -> Gate:
    """Add a gate on some todos, agents or decision scopes. With none of them, it holds the whole goal."""
    if not question.strip():
        raise Refused("invalid_value", "The question is empty.", "Say what must be decided.")
    if blocks:
        goal_id = draft.todo(blocks[0], goal_id).goal_id
    goal = draft.goal(goal_id)
    held_todos = [draft.todo(ref, goal.goal_id) for ref in blocks]
    for todo in held_todos:
        ownership.require_not_closed(todo)
    require_registered(goal, *blocks_agents)
    gate = _add(
        draft,
        goal,
        gate_id or draft.new_id("gate"),
        question=question,
        blocks=unique(todo.todo_id for todo in held_todos),
        blocks_agents=blocks_agents,
        decision_scopes=decision_scopes,
        options=options,
        cause=cause,
    )
    draft.say(f"Open {gate.gate_id}: {gate.question}", goal.goal_id)
    return gate


def named_gate(draft: Draft, goal: Goal, name: str, question: str | None = None) -> Gate:
    """Return the gate of a standing permission, adding it on first use. A `question` replaces its own."""
    gate = draft.state.gate(goal.goal_id, name)
    if gate:
        return draft.update(gate, question=question or gate.question)
    default_question = f"Allow {name}?"
    if name == READ_ONLY_MAP_GATE:
        default_question = "May an agent make a read-only map of this project?"
    return _add(draft, goal, name, name=name, question=question or default_question)


def _add(draft: Draft, goal: Goal, gate_id: str, **values: Any) -> Gate:
    gate = Gate(
        goal_id=goal.goal_id,
        gate_id=gate_id,
        asked_by=draft.actor.name,
        asked_at_revision=draft.state.revision,
        created_at=draft.tick(),
        **values,
    )
    return draft.add(gate)


def withdraw(draft: Draft, goal_id: str, gate_id: str) -> None:
    """Take back a question that LoopX itself asked, and that no longer needs an answer."""
    gate = draft.state.gate(goal_id, gate_id)
    if gate and gate.status == "open":
        draft.update(gate, status="withdrawn", decided_at=draft.time)
        draft.say(f"Withdraw {gate_id}: {gate.question}", goal_id)


def withdraw_about(draft: Draft, todo: Todo) -> None:
    """Take back the open questions that hold only this todo, which is about to close."""
    for gate in draft.state.gates(todo.goal_id):
        if gate.blocks == (todo.todo_id,) and not (gate.blocks_agents or gate.decision_scopes or gate.name):
            withdraw(draft, todo.goal_id, gate.gate_id)


def reopen(draft: Draft, gate: Gate) -> Gate:
    """Take back a gate's decision, if it has one."""
    draft.require_operator("reopen a gate")
    if gate.status == "open":
        return gate
    draft.say(f"Reopen {gate.gate_id}: {gate.question}", gate.goal_id)
    return draft.update(gate, status="open", reopened_at=draft.time, **dict.fromkeys(Gate.status_fields()))


def decide(
    draft: Draft,
    stored: Gate,
    decision: str,
    reason: str | None = None,
    answer: str | None = None,
    *,
    agent_command: str | None = None,
    follow_up: str | None = None,
) -> DecisionOutcome:
    """Approve, reject or defer a gate. The decision is recorded on it, on its todos and as a run."""
    draft.require_operator("decide a gate")
    eligibility = Eligibility(draft, draft.goal(stored.goal_id))
    # The gate in force differs from the stored one if its todos were superseded or reworded since.
    in_force = next((gate for gate in eligibility.gates if gate.gate_id == stored.gate_id), stored)
    if in_force.status != "open" and not stored.name:
        _require_same_decision(in_force, decision, answer)
        return DecisionOutcome(in_force, repeated=True)
    if decision == "approve":
        _require_answer(in_force, answer)

    status = PAST[decision]
    if decision == "defer":
        status = "open"
    decided_by = draft.actor.name
    if draft.proposing:
        decided_by = f"review (proposed by {draft.actor.name})"
    gate = draft.update(
        stored,
        status=status,
        decision=decision,
        reason=reason,
        answer=answer,
        decided_by=decided_by,
        decided_at=draft.time,
        blocks=in_force.blocks,
        blocks_agents=in_force.blocks_agents,
        decision_scopes=in_force.decision_scopes,
        agent_command=agent_command,
        follow_up=follow_up,
    )
    if decision != "defer":
        for todo in [*eligibility.held_by(in_force), *_closed_todos_of(draft, in_force)]:
            _apply_ruling(draft, gate, todo)
    draft.say(f"{decision.capitalize()} {gate.gate_id}: {gate.question}", gate.goal_id)
    if draft.proposing:
        return DecisionOutcome(gate)
    return DecisionOutcome(gate, announce(draft, gate))


def _require_same_decision(gate: Gate, decision: str, answer: str | None) -> None:
    if gate.status != PAST[decision] or answer not in (None, gate.answer):
        raise ConflictError(
            "gate_decided",
            f"{gate.gate_id} was already {gate.status} by {gate.decided_by}.",
            f"To decide it anew: loopx gate reopen {gate.gate_id}",
        )


def _require_answer(gate: Gate, answer: str | None) -> None:
    if gate.options and not (answer or "").strip():
        choices = listing([f'"{clip(choice)}"' for choice in gate.options])
        raise UsageError(
            "answer_required",
            f"{gate.gate_id} asks for a choice: {choices}.",
            "Add --answer with one of them, or with your own words.",
        )


def _closed_todos_of(draft: Draft, gate: Gate) -> list[Todo]:
    return [
        draft.todo(todo_id, gate.goal_id)
        for todo_id in gate.blocks
        if draft.state.status_of(gate.goal_id, todo_id) in CLOSED
    ]


def _apply_ruling(draft: Draft, gate: Gate, todo: Todo) -> None:
    """Record the gate's decision on a todo, with the wording that it was given for.

    A rejection blocks the todo, and approving its only rejected gate opens it again. A closed todo keeps
    its status, and the ruling matters if it is reopened.
    """
    ruling = Ruling(gate_id=gate.gate_id, decision="approved", wording=todo.wording)
    if gate.answer:
        ruling["answer"] = gate.answer
    rejected_by = {earlier["gate_id"] for earlier in todo.rulings if earlier["decision"] == "rejected"}

    values: dict[str, Any] = {}
    if gate.status == "rejected":
        ruling["decision"] = "rejected"
        ownership.end_lease_on(draft, todo)
        if not todo.closed:
            reason = f"Gate {gate.gate_id} was rejected: {gate.reason or gate.question}"
            values = {"status": "blocked", "reason": reason}
    elif rejected_by == {gate.gate_id} and not todo.closed:
        values = {"status": "open", "reason": None}
    other_rulings = [earlier for earlier in todo.rulings if earlier["gate_id"] != gate.gate_id]
    draft.update(todo, rulings=(*other_rulings, ruling), **values)


def announce(draft: Draft, gate: Gate) -> Run:
    """Append the run that tells agents of a gate's decision."""
    goal = draft.goal(gate.goal_id)
    decision = str(gate.decision)
    contract = {
        "schema_version": "operator_gate_resume_contract_v0",
        "gate_id": gate.gate_id,
        "gate": gate.name,
        "question": gate.question,
        "decision": decision,
        "reason_summary": gate.reason,
        "answer": gate.answer,
        "blocks": gate.blocks or None,
        "blocks_agents": gate.blocks_agents or None,
        "asked_at_revision": gate.asked_at_revision,
        "latest_revision": draft.state.revision,
        "resulting_action": RESULTING_ACTION[decision],
        "validation": f"loopx quota should-run --goal-id {goal.goal_id}, then the todo's validators",
        "agent_command": gate.agent_command,
        "follow_up": gate.follow_up,
    }
    return runs.append(
        draft,
        goal,
        f"operator_gate_{PAST[decision]}",
        resume_contract=contract,
        next_action=gate.follow_up or gate.agent_command,
        summary=gate.reason or "",
    )
