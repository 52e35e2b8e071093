"""The kinds of value that records and requests hold.

Each kind is a type annotated with a `Form`, which tidies what a person typed or says what is wrong
with it. pydantic runs the forms on untyped data. `conform` runs the same forms on values that are
already in the right shape, so a command that reads no untyped data never imports pydantic.
"""

import json
import re
from collections.abc import Callable, Sequence
from types import UnionType
from typing import Annotated, Any, Literal, NotRequired, Union, get_args, get_origin

from typing_extensions import is_typeddict

from loopx.model import times

MAX_LINE = 4_000
MAX_TEXT = 500_000
MAX_ITEMS = 10_000
RESUME_KINDS = ("todo_done", "resume_at", "pr_merged", "monitor_changed", "capacity_available", "observed")


class Form:
    """How a kind of value is read: `parse` normalises it or raises ValueError. Help shows `label`."""

    def __init__(self, parse: Callable[[Any], Any], label: str | None = None) -> None:
        self.parse = parse
        self.label = label

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_before_validator_function(self.parse, handler(source))


class Unquoted(str):
    """A bare `true` or `false` in YAML: a boolean to a switch, and a word to anything else."""


def text(value: object) -> str:
    """Any text that can be stored, with Unix line ends."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("expected text; put the value in quotes")
    string = str(value)
    if len(string) > MAX_TEXT:
        raise ValueError(f"longer than the limit of {MAX_TEXT:,} characters")
    try:
        encoded = string.encode()
    except UnicodeError:
        raise ValueError("is not valid UTF-8") from None
    if b"\0" in encoded:
        raise ValueError("holds a NUL character")
    return string.replace("\r\n", "\n")


def line(value: object) -> str:
    """Text that is not empty, with its lines joined into one."""
    # Most values are one short line already. A line break, a NUL and a stray surrogate are not printable.
    if type(value) is str and value.isprintable() and len(value) <= MAX_LINE and value.strip():
        return value.strip()
    stripped = (part.strip() for part in text(value).splitlines())
    joined = " ".join(filter(None, stripped))
    if not joined:
        raise ValueError("must not be empty")
    if len(joined) > MAX_LINE:
        raise ValueError(f"longer than the limit of {MAX_LINE:,} characters")
    return joined


_NAME = re.compile(r"[A-Za-z0-9](?:[\w.-]{0,98}[A-Za-z0-9_])?", re.ASCII)
_WINDOWS_DEVICES = {
    "con",
    "prn",
    "aux",
    "nul",
    *(f"{port}{n}" for port in ("com", "lpt") for n in range(1, 10)),
}


def name(value: object) -> str:
    """An id. It becomes part of a path and of a ref, so it must be legal for both on any system."""
    word = line(value)
    if not _NAME.fullmatch(word) or ".." in word or word.endswith(".lock"):
        raise ValueError(f"{word[:60]!r} is not an id; use up to 100 ASCII letters, digits, '-', '_' or '.'")
    if word.partition(".")[0].lower() in _WINDOWS_DEVICES:
        raise ValueError(f"{word!r} is a reserved file name on Windows; choose another id")
    return word


def _reference(value: object) -> str:
    """An id, or the start of one."""
    prefix = line(value)
    if _NAME.fullmatch(prefix + "0"):  # unlike a whole id, a prefix may end in "-" or "."
        return prefix
    return name(prefix)


def _command(value: object) -> str:
    command = text(value).strip()
    if not command:
        raise ValueError("must not be empty")
    return command


def _glob(value: object) -> str:
    glob = line(value).replace("\\", "/").removeprefix("./")
    if glob.startswith(("/", "~")) or ".." in glob.split("/"):
        raise ValueError("a write scope is relative to the repository's root, such as src/**")
    if glob in ("", "."):
        return "**"
    return glob


def _priority(value: object) -> str:
    priority = "P" + line(value).upper().removeprefix("P")
    if priority not in ("P0", "P1", "P2", "P3", "P4"):
        raise ValueError(f"{value!r} is not a priority; use P0 (first) to P4")
    return priority


def _number(value: object) -> float:
    try:
        number = float(line(value))
    except ValueError:
        raise ValueError(f"{str(value)[:40]!r} is not a plain number, such as 12 or 0.5") from None
    if not 0 <= number <= 1e15:
        raise ValueError("must be zero or more, and at most 10^15")
    return number


def _count(value: object) -> int:
    number = _number(value)
    if not number.is_integer():
        raise ValueError("must be a whole number")
    return int(number)


def _switch(value: object) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, Unquoted):
        return value.lower() == "true"
    if str(value).lower() in ("false", "no", "off"):
        return False
    raise ValueError("write true or false, without quotes")


def _time(value: object) -> str:
    return times.stamp(times.moment(line(value)))


def _duration(value: object) -> str:
    duration = line(value)
    times.span(duration)  # raises if it is no duration
    return duration.lower().replace(" ", "")


def _condition(value: object) -> str:
    """What a deferred todo waits for, as KIND:SUBJECT."""
    kind, _, subject = line(value).partition(":")
    kind = _word(kind)
    subject = subject.strip()
    if kind not in RESUME_KINDS or not subject:
        raise ValueError(f"write KIND:SUBJECT, where KIND is one of {', '.join(RESUME_KINDS)}")
    if kind == "resume_at":
        subject = _time(subject)
    elif kind == "pr_merged":
        match = re.fullmatch(r"(?:(?P<repo>[\w.-]+/[\w.-]+)#|#?)(?P<number>\d+)", subject)
        if not match:
            raise ValueError("name the pull request as #12 or owner/repo#12")
        subject = f"{match['repo'] or ''}#{match['number']}"
    return f"{kind}:{subject}"


def _word(value: object) -> str:
    return line(value).lower()


def _listed(value: object) -> tuple[object, ...]:
    if not isinstance(value, list | tuple):
        return (value,)
    if len(value) > MAX_ITEMS:
        raise ValueError(f"has more than the limit of {MAX_ITEMS:,} items")
    return tuple(value)


WORD = Form(_word)  # for a Literal: any letter case will do
MANY = Form(_listed)  # for a tuple: one value alone is a list of one

Text = Annotated[str, Form(text, "TEXT")]
Line = Annotated[str, Form(line, "TEXT")]
Name = Annotated[str, Form(name, "ID")]
Ref = Annotated[str, Form(_reference, "ID")]
Command = Annotated[str, Form(_command, "CMD")]
Glob = Annotated[str, Form(_glob, "GLOB")]
FilePath = Annotated[str, Form(str, "PATH")]
Priority = Annotated[str, Form(_priority, "P0..P4")]
Count = Annotated[int, Form(_count, "N")]
Amount = Annotated[float, Form(_number, "X")]
Switch = Annotated[bool, Form(_switch)]
Time = Annotated[str, Form(_time, "TIME")]
Duration = Annotated[str, Form(_duration, "DURATION")]
Condition = Annotated[str, Form(_condition, "COND")]
Lines = Annotated[tuple[Line, ...], MANY]
Names = Annotated[tuple[Name, ...], MANY]
Commands = Annotated[tuple[Command, ...], MANY]
Globs = Annotated[tuple[Glob, ...], MANY]


def conform(kind: Any, value: Any) -> Any:
    """Normalise a value by running the forms that its type is annotated with, at every depth."""
    origin = get_origin(kind)
    arguments = get_args(kind)
    if origin is Annotated:
        inner, *annotations = arguments
        for annotation in annotations:
            if isinstance(annotation, Form):
                value = annotation.parse(value)
        return conform(inner, value)
    if origin in (Union, UnionType) and value is None:
        return None
    if origin in (Union, UnionType, NotRequired):  # the only unions are `X | None`
        return conform(arguments[0], value)
    if origin is tuple:
        return tuple(conform(arguments[0], item) for item in value)
    if origin is dict:
        key_kind, item_kind = arguments
        return {conform(key_kind, key): conform(item_kind, item) for key, item in value.items()}
    if origin is Literal and value not in arguments:
        raise ValueError(f"{value!r} is not one of {', '.join(arguments)}")
    if is_typeddict(kind):
        kinds = kind.__annotations__
        return {key: conform(kinds[key], value[key]) for key in kinds if value.get(key) is not None}
    return value


def label(kind: Any) -> str | None:
    """What help calls a value of this kind, such as `ID`."""
    if isinstance(kind, Form):
        return kind.label
    if get_origin(kind) is Literal:
        return "|".join(get_args(kind))
    for argument in get_args(kind):
        inner_label = label(argument)
        if inner_label:
            return inner_label
    return None


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """Apply `change` to every string inside plain data."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {key: map_text(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map_text(item, change) for item in value)
    return value


def relative(words: str, roots: tuple[str, ...], prefix: str = "") -> str:
    """Rewrite paths under one of the project's `roots` as relative ones."""
    for root in roots:
        if root in words:
            start = rf"(?:file://|(?<![\w./-])){re.escape(root)}"
            words = re.sub(start + r"/(?=[^\s'\"`)])", prefix, words)
            words = re.sub(start + r"(?![\w-]|\.\w)", ".", words)
    return words


def compact(value: object) -> str:
    """JSON without spaces. Results are sent in this form, so size limits are measured on it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def printable(line: str) -> str:
    """Escape unprintable characters, since a file's name may hold terminal escapes."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)


def clip(words: str, most: int = 200) -> str:
    """Cut a text to at most `most` characters, with an ellipsis if anything was cut."""
    if len(words) <= most:
        return words
    return words[: most - 1] + "…"


def listing(items: Sequence[str], most: int = 10) -> str:
    """The first items for a message, and how many more there are."""
    shown = ", ".join(items[:most])
    if len(items) > most:
        return f"{shown} and {len(items) - most:,} more"
    return shown


def abridge(words: str, most: int) -> str:
    """Leave out the middle of a long text, since an error's cause is usually at its start or its end."""
    if len(words) <= most:
        return words
    kept = most // 2
    return f"{words[:kept]} … ({len(words) - 2 * kept:,} characters left out) … {words[-kept:]}"
