"""A gate: a question for a person, and the work that waits for the answer."""

from typing import Annotated, Literal

from loopx.model.layout import gate_path as gate_path
from loopx.model.policy import field
from loopx.model.record import Record, record
from loopx.model.todo import Todo
from loopx.model.values import WORD, Line, Lines, Name, Names, Text, Time

GRANULARITIES = ("action", "lane", "goal", "project", "global")
READ_ONLY_MAP_GATE = "read_only_map_opt_in"
Decision = Annotated[Literal["approve", "reject", "defer"], WORD]


@record
class Gate(Record):
    """It holds the union of its scopes, or the whole goal if it has none.

    A gate with a `name` holds only the todos that list that name as a decision scope.
    """

    ID = "gate_id"

    goal_id: Name
    gate_id: Name
    question: Text
    status: Annotated[Literal["open", "approved", "rejected"], WORD] = field(
        default="open", always_written=True
    )
    name: Name | None = None
    blocks: Names = field(default=(), guard=True)
    blocks_agents: Names = field(default=(), guard=True)
    decision_scopes: Lines = field(default=(), guard=True)
    options: Lines = ()
    asked_by: Line | None = field(default=None, merge="theirs")
    asked_at_revision: Name | None = field(default=None, merge="theirs")
    created_at: Time | None = field(default=None, merge="theirs")
    decision: Decision | None = field(default=None, with_status=True)
    reason: Text | None = field(default=None, with_status=True)
    answer: Text | None = field(default=None, with_status=True)
    # A proposed decision keeps these two here, for the run that is written when it is accepted.
    agent_command: Line | None = field(default=None, with_status=True)
    follow_up: Text | None = field(default=None, with_status=True)
    decided_by: Line | None = field(default=None, merge="theirs", with_status=True)
    decided_at: Time | None = field(default=None, merge="theirs", with_status=True)
    reopened_at: Time | None = field(default=None, merge="greatest")

    def home(self) -> str:
        return gate_path(self.goal_id, self.gate_id, not self.holding)

    @property
    def goal_wide(self) -> bool:
        return not (self.blocks or self.blocks_agents or self.decision_scopes or self.name)

    @property
    def decided_in_proposal(self) -> bool:
        """Whether the decision still waits for its run, which also puts the reviewer in `decided_by`."""
        return (self.decided_by or "").startswith("review (")

    @property
    def holding(self) -> bool:
        """`gate reject` blocks the todos named. A wider scope, or a rejection by hand, needs the gate."""
        if self.status == "rejected":
            by_hand = self.decision != "reject" or not self.decided_at
            return bool(by_hand or self.goal_wide or self.blocks_agents or self.decision_scopes or self.name)
        return self.status == "open"

    def covers(self, todo: Todo) -> bool:
        """Whether the gate names this todo, by id or by decision scope. Wording is never used."""
        return todo.todo_id in self.blocks or any(
            needed == self.name or any(_covers(scope, needed) for scope in self.decision_scopes)
            for needed in todo.decision_scopes
        )


def _covers(scope: str, needed: str) -> bool:
    """`kind:granularity:key` covers the same kind and key (or any, with `*`) at its width or less."""
    ours, theirs = scope.split(":", 2), needed.split(":", 2)
    if len(ours) == len(theirs) == 3 and ours[1] in GRANULARITIES and theirs[1] in GRANULARITIES:
        wide_enough = GRANULARITIES.index(ours[1]) >= GRANULARITIES.index(theirs[1])
        return wide_enough and ours[0] == theirs[0] and ours[2] in ("*", theirs[2])
    return scope == needed
