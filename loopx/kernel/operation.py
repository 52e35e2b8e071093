"""How an operation is declared, once, for every door.

An operation is a function of a context and a typed request that returns a typed result:

- `@reads` gets a `Context` (a snapshot, an actor and a time);
- `@writes` gets a `Draft`, and may be called again if another writer wins the race;
- `@runs` gets a `Session`, for work that also needs a file, a process or the network.

The first line of the docstring is the command's help.
"""

from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any, Generic, Literal, Protocol, TypeVar, dataclass_transform

from typing_extensions import TypedDict

from loopx.errors import UsageError
from loopx.model.values import Count, conform

C = TypeVar("C")  # what a handler works on: a context, a draft or a session
Q = TypeVar("Q")  # its request
R = TypeVar("R")  # its result
T = TypeVar("T")
Access = Literal["read", "write", "local"]


def option(help: str, *, default: Any = MISSING, flag: str | None = None) -> Any:
    """A request field. On the command line it is `--field-name`, unless `flag` says otherwise."""
    return field(default=default, metadata={"help": help, "flag": flag})


def argument(help: str, *, default: Any = MISSING, label: str | None = None) -> Any:
    """A request field that is positional on the command line."""
    return field(default=default, metadata={"help": help, "positional": True, "label": label})


@dataclass_transform(kw_only_default=True, field_specifiers=(option, argument))
def request(cls: type[T]) -> type[T]:
    """Make a class into a request: a dataclass whose fields are an operation's options."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # spares dataclass the cost of writing one
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


@request
class Nothing:
    """The request of an operation that takes only the common options."""


@request
class Listing:
    """The request of an operation that returns rows."""

    limit: Count = option("How many rows to return; 0 for all.", default=20)

    def cut(self, rows: Sequence[T]) -> Sequence[T]:
        """The rows that fit the limit."""
        return rows[: self.limit or None]

    def counted(self, matched: int) -> "Counted":
        """The fields of a result that say how many rows there were before the cut."""
        return {"matched_count": matched, "truncated": 0 < self.limit < matched}


class Counted(TypedDict):
    matched_count: int
    truncated: bool


@dataclass(kw_only=True, eq=False, repr=False)
class Operation(Generic[C, Q, R]):
    """A named operation. Calling it calls the function, so one decision can build on another."""

    name: str
    handler: Callable[[C, Q], R]
    access: Access  # which common options it takes; "local" is for what is not about one revision
    pure: bool  # it takes a context or a draft, and does no I/O
    one_winner: bool = False  # with a remote, it is decided there
    proposable: bool = False  # it takes --propose
    exit_code: Callable[[Any, Any], int] | None = None  # of a success, from request and result

    def __call__(self, context: C, request: Q) -> R:
        return self.handler(context, request)

    @property
    def request_type(self) -> type[Q]:
        kind: type[Q] = self.handler.__annotations__["request"]
        return kind

    @property
    def result_type(self) -> Any:
        return self.handler.__annotations__["return"]

    @property
    def help(self) -> str:
        return self.handler.__doc__ or ""


# Every operation whose module has been imported, by name.
DECLARED: dict[str, Operation[Any, Any, Any]] = {}


class Declare(Protocol):
    """A decorator that turns a handler into an operation."""

    def __call__(self, handler: Callable[[C, Q], R], /) -> Operation[C, Q, R]: ...


def _declare(**traits: Any) -> Declare:
    def declare(handler: Callable[[C, Q], R]) -> Operation[C, Q, R]:
        operation = Operation(handler=handler, **traits)
        DECLARED[operation.name] = operation
        return operation

    return declare


def reads(name: str, **traits: Any) -> Declare:
    """Declare an operation that reads a `Context`. `traits` are other fields of `Operation`."""
    return _declare(name=name, access="read", pure=True, **traits)


def writes(name: str, **traits: Any) -> Declare:
    """Declare an operation that changes a `Draft`."""
    return _declare(name=name, access="write", pure=True, **traits)


def runs(name: str, access: Access = "local", **traits: Any) -> Declare:
    """Declare an operation that takes a `Session`."""
    return _declare(name=name, access=access, pure=False, **traits)


def spelling(declared: Any) -> str:
    """How the command line spells a request field."""
    if declared.metadata.get("positional"):
        return str(declared.metadata["label"] or declared.name.upper())
    return str(declared.metadata.get("flag") or "--" + declared.name.replace("_", "-"))


def tidy(raw: Q) -> Q:
    """The request with each value checked and in its standard form. A malformed one is a usage error."""
    source: Any = raw
    values = {}
    for declared in fields(source):
        value = getattr(source, declared.name)
        if value is declared.default:
            continue
        try:
            values[declared.name] = conform(declared.type, value)
        except ValueError as error:
            name = spelling(declared).partition("/")[0]
            raise UsageError(
                "invalid_value", f"{name}: {error}.", "Correct the value and try again."
            ) from None
    tidied: Q = replace(source, **values)
    return tidied


def given(source: Any, *, without: Sequence[str] = ()) -> dict[str, Any]:
    """The fields of a request that were set, by name."""
    values = {}
    for declared in fields(source):
        value = getattr(source, declared.name)
        if value not in (None, ()) and declared.name not in without:
            values[declared.name] = value
    return values
