"""Asking a person, and what their answer does."""

from dataclasses import replace
from functools import partial
from typing import Any, NotRequired

from typing_extensions import TypedDict

from loopx.errors import ConflictError, Refused, UsageError
from loopx.kernel import ownership, runs
from loopx.kernel.context import require_registered
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import argument, option, request, writes
from loopx.kernel.summaries import GateSummary, RunSummary, gate_summary, run_summary
from loopx.model.gate import READ_ONLY_MAP_GATE, Decision, Gate
from loopx.model.goal import Goal
from loopx.model.run import ResumeContract
from loopx.model.todo import CLOSED, Ruling, Todo
from loopx.model.values import Line, Lines, Name, Names, Ref, Text, clip, listing

PAST = {"approve": "approved", "reject": "rejected", "defer": "deferred"}
RESULTING_ACTION = {
    "approve": "Read the current state again, then go on with the released work. Nothing is rewound.",
    "reject": "Leave the gated work blocked. Take other work, or plan another way.",
    "defer": "The gate stays open. Leave the gated work alone.",
}


class GateResult(TypedDict):
    gate: GateSummary


class Decided(GateResult):
    run: RunSummary | None
    operator_gate_resume_contract: ResumeContract | None
    warnings: NotRequired[list[str]]


@request
class Ask:
    question: Text = argument("What the person must decide.")
    blocks: Names = option("A todo that waits for the answer.", default=())
    blocks_agents: Names = option("An agent that waits for it.", default=(), flag="--blocks-agent")
    decision_scopes: Lines = option("Todos with this scope wait for it.", default=(), flag="--decision-scope")
    options: Lines = option("A choice to offer.", default=(), flag="--option")


@writes("gate open", proposable=True)
def ask(draft: Draft, request: Ask) -> GateResult:
    """Ask a person. With no scope given, the gate holds the whole goal."""
    return open_gate(draft, request, draft.new_id("gate"))


def open_gate(draft: Draft, request: Ask, gate_id: str) -> GateResult:
    if not request.question.strip():
        raise Refused("invalid_value", "The question is empty.", "Say what must be decided.")
    goal = draft.goal(draft.todo(request.blocks[0]).goal_id if request.blocks else None)
    held = [draft.todo(ref, goal.goal_id) for ref in request.blocks]
    for todo in held:
        ownership.require_not_closed(todo)
    require_registered(goal, *request.blocks_agents)
    gate = _add(
        draft,
        goal,
        gate_id,
        question=request.question,
        blocks=tuple(dict.fromkeys(todo.todo_id for todo in held)),
        blocks_agents=request.blocks_agents,
        decision_scopes=request.decision_scopes,
        options=request.options,
    )
    draft.say(f"Open {gate.gate_id}: {gate.question}", goal.goal_id)
    return {"gate": gate_summary(gate)}


def _add(draft: Draft, goal: Goal, gate_id: str, **values: Any) -> Gate:
    values.update(asked_by=draft.actor.name, asked_at_revision=draft.state.revision, created_at=draft.tick())
    return draft.add(Gate(goal_id=goal.goal_id, gate_id=gate_id, **values))


@request
class GateRef:
    gate_id: Ref = argument("The gate, or a prefix of its id.", label="ID")


@request
class Answer(GateRef):
    reason: Text | None = option("Why.", default=None)
    answer: Text | None = option("The answer, which reaches the agent's next turn.", default=None)


@writes("gate approve", one_winner=True, proposable=True)
def approve(draft: Draft, request: Answer) -> Decided:
    """Say yes, and release the work. A gate with options needs --answer: one of them, or your own words."""
    return decide(draft, draft.gate(request.gate_id), "approve", request.reason, request.answer)


@writes("gate reject", one_winner=True, proposable=True)
def reject(draft: Draft, request: Answer) -> Decided:
    """Say no. The work stays blocked, with your reason."""
    return decide(draft, draft.gate(request.gate_id), "reject", request.reason, request.answer)


@writes("gate defer", one_winner=True, proposable=True)
def defer(draft: Draft, request: Answer) -> Decided:
    """Say not yet. The gate stays open."""
    return decide(draft, draft.gate(request.gate_id), "defer", request.reason, request.answer)


@writes("gate reopen", one_winner=True, proposable=True)
def reopen(draft: Draft, request: GateRef) -> GateResult:
    """Take back a decision, so that the gate can be decided anew."""
    gate = draft.gate(request.gate_id)
    draft.require_operator("reopen a gate")
    if gate.status != "open":
        undecided = dict.fromkeys(("decision", "reason", "answer", "decided_by", "decided_at"))
        gate = draft.update(gate, status="open", reopened_at=draft.time, **undecided)
        draft.say(f"Reopen {gate.gate_id}: {gate.question}", gate.goal_id)
    return {"gate": gate_summary(gate)}


@request
class OperatorGate:
    decision: Decision = option("The decision.")
    reason_summary: Text = option("Why.")
    gate: Name = option("A gate's id, or a name for a standing permission.", default=READ_ONLY_MAP_GATE)
    answer: Text | None = option("The answer, which a gate with options needs.", default=None)
    operator_question: Text | None = option("The question, for a named gate.", default=None)
    agent_command: Line | None = option("What the agent may run now. It is shown, never run.", default=None)
    follow_up: Text | None = option("What should happen next.", default=None)


@writes("operator-gate", one_winner=True, proposable=True)
def operator_gate(draft: Draft, request: OperatorGate) -> Decided:
    """Decide a gate by its id, or record a decision under a name."""
    command = request.agent_command
    warnings = []
    if command and request.decision != "approve":
        warnings.append("--agent-command was not kept, since only an approval lets the agent run it.")
    if request.gate.startswith("gate-"):
        gate = draft.gate(request.gate)
        if request.operator_question not in (None, gate.question):
            warnings.append(f"--operator-question was not kept, since {gate.gate_id} has its own question.")
    else:
        goal, question = draft.goal(), request.operator_question
        if request.gate == READ_ONLY_MAP_GATE:
            question = question or "May an agent make a read-only map of this project?"
            command = command or f"loopx read-only-map --goal-id {goal.goal_id} --dry-run"
        gate = draft.state.gate(goal.goal_id, request.gate) or _add(
            draft, goal, request.gate, name=request.gate, question=question or f"Allow {request.gate}?"
        )
        gate = draft.update(gate, question=request.operator_question or gate.question)
    extra = {
        "agent_command": command if request.decision == "approve" else None,
        "follow_up": request.follow_up,
    }
    decided = decide(draft, gate, request.decision, request.reason_summary, request.answer, **extra)
    if decided["run"] is None and (request.follow_up or request.agent_command):
        warnings.append("--follow-up and --agent-command were not kept, since this wrote no run.")
    if warnings:
        decided["warnings"] = [*decided.get("warnings", ()), *warnings]
    return decided


def decide(
    draft: Draft, stored: Gate, decision: str, reason: str | None, answer: str | None, **extra: Any
) -> Decided:
    """Record the decision on the gate, on the todos that it names, and as a run."""
    draft.require_operator("decide a gate")
    goal = draft.goal(stored.goal_id)
    facts = Eligibility(draft, goal)
    asked = next((gate for gate in facts.gates if gate.gate_id == stored.gate_id), stored)
    if asked.status != "open" and not stored.name:
        if asked.status == PAST[decision] and answer in (None, asked.answer):
            same: Decided = {"gate": gate_summary(asked), "run": None, "operator_gate_resume_contract": None}
            if reason not in (None, asked.reason):
                same["warnings"] = [f"It was already {asked.status}, so this reason was not kept."]
            return same
        raise ConflictError(
            "gate_decided",
            f"{asked.gate_id} was already {asked.status} by {asked.decided_by}.",
            f"To decide it anew: loopx gate reopen {asked.gate_id}",
        )
    if decision == "approve" and asked.options and not (answer and answer.strip()):
        choices = listing([f'"{clip(each)}"' for each in asked.options])
        raise UsageError(
            "answer_required",
            f"{asked.gate_id} asks for a choice: {choices}.",
            "Add --answer with one of them, or with your own words.",
        )
    gate = draft.update(
        stored,
        status="open" if decision == "defer" else PAST[decision],
        decision=decision,
        reason=reason,
        answer=answer,
        decided_by=f"review (proposed by {draft.actor.name})" if draft.proposing else draft.actor.name,
        decided_at=draft.time,
        blocks=asked.blocks,
        blocks_agents=asked.blocks_agents,
        decision_scopes=asked.decision_scopes,
    )
    if decision != "defer":
        closed = (ref for ref in asked.blocks if draft.state.status_of(goal.goal_id, ref) in CLOSED)
        for todo in (*facts.held_by(asked), *map(partial(draft.todo, goal_id=goal.goal_id), closed)):
            _rule(draft, gate, todo)
    draft.say(f"{decision.capitalize()} {gate.gate_id}: {gate.question}", goal.goal_id)
    if draft.proposing:  # the run is written when the proposal is accepted
        return {"gate": gate_summary(gate), "run": None, "operator_gate_resume_contract": None}
    return announce(draft, gate, **extra)


def announce(draft: Draft, gate: Gate, **extra: Any) -> Decided:
    """Append the run that tells agents of a decision."""
    goal, decision = draft.goal(gate.goal_id), str(gate.decision)
    contract: Any = {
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
        **extra,
    }
    run = runs.append(
        draft,
        goal,
        f"operator_gate_{PAST[decision]}",
        resume_contract=contract,
        next_action=extra.get("follow_up") or extra.get("agent_command"),
        summary=gate.reason or "",
    )
    return {
        "gate": gate_summary(gate),
        "run": run_summary(run),
        "operator_gate_resume_contract": run.resume_contract,
    }


def _rule(draft: Draft, gate: Gate, todo: Todo) -> None:
    """Stamp the todo with the decision and with the wording that it was given for."""
    others = tuple(ruling for ruling in todo.rulings if ruling["gate_id"] != gate.gate_id)
    ruling = Ruling(gate_id=gate.gate_id, decision="approved", wording=todo.wording)
    if gate.answer:
        ruling["answer"] = gate.answer
    if gate.status == "rejected":
        ruling["decision"] = "rejected"
        if lease := ownership.lease_on(draft, todo):
            ownership.end_lease(draft, lease)
        after = replace(
            todo, status="blocked", reason=f"Gate {gate.gate_id} was rejected: {gate.reason or gate.question}"
        )
    elif {each["gate_id"] for each in todo.rulings if each["decision"] == "rejected"} == {gate.gate_id}:
        after = replace(todo, status="open", reason=None)
    else:
        after = todo
    if todo.closed:  # it stays so, and the ruling waits for a reopening
        after = todo
    draft.update(todo, status=after.status, reason=after.reason, rulings=(*others, ruling))
