"""Where this clone sends its needs, and what each place has been sent. URLs hold secrets, so it is local."""

import json
import os
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from glob import escape, glob
from typing import TypeVar
from urllib.parse import unquote

from loopx import local
from loopx.errors import Refused
from loopx.git import Repo, read_text
from loopx.model.record import digest

T = TypeVar("T", "Destination", "Progress")
SHORTEST_SECRET = 4


@dataclass(kw_only=True, repr=False)
class Destination:
    url: str
    service: str
    added_at: str
    goal_id: str | None = None  # the only goal that it hears of
    people: dict[str, str] = field(default_factory=dict)  # who may answer in a chat: names by sender id

    @property
    def destination_id(self) -> str:
        return digest(self.url, size=8)

    @property
    def scheme(self) -> str:
        return self.url.partition("://")[0].lower()

    @property
    def masked_url(self) -> str:
        """Any part may be the secret: for ntfy it is the topic, and for Slack what looks like a host."""
        return f"{self.scheme}://****"

    def mask(self, text: str) -> str:
        """Text without any part of the URL. A library's error often quotes the address that failed."""
        rest = self.url.partition("://")[2]
        parts = set(re.split(r"[/:@?&=#,]", rest))
        parts.update([unquote(part) for part in parts])
        for part in sorted(parts, key=len, reverse=True):
            if len(part) >= SHORTEST_SECRET:
                text = re.sub(re.escape(part), "****", text, flags=re.IGNORECASE)
        return text


@dataclass(kw_only=True)
class Progress:
    sent: list[str] = field(default_factory=list)  # the keys of needs that were sent, and still wait
    outbox: list[dict[str, str]] = field(default_factory=list)  # other notices, until they are sent
    last_sent_at: str | None = None
    error: str | None = None  # of the last try
    # For a chat
    subjects: dict[str, list[str]] = field(default_factory=dict)  # a goal and a gate, by our message's id
    read_until: str | None = None
    handled: list[str] = field(default_factory=list)  # the ids of the latest messages
    unanswered: dict[str, str] = field(default_factory=dict)  # a sender's name, by the file in an inbox


def _path(repo: Repo, destination_id: str, suffix: str) -> str:
    return local.clone_path(repo, "notify", f"{destination_id}.{suffix}")


def listed(repo: Repo) -> list[Destination]:
    """The destinations, oldest first."""
    paths = glob(f"{escape(local.clone_path(repo, 'notify'))}/*.json")
    found = filter(None, (_load(Destination, path) for path in paths))
    return sorted(found, key=lambda destination: destination.added_at)


def is_listed(repo: Repo, destination: Destination) -> bool:
    return os.path.exists(_path(repo, destination.destination_id, "json"))


def save(repo: Repo, destination: Destination) -> None:
    local.write(_path(repo, destination.destination_id, "json"), json.dumps(asdict(destination)))


def remove(repo: Repo, destination: Destination) -> None:
    with lock(repo, destination):
        for suffix in ("json", "progress"):
            with suppress(FileNotFoundError):
                os.remove(_path(repo, destination.destination_id, suffix))


def lock(repo: Repo, destination: Destination, patience: float = 120) -> local.Lock:
    """Whoever holds it sends, so that a run and a server do not both."""
    os.makedirs(local.clone_path(repo, "notify"), mode=0o700, exist_ok=True)
    return local.Lock(_path(repo, destination.destination_id, "lock"), patience)


def progress(repo: Repo, destination: Destination) -> Progress:
    return _load(Progress, _path(repo, destination.destination_id, "progress")) or Progress()


def save_progress(repo: Repo, destination: Destination, latest: Progress) -> None:
    path = _path(repo, destination.destination_id, "progress")
    text = json.dumps(asdict(latest))
    if text != read_text(path):
        local.write(path, text)


def _load(kind: type[T], path: str) -> T | None:
    text = read_text(path)
    if text is None:
        return None
    try:
        return kind(**json.loads(text))
    except (ValueError, TypeError):
        message = f"Cannot read loopx/notify/{os.path.basename(path)} in the git folder."
        raise Refused("bad_local_file", message, "Delete it, then use `loopx notify add` again.") from None
