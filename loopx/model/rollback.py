"""A recorded plan to undo one change to the state. It permits nothing by itself."""

from typing import Annotated, Literal

from typing_extensions import TypedDict

from loopx.model import layout
from loopx.model.policy import field
from loopx.model.record import Record, record
from loopx.model.values import MANY, WORD, Line, Name, Names, Text, Time

Trigger = Annotated[
    Literal[
        "operator_request",
        "validation_regression",
        "public_boundary_leak",
        "external_setup_partial_failure",
        "wrong_owner_or_lane",
        "bad_state_projection",
        "release_or_publish_mistake",
    ],
    WORD,
]
StepKind = Literal["state_compensation", "git_revert", "history_rewrite", "external_cleanup"]


class Step(TypedDict):
    kind: Annotated[StepKind, WORD]
    action: Line


@record
class Rollback(Record):
    """A plan to undo the commit `undoes`. Its `steps` are only a description for people."""

    ID = "packet_id"

    packet_id: Name
    undoes: Name  # a commit of the state branch
    subject: Line  # the subject of that commit
    status: Annotated[Literal["planned", "applied", "discarded"], WORD] = field(
        default="planned", always_written=True
    )
    trigger: Trigger = field(default="operator_request", always_written=True)
    reason: Text | None = None
    goals: Names = ()
    todos: Names = ()
    steps: Annotated[tuple[Step, ...], MANY] = ()
    created_by: Line | None = field(default=None, merge="theirs")
    created_at: Time | None = field(default=None, merge="theirs")
    decided_by: Line | None = field(default=None, merge="theirs")
    decided_at: Time | None = field(default=None, merge="theirs")

    def home(self) -> str:
        return layout.rollback_path(self.packet_id)
