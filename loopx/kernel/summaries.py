"""The short forms in which commands return records. Long text is clipped."""

from typing import NotRequired

from typing_extensions import TypedDict

from loopx.model.gate import Gate
from loopx.model.run import Run
from loopx.model.todo import Lease, Todo
from loopx.model.values import clip


class TodoSummary(TypedDict):
    todo_id: str
    goal_id: str
    title: str
    role: str
    status: str
    priority: str
    claimed_by: str | None
    action_kind: str | None
    depends_on: list[str]


class TodoResult(TypedDict):
    # The result of a command that changes one todo.
    todo: TodoSummary
    warnings: NotRequired[list[str]]


def todo_summary(todo: Todo) -> TodoSummary:
    return {
        "todo_id": todo.todo_id,
        "goal_id": todo.goal_id,
        "title": clip(todo.title, 300),
        "role": todo.role,
        "status": todo.status,
        "priority": todo.priority,
        "claimed_by": todo.claimed_by,
        "action_kind": todo.action_kind,
        "depends_on": list(todo.depends_on),
    }


class Why(TypedDict):
    # A `Hold`, as results give it.
    code: str
    reason: str
    ref: str | None


class GateSummary(TypedDict):
    gate_id: str
    goal_id: str
    name: str | None
    question: str
    status: str
    goal_wide: bool
    blocks: list[str]
    blocks_agents: list[str]
    decision_scopes: list[str]
    options: list[str]
    asked_by: str | None
    created_at: str | None
    decision: str | None
    reason: str | None
    answer: str | None


def gate_summary(gate: Gate) -> GateSummary:
    return {
        "gate_id": gate.gate_id,
        "goal_id": gate.goal_id,
        "name": gate.name,
        "question": clip(gate.question, 1000),
        "status": gate.status,
        "goal_wide": gate.goal_wide,
        "blocks": list(gate.blocks),
        "blocks_agents": list(gate.blocks_agents),
        "decision_scopes": list(gate.decision_scopes),
        "options": list(gate.options),
        "asked_by": gate.asked_by,
        "created_at": gate.created_at,
        "decision": gate.decision,
        "reason": _clip_if_set(gate.reason, 500),
        "answer": _clip_if_set(gate.answer, 500),
    }


class LeaseSummary(TypedDict):
    todo_id: str
    owner: str
    version: int
    expires_at: str
    status: str
    write_scopes: list[str]


def lease_summary(lease: Lease, now: str) -> LeaseSummary:
    if lease.released:
        status = "released"
    elif lease.live(now):
        status = "active"
    else:
        status = "expired"
    return {
        "todo_id": lease.todo_id,
        "owner": lease.owner,
        "version": lease.version,
        "expires_at": lease.expires_at,
        "status": status,
        "write_scopes": list(lease.write_scopes),
    }


class RunSummary(TypedDict):
    run_id: str
    goal_id: str
    created_at: str
    classification: str
    agent_id: str | None
    todo_id: str | None
    next_action: str | None
    summary: str


def run_summary(run: Run, max_length: int = 300) -> RunSummary:
    return {
        "run_id": run.run_id,
        "goal_id": run.goal_id,
        "created_at": run.created_at,
        "classification": run.classification,
        "agent_id": run.agent_id,
        "todo_id": run.todo_id,
        "next_action": _clip_if_set(run.next_action, max_length),
        "summary": clip(run.summary, max_length),
    }


def _clip_if_set(text: str | None, max_length: int) -> str | None:
    if text is None:
        return None
    return clip(text, max_length)
