"""The short forms in which operations return records."""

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
        "reason": gate.reason and clip(gate.reason, 500),
        "answer": gate.answer and clip(gate.answer, 500),
    }


class LeaseSummary(TypedDict):
    todo_id: str
    owner: str
    version: int
    expires_at: str
    status: str
    write_scopes: list[str]


def lease_summary(lease: Lease, time: str) -> LeaseSummary:
    return {
        "todo_id": lease.todo_id,
        "owner": lease.owner,
        "version": lease.version,
        "expires_at": lease.expires_at,
        "status": "released" if lease.released else "active" if lease.live(time) else "expired",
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


def run_summary(run: Run, most: int = 300) -> RunSummary:
    return {
        "run_id": run.run_id,
        "goal_id": run.goal_id,
        "created_at": run.created_at,
        "classification": run.classification,
        "agent_id": run.agent_id,
        "todo_id": run.todo_id,
        "next_action": run.next_action and clip(run.next_action, most),
        "summary": clip(run.summary, most),
    }
