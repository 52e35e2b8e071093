"""The local record of a turn in flight. Each step is saved before the next, for a repeat to go on from."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from glob import escape, glob
from typing import Any, Literal

from loopx import local
from loopx.errors import ConflictError, Refused, Unavailable
from loopx.git import Repo, read_text
from loopx.model.record import digest
from loopx.store import commits
from loopx.turns.answers import Answer

KEPT_TURNS = 200
Step = Literal["started", "answered", "captured", "judged"]


@dataclass(kw_only=True)
class Journal:
    turn_id: str
    goal_id: str
    agent_id: str
    started_at: str
    clone: str | None = None  # the clone that is taking the turn
    key: str | None = None  # the idempotency key, which binds the next two
    named_goal: str | None = None
    options: dict[str, Any]
    route: str
    action: str
    todo_id: str | None
    title: str
    was_claimed: bool
    strikes: int
    cap_usd: float
    lost_usd: float = 0.0  # for attempts that a crash cut short
    scopes: list[list[str]]  # the goal's and the todo's
    validators: list[str]
    probe: str | None
    resumed: str | None  # the kept work of earlier turns
    request: dict[str, Any]  # what the host reads
    step: Step = "started"
    tip: str = ""  # the commit that the work started from
    base: str = ""  # the same; or in place, the checkout as it was
    opened: str = ""  # the tree that the host was given
    # answered
    answer: Answer = field(default_factory=Answer)
    receipts: Any = None
    context: Any = None  # after_delegate_result
    # captured
    work: str | None = None  # a child of `base`, if any file differs
    changed: bool = False  # in this turn
    offence: str | None = None
    flagged: list[str] = field(default_factory=list)
    # judged
    kind: str = "host_failure"
    reason: str | None = None
    detail: str | None = None  # raw output for the next turn; it stays on this machine
    passed: list[str] = field(default_factory=list)
    commit: str | None = None
    sign_off: bool = False
    unstartable: str | None = None  # a validator that no further turn would get to run
    overtaken: bool = False  # it conflicts with what landed first, which is no fault of its own

    @property
    def message(self) -> str:
        """For the commit of its work."""
        trailers = {"Goal": self.goal_id, "Todo": self.todo_id, "Agent": self.agent_id, "Turn": self.turn_id}
        return commits.message(self.title, trailers)

    def save(self, repo: Repo, step: Step) -> None:
        self.step, self.clone = step, local.clone_id(repo)
        local.write(lane_path(repo, self.goal_id, self.agent_id, "json"), json.dumps(asdict(self)))

    def finish(self, repo: Repo) -> None:
        with suppress(FileNotFoundError):
            os.replace(lane_path(repo, self.goal_id, self.agent_id, "json"), path(repo, self.turn_id, "json"))
        for old in files(repo, "*", "json")[KEPT_TURNS:]:
            for each in (old, old.removesuffix("json") + "log"):
                with suppress(FileNotFoundError):
                    os.remove(each)


def turn_id(key: str | None) -> str:
    return f"turn-{digest(key or os.urandom(16).hex())}"


def path(repo: Repo, turn: str, suffix: str) -> str:
    return local.clone_path(repo, "turns", f"{turn}.{suffix}")


def lane_path(repo: Repo, goal_id: str, agent: str, suffix: str) -> str:
    return local.clone_path(repo, "turns", "lanes", goal_id, f"{agent}.{suffix}")


@contextmanager
def occupied(lock: local.Lock, busy: str, remedy: str) -> Iterator[None]:
    """Hold one of an agent's locks, or refuse."""
    with ExitStack() as held:
        try:
            held.enter_context(lock)
        except Unavailable:
            raise ConflictError(
                "agent_busy", f"{busy} in this clone.", f"{remedy}, or use another agent."
            ) from None
        yield


def files(repo: Repo, pattern: str, suffix: str) -> list[str]:
    """Newest first."""
    found = {}
    for each in glob(f"{escape(local.clone_path(repo, 'turns'))}/{pattern}.{suffix}"):
        with suppress(FileNotFoundError):
            found[each] = os.stat(each).st_mtime_ns
    return sorted(found, key=found.__getitem__, reverse=True)


def pending(repo: Repo, goal_id: str, agent: str) -> Journal | None:
    """The agent's unfinished turn. One that came along when the clone was copied is the original's."""
    found = load(lane_path(repo, goal_id, agent, "json"))
    if found and found.clone not in (None, local.known_clone_id(repo)):
        return None
    return found


def load(file: str) -> Journal | None:
    if (text := read_text(file)) is None:
        return None
    try:
        saved = json.loads(text)
        return Journal(**{**saved, "answer": Answer(**saved["answer"])})
    except (ValueError, TypeError, KeyError):
        name = file.rpartition("/loopx/turns/")[2]
        hint = f"Delete loopx/turns/{name} in the git folder to give that turn up."
        raise Refused("journal_damaged", "The journal of a turn cannot be read.", hint) from None
