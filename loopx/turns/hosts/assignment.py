"""Which host to ask, and what it is given."""

import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from loopx.turns.hosts.events import Event
from loopx.turns.hosts.messages import Messages
from loopx.turns.hosts.prices import Price


@dataclass(frozen=True)
class HostChoice:
    name: str | None = None  # a host that LoopX knows; None for `command`
    command: str | None = None
    args: tuple[str, ...] = ()
    model: str | None = None
    network: tuple[str, ...] = ()  # domains that the agent's commands may reach; `*` for all


def _unchanged(text: str) -> str:
    return text


@dataclass(frozen=True)
class Assignment:
    """One turn, as a host needs to know it."""

    request: Mapping[str, Any]
    checkout: str  # the user's
    folder: str  # where the agent works
    log_path: str  # for the raw output; the events are stored beside it
    timeout_seconds: float
    cap_usd: float  # 0 means that the turn is free, and has no cap
    redact: Callable[[str], str] = _unchanged
    # It stays locked until the host is gone, so that a repeat after a crash never runs beside it.
    lock_fd: int | None = None
    stop: threading.Event = field(default_factory=threading.Event)  # setting it interrupts the turn
    env: Mapping[str, str] = field(default_factory=dict)  # extra variables
    on_event: Callable[[Event], object] | None = None  # may be called from another thread, one at a time
    messages: Messages = field(default_factory=Messages)  # what a person says during the turn
    session_id: str | None = None  # an earlier turn's session, to go on with
    child_model: str | None = None
    prices: Mapping[str, Price] = field(default_factory=dict)  # the user's, by model; `*` for any model
    # Longer than the ten minutes for which Claude Code lets one command run.
    silence_seconds: float = 900

    @property
    def in_place(self) -> bool:
        """Whether the agent works in the user's own checkout."""
        return os.path.realpath(self.folder) == os.path.realpath(self.checkout)
