"""What all records share. A record is one file on the state branch."""

from collections.abc import Mapping
from dataclasses import MISSING, FrozenInstanceError, dataclass, fields
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeVar, dataclass_transform

from typing_extensions import TypedDict

from loopx.model.policy import DEFAULT_POLICY, Policy, field

T = TypeVar("T")

# Fields that are derived from a file's path or content, and so are never written into it.
ABOUT_THE_FILE = ("found_at", "leaks", "cut_short")
UNWRITTEN = (*ABOUT_THE_FILE, "goal_id")
CUT_HINT = "Put the text in quotes. If it is meant as a comment, put a space after the #."


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """Make a class a dataclass. Generating methods costs start-up time, so they come from `Record`."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # spares dataclass the cost of writing one
    kind: Any = dataclass(init=False, kw_only=True, eq=False, repr=False)(cls)
    # `fields` leaves out the class variables, which `__dataclass_fields__` would otherwise list.
    kind.__dataclass_fields__ = {declared.name: declared for declared in fields(kind)}
    return cls


class Leak(TypedDict):
    """Where the scanner found private text in a record's file."""

    rule: str
    category: str
    line: int
    fingerprint: str


@record
class Record:
    """The base class of all records. A field declares its policy with `policy.field`.

    Defaults are immutable class attributes, so the cache need hold only the values that differ.
    """

    ID: ClassVar[str | None] = None  # the field that the file is named after
    BODY: ClassVar[str | None] = None  # the field that is the Markdown of a `.md` file
    TOPIC: ClassVar[str] = ""  # the review topic of the fields that declare none

    found_at: str | None = None  # set when a person left the file somewhere other than `home()`
    leaks: tuple[Leak, ...] = ()  # private text in the file; the fields show it redacted
    cut_short: tuple[tuple[str, int], ...] = ()  # field and line, where a `#` seems to be part of the text

    if not TYPE_CHECKING:  # the type checker takes these from `record`

        def __init__(self, **values):
            names, required = self._names()
            if not required <= values.keys() <= names:
                wrong = (required - values.keys()) | (values.keys() - names)
                raise TypeError(f"{type(self).__name__} lacks or does not know {sorted(wrong)}")
            self.__dict__.update(values)

        def __setattr__(self, name, value):
            raise FrozenInstanceError(f"cannot assign to field {name!r}")

    @classmethod
    @cache
    def _names(cls) -> tuple[set[str], set[str]]:
        """The names of all the fields, and of those that have no default."""
        declared = cls.__dataclass_fields__
        return set(declared), {name for name, each in declared.items() if each.default is MISSING}

    @classmethod
    @cache
    def policies(cls) -> Mapping[str, Policy]:
        """The policy of each field, in declared order."""
        return {
            name: declared.metadata.get("policy", DEFAULT_POLICY)
            for name, declared in cls.__dataclass_fields__.items()
        }

    @classmethod
    def policy(cls, name: str) -> Policy:
        """The policy of one field. A name that is no field gets the default."""
        return cls.policies().get(name, DEFAULT_POLICY)

    @classmethod
    def review_topic(cls, name: str) -> str:
        """The review topic that a change to a field belongs to. Only goals and the project have topics."""
        return cls.policy(name).topic or cls.TOPIC

    @classmethod
    def status_fields(cls) -> tuple[str, ...]:
        """The fields that describe the status, such as its reason."""
        return tuple(name for name, policy in cls.policies().items() if policy.with_status)

    @classmethod
    def guard_fields(cls) -> tuple[str, ...]:
        """The fields that hold work back."""
        return tuple(name for name, policy in cls.policies().items() if policy.guard)

    def home(self) -> str:
        """The path at which the record belongs."""
        raise NotImplementedError

    @property
    def path(self) -> str:
        """The path at which the record is."""
        return self.found_at or self.home()

    def commands(self) -> tuple[str, ...]:
        """The stored commands that loopx may be asked to run."""
        return ()

    def values(self) -> dict[str, Any]:
        """Every field, in declared order."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def given(self) -> dict[str, Any]:
        """The fields that differ from their defaults, or that are always written."""
        given = {}
        for name, default, always_written in self._defaults():
            value = self.__dict__.get(name, default)
            if always_written or (value is not default and value != default):
                given[name] = value
        return given

    @classmethod
    @cache
    def _defaults(cls) -> list[tuple[str, Any, bool]]:
        """Each field's name, its default, and whether it is always written."""
        declared = cls.__dataclass_fields__.values()
        return [(each.name, each.default, cls.policy(each.name).always_written) for each in declared]

    def written(self) -> dict[str, Any]:
        """The fields that the file holds."""
        return {name: value for name, value in self.given().items() if name not in UNWRITTEN}

    @classmethod
    def restore(cls, given: dict[str, Any]) -> Self:
        """Rebuild a record from the result of `given`, without validating it again."""
        restored = object.__new__(cls)
        object.__setattr__(restored, "__dict__", given)
        return restored

    if TYPE_CHECKING:  # tells the type checker that a record is never falsy

        def __bool__(self) -> Literal[True]: ...

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)):
            return False
        # The line numbers in `cut_short` move whenever the file is rewritten, so they are ignored.
        return {**self.values(), "cut_short": ()} == {**other.values(), "cut_short": ()}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.given()})"


@record
class Document(Record):
    """A file that is kept as it is written, such as a goal's `STATE.md`."""

    BODY = "text"

    location: str
    text: str = ""

    def home(self) -> str:
        return self.location


@record
class Unreadable(Record):
    """A placeholder for a file that could not be read, so that it is reported and never overwritten."""

    location: str
    line: int | None = None
    cause: str

    def home(self) -> str:
        return self.location

    def __str__(self) -> str:
        if self.line:
            return f"{self.location}:{self.line}: {self.cause}"
        return f"{self.location}: {self.cause}"


def describe_cut(path: str, field: str, line: int) -> str:
    """The warning for one row of a record's `cut_short`."""
    return f"{path}:{line}: {field} is cut short, since YAML reads an unquoted # as the start of a comment."


def digest(*parts: object, size: int = 16) -> str:
    """A stable hash of plain data."""
    import hashlib
    import json

    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:size]
