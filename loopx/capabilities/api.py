"""What an extension and its parts are made of. Extensions import only this module."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from loopx.model.todo import Todo
from loopx.model.values import Line, Lines, Name, Names, Priority, Switch, Text, Time

API_VERSION = 1


@dataclass(frozen=True)
class View:
    """All that a provider or a capability is told about a goal."""

    goal_id: str
    now: str
    root: str  # the work tree
    private: str  # a folder for this clone's own files
    settings: Mapping[str, str]
    todos: Sequence[Todo]  # those not closed, most urgent first
    observations: Mapping[str, Mapping[str, str]]  # facts by subject


@dataclass(frozen=True)
class Observe:
    """Record facts under a subject that starts with the capability's id and a colon."""

    subject: Line
    facts: dict[Line, Text] = field(default_factory=dict)
    guidance: Lines = ()


@dataclass(frozen=True)
class Forget:
    """Drop an observation that no longer holds."""

    subject: Line


@dataclass(frozen=True)
class AddTodo:
    """Add a todo, once for each `key`, however often it is proposed and in whichever clone."""

    key: Line
    title: Line
    description: Text | None = None
    priority: Priority = "P1"
    action_kind: Line | None = None
    preempts: Switch = False


@dataclass(frozen=True)
class Withdraw:
    """Cancel a todo that this capability added, unless someone has claimed it."""

    todo_id: Name
    reason: Text | None = None


@dataclass(frozen=True)
class OpenGate:
    """Ask a person, once for each `key`. With no `blocks`, the gate holds the whole goal."""

    key: Line
    question: Text
    blocks: Names = ()


Transition = Observe | Forget | AddTodo | Withdraw | OpenGate
TRANSITIONS: dict[str, type[Transition]] = {
    "observe": Observe,
    "forget": Forget,
    "add_todo": AddTodo,
    "withdraw": Withdraw,
    "open_gate": OpenGate,
}
KINDS = {kind: name for name, kind in TRANSITIONS.items()}


@dataclass(frozen=True)
class Setting:
    """A value that a goal gives a capability. One with no default is required."""

    name: Name
    help: Line
    default: Text | None = None


@dataclass(frozen=True)
class Capability:
    """A feature that a goal can switch on. `decide` turns what a provider saw into transitions."""

    id: str
    summary: str
    decide: Callable[[View, Any], Iterable[Transition]] | None = None
    settings: Sequence[Setting] = ()
    every: float = 300  # seconds between polls by `loopx run`


@dataclass(frozen=True)
class Provider:
    """Looks at the outside world for one capability. `observe` returns JSON data, or None for no news."""

    id: str
    capability: str
    observe: Callable[[View], Any]


@dataclass(frozen=True)
class Notice:
    """Plain text for a person. One that is tried again has the same `key`."""

    key: str
    title: str
    body: str


@dataclass(frozen=True)
class ChatMessage:
    """What a person wrote in a chat."""

    message_id: Line
    sender: Line  # the chat's own id for them
    sent_at: Time
    text: Text
    reply_to: Line | None = None  # a message's id


@dataclass(frozen=True)
class Channel:
    """A chat, for the URLs of one scheme in `loopx notify add`. Each function gets the URL first."""

    scheme: str
    name: str
    check: Callable[[str], object]  # raises ValueError if the URL is malformed
    send: Callable[[str, Notice], str]  # returns the message's id
    receive: Callable[[str, str], Iterable[ChatMessage]]  # since an ISO 8601 time, oldest first


@dataclass(frozen=True)
class Extension:
    """What an entry point of the group `loopx.extensions` names."""

    capabilities: Sequence[Capability] = ()
    providers: Sequence[Provider] = ()
    permissions: Sequence[str] = ("observe",)  # the kinds of transition that it may propose
    timeout: float = 30
    api: int = API_VERSION
    channels: Sequence[Channel] = ()
