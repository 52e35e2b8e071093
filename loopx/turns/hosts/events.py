"""What happens in a turn, in the same terms for every host. Stored as JSON lines beside the raw log."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import ClassVar

from loopx.git import read_text
from loopx.git.repo import flush_descriptor
from loopx.model import times
from loopx.model.values import clip
from loopx.turns.activity import events_path

MOST_TEXT = 2_000
# Past this many, only what was spent is stored.
MOST_EVENTS = 10_000


def _now() -> str:
    return times.stamp(datetime.now(UTC))


@dataclass(frozen=True)
class Activity:
    kind: ClassVar[str]
    text: str
    time: str = field(default_factory=_now, compare=False)


class Said(Activity):
    """`text` is the agent's words."""

    kind = "said"


class Ran(Activity):
    """`text` is a command, or the name of another tool and what it was used on."""

    kind = "ran"


class Edited(Activity):
    """`text` is a file's path."""

    kind = "edited"


class Denied(Activity):
    """`text` is a command or tool that the host or its sandbox refused."""

    kind = "denied"


@dataclass(frozen=True)
class Spent:
    """The turn's totals so far. Each replaces the one before."""

    kind: ClassVar[str] = "spent"
    cost_usd: float
    tokens: int
    estimated: bool = False
    # What to add if the host is cut off now, for the requests that it has sent and not yet reported.
    unreported_usd: float = 0.0
    # The host may make any number of requests before it next reports.
    lags: bool = False
    time: str = field(default_factory=_now, compare=False)

    def cut_off(self) -> "Spent":
        """The totals to book if the host reports nothing more."""
        if not self.unreported_usd:
            return self
        return Spent(round(self.cost_usd + self.unreported_usd, 6), self.tokens, estimated=True)


Event = Activity | Spent
KINDS: dict[str, Callable[..., Event]] = {
    "said": Said,
    "ran": Ran,
    "edited": Edited,
    "denied": Denied,
    "spent": Spent,
}


class EventLog:
    """Stores the events of one attempt at a turn, each as it comes, so that a kill loses none.

    What was spent is synced to disk, since it is the turn's bill after a power cut.
    """

    def __init__(self, log_path: str, redact: Callable[[str], str]) -> None:
        self.path = events_path(log_path)
        self.redact = redact
        self.count = 0
        os.makedirs(os.path.dirname(self.path), exist_ok=True)
        with open(os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            flush_descriptor(file.fileno())  # or an earlier attempt's events could pass for this one's

    def add(self, event: Event) -> Event:
        """Returns the event as it is stored: redacted and bounded."""
        if isinstance(event, Activity):
            text = event.text.replace("\0", "").encode(errors="replace").decode()
            event = replace(event, text=clip(self.redact(text).strip(), MOST_TEXT))
        self.count += 1
        if self.count <= MOST_EVENTS or isinstance(event, Spent):
            with open(self.path, "a", encoding="utf-8") as file:
                file.write(json.dumps({"kind": event.kind, **asdict(event)}) + "\n")
                if isinstance(event, Spent):
                    file.flush()
                    flush_descriptor(file.fileno())
        return event

    def touch(self) -> None:
        """Note that the host is still being followed."""
        with suppress(OSError):
            os.utime(self.path)


def read(log_path: str) -> list[Event]:
    """The events of the turn with this log, which may still be running."""
    events = []
    for line in (read_text(events_path(log_path)) or "").splitlines():
        try:
            fields = json.loads(line)
            events.append(KINDS[fields.pop("kind")](**fields))
        except (ValueError, KeyError, TypeError):
            continue  # a line that is half written
    return events


def spent_so_far(log_path: str) -> Spent | None:
    """The latest totals of the turn with this log. None if its host has reported no usage."""
    for event in reversed(read(log_path)):
        if isinstance(event, Spent) and (event.tokens or event.cost_usd):
            return event
    return None
