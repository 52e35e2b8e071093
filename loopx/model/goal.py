"""A goal: its registry entry and its limits."""

from typing import Annotated, Literal, NotRequired

from typing_extensions import TypedDict

from loopx.model.record import Record, record
from loopx.model.values import (
    MANY,
    WORD,
    Amount,
    Command,
    Commands,
    Count,
    Duration,
    Globs,
    Line,
    Lines,
    Name,
    Names,
    Switch,
    Text,
    Time,
)

GoalStatus = Annotated[Literal["active", "paused", "completed", "archived"], WORD]
Orchestration = Annotated[Literal["default", "multi_subagent"], WORD]
ExploreProfile = Annotated[Literal["generic", "adaptive-resilient", "moe-router"], WORD]
Boundary = Annotated[Literal["public", "private_redacted", "local_private"], WORD]
Freshness = Annotated[Literal["current", "stale", "unknown"], WORD]


class AuthoritySource(TypedDict):
    """Material that defines the goal. Where two disagree, the lower `rank` wins."""

    source_id: Line
    rank: NotRequired[Count]
    source_kind: NotRequired[Line]
    role: NotRequired[Line]
    topic: NotRequired[Line]
    ref: NotRequired[Line]
    ref_sha256: NotRequired[Line]
    boundary: NotRequired[Boundary]
    revision: NotRequired[Line]
    mirror: NotRequired[Line]
    freshness: NotRequired[Freshness]
    conflict_rule: NotRequired[Line]


class KindValidator(TypedDict):
    action_kind: Line
    command: Command


@record
class Goal(Record):
    """`goal.yaml`. The fields are flat, so that two clones' edits merge one field at a time."""

    ALWAYS = ("status", "agents", "quota_slots", "quota_window", "quota_compute")
    COMMANDS = ("validators", "kind_validators", "next_probe")
    GUARDS = ("guards", "write_scopes", "validators", "kind_validators", "quota_slots", "quota_usd")

    goal_id: Name
    objective: Text
    status: GoalStatus = "active"
    reason: Text | None = None
    agents: Names = ()
    guards: Lines = ()
    write_scopes: Globs = ()
    validators: Commands = ()
    kind_validators: Annotated[tuple[KindValidator, ...], MANY] = ()
    authority: Annotated[tuple[AuthoritySource, ...], MANY] = ()
    adapter_kind: Line = "generic"
    adapter_status: Line = "connected"
    next_probe: Command | None = None
    quota_slots: Count = 1440
    quota_window: Duration = "24h"
    quota_compute: Amount = 1.0
    quota_usd: Amount | None = None
    claim_stale_after: Duration = "6h"
    orchestration: Orchestration = "default"
    spawn_allowed: Switch = False
    max_children: Count = 3
    model: Line | None = None
    allowed_domains: Lines = ()
    coordinator: Name | None = None
    explore_harness: Switch = False
    explore_profile: ExploreProfile = "generic"
    capabilities: Names = ()
    capability_settings: dict[Line, Text] | None = None  # by `capability.setting`
    created_at: Time | None = None
    updated_at: Time | None = None

    def home(self) -> str:
        return f"goals/{self.goal_id}/goal.yaml"

    def commands(self) -> tuple[str, ...]:
        probe = (self.next_probe,) if self.next_probe else ()
        return (*self.validators, *(each["command"] for each in self.kind_validators), *probe)

    @property
    def delegates(self) -> bool:
        """Whether agents may have children. A preferred model turns nothing on."""
        return self.orchestration == "multi_subagent" and self.spawn_allowed is True and self.max_children > 0

    @property
    def gives_context(self) -> bool:
        """When false, the agent context is null and nothing need be loaded to say so."""
        return self.delegates or bool(self.capabilities)

    @property
    def allowed_slots(self) -> int:
        return int(round(self.quota_slots * self.quota_compute, 6))
