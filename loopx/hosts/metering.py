"""Booking what a host session used against its goal's quota, each request once."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loopx import local
from loopx.errors import Refused
from loopx.git import Repo, read_text
from loopx.hosts import transcripts
from loopx.hosts.transcripts import Use
from loopx.kernel import ledger
from loopx.model import times
from loopx.model.goal import Goal
from loopx.model.record import digest
from loopx.session import Session

if TYPE_CHECKING:
    from loopx.kernel.draft import Draft
    from loopx.turns.hosts.meter import Meter

OPERATION = "host meter"
REMEMBERED_REQUESTS = 1000
# Requests that are this close in time belong to one stretch of work.
STRETCH_SECONDS = 600
KEPT_SECONDS = 30 * 24 * 3600


@dataclass
class Tab:
    """How far one session's usage has been read and booked. It never leaves this clone."""

    layout: str
    session_id: str
    since: float = 0.0  # earlier requests were not made for a goal
    offsets: dict[str, int] = field(default_factory=dict)  # by transcript
    counted: dict[str, tuple[float, int]] = field(default_factory=dict)  # dollars and tokens, by request
    model: str = ""
    last_use: float = 0.0
    # What the agent booked by itself: the spends, and how much of them no request has yet been set against.
    own_spends: list[str] = field(default_factory=list)
    prepaid_usd: float = 0.0
    prepaid_tokens: int = 0
    unbooked: list[dict[str, Any]] = field(default_factory=list)  # the fields of spends


class TabFile:
    """The file in the git folder that keeps one session's tab."""

    def __init__(self, repo: Repo, layout: str, session_id: str) -> None:
        self.path = os.path.join(_folder(repo, layout), f"{digest(session_id, size=24)}.json")
        self.tab = Tab(layout, session_id)

    @contextmanager
    def opened(self) -> Iterator[Tab]:
        """Load the tab for one process at a time, and save it unless there is an error."""
        with local.Lock(f"{self.path}.lock", patience=20):
            self.tab = _load(self.path) or self.tab
            yield self.tab
            self.save()

    def save(self) -> None:
        text = json.dumps(vars(self.tab))
        if text != read_text(self.path):
            local.write(self.path, text)

    def follow(self, transcript: str | None) -> None:
        """Add a file to those that hold the session's usage."""
        if transcript:
            with self.opened() as tab:
                tab.offsets.setdefault(transcript, 0)

    def skip_to_now(self) -> None:
        """Leave out what the session has used so far, which was for no goal."""
        with self.opened() as tab:
            tab.since = time.time()
            for path in _files(tab):
                with suppress(OSError):
                    tab.offsets[path] = os.path.getsize(path)

    def book(self, session: Session) -> None:
        """Book what is new, for the session's goal and agent."""
        with self.opened() as tab:
            uses = _read_new(tab)
            if uses:
                _add(session, tab, uses)
            self._write_unbooked(session)

    def retry(self, session: Session) -> None:
        """Write the spends that an earlier booking could not."""
        with self.opened():
            self._write_unbooked(session)

    def _write_unbooked(self, session: Session) -> None:
        if self.tab.unbooked:
            # Saved first, with ids, so that a write that fails or is cut off is made later, and once.
            self.save()
            _write(session, self.tab.unbooked)
            self.tab.unbooked = []

    def require_usage(self, session: Session) -> None:
        """Refuse to go on under a dollar quota if no request of the session has shown its usage."""
        if self.tab.counted:
            return
        goal = session.context().goal()
        if goal.quota_usd is not None and goal.settings_of(session.call.agent_id).get("turn_usd") != 0:
            raise Refused(
                "usage_unknown",
                "The host shows no token usage for this session, so the dollar quota cannot be kept.",
                "Update the host, let it keep its transcript, and use a provider that reports usage.",
            )


def book_journal(session: Session, path: str) -> None:
    """Book the journal that Pi's and OpenCode's loops keep for one agent."""
    with open(path, "rb") as file:
        # A journal that was deleted and begun again has another first line, and so a new tab.
        name = digest(file.readline().hex())
    tab_file = TabFile(session.repo, "journal", name)
    tab_file.follow(os.path.realpath(path))
    tab_file.book(session)
    tab_file.require_usage(session)


def sessions_behind(repo: Repo, layout: str) -> Iterator[str]:
    """The ids of sessions that may have usage to book. Old tabs with no transcript left are deleted."""
    for path in Path(_folder(repo, layout)).glob("*.json"):
        tab = None
        with suppress(ValueError, TypeError):  # a damaged tab stops only its own session
            tab = _load(str(path))
        if tab is None:
            continue
        files = [file for file in _files(tab) if os.path.isfile(file)]
        if tab.unbooked or any(os.path.getsize(file) != tab.offsets.get(file, 0) for file in files):
            yield tab.session_id
        elif not files and time.time() - path.stat().st_mtime > KEPT_SECONDS:
            path.unlink(missing_ok=True)
            Path(f"{path}.lock").unlink(missing_ok=True)


def _folder(repo: Repo, layout: str) -> str:
    return local.clone_path(repo, "usage", layout)


def _load(path: str) -> Tab | None:
    text = read_text(path)
    if not text:
        return None
    return Tab(**json.loads(text))


def _files(tab: Tab) -> list[str]:
    files = dict.fromkeys(tab.offsets)
    for path in tab.offsets:
        files.update(dict.fromkeys(transcripts.subagents(tab.layout, path)))
    return list(files)


def _read_new(tab: Tab) -> list[Use]:
    uses = []
    for path in _files(tab):
        found, tab.offsets[path] = transcripts.read(tab.layout, path, tab.offsets.get(path, 0))
        uses += [use for use in found if use.time >= tab.since and (any(use.tokens) or use.reported_usd)]
    return sorted(uses, key=lambda use: use.time)


def _meter(goal: Goal, agent_id: str | None) -> "Meter":
    """Prices as an unattended turn of this agent would have them."""
    from loopx.turns.hosts.meter import Meter
    from loopx.turns.hosts.prices import Price

    settings = goal.settings_of(agent_id)
    prices = {}
    if "price" in settings:
        prices["*"] = Price(**settings["price"])
    return Meter(prices, free=settings.get("turn_usd") == 0)


def _add(session: Session, tab: Tab, uses: list[Use]) -> None:
    """Price the requests, and put on the tab the part that nobody has booked."""
    from loopx.turns.hosts.prices import Tokens

    context = session.context()
    goal = context.goal()
    agent_id = session.call.agent_id
    meter = _meter(goal, agent_id)
    cost_usd, tokens, estimated = 0.0, 0, False
    for use in uses:
        tab.model = use.model or tab.model
        charge = meter.charge(tab.model, Tokens(*use.tokens), use.reported_usd)
        total_usd = charge.cost_usd + meter.charge(tab.model, Tokens(input=use.surcharge), None).cost_usd
        known_usd, known_tokens = tab.counted.get(use.key, (0.0, 0))
        cost_usd += max(total_usd - known_usd, 0)
        tokens += max(charge.tokens - known_tokens, 0)
        estimated = estimated or charge.estimated
        tab.counted[use.key] = (max(total_usd, known_usd), max(charge.tokens, known_tokens))
    tab.counted = dict(list(tab.counted.items())[-REMEMBERED_REQUESTS:])

    start = uses[0].time
    if start - tab.last_use < STRETCH_SECONDS:
        start = min(start, tab.last_use)
    tab.last_use = uses[-1].time
    end = _stamp(tab.last_use + STRETCH_SECONDS)
    todo_id = None
    for entry in ledger.since(context.state, goal.goal_id, _stamp(start)):
        if entry.agent_id != agent_id or entry.turn_id or entry.time > end:
            continue
        if entry.spend_id not in tab.own_spends:
            tab.own_spends = [*tab.own_spends[-REMEMBERED_REQUESTS:], entry.spend_id]
            tab.prepaid_usd += entry.cost_usd
            tab.prepaid_tokens += entry.tokens
            todo_id = entry.todo_id or todo_id

    owed_usd = round(max(cost_usd - tab.prepaid_usd, 0), 6)
    owed_tokens = max(tokens - tab.prepaid_tokens, 0)
    tab.prepaid_usd = max(tab.prepaid_usd - cost_usd, 0)
    tab.prepaid_tokens = max(tab.prepaid_tokens - tokens, 0)
    if owed_usd or owed_tokens:
        spend = {
            "goal_id": goal.goal_id,
            "agent_id": agent_id,
            "todo_id": todo_id or _todo_worked_on(session, goal, start),
            "turn_id": f"session-{os.urandom(6).hex()}",
            "created_at": times.stamp(session.clock()),
            "cost_usd": owed_usd,
            "tokens": owed_tokens,
            "estimated": estimated,
        }
        tab.unbooked.append(spend)


def _todo_worked_on(session: Session, goal: Goal, start: float) -> str | None:
    """The todo that the agent changed last in this stretch, or else the one that it holds."""
    from loopx.git import history

    agent_id = session.call.agent_id
    revision = str(session.store.tip().revision)
    for commit in history.walk(session.repo, revision, limit=50):
        if commit.time < int(start):
            break
        todos = commit.trailer_values("Loopx-Todo")
        if len(todos) == 1 and commit.trailer_values("Loopx-Actor") == [agent_id]:
            return todos[0]
    for todo in session.context().state.todos(goal.goal_id):
        if todo.claimed_by == agent_id:
            return todo.todo_id
    return None


def _stamp(seconds: float) -> str:
    return times.stamp(datetime.fromtimestamp(seconds, UTC))


def _write(session: Session, spends: list[dict[str, Any]]) -> None:
    from loopx.kernel import spending

    def decide(draft: "Draft") -> dict[str, Any]:
        for spend in spends:
            values = dict(spend)
            goal = draft.goal(values.pop("goal_id"))
            that_day = ledger.since(draft.state, goal.goal_id, spend["created_at"][:10])
            if all(entry.turn_id != spend["turn_id"] for entry in that_day):
                draft.say(f"Book ${spend['cost_usd']:,.2f} that a session used", goal.goal_id)
                spending.record(draft, goal, **values)
        return {}

    session.perform(OPERATION, lambda child: child.transact(decide, publish=True))
