"""The shapes of the inboxes' responses."""

from typing import Any, NotRequired

from typing_extensions import TypedDict

from loopx.attention.inbox_rows import (
    Action,
    Candidate,
    GateRow,
    LaneRow,
    ProgressRow,
    Row,
    SourceWarning,
    TodoRow,
)
from loopx.sharing.remote import Sharing


class ProjectRow(TypedDict):
    project: str
    revision: str | None  # None if it could not be read
    goal_count: int
    sharing: Sharing | None


class Risk(Row):
    category: str
    kind: str
    scope: str
    severity: str
    summary: str
    occurrence_id: str
    occurrence_count: int
    evidence_refs: list[str]
    next_safe_action: str
    command: str | None
    requires_user_approval: bool
    reason: NotRequired[str]
    latest_run_generated_at: NotRequired[str]
    active_state_updated_at: NotRequired[str]
    run_id: NotRequired[str]


class Omission(TypedDict):
    kind: str
    reason: str


class Spend(TypedDict):
    cost_usd: float
    estimated_usd: float  # the part of `cost_usd` that no host reported
    reserved_usd: float
    slots: int
    tokens: int


class Common(TypedDict):
    summary: dict[str, Any]
    truncated: bool
    projects: list[ProjectRow]
    actions: list[Action]
    source_warnings: list[SourceWarning]
    source_warnings_truncated: bool
    boundary: dict[str, bool]


class Gates(Common):
    matched_count: int
    gates: list[GateRow]
    omissions: list[str]


class Todos(Common):
    matched_count: int
    todos: list[TodoRow]
    groups: dict[str, list[TodoRow]]
    omissions: list[str]


class Risks(Common):
    matched_count: int
    risks: list[Risk]
    groups: dict[str, list[Risk] | list[Candidate]]
    omissions: list[Omission]


class Summary(Common):
    recent_progress: list[ProgressRow]
    lanes: list[LaneRow]
    gates: list[GateRow]
    todos: list[TodoRow]
    risks: list[Risk]
    spend: Spend
    omissions: list[str]
