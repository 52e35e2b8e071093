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

C = TypeVar("C")
Q = TypeVar("Q")
R = TypeVar("R")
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
    cls.__doc__ = cls.__doc__ or cls.__name__  # spares dataclass the cost of writing one
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


@request
class Nothing:
    """The request of an operation that takes only the common options."""


@request
class Listing:
    limit: Count = option("How many rows to return; 0 for all.", default=20)

    def cut(self, rows: Sequence[T]) -> Sequence[T]:
        return rows[: self.limit or None]

    def counted(self, matched: int) -> "Counted":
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
    pure: bool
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


DECLARED: dict[str, Operation[Any, Any, Any]] = {}


class Declare(Protocol):
    def __call__(self, handler: Callable[[C, Q], R], /) -> Operation[C, Q, R]: ...


def _declare(**traits: Any) -> Declare:
    def declare(handler: Callable[[C, Q], R]) -> Operation[C, Q, R]:
        DECLARED[traits["name"]] = Operation(handler=handler, **traits)
        return DECLARED[traits["name"]]

    return declare


def reads(name: str, **traits: Any) -> Declare:
    return _declare(name=name, access="read", pure=True, **traits)


def writes(name: str, **traits: Any) -> Declare:
    return _declare(name=name, access="write", pure=True, **traits)


def runs(name: str, access: Access = "local", **traits: Any) -> Declare:
    return _declare(name=name, access=access, pure=False, **traits)


def spelling(declared: Any) -> str:
    """How the command line spells a request field."""
    if declared.metadata.get("positional"):
        return str(declared.metadata["label"] or declared.name.upper())
    return str(declared.metadata.get("flag") or "--" + declared.name.replace("_", "-"))


def tidy(raw: Q) -> Q:
    """The request with each value in its tidy form. A malformed one is a usage error."""
    given: Any = raw
    values = {}
    for each in fields(given):
        if (value := getattr(raw, each.name)) is not each.default:
            try:
                values[each.name] = conform(each.type, value)
            except ValueError as error:
                message = f"{spelling(each).partition('/')[0]}: {error}."
                raise UsageError("invalid_value", message, "Correct the value and try again.") from None
    tidied: Q = replace(given, **values)
    return tidied


def given(source: Any, *, without: Sequence[str] = ()) -> dict[str, Any]:
    """The fields of a request that were set."""
    values = ((each.name, getattr(source, each.name)) for each in fields(source))
    return {name: value for name, value in values if value not in (None, ()) and name not in without}
