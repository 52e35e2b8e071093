"""Delivery: each destination gets each new need once. A run or a server does it on a thread of its own."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from typing import NamedTuple

from loopx.capabilities.api import Notice
from loopx.errors import LoopxError, Unavailable, explain, internal_error
from loopx.git import STATE_REF, Repo
from loopx.kernel.call import Call
from loopx.model import times
from loopx.notify import carriers, destinations, links, notices
from loopx.notify.chat import MOST_REMEMBERED, Chat
from loopx.notify.destinations import Destination, Progress
from loopx.notify.notices import Parcel, Waiting
from loopx.session import Session
from loopx.store.store import Store
from loopx.work import running

TICK_SECONDS = 3
LOOK_SECONDS = 60  # for needs that no commit announces
READ_SECONDS = 60
READ_SECONDS_WHILE_ASKING = 20
FIRST_RETRY_SECONDS = 5
LONGEST_RETRY_SECONDS = 600
LAST_ROUND_SECONDS = 20  # how long an ending run waits for its last notices


class Delivery(NamedTuple):
    destination: Destination
    sent_count: int = 0
    read_count: int = 0
    is_asking: bool = False  # a gate waits for an answer
    send_error: str | None = None
    read_error: str | None = None

    @property
    def error(self) -> str | None:
        return self.send_error or self.read_error


def deliver(session: Session, destination: Destination, *, read: bool, patience: float) -> Delivery | None:
    """Read a chat if asked to, and send what is new. None if another process is doing that."""
    repo = session.repo
    with ExitStack() as held:
        try:
            held.enter_context(destinations.lock(repo, destination, patience))
        except Unavailable:
            return None
        if not destinations.is_listed(repo, destination):
            return None
        errand = _Errand(session, destination)
        # A chat that cannot be read, for want of a permission say, is still sent to.
        read_error = None
        if read and destination.people:
            read_error = attempt(session, destination, errand.read)
        send_error = attempt(session, destination, errand.send)
        counts = (errand.sent_count, errand.read_count)
        delivery = Delivery(destination, *counts, errand.is_asking, send_error, read_error)
        if delivery.error or errand.reached:
            errand.progress.error = delivery.error
        destinations.save_progress(repo, destination, errand.progress)
        return delivery


def attempt(session: Session, destination: Destination, action: Callable[[], object]) -> str | None:
    """Call `action`, and return what went wrong, with nothing private in it."""
    try:
        action()
    except Exception as error:  # whatever a service or its library does, a run goes on
        return notices.public(session, destination.mask(_explained(error).message), 300)
    return None


def _explained(error: Exception) -> LoopxError:
    if isinstance(error, LoopxError):
        return error
    if isinstance(error, OSError):
        return explain(error)
    return internal_error(error)


class _Errand:
    """One visit to a destination, under its lock."""

    def __init__(self, session: Session, destination: Destination) -> None:
        self.session = session
        self.destination = destination
        self.progress = destinations.progress(session.repo, destination)
        self.chat = Chat(session, destination, self.progress)
        self.sent_count = 0
        self.read_count = 0
        self.is_asking = False
        self.reached = False

    def read(self) -> None:
        channel = carriers.channel(self.session.repo, self.destination.url)
        if channel is None:
            raise Unavailable("extension_disabled", "Its extension is not enabled.", "Enable it again.")
        self.read_count = self.chat.read(channel)
        self.reached = True

    def send(self) -> None:
        progress = self.progress
        waiting = notices.waiting(self.session)
        self._forget_ended(waiting)
        if running.goal_ids(
            self.session.repo
        ):  # the run is about to land this work, even if its queue has not started
            waiting = [each for each in waiting if each.need.kind != "queued_work"]
        self.is_asking = any(each.gate for each in waiting)
        sent = set(progress.sent)
        new = [each for each in waiting if each.key not in sent and self._is_wanted(each)]
        self.chat.pass_on_replies()
        parcels = [Parcel(Notice(**fields)) for fields in progress.outbox]
        parcels += notices.parcels(self.session, new, takes_answers=bool(self.destination.people))
        message_ids = carriers.send(self.session.repo, self.destination, [each.notice for each in parcels])
        for parcel, message_id in zip(parcels, message_ids, strict=True):
            self._record(parcel, message_id)
            destinations.save_progress(self.session.repo, self.destination, progress)

    def _forget_ended(self, waiting: Sequence[Waiting]) -> None:
        """A need that comes back is new."""
        keys = {each.key for each in waiting}
        self.progress.sent = [key for key in self.progress.sent if key in keys]

    def _is_wanted(self, waits: Waiting) -> bool:
        goal_id = self.destination.goal_id
        return goal_id is None or waits.need.concerns([goal_id])

    def _record(self, parcel: Parcel, message_id: str | None) -> None:
        progress = self.progress
        self.sent_count += 1
        self.reached = True
        progress.last_sent_at = times.stamp(self.session.clock())
        progress.sent += [each.key for each in parcel.needs]
        if not parcel.needs:
            progress.outbox.pop(0)
        elif message_id and len(parcel.needs) == 1:
            waits = parcel.needs[0]
            gate_id = ""
            if waits.gate:
                gate_id = waits.gate.gate_id
            progress.subjects[message_id] = [waits.need.goal_id or "", gate_id]
            progress.subjects = dict(list(progress.subjects.items())[-MOST_REMEMBERED:])


def whole_project(session: Session, repo: Repo) -> Session:
    """A session of its own that acts for LoopX, and sees every goal and agent."""
    driver = Session(Call(), Store(repo), clock=session.clock)
    driver.host = None
    return driver


def skip_waiting(session: Session, destination: Destination) -> None:
    """Count what waits now as sent. The caller holds the destination's lock."""
    keys = [each.key for each in notices.waiting(session)]
    destinations.save_progress(session.repo, destination, Progress(sent=keys))


def announce(session: Session, goal_id: str | None, text: str) -> None:
    """Tell every destination something that is not a need. What cannot be sent now goes with a later run."""
    repo = session.repo
    for destination in destinations.listed(repo):
        if destination.goal_id and goal_id not in (None, destination.goal_id):
            continue
        notice = notices.notice(session, times.stamp(session.clock()), goal_id, text)
        with destinations.lock(repo, destination):
            progress = destinations.progress(repo, destination)
            progress.outbox.append(asdict(notice))
            destinations.save_progress(repo, destination, progress)
    Courier(session, repo).round(last=True)


class Courier:
    """Decides when one project's destinations are visited. It is for one thread."""

    def __init__(self, session: Session, repo: Repo) -> None:
        self.session = whole_project(session, repo)
        self.warn = session.say
        self._tip: str | None = None
        self._next_look = 0.0
        self._due: set[str] = set()  # the destinations that have not been brought up to date
        self._failures: Counter[str] = Counter()
        self._rests_until: dict[str, float] = defaultdict(float)
        self._read_at: dict[str, float] = defaultdict(lambda: -float("inf"))
        self._is_asking = False

    def round(self, last: bool = False) -> None:
        """Do what is due. The last round reads no chat."""
        repo = self.session.repo
        listed = destinations.listed(repo)
        tip = repo.ref(STATE_REF)
        if last or tip != self._tip or time.monotonic() >= self._next_look:
            self._tip = tip
            self._next_look = time.monotonic() + LOOK_SECONDS
            self._due = {each.destination_id for each in listed}
        patience = 0
        if last:  # whoever is sending may have looked before the run's last write
            patience = LAST_ROUND_SECONDS
        for destination in listed:
            name = destination.destination_id
            read = not last and self._read_is_due(destination)
            if (read or name in self._due) and time.monotonic() >= self._rests_until[name]:
                self._visit(destination, read, patience)

    def _read_is_due(self, destination: Destination) -> bool:
        pause = READ_SECONDS
        if self._is_asking:
            pause = READ_SECONDS_WHILE_ASKING
        waited = time.monotonic() - self._read_at[destination.destination_id]
        return bool(destination.people) and waited >= pause

    def _visit(self, destination: Destination, read: bool, patience: float) -> None:
        name = destination.destination_id
        session = self.session.child()  # which reads the private terms anew
        delivery = deliver(session, destination, read=read, patience=patience)
        if delivery is None:
            return
        self._is_asking = delivery.is_asking
        if delivery.error and not self._failures[name]:
            self.warn(f"Could not notify {destination.service}; it will be tried again. {delivery.error}")
        if read:
            self._read_at[name] = time.monotonic()
        if not delivery.send_error:
            self._due.discard(name)
            self._failures[name] = int(bool(delivery.read_error))
            return
        pause = FIRST_RETRY_SECONDS * 2 ** min(self._failures[name], 10)
        self._rests_until[name] = time.monotonic() + min(pause, LONGEST_RETRY_SECONDS)
        self._failures[name] += 1


@contextmanager
def sending(session: Session, repos: Callable[[], Iterable[Repo]], port: int | None = None) -> Iterator[None]:
    """Deliver for these projects while the block runs, and once more as it ends.

    `port` is where this process serves their dashboard, if it does.
    """
    ending = threading.Event()
    couriers: dict[str, Courier] = {}
    warned: set[str] = set()

    def each_round(last: bool) -> None:
        for repo in repos():
            try:
                if destinations.listed(repo):
                    if repo.common_dir not in couriers:
                        couriers[repo.common_dir] = Courier(session, repo)
                        if port:
                            links.remember_port(repo, port)
                    couriers[repo.common_dir].round(last)
            except Exception as error:  # it must never end a run, or the other projects' notices
                message = Session(Call()).safe(_explained(error)).message
                if message not in warned:
                    warned.add(message)
                    session.say(f"Notifications wait: {message}")

    def keep_sending() -> None:
        each_round(last=False)
        while not ending.wait(TICK_SECONDS):
            each_round(last=False)
        each_round(last=True)

    thread = threading.Thread(target=keep_sending, name="courier", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ending.set()
        thread.join(LAST_ROUND_SECONDS)
