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
    """`parse` returns the tidy value or raises ValueError. `label` names the kind in help."""

    def __init__(self, parse: Callable[[Any], Any], label: str | None = None) -> None:
        self.parse = parse
        self.label = label

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_before_validator_function(self.parse, handler(source))


class Unquoted(str):
    """A bare `true` or `false` in YAML: a boolean to a switch, and a word to anything else."""


def text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("expected text; put the value in quotes")
    found = str(value)
    if len(found) > MAX_TEXT:
        raise ValueError(f"longer than the limit of {MAX_TEXT:,} characters")
    try:
        if b"\0" in found.encode():
            raise ValueError("holds a NUL character")
    except UnicodeError:
        raise ValueError("is not valid UTF-8") from None
    return found.replace("\r\n", "\n")


def line(value: object) -> str:
    found = " ".join(filter(None, map(str.strip, text(value).splitlines())))
    if not found:
        raise ValueError("must not be empty")
    if len(found) > MAX_LINE:
        raise ValueError(f"longer than the limit of {MAX_LINE:,} characters")
    return found


_NAME = re.compile(r"[A-Za-z0-9](?:[\w.-]{0,98}[A-Za-z0-9_])?", re.ASCII)
_DEVICES = {"con", "prn", "aux", "nul", *(f"{port}{n}" for port in ("com", "lpt") for n in range(1, 10))}


def name(value: object) -> str:
    """An id. It becomes part of a path and of a ref, so it must be legal for both on any system."""
    found = line(value)
    if not _NAME.fullmatch(found) or ".." in found or found.endswith(".lock"):
        raise ValueError(f"{found[:60]!r} is not an id; use up to 100 ASCII letters, digits, '-', '_' or '.'")
    if found.partition(".")[0].lower() in _DEVICES:
        raise ValueError(f"{found!r} is a reserved file name on Windows; choose another id")
    return found


def _reference(value: object) -> str:
    """An id, or the start of one."""
    found = line(value)
    return found if _NAME.fullmatch(found + "0") else name(found)


def _command(value: object) -> str:
    if found := text(value).strip():
        return found
    raise ValueError("must not be empty")


def _glob(value: object) -> str:
    found = line(value).replace("\\", "/").removeprefix("./")
    if found.startswith(("/", "~")) or ".." in found.split("/"):
        raise ValueError("a write scope is relative to the repository's root, such as src/**")
    return "**" if found in ("", ".") else found


def _priority(value: object) -> str:
    found = "P" + line(value).upper().removeprefix("P")
    if found not in ("P0", "P1", "P2", "P3", "P4"):
        raise ValueError(f"{value!r} is not a priority; use P0 (first) to P4")
    return found


def _number(value: object) -> float:
    try:
        found = float(line(value))
    except ValueError:
        raise ValueError(f"{str(value)[:40]!r} is not a plain number, such as 12 or 0.5") from None
    if not 0 <= found <= 1e15:
        raise ValueError("must be zero or more, and at most 10^15")
    return found


def _count(value: object) -> int:
    found = _number(value)
    if not found.is_integer():
        raise ValueError("must be a whole number")
    return int(found)


def _switch(value: object) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, Unquoted):
        return value.lower() == "true"
    if str(value).lower() in ("false", "no", "off"):
        return False
    raise ValueError("write true or false, without quotes")


def _duration(value: object) -> str:
    times.span(line(value))
    return line(value).lower().replace(" ", "")


def _condition(value: object) -> str:
    kind, _, subject = line(value).partition(":")
    kind, subject = _word(kind), subject.strip()
    if kind not in RESUME_KINDS or not subject:
        raise ValueError(f"write KIND:SUBJECT, where KIND is one of {', '.join(RESUME_KINDS)}")
    if kind == "resume_at":
        subject = times.stamp(times.moment(subject))
    elif kind == "pr_merged":
        if not (match := re.fullmatch(r"(?:([\w.-]+/[\w.-]+)#|#?)(\d+)", subject)):
            raise ValueError("name the pull request as #12 or owner/repo#12")
        subject = f"{match[1] or ''}#{match[2]}"
    return f"{kind}:{subject}"


def _word(value: object) -> str:
    return line(value).lower()


def _listed(value: object) -> tuple[object, ...]:
    items = tuple(value) if isinstance(value, list | tuple) else (value,)
    if len(items) > MAX_ITEMS:
        raise ValueError(f"has more than the limit of {MAX_ITEMS:,} items")
    return items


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
Time = Annotated[str, Form(lambda value: times.stamp(times.moment(line(value))), "TIME")]
Duration = Annotated[str, Form(_duration, "DURATION")]
Condition = Annotated[str, Form(_condition, "COND")]
Lines = Annotated[tuple[Line, ...], MANY]
Names = Annotated[tuple[Name, ...], MANY]
Commands = Annotated[tuple[Command, ...], MANY]
Globs = Annotated[tuple[Glob, ...], MANY]


def conform(kind: Any, value: Any) -> Any:
    """Run the forms that `kind` is annotated with, at every depth."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        for form in parts[1:]:
            value = form.parse(value) if isinstance(form, Form) else value
        return conform(parts[0], value)
    if origin in (Union, UnionType, NotRequired):
        return None if value is None and origin is not NotRequired else conform(parts[0], value)
    if origin is tuple:
        return tuple(conform(parts[0], item) for item in value)
    if origin is dict:
        return {conform(parts[0], key): conform(parts[1], item) for key, item in value.items()}
    if origin is Literal and value not in parts:
        raise ValueError(f"{value!r} is not one of {', '.join(parts)}")
    if is_typeddict(kind):
        known = kind.__annotations__
        return {key: conform(known[key], value[key]) for key in known if value.get(key) is not None}
    return value


def label(kind: Any) -> str | None:
    """What help calls a value of this kind."""
    if get_origin(kind) is Literal:
        return "|".join(get_args(kind))
    labels = (part.label if isinstance(part, Form) else label(part) for part in get_args(kind))
    return next(filter(None, labels), None)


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
    """JSON as it is sent, and so as its size is measured."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def clip(words: str, most: int = 200) -> str:
    return words if len(words) <= most else words[: most - 1] + "…"


def listing(items: Sequence[str], most: int = 10) -> str:
    """The first items for a message, and how many more there are."""
    shown = ", ".join(items[:most])
    if len(items) > most:
        return f"{shown} and {len(items) - most:,} more"
    return shown


def abridge(words: str, most: int) -> str:
    """Leave out the middle of a long text. A message has its cause at one end or the other."""
    if len(words) <= most:
        return words
    kept = most // 2
    return f"{words[:kept]} … ({len(words) - 2 * kept:,} characters left out) … {words[-kept:]}"
