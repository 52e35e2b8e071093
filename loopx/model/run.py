"""The append-only records: runs and spends."""

from typing import Annotated, Literal, NotRequired

from typing_extensions import TypedDict

from loopx.model import layout
from loopx.model.gate import Decision
from loopx.model.policy import field
from loopx.model.record import Record, record
from loopx.model.values import WORD, Amount, Count, Line, Lines, Name, Names, Switch, Text, Time

Outcome = Annotated[Literal["surface_only", "outcome_gap", "outcome_progress", "primary_goal_outcome"], WORD]
Rating = Annotated[Literal["positive", "negative", "mixed", "neutral"], WORD]
# The classifications of a turn that failed.
FAILURES = ("host_failure", "validation_failed", "writeback_failed", "quota_spend_failed")
_PLAIN_WORDS = {
    "validated_completion": "done",
    "validated_progress": "made progress",
    "repair_required": "needs repair",
    "replan_required": "needs other work first",
    "user_action_required": "needs you",
    "wait": "waits",
    "host_failure": "the host failed",
    "validation_failed": "failed a check",
    "writeback_failed": "could not be recorded",
    "quota_spend_failed": "over the quota",
}


def in_plain_words(classification: str) -> str:
    """A run's classification, as it is said to a person."""
    return _PLAIN_WORDS.get(classification, classification.replace("_", " "))


class Reward(TypedDict):
    """A person's rating of an earlier run. It approves nothing."""

    run_id: Name
    reward: Rating
    todo_id: NotRequired[Name]  # that the rated run worked on
    decision: NotRequired[Line]
    reason_summary: NotRequired[Text]
    follow_up: NotRequired[Text]
    lesson_kind: NotRequired[Line]
    lesson_summary: NotRequired[Text]
    lesson_id: NotRequired[Name]  # the record that keeps that lesson


class ResumeContract(TypedDict):
    """What an agent needs in order to go on after a gate was decided."""

    schema_version: Line
    gate_id: Name
    gate: NotRequired[Name]
    question: Text
    decision: Decision
    reason_summary: NotRequired[Text]
    answer: NotRequired[Text]
    blocks: NotRequired[Names]
    blocks_agents: NotRequired[Names]
    asked_at_revision: NotRequired[Name]
    latest_revision: NotRequired[Name]
    resulting_action: Text
    agent_command: NotRequired[Text]
    follow_up: NotRequired[Text]
    validation: Text


class ProjectMap(TypedDict):
    """What `read-only-map` found in the project."""

    present: Lines
    missing: Lines
    state_sections: Lines
    authority_sources: Count
    risks: Lines


class Turn(TypedDict):
    """What the driver knows of a turn. The run's classification is the turn's result kind."""

    turn_id: Name
    host: Line
    cost_usd: Amount
    cost_known: NotRequired[Switch]  # if false, some of `cost_usd` is estimated
    tokens: NotRequired[Count]
    reason: NotRequired[Text]  # why the result is not the one that the host claimed
    strikes: NotRequired[Count]  # failed or stalled turns in a row on this todo, this one included
    commit: NotRequired[Name]  # on the work branch
    kept: NotRequired[Name]  # the unfinished work, in the clone that ran the turn
    gate_id: NotRequired[Name]  # the question that it raised
    sign_off: NotRequired[Switch]  # approving that gate stands in for a validator
    verdict: NotRequired[Line]  # of a review: approve, revise or escalate
    flagged: NotRequired[Lines]  # the tests and build files that it edited
    merges: NotRequired[Name]  # the commit that its submitted work merges in, to resolve a conflict
    unchanged: NotRequired[Switch]  # its submitted work changes no file
    escalated_to: NotRequired[Name]  # the agent that was given the todo after this failure
    error_signature: NotRequired[Line]  # the same for failures that are alike, on the same host
    host_error: NotRequired[Switch]  # the host or its provider failed, and no todo is to blame
    pardoned: NotRequired[dict[Name, Count]]  # for todos that this host error had hit, the strikes that stand


@record
class Run(Record):
    """One entry in a goal's history: front matter, then a short report."""

    ID = "run_id"
    BODY = "summary"

    goal_id: Name
    run_id: Name
    created_at: Time = field(merge="theirs")
    classification: Line
    actor: Line | None = field(default=None, merge="theirs")
    agent_id: Name | None = None
    todo_id: Name | None = None
    next_action: Text | None = None
    delivery_outcome: Outcome | None = None
    state_digest: Name | None = field(default=None, merge="theirs")
    reward: Reward | None = None
    resume_contract: ResumeContract | None = None
    project_map: ProjectMap | None = None
    turn: Turn | None = None
    summary: Text = ""

    def home(self) -> str:
        return layout.run_path(self.goal_id, self.run_id, self.created_at)


@record
class Spend(Record):
    """One line of the quota ledger. With `voids`, it takes back an earlier line's slots."""

    ID = "spend_id"

    goal_id: Name
    spend_id: Name
    created_at: Time = field(merge="theirs")
    actor: Line | None = field(default=None, merge="theirs")
    agent_id: Name | None = None
    todo_id: Name | None = None
    run_id: Name | None = None
    slots: Count = field(default=0, always_written=True)
    tokens: Count = 0
    cost_usd: Amount = 0.0
    estimated: Switch = False  # no host reported this cost
    turn_id: Name | None = None  # with `clone`, the driver's turn that cost this
    clone: Name | None = None
    provisional: Switch = False  # an expired reservation; it counts until the turn's own spend is written
    over_cap: Switch = False  # the host did not keep to the turn's cap
    voids: Name | None = None
    counts_from: Time | None = None  # replaces the time of a voided line that was dated ahead
    reason: Text | None = None

    def home(self) -> str:
        return layout.spend_path(self.goal_id, self.spend_id, self.created_at)
