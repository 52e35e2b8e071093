"""A todo, and the lease that locks one."""

from datetime import timedelta
from typing import Annotated, Literal, NotRequired
from zlib import crc32

from typing_extensions import TypedDict

from loopx.model import layout
from loopx.model.policy import field
from loopx.model.record import Record, digest, record
from loopx.model.values import (
    MANY,
    WORD,
    Amount,
    Command,
    Commands,
    Condition,
    Count,
    Duration,
    Globs,
    Line,
    Lines,
    Name,
    Names,
    Priority,
    Switch,
    Text,
    Time,
)

STATUSES = ("open", "blocked", "deferred", "done", "cancelled")
CLOSED = ("done", "cancelled")
LONGEST_LEASE = timedelta(hours=24)
TodoStatus = Annotated[Literal["open", "blocked", "deferred", "done", "cancelled"], WORD]
Role = Annotated[Literal["agent", "user"], WORD]

IMPORTED_WITH_NOTES = ("beads", "loopx")  # format 1 stored their comments with no `source`


class Note(TypedDict):
    text: Text
    by: NotRequired[Line]
    at: NotRequired[Time]
    # Only the notes of a person who runs the goal are messages that agents follow. See `Todo.source_of`.
    source: NotRequired[Annotated[Literal["person", "agent", "outside"], WORD]]


class Ruling(TypedDict):
    """A gate's decision on this todo. It is valid only while the todo still has that `wording`."""

    gate_id: Name
    decision: Annotated[Literal["approved", "rejected"], WORD]
    wording: Name
    answer: NotRequired[Text]


class CheckoutWork(TypedDict):
    """The checkout in which a todo was completed."""

    head: Name
    clone: Name
    uncommitted: NotRequired[Names]  # digests of the files' names


@record
class Todo(Record):
    """A piece of work for an agent, or a reminder for a person."""

    ID = "todo_id"

    goal_id: Name
    todo_id: Name
    title: Line
    status: TodoStatus = field(default="open", holds_work=True, always_written=True)
    priority: Priority = field(default="P1", always_written=True)
    preempts: Switch = False  # offered before all other work, an agent's own claims included
    optional: Switch = False  # its parent does not wait for it, and it is taken only by its id
    role: Role = field(default="agent", holds_work=True)
    action_kind: Line | None = None
    labels: Lines = ()
    parent: Name | None = field(default=None, holds_work=True)
    # see `kernel/parents.py`
    closes_with_children: Switch | None = field(default=None, merge="false_wins")
    # For a parent that closed with its children: the child whose commit its dependents build on.
    last_landed_part: Name | None = field(default=None, merge="theirs")
    depends_on: Names = field(default=(), holds_work=True, guard=True)
    links: Lines = ()  # `kind:target` relations that hold nothing up
    claimed_by: Name | None = field(default=None, restricts=True)
    claimed_at: Time | None = field(default=None, merge="theirs")
    excluded_agents: Names = field(default=(), guard=True, restricts=True)
    write_scopes: Globs = field(
        default=(), merge="union_of_scopes", holds_work=True, guard=True, restricts=True
    )
    required_capabilities: Lines = field(default=(), guard=True)
    decision_scopes: Lines = field(default=(), guard=True, restricts=True)
    validators: Commands = field(default=(), command=True, guard=True, restricts=True)
    awaiting_validation: Switch = field(default=False, with_status=True)
    rulings: Annotated[tuple[Ruling, ...], MANY] = field(default=(), item_key="gate_id", holds_work=True)
    resume_when: Condition | None = field(default=None, holds_work=True, guard=True, restricts=True)
    waiting_since: Time | None = field(default=None, merge="theirs")
    cadence: Duration | None = field(default=None, holds_work=True, restricts=True)
    probe: Command | None = field(default=None, command=True)
    next_due_at: Time | None = field(default=None, merge="greatest")
    result_hash: Line | None = field(default=None, merge="theirs")
    result_changed_at: Time | None = field(default=None, merge="greatest")
    unchanged_polls: Count = field(default=0, merge="theirs")
    reason: Text | None = field(default=None, with_status=True)
    evidence: Text | None = None
    commit: Name | None = None
    # An operator has taken its work back; see `kernel/removals.py`.
    unwanted: Switch = field(default=False, with_status=True)
    removed_by: Name | None = field(default=None, merge="theirs")  # the todo that stands in for a revert
    checkout: CheckoutWork | None = field(default=None, with_status=True)
    repairs_base: Switch = False  # it may run although the goal's validators fail without it
    merges: Name | None = None  # a commit that its work has to merge into the work branch
    # Its work lands on `own_branch`, and it is done when that merges; see `kernel/own_prs.py`.
    own_pr: Switch = field(default=False, guard=True, restricts=True)
    ended_prs: Count = field(default=0, merge="greatest")
    gathers: Name | None = None  # the bundle whose results it reports on, for which no file need change
    successors: Names = ()
    superseded_by: Name | None = field(default=None, with_status=True)
    no_follow_up: Switch = field(default=False, with_status=True)
    created_by: Line | None = field(default=None, merge="theirs")
    created_at: Time | None = field(default=None, merge="theirs")
    updated_at: Time | None = field(default=None, merge="greatest")
    closed_at: Time | None = field(default=None, merge="greatest", with_status=True)
    reopened_at: Time | None = field(default=None, merge="greatest")
    imported: dict[Line, Text] | None = None  # the source's own fields
    description: Text | None = None
    acceptance: Lines = ()  # sentences that are true once it is done
    notes: Annotated[tuple[Note, ...], MANY] = ()

    def home(self) -> str:
        return layout.todo_path(self.goal_id, self.todo_id, self.closed)

    def commands(self) -> tuple[str, ...]:
        if self.probe:
            return (*self.validators, self.probe)
        return self.validators

    def source_of(self, note: Note) -> str:
        """A note with no `source` is a person's, unless it may have come with the todo from a tracker."""
        if "source" in note:
            return note["source"]
        if (self.imported or {}).get("source") in IMPORTED_WITH_NOTES:
            return "outside"
        return "person"

    def notes_with(self, note: Note) -> tuple[Note, ...]:
        """The notes, and one that is written now. If that has no `source`, it is a person's."""
        if "source" not in note and self.source_of(note) != "person":
            note = {**note, "source": "person"}
        if note in self.notes:
            return self.notes
        return (*self.notes, note)

    @property
    def closed(self) -> bool:
        return self.status in CLOSED

    @property
    def awaits_revert(self) -> bool:
        return self.unwanted and self.commit is not None and self.status != "done"

    @property
    def own_branch(self) -> str:
        """The branch of its own pull request. A request that has ended leaves its branch behind."""
        name = f"loopx-work/{self.goal_id}--{self.todo_id}"
        if self.ended_prs:
            return f"{name}--{self.ended_prs + 1}"
        return name

    @property
    def order(self) -> tuple[str, str, str]:
        """The sort key: priority, then time of creation. A hand-written todo with no time goes last."""
        return self.priority, self.created_at or "~", self.todo_id

    @property
    def wording(self) -> str:
        """A digest of the todo's text, which tells whether it was reworded after a gate's decision."""
        if not self.acceptance:  # stored rulings hold the digest of these two alone
            return digest(self.title, self.description)
        return digest(self.title, self.description, self.acceptance)

    @property
    def meaning(self) -> int:
        """A checksum of what the todo asks for. Claims, polls and notes leave it alone."""
        asked = self.todo_id, self.title, self.description, self.status, self.priority, self.depends_on
        checksum = crc32(ascii(asked).encode())
        if self.acceptance or self.optional:
            checksum = crc32(ascii((self.acceptance, self.optional)).encode(), checksum)
        return checksum


def waits_for(todo: Todo) -> tuple[str, ...]:
    """The todos that must be done before this one may run."""
    kind, _, subject = (todo.resume_when or "").partition(":")
    if kind == "todo_done":
        return (*todo.depends_on, subject)
    return todo.depends_on


@record
class Lease(Record):
    """An expiring lock on one todo. The record is kept after a release, so that versions never repeat."""

    ID = "todo_id"

    goal_id: Name
    todo_id: Name
    owner: Name
    clone: Name | None = None  # unset after a transfer, until the new owner renews
    version: Count
    acquired_at: Time | None = None
    expires_at: Time
    released: Switch = False
    write_scopes: Globs = ()
    isolated: Switch = False  # the work is in a clone of its own, so "no scope" locks no path
    # Format 1 kept a turn's reservation here. Only the upgrade reads these three.
    reserved_slots: Count = 0
    reserved_usd: Amount = 0.0
    turn_key: Line | None = None

    def home(self) -> str:
        return layout.lease_path(self.goal_id, self.todo_id)

    @property
    def locks_files(self) -> bool:
        return bool(self.write_scopes) or not self.isolated

    def live(self, now: str) -> bool:
        """Whether the lease is in force at this time."""
        return not self.released and now < self.expires_at
