"""The rows of the manager's inboxes, and their order. They are plain data, so that they can be cached."""

import re
from typing import NamedTuple

from typing_extensions import TypedDict

SOURCE_SCAN_LIMIT = 400
NOT_RECORDED = (
    "raw_logs",
    "raw_transcripts",
    "raw_connector_payloads",
    "credential_values",
    "absolute_paths",
    "private_source_bodies",
)
# Most pressing first.
SEVERITIES = ("high", "action", "warning")
READINESS = ("runnable", "deferred_ready", "blocked")
LANE_STATES = ("eligible", "blocked_health", "operator_gate", "focus_wait", "throttled")
# Whether each kind of action needs a person's approval.
AUTHORITY = {
    "ask_user": True,
    "rollback_or_history_rewrite": True,
    "pause_or_resume": True,
    "review": False,
    "read_more": False,
}


class Focus(NamedTuple):
    """What is asked of each goal, besides the agent in its scope."""

    project: str
    limit: int
    time_range: str = ""
    goal_ids: tuple[str, ...] = ()  # for what is asked of the whole project; with none, every goal

    def includes(self, goal_id: str) -> bool:
        return not self.goal_ids or goal_id in self.goal_ids

    def paste(self, command: str, goal_id: str | None = None) -> str:
        """A `loopx` command that works from any folder. A file's name could hold anything, hence the test."""
        if goal_id and "--goal-id" not in command:
            command += f" --goal-id {goal_id}"
        words = command[6:] if re.fullmatch(r"loopx [\w ./=-]+", command) else "check"
        return f"loopx --project @{self.project} {words}"


class Row(TypedDict):
    project: str
    goal_id: str | None


class LaneRow(Row):
    agent_id: str | None
    status: str
    top_todo_id: str | None
    last_event_id: str | None
    next_safe_action: str


class TodoRow(Row):
    todo_id: str
    role: str
    status: str
    priority: str
    title: str
    claimed_by: str | None
    action_kind: str | None
    readiness: str
    work_kind: str
    next_safe_action: str


class GateRow(Row):
    gate_id: str
    owner: str
    waiting_on: str
    blocks: list[str]  # todo ids, or else the goal's id
    blocked_todo_count: int
    blocks_agents: list[str]
    goal_wide: bool
    question: str
    options: list[str]
    created_at: str | None
    next_safe_action: str
    command: str


class ProgressRow(Row):
    event_id: str
    kind: str  # todo_done, or a run's classification
    at: str
    agent_id: str | None
    summary: str


class Finding(Row):
    """A risk, before it is given its occurrence id."""

    source: str
    index: int
    category: str
    kind: str
    scope: str
    severity: str
    summary: str
    next_safe_action: str
    command: str | None
    details: dict[str, str]


class Candidate(Row):
    packet_id: str
    goal_ids: list[str]
    trigger: str
    undoes: str
    todo_ids: list[str]
    summary: str
    evidence_refs: list[str]
    next_safe_action: str
    command: str
    requires_user_approval: bool


class Action(TypedDict):
    action_id: str
    kind: str
    project: str | None
    goal_id: str | None
    owner: str
    requires_user_approval: bool
    requires_executor_separation: bool
    target_agent_id: str | None
    preview: str
    command: str


class SourceWarning(TypedDict):
    kind: str
    project: str | None
    goal_id: str | None
    message: str


class Brief(TypedDict):
    """One goal's part of every inbox, or a project's own. The lists are cut; the counts are whole."""

    counts: dict[str, float]
    lanes: list[LaneRow]
    todos: list[TodoRow]
    gates: list[GateRow]
    progress: list[ProgressRow]
    findings: list[Finding]
    candidates: list[Candidate]
    actions: list[Action]
    warnings: list[SourceWarning]


def empty() -> Brief:
    return Brief(
        counts={},
        lanes=[],
        todos=[],
        gates=[],
        progress=[],
        findings=[],
        candidates=[],
        actions=[],
        warnings=[],
    )


def action(kind: str, about: str, preview: str, command: str, where: Row | None = None) -> Action:
    return {
        "action_id": ":".join(
            filter(None, (kind, where and where["project"], where and where["goal_id"], about))
        ),
        "kind": kind,
        "project": where["project"] if where else None,
        "goal_id": where["goal_id"] if where else None,
        "owner": "user" if AUTHORITY[kind] else "agent",
        "requires_user_approval": AUTHORITY[kind],
        "requires_executor_separation": False,
        "target_agent_id": None,
        "preview": preview,
        "command": command,
    }


def warning(kind: str, message: str, project: str | None = None, goal_id: str | None = None) -> SourceWarning:
    return {"kind": kind, "project": project, "goal_id": goal_id, "message": message}


def boundary_facts() -> dict[str, bool]:
    return {f"{what}_recorded": False for what in NOT_RECORDED}


def rank(order: tuple[str, ...], word: str) -> int:
    return order.index(word) if word in order else len(order)


def lane_order(row: LaneRow) -> tuple[int, bool]:
    return rank(LANE_STATES, row["status"]), row["top_todo_id"] is None


def todo_order(row: TodoRow) -> tuple[int, str]:
    return rank(READINESS, row["readiness"]), row["priority"]
