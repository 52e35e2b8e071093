"""Records that belong to the whole project."""

from typing import Annotated, Literal, get_args

from typing_extensions import TypedDict

from loopx.model import layout
from loopx.model.policy import field
from loopx.model.record import Record, record
from loopx.model.values import MANY, WORD, Count, Line, Name, Time

FORMAT = 2
Topic = Literal["objective", "quota", "guards", "validators", "agents", "policy"]


class AllowedFinding(TypedDict):
    """A finding of the scanner that an operator has declared harmless."""

    fingerprint: Line
    reason: Line


@record
class Project(Record):
    """`loopx.yaml`: the format version, the project's identity and its policy."""

    TOPIC = "project"

    format: Count = field(merge="greatest")
    project_id: Name = field(merge="theirs")
    created_at: Time | None = field(default=None, merge="theirs")
    # The topics that an agent may change only through a proposal.
    review: Annotated[tuple[Annotated[Topic, WORD], ...], MANY] = field(
        default=get_args(Topic), topic="policy", always_written=True
    )
    allowed_findings: Annotated[tuple[AllowedFinding, ...], MANY] = ()

    def home(self) -> str:
        return layout.PROJECT_FILE


@record
class Receipt(Record):
    """What a write with an idempotency key did, so that a repeat can answer without doing it."""

    ID = "receipt_id"

    receipt_id: Name
    request: Name  # a digest of the request
    goal: Name | None = None  # not in the digest, since a repeat may name the goal or leave it out
    parent: Name | None = None  # the revision that the write was decided on
    result: str  # JSON

    def home(self) -> str:
        return layout.receipt_path(self.receipt_id)
