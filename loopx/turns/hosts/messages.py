"""What a person says to an agent in the middle of its turn."""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

INTRODUCTION = (
    "The person who runs this goal has sent you the following during your turn. Take it into account, "
    "go on with the turn, and end your reply with the result that was asked for."
)


class Message(NamedTuple):
    message_id: str
    text: str


class Messages:
    """The messages of one turn. Any thread may use it.

    The driver calls `send`. A host that can be spoken to reads `waiting`, and calls `mark_given` once its
    model has had them. What is still waiting when the turn ends was not given, and is for the next turn.
    """

    def __init__(self, on_given: Callable[[Message], object] | None = None) -> None:
        """`on_given` is called once for each message, from a thread of the host's. It must not block."""
        self._on_given = on_given
        self._waiting: list[Message] = []
        self._given: list[Message] = []
        self._lock = threading.Lock()

    def send(self, message_id: str, text: str) -> None:
        """Offer the host a message. An id that was sent before is ignored."""
        with self._lock:
            if all(known.message_id != message_id for known in self._waiting + self._given):
                self._waiting.append(Message(message_id, text))

    def waiting(self) -> list[Message]:
        """Those not given yet, oldest first."""
        with self._lock:
            return list(self._waiting)

    def given(self) -> list[Message]:
        with self._lock:
            return list(self._given)

    def mark_given(self, messages: Sequence[Message]) -> None:
        with self._lock:
            newly_given = [message for message in self._waiting if message in messages]
            self._waiting = [message for message in self._waiting if message not in messages]
            self._given += newly_given
        if self._on_given:
            for message in newly_given:
                self._on_given(message)


def prompt(messages: Sequence[Message]) -> str:
    """The messages as a model is to read them."""
    return "\n\n".join([INTRODUCTION, *(message.text for message in messages)])
