"""Work that an agent says is done, on its way to the work branch."""

from typing import Annotated, Literal

from loopx.model import layout
from loopx.model.policy import field
from loopx.model.record import Record, record
from loopx.model.run import Turn
from loopx.model.values import WORD, Amount, Commands, Count, Line, Lines, Name, Names, Switch, Text, Time

SubmissionStatus = Annotated[
    Literal["queued", "in_review", "held", "published", "returned", "landed", "dropped"], WORD
]
MOST_LISTED_FILES = 50


@record
class Submission(Record):
    """A todo's latest submission. The code is only in `clone` until it lands and is pushed."""

    ID = "todo_id"

    goal_id: Name
    todo_id: Name
    status: SubmissionStatus = field(default="queued", always_written=True)
    reason: Text | None = field(default=None, with_status=True)
    agent_id: Name
    clone: Name | None = None
    person: Line | None = None  # who ran the turn, to tell people which clone that is
    commit: Name | None = field(default=None, with_status=True)  # unset if no file changed
    validated_with: Name | None = None  # the later commit that passed, if this one was not run by itself
    passed: Commands = ()  # the validators that it landed with
    merged: Switch = field(default=False, with_status=True)  # on the forge, which made `commit`
    reverted: Switch = False  # it had landed, and was taken off the branch
    files: Lines = ()  # the first MOST_LISTED_FILES; once published, of the whole pull request
    file_count: Count = 0
    cost_usd: Amount = 0.0  # of every turn on the todo so far
    built_on: Names = ()  # the agent's earlier turns, whose work was still queued under this one
    wording: Name  # of the todo, as the agent read it
    heard: Names | None = None  # the messages and notes that its turn was given
    gate_id: Name | None = None  # the question whose approval stands in for a validator
    accepted_by: Line | None = None  # who approved it while it was in review
    revisions: Count = 0  # how often a reviewer has returned the todo's work
    failed_reviews: Count = 0
    rounds: Count = 0  # how often feedback on the todo's own pull request has returned it
    log: Text | None = field(default=None, with_status=True)  # of the forge's checks that returned it
    needs_earlier_work: Switch = False  # it conflicts or fails without the work that it was built on
    red_base: Name | None = None  # the failing tree that it is held for
    landed_before: Switch = False  # a parent's own work is on the branch, and only its validators are left
    in_place: Switch = False
    keeps_claim: Switch = False  # the agent had the todo before the turn, so no peer may repair it
    no_follow_up: Switch = False
    turn: Turn  # its `strikes` are those before this turn
    turn_recorded: Switch = False  # a run already holds the turn's cost
    submitted_at: Time
    expires_at: Time  # after this, other clones take the clone for gone
    summary: Text | None = None
    next_action: Text | None = None

    def home(self) -> str:
        return layout.submission_path(self.goal_id, self.todo_id, self.closed)

    @property
    def turn_id(self) -> str:
        """The turn that did the work. The landing queue knows the submission by it."""
        return self.turn["turn_id"]

    @property
    def closed(self) -> bool:
        return self.status in ("landed", "dropped")

    @property
    def is_accepted(self) -> bool:
        """Whether someone has accepted queued work. With a gate, it is queued only after approval."""
        return self.gate_id is not None or self.accepted_by is not None

    @property
    def waiting(self) -> bool:
        return self.status in ("queued", "in_review", "held")
