"""Showing results as text: the list of renderers, and their helpers for colour, tables and times."""

import os
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, TextIO

from loopx.model import times

Result = Mapping[str, Any]
Render = Callable[[Any], Iterable[str]]
ANSI_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "cyan": 36}
# Controls, and the marks that reorder text: stored text must not be able to drive a terminal.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOUR_CODE = re.compile(r"\033\[\d+m")
# The keys that any result may have. `footer` and the printer report them, so `fields` does not.
_COMMON_KEYS = (
    "ok",
    "changed",
    "revision",
    "warnings",
    "matched_count",
    "truncated",
    "dry_run",
    "would_change",
)


class Renderer(NamedTuple):
    """A function that turns a result into lines. `renders` explains the flags."""

    render: Render
    on_failure: bool
    verbatim: bool


# By command and format.
RENDERERS: dict[tuple[str, str], Renderer] = {}


def renders(
    *commands: str, format: str = "text", on_failure: bool = False, verbatim: bool = False
) -> Callable[[Render], Render]:
    """Register the function that turns these commands' results into lines.

    With `on_failure` it also gets the details of a refusal, such as a check's findings.
    With `verbatim` it gets stored text as it is, and must escape control characters itself.
    """

    def register(render: Render) -> Render:
        for command in commands:
            RENDERERS[command, format] = Renderer(render, on_failure, verbatim)
        return render

    return register


def harmless(text: str) -> str:
    """The text with its control characters written as escapes."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def paint(text: object, style: str, stream: TextIO | None = None) -> str:
    """The text in a style of `ANSI_CODES`, if the stream (stdout by default) is a colour terminal."""
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" or not (stream or sys.stdout).isatty():
        return str(text)
    return f"\033[{ANSI_CODES[style]}m{text}\033[0m"


def width(text: str) -> int:
    """How many columns the text takes on a terminal."""
    visible = _COLOUR_CODE.sub("", text)
    if visible.isascii():
        return len(visible)
    wide = sum(unicodedata.east_asian_width(character) in ("W", "F") for character in visible)
    return len(visible) + wide


def table(rows: Iterable[Sequence[object]], indent: str = "") -> Iterator[str]:
    """Aligned columns, one line for each row. A column that is empty throughout takes no room."""
    lines = [[_cell(value) for value in row] for row in rows]
    column_widths = [max(map(width, column)) for column in zip(*lines, strict=True)]
    for cells in lines:
        padded = []
        for cell, column_width in zip(cells, column_widths, strict=True):
            if column_width:
                padded.append(cell + " " * (column_width - width(cell)))
        yield (indent + "  ".join(padded)).rstrip()


def _cell(value: object) -> str:
    if value is None:
        return ""
    return str(value).replace("\n", " ")


def block(text: str, indent: str = "  ") -> Iterator[str]:
    """The text's lines, indented."""
    for line in text.strip("\n").split("\n"):
        yield (indent + line).rstrip()


def ago(time: str | None) -> str:
    """A time relative to now, such as `5m ago` or `in 2h`."""
    if not time:
        return ""
    seconds = (datetime.now(UTC) - times.moment(time)).total_seconds()
    for unit in ("d", "h", "m"):
        amount = int(abs(seconds) // times.UNITS[unit])
        if amount and seconds > 0:
            return f"{amount}{unit} ago"
        if amount:
            return f"in {amount}{unit}"
    if seconds >= 0:
        return "just now"
    return "within a minute"


def elapsed(time: str | None) -> str:
    """How long something that began at this time has lasted, such as `42s`, `3m05s` or `2h10m`."""
    if not time:
        return ""
    seconds = max(0, int((datetime.now(UTC) - times.moment(time)).total_seconds()))
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    if minutes:
        return f"{minutes}m{seconds:02}s"
    return f"{seconds}s"


def count(number: int, noun: str) -> str:
    """A number with its noun, such as `1 todo` or `1,200 todos`."""
    if number == 1:
        return f"{number:,} {noun}"
    return f"{number:,} {noun}s"


def plain(value: Any) -> str:
    """Any JSON value as a line of text."""
    if value is True:
        return "yes"
    if value is False:
        return "no"
    if isinstance(value, Mapping):
        return ", ".join(f"{key}: {plain(item)}" for key, item in value.items() if item not in (None, [], ()))
    if isinstance(value, list | tuple):
        separator = ", "
        if any(isinstance(item, Mapping) for item in value):
            separator = "; "
        return separator.join(map(plain, value))
    return str(value)


def fields(values: Result, without: Sequence[str] = (), indent: str = "") -> Iterator[str]:
    """A table of the fields that are set. A result with no renderer of its own is shown this way."""
    rows = []
    for key, value in values.items():
        if key in _COMMON_KEYS or key in without or value in (None, "", [], (), {}):
            continue
        rows.append((paint(key.replace("_", " "), "dim"), plain(value)))
    return table(rows, indent)


def footer(result: Result) -> Iterator[str]:
    """The closing lines of any result: that it was cut, was a dry run, changed nothing, and so on."""
    if result.get("truncated") and "matched_count" in result:
        how = "--limit 0"
        if "added_count" in result:  # `todo add --from`, which has no --limit
            how = "`loopx todo list --limit 0`"
        yield paint(f"Not all {result['matched_count']:,} are shown; {how} shows them all.", "dim")
    if result.get("dry_run"):
        yield paint("Dry run: nothing was written.", "yellow")
    elif result.get("replayed"):
        yield paint("Already done under this idempotency key.", "dim")
    elif result.get("changed") is False:
        yield paint("Nothing changed.", "dim")
    elif isinstance(result.get("proposal"), str):
        name = result["proposal"]
        yield paint(f"Proposed, and not in force yet. See `loopx proposal diff {name}`.", "yellow")
