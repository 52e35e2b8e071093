"""A gate: a question for a person, and the work that waits for the answer."""

from typing import Annotated, Literal

from loopx.model import layout
from loopx.model.policy import field
from loopx.model.record import Record, record
from loopx.model.todo import Todo
from loopx.model.values import WORD, Line, Lines, Name, Names, Text, Time

GRANULARITIES = ("action", "lane", "goal", "project", "global")  # finest first
READ_ONLY_MAP_GATE = "read_only_map_opt_in"
Decision = Annotated[Literal["approve", "reject", "defer"], WORD]


@record
class Gate(Record):
    """A question that holds work until a person answers it.

    It holds the todos in `blocks`, the agents in `blocks_agents`, and the todos that list its `name` or one
    of its `decision_scopes` as a decision scope. With none of these, it holds the whole goal.
    """

    ID = "gate_id"

    goal_id: Name
    gate_id: Name
    question: Text
    status: Annotated[Literal["open", "approved", "rejected", "withdrawn"], WORD] = field(
        default="open", always_written=True
    )
    name: Name | None = None
    blocks: Names = field(default=(), guard=True)
    blocks_agents: Names = field(default=(), guard=True)
    decision_scopes: Lines = field(default=(), guard=True)
    options: Lines = ()
    cause: Text | None = None  # the failure that made LoopX ask by itself
    asked_by: Line | None = field(default=None, merge="theirs")
    asked_at_revision: Name | None = field(default=None, merge="theirs")
    created_at: Time | None = field(default=None, merge="theirs")
    decision: Decision | None = field(default=None, with_status=True)
    reason: Text | None = field(default=None, with_status=True)
    answer: Text | None = field(default=None, with_status=True)
    agent_command: Line | None = field(default=None, with_status=True)
    follow_up: Text | None = field(default=None, with_status=True)
    decided_by: Line | None = field(default=None, merge="theirs", with_status=True)
    decided_at: Time | None = field(default=None, merge="theirs", with_status=True)
    reopened_at: Time | None = field(default=None, merge="greatest")

    def home(self) -> str:
        return layout.gate_path(self.goal_id, self.gate_id, not self.holding)

    @property
    def goal_wide(self) -> bool:
        return not (self.blocks or self.blocks_agents or self.decision_scopes or self.name)

    @property
    def decided_in_proposal(self) -> bool:
        """Whether it was decided in a proposal, and no run has yet recorded that and named the reviewer."""
        return (self.decided_by or "").startswith("review (")

    @property
    def holding(self) -> bool:
        """Whether the gate holds any work.

        `gate reject` marks the todos in `blocks` as blocked, so a gate on those alone is no longer needed.
        A wider gate goes on holding once rejected, and so does one that was rejected by editing its file.
        """
        if self.status != "rejected":
            return self.status == "open"
        rejected_by_hand = self.decision != "reject" or not self.decided_at
        wider_than_todos = self.goal_wide or self.blocks_agents or self.decision_scopes or self.name
        return rejected_by_hand or bool(wider_than_todos)

    def option_named(self, text: str) -> str | None:
        """The option that the text names or numbers. An option that is itself a number wins."""
        by_name = {option.casefold(): option for option in self.options}
        by_number = {str(number): option for number, option in enumerate(self.options, 1)}
        return by_name.get(text.casefold()) or by_number.get(text)

    def covers(self, todo: Todo) -> bool:
        """Whether the gate names this todo, by id or by decision scope."""
        if todo.todo_id in self.blocks:
            return True
        for needed in todo.decision_scopes:
            if needed == self.name or any(_covers(scope, needed) for scope in self.decision_scopes):
                return True
        return False


def _covers(scope: str, needed: str) -> bool:
    """Whether a gate's decision scope covers one that a todo needs.

    `kind:granularity:key` covers the same kind and key at that granularity or a finer one, and the key `*`
    stands for any. A scope in another form covers only itself.
    """
    if scope == needed:
        return True
    if scope.count(":") < 2 or needed.count(":") < 2:
        return False
    kind, granularity, key = scope.split(":", 2)
    needed_kind, needed_granularity, needed_key = needed.split(":", 2)
    if granularity not in GRANULARITIES or needed_granularity not in GRANULARITIES:
        return False
    wide_enough = GRANULARITIES.index(granularity) >= GRANULARITIES.index(needed_granularity)
    return wide_enough and kind == needed_kind and key in ("*", needed_key)
