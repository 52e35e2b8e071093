"""A goal: its objective, its agents and its limits."""

from typing import Annotated, Literal, NotRequired

from typing_extensions import TypedDict

from loopx.model import layout
from loopx.model.agent import AgentSettings, needing_trust
from loopx.model.policy import field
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
PlanStatus = Annotated[Literal["waiting", "rejected"], WORD]
ExploreProfile = Annotated[Literal["generic", "adaptive-resilient", "moe-router"], WORD]
Boundary = Annotated[Literal["public", "private_redacted", "local_private"], WORD]
MergePolicy = Annotated[Literal["manual", "auto"], WORD]
Freshness = Annotated[Literal["current", "stale", "unknown"], WORD]
PLAN_PREFIX = "plan-"


def plan_proposal(goal_id: str) -> str:
    """The name of the proposal that holds a goal's draft plan."""
    return (PLAN_PREFIX + goal_id)[:100].rstrip(".-")  # the rules for an id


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
    """A validator for the todos of one `action_kind`."""

    action_kind: Line
    command: Command


class PathValidator(TypedDict):
    """A further check for work that changes a file which the glob matches."""

    glob: Line
    command: Command


@record
class Goal(Record):
    """`goal.yaml`. The fields are flat, so that two clones' edits merge one field at a time."""

    TOPIC = "guards"  # a field with no topic of its own limits what agents may do

    goal_id: Name
    objective: Text = field(topic="objective")
    status: GoalStatus = field(default="active", holds_work=True, topic="status", always_written=True)
    reason: Text | None = field(default=None, with_status=True, topic="status")
    agents: Names = field(default=(), topic="agents", always_written=True)
    agent_settings: Annotated[tuple[AgentSettings, ...], MANY] = field(
        default=(), merge="item_fields", item_key="agent_id", command=True
    )
    guards: Lines = field(default=(), guard=True)
    write_scopes: Globs = field(default=(), merge="union_of_scopes", holds_work=True, guard=True)
    protected: Globs = field(default=(), guard=True)  # a person decides about work that changes these
    validators: Commands = field(default=(), topic="validators", command=True, guard=True)
    kind_validators: Annotated[tuple[KindValidator, ...], MANY] = field(
        default=(), topic="validators", command=True, guard=True
    )
    path_validators: Annotated[tuple[PathValidator, ...], MANY] = field(
        default=(), topic="validators", command=True, guard=True
    )
    validate_every_commit: Switch = field(default=False, topic="validators")
    setup: Command | None = field(default=None, topic="validators", command=True)
    # The branch that work starts from and follows. The first turn stores it, if nobody has.
    base: Line | None = field(default=None, merge="theirs", topic="objective", filled_in=True)
    merge_policy: MergePolicy = field(default="manual", guard=True)  # for LoopX's own pull requests
    authority: Annotated[tuple[AuthoritySource, ...], MANY] = field(
        default=(), item_key="source_id", topic="objective"
    )
    approve_plans: Switch | None = None  # whether the plans of a run's planning turns wait for a person
    # Planning turns write these two, so their topic is one that no policy reviews. See `kernel/plans.py`.
    plan_status: PlanStatus | None = field(default=None, merge="theirs", topic="plan")
    plan_request: Text | None = field(
        default=None, topic="plan"
    )  # a person's words, until a draft answers them
    adapter_kind: Line = "generic"
    adapter_status: Line = "connected"
    next_probe: Command | None = field(default=None, topic="validators", command=True)
    quota_slots: Count = field(default=1440, holds_work=True, topic="quota", guard=True, always_written=True)
    quota_window: Duration = field(default="24h", holds_work=True, topic="quota", always_written=True)
    quota_compute: Amount = field(default=1.0, holds_work=True, topic="quota", always_written=True)
    quota_usd: Amount | None = field(default=None, holds_work=True, topic="quota", guard=True)
    claim_stale_after: Duration = "6h"
    orchestration: Orchestration = "default"
    spawn_allowed: Switch = False
    max_children: Count = 3
    model: Line | None = None
    allowed_domains: Lines = ()
    coordinator: Name | None = field(default=None, topic="agents")
    explore_harness: Switch = False
    explore_profile: ExploreProfile = "generic"
    capabilities: Names = ()
    capability_settings: dict[Line, Text] | None = None  # by `capability.setting`
    created_at: Time | None = field(default=None, merge="theirs", topic="status")
    updated_at: Time | None = field(default=None, merge="greatest")

    def home(self) -> str:
        return layout.goal_path(self.goal_id)

    def commands(self) -> tuple[str, ...]:
        commands = list(self.validators)
        commands += [validator["command"] for validator in self.kind_validators]
        commands += [validator["command"] for validator in self.path_validators]
        commands += [command for command in (self.setup, self.next_probe) if command]
        for settings in self.agent_settings:
            commands += needing_trust(settings).values()
        return tuple(commands)

    def settings_of(self, agent: str | None) -> AgentSettings:
        """What `agent configure` has stored for an agent, which may be nothing."""
        for settings in self.agent_settings:
            if settings["agent_id"] == agent:
                return settings
        return {"agent_id": agent or ""}

    @property
    def reviewers(self) -> list[str]:
        return [settings["agent_id"] for settings in self.agent_settings if settings.get("reviews")]

    @property
    def follows_forge(self) -> bool:
        """Whether a run follows LoopX's own pull requests."""
        return "pr_follow" in self.capabilities or "issue_fix" in self.capabilities

    @property
    def issue_label(self) -> str | None:
        """The label with which issues on the forge become its todos, if they do."""
        if "issue_fix" not in self.capabilities:
            return None
        return (self.capability_settings or {}).get("issue_fix.label")

    @property
    def drafts_plans(self) -> bool:
        """Whether the next plan is a draft, which waits for approval."""
        return bool(self.approve_plans or self.plan_request or self.holds_planning)

    @property
    def holds_planning(self) -> bool:
        """Whether no planning turn is taken until a person approves a plan, or asks for one."""
        if self.plan_request:
            return False
        return self.plan_status == "waiting" or (
            self.plan_status == "rejected" and self.approve_plans is not False
        )

    @property
    def delegates(self) -> bool:
        """Whether agents may start child agents."""
        return self.orchestration == "multi_subagent" and self.spawn_allowed is True and self.max_children > 0

    @property
    def gives_context(self) -> bool:
        """Whether the goal can have an agent context. If not, no capability code need be loaded."""
        return self.delegates or bool(self.capabilities)

    @property
    def allowed_slots(self) -> int:
        """The slots in a window. Rounding first keeps a product such as 100 * 0.29 from becoming 28."""
        return int(round(self.quota_slots * self.quota_compute, 6))
