"""A todo, and the lease that locks one."""

from datetime import timedelta
from typing import Annotated, Literal, NotRequired
from zlib import crc32

from typing_extensions import TypedDict

from loopx.model.record import Record, digest, record, shard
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


class Note(TypedDict):
    text: Text
    by: NotRequired[Line]
    at: NotRequired[Time]


class Ruling(TypedDict):
    """A gate's decision on this todo. It stands only while the todo has that `wording`."""

    gate_id: Name
    decision: Annotated[Literal["approved", "rejected"], WORD]
    wording: Name
    answer: NotRequired[Text]


@record
class Todo(Record):
    """A piece of work for an agent, or a reminder for a person."""

    ID = "todo_id"
    ALWAYS = ("status", "priority")
    COMMANDS = ("validators", "probe")
    GUARDS = (
        *("depends_on", "resume_when", "excluded_agents", "required_capabilities"),
        *("decision_scopes", "write_scopes", "validators"),
    )

    goal_id: Name
    todo_id: Name
    title: Line
    status: TodoStatus = "open"
    priority: Priority = "P1"
    preempts: Switch = False  # offered before all other work, an agent's own claims included
    optional: Switch = False  # it holds no parent, and agents take it only when it is asked for
    role: Role = "agent"
    action_kind: Line | None = None
    labels: Lines = ()
    parent: Name | None = None
    closes_with_children: Switch | None = None  # see `kernel/parents.py`
    last_landed_part: Name | None = None  # of a parent that closed so: what its dependents build on
    depends_on: Names = ()
    links: Lines = ()  # `kind:target` relations that hold nothing up
    claimed_by: Name | None = None
    claimed_at: Time | None = None
    excluded_agents: Names = ()
    write_scopes: Globs = ()
    required_capabilities: Lines = ()
    decision_scopes: Lines = ()
    validators: Commands = ()
    awaiting_validation: Switch = False
    rulings: Annotated[tuple[Ruling, ...], MANY] = ()
    resume_when: Condition | None = None
    waiting_since: Time | None = None
    cadence: Duration | None = None
    probe: Command | None = None
    next_due_at: Time | None = None
    result_hash: Line | None = None
    result_changed_at: Time | None = None
    unchanged_polls: Count = 0
    reason: Text | None = None
    evidence: Text | None = None
    commit: Name | None = None
    successors: Names = ()
    superseded_by: Name | None = None
    no_follow_up: Switch = False
    created_by: Line | None = None
    created_at: Time | None = None
    updated_at: Time | None = None
    closed_at: Time | None = None
    reopened_at: Time | None = None
    imported: dict[Line, Text] | None = None  # the source's own fields
    description: Text | None = None
    acceptance: Lines = ()  # sentences that are true once it is done
    notes: Annotated[tuple[Note, ...], MANY] = ()

    def home(self) -> str:
        return todo_path(self.goal_id, self.todo_id, self.closed)

    def commands(self) -> tuple[str, ...]:
        return (*self.validators, *((self.probe,) if self.probe else ()))

    @property
    def closed(self) -> bool:
        return self.status in CLOSED

    @property
    def order(self) -> tuple[str, str, str]:
        """Priority, then the order of adding. A hand-written todo with no time goes last."""
        return self.priority, self.created_at or "~", self.todo_id

    @property
    def wording(self) -> str:
        """A digest of the words that a decision was given for."""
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
    return (*todo.depends_on, subject) if kind == "todo_done" else todo.depends_on


def todo_path(goal_id: str, todo_id: str, closed: bool) -> str:
    return f"goals/{goal_id}/{'archive' if closed else 'todos'}/{shard(todo_id)}/{todo_id}.yaml"


@record
class Lease(Record):
    """A hard, expiring lock on one todo. It outlives its release, so that versions never repeat."""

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
    isolated: Switch = False  # the work is in a worktree of its own, so "no scope" locks no path
    reserved_slots: Count = 0
    reserved_usd: Amount = 0.0
    turn_key: Line | None = None

    def home(self) -> str:
        return f"goals/{self.goal_id}/leases/{self.todo_id}.yaml"

    @property
    def locks_files(self) -> bool:
        return bool(self.write_scopes) or not self.isolated

    def live(self, now: str) -> bool:
        return not self.released and now < self.expires_at
