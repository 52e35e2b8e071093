"""The local record of a turn in flight. Each step is saved before the next, so a repeat can go on from it."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields, replace
from glob import escape, glob
from typing import Any, Literal

from loopx import local
from loopx.errors import ConflictError, Refused, Unavailable
from loopx.git import Repo, read_text
from loopx.model.record import digest
from loopx.model.run import FAILURES
from loopx.turns import format_1
from loopx.turns.answers import Answer
from loopx.turns.paths import lane_path as lane_path
from loopx.turns.paths import path as path
from loopx.work import messages

KEPT_TURNS = 200
Step = Literal["started", "answered", "captured", "judged"]


@dataclass(kw_only=True)
class Journal:
    """The fields are grouped by the step that sets them."""

    # Leased
    turn_id: str
    goal_id: str
    agent_id: str
    clone: str | None = None  # the clone that is taking the turn
    started_at: str
    key: str | None = None  # the idempotency key
    named_goal: str | None = None  # the goal that was named along with the key
    options: dict[str, Any]
    route: str
    action: str
    todo_id: str | None
    title: str
    wording: str | None = None  # of the todo, as the host is given it
    own_pr: bool = False  # it works on the branch of its todo's own pull request
    merges: str | None = None  # the commit that the todo is to merge
    reviews: str | None = None  # the turn whose work this one reviews
    was_claimed: bool
    strikes: int
    cap_usd: float
    reserved_usd: float = 0.0
    host: str = "command"
    host_id: str = ""  # see `Staffing`
    session_id: str | None = None  # of the turn that this one repairs, if the same host can go on with it
    lost_usd: float = 0.0  # for attempts that a crash cut short
    scopes: list[list[str]]  # the goal's and the todo's
    validators: list[str]
    probe: str | None
    resumed: str | None  # the kept work of earlier turns
    request: dict[str, Any]  # what the host reads
    heard: list[str] | None = None  # the ids of the messages that the host was given

    # Started
    step: Step = "started"
    tip: str = ""  # the commit that the host was given
    built_on: list[str] = field(default_factory=list)  # the turns whose queued work that commit holds
    base: str = ""  # the commit that its changes are measured from
    opened: str = ""  # the tree that it was given

    # Answered
    answer: Answer = field(default_factory=Answer)
    stopped: bool = False  # its host was ended because the work was no longer wanted

    # Captured
    work: str | None = None  # a child of `base`, if any file differs
    paths: list[str] = field(default_factory=list)  # the files that differ
    changed: bool = False  # in this turn
    offence: str | None = None  # the host's violation, such as of the write scope; journals store this name
    ignored: str | None = None  # a sentence that names the files it wrote which git ignores
    flagged: list[str] = field(default_factory=list)
    receipts: Any = None  # of its children
    context: Any = None  # the agent context after them

    # Judged
    kind: str = "host_failure"
    reason: str | None = None
    detail: str | None = None  # raw output for the next turn; it stays on this machine
    submits: bool = False  # the work goes to the landing queue
    passed: list[str] = field(default_factory=list)
    blameless: bool = False  # it failed through no fault of the todo's

    @property
    def trailers(self) -> dict[str, str]:
        """For the commit of its work."""
        return messages.turn_trailers(self.goal_id, str(self.todo_id), self.agent_id, self.turn_id)

    @property
    def held_usd(self) -> float:
        """What this attempt has set aside, which stands for its cost if that is unknown."""
        return max(self.cap_usd, self.reserved_usd)

    @property
    def in_place(self) -> bool:
        return bool(self.options.get("in_place")) and not (self.reviews or self.own_pr)

    @property
    def drafts_a_plan(self) -> bool:
        """Whether the host has given todos that have to wait for approval."""
        succeeded = self.kind not in FAILURES and not self.stopped
        return "planning" in self.request and succeeded and bool(self.answer.todos)

    def save(self, repo: Repo, step: Step) -> None:
        self.step = step
        self.clone = local.clone_id(repo)
        local.write(lane_path(repo, self.goal_id, self.agent_id, "json"), json.dumps(asdict(self)))

    def finish(self, repo: Repo) -> None:
        """Put the journal with the turn's log, and delete the oldest turns' files."""
        with suppress(FileNotFoundError):
            os.replace(lane_path(repo, self.goal_id, self.agent_id, "json"), path(repo, self.turn_id, "json"))
        for old in files(repo, "*", "json")[KEPT_TURNS:]:
            for file in glob(f"{escape(old.removesuffix('json'))}*"):
                with suppress(FileNotFoundError):
                    os.remove(file)


def turn_id(key: str | None) -> str:
    return f"turn-{digest(key or os.urandom(16).hex())}"


@contextmanager
def occupied(lock: local.Lock, busy: str, remedy: str) -> Iterator[None]:
    """Hold one of an agent's locks, or refuse."""
    with ExitStack() as held:
        try:
            held.enter_context(lock)
        except Unavailable:
            hint = f"{remedy}, or use another agent."
            raise ConflictError("agent_busy", f"{busy} in this clone.", hint) from None
        yield


def files(repo: Repo, pattern: str, suffix: str) -> list[str]:
    """The turns' files that match, newest first."""
    modified = {}
    for file in glob(f"{escape(local.clone_path(repo, 'turns'))}/{pattern}.{suffix}"):
        with suppress(FileNotFoundError):
            modified[file] = os.stat(file).st_mtime_ns
    return sorted(modified, key=lambda file: modified[file], reverse=True)


def pending(repo: Repo, goal_id: str, agent: str) -> Journal | None:
    """The agent's unfinished turn. One that came along when the clone was copied is the original's."""
    file = lane_path(repo, goal_id, agent, "json")
    turn = load(file)
    if turn and turn.clone not in (None, local.known_clone_id(repo)):
        return None
    if turn and turn.clone is None:  # only a release of format 1 left that out
        if turn.action == "sign_off":  # its work is a held submission now
            return None
        saved = {**asdict(turn), **json.loads(read_text(file) or "{}")}
        return replace(turn, **format_1.updated_fields(repo, saved))
    return turn


def load(file: str) -> Journal | None:
    text = read_text(file)
    if text is None:
        return None
    try:
        saved = json.loads(text)
        known = {
            declared.name: saved[declared.name] for declared in fields(Journal) if declared.name in saved
        }
        return Journal(**{**known, "answer": Answer(**saved["answer"])})
    except (ValueError, TypeError, KeyError):
        name = file.rpartition("/loopx/turns/")[2]
        hint = f"Delete loopx/turns/{name} in the git folder to give that turn up."
        raise Refused("journal_damaged", "The journal of a turn cannot be read.", hint) from None
