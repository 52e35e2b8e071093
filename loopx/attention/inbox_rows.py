"""The rows of the manager's inboxes, and their order. They are plain data, so that they can be cached."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from typing_extensions import TypedDict

SOURCE_SCAN_LIMIT = 400  # how many rows of each source of risks are inspected
LANE_COUNT_PREFIX = "lanes:"  # followed by a lane's state, in a brief's counts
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
# The kinds of action, most pressing first, and whether each needs a person's approval.
NEEDS_APPROVAL = {
    "ask_user": True,
    "rollback_or_history_rewrite": True,
    "pause_or_resume": True,
    "merge_or_publish": True,
    "promote_todo": True,
    "review": False,
    "read_more": False,
}


class Focus(NamedTuple):
    """What a brief is built for, besides the agent in its context. It is part of the brief's cache key."""

    project: str
    limit: int
    time_range: str = ""
    goal_ids: tuple[str, ...] = ()  # narrows a brief of the whole project; empty means every goal
    clone_number: int | None = None  # set for a clone that `@project` alone would not reach

    def includes(self, goal_id: str) -> bool:
        return not self.goal_ids or goal_id in self.goal_ids

    def portable(self, command: str, goal_id: str | None = None) -> str:
        """Rewrite a `loopx` command so that it can be pasted in any folder."""
        if goal_id and "--goal-id" not in command:
            command += f" --goal-id {goal_id}"
        # A command can hold a file's name, and so anything at all. Only plain words are offered for pasting.
        if not re.fullmatch(r"loopx [\w ./=-]+", command):
            command = "loopx check"
        address = f"@{self.project}"
        if self.clone_number:
            address += f"/{self.clone_number}"
        return f"loopx --project {address} {command.removeprefix('loopx ')}"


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


class DecisionRow(Row):
    """A need for a person, other than a gate or a repair."""

    need_id: str
    kind: str
    about: str
    why: str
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
    """A planned rollback."""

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
    decisions: list[DecisionRow]
    reviews: list[Action]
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
        decisions=[],
        reviews=[],
        warnings=[],
    )


def add_findings(brief: Brief, findings: Iterable[Finding]) -> None:
    """Count every finding under its source, and keep as many as will be inspected."""
    counts = brief["counts"]
    for finding in findings:
        source = finding["source"]
        counts[source] = counts.get(source, 0) + 1
        if counts[source] <= SOURCE_SCAN_LIMIT:
            brief["findings"].append(finding)


def todo_counts(todos: Sequence[TodoRow]) -> dict[str, int]:
    """Count todos by readiness, and those that are reviews."""
    reviews = sum(todo["work_kind"] == "review" for todo in todos)
    return {**Counter(todo["readiness"] for todo in todos), "review": reviews}


def action(kind: str, about: str, preview: str, command: str, where: Row | None = None) -> Action:
    """Build a next step. Its kind decides who owns it."""
    project = None
    goal_id = None
    if where:
        project = where["project"]
        goal_id = where["goal_id"]
    owner = "agent"
    if NEEDS_APPROVAL[kind]:
        owner = "user"
    return {
        "action_id": ":".join(filter(None, (kind, project, goal_id, about))),
        "kind": kind,
        "project": project,
        "goal_id": goal_id,
        "owner": owner,
        "requires_user_approval": NEEDS_APPROVAL[kind],
        "requires_executor_separation": False,
        "target_agent_id": None,
        "preview": preview,
        "command": command,
    }


def warning(kind: str, message: str, project: str | None = None, goal_id: str | None = None) -> SourceWarning:
    return {"kind": kind, "project": project, "goal_id": goal_id, "message": message}


def boundary_facts() -> dict[str, bool]:
    """The manager protocol's statement of what a response never holds."""
    return {f"{what}_recorded": False for what in NOT_RECORDED}


def rank(order: Sequence[str], word: str) -> int:
    """Return a word's place in `order`. An unknown word comes last."""
    if word in order:
        return order.index(word)
    return len(order)


def lane_order(row: LaneRow) -> tuple[int, bool]:
    return rank(LANE_STATES, row["status"]), row["top_todo_id"] is None


def todo_order(row: TodoRow) -> tuple[int, str]:
    return rank(READINESS, row["readiness"]), row["priority"]
