"""What renderers are made of: colour, tables, and times as people say them."""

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
CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "cyan": 36}
# Controls, and the marks that reorder text: stored text must not be able to drive a terminal.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PAINT = re.compile(r"\033\[\d+m")


class Renderer(NamedTuple):
    render: Render
    on_failure: bool
    verbatim: bool


RENDERERS: dict[tuple[str, str], Renderer] = {}


def renders(
    *commands: str, format: str = "text", on_failure: bool = False, verbatim: bool = False
) -> Callable[[Render], Render]:
    """Register the function that turns these commands' results into lines.

    With `on_failure` it also gets the details of a refusal, such as a check's findings.
    With `verbatim` it gets stored text as it is, and must escape control characters itself.
    """

    def register(render: Render) -> Render:
        RENDERERS.update({(command, format): Renderer(render, on_failure, verbatim) for command in commands})
        return render

    return register


def harmless(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def paint(text: object, style: str, stream: TextIO | None = None) -> str:
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" or not (stream or sys.stdout).isatty():
        return str(text)
    return f"\033[{CODES[style]}m{text}\033[0m"


def width(text: str) -> int:
    plain = _PAINT.sub("", text)
    return (
        len(plain) if plain.isascii() else sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in plain)
    )


def table(rows: Iterable[Sequence[object]], indent: str = "") -> Iterator[str]:
    """Aligned columns, a line to a row. A column that is empty throughout takes no room."""
    cells = [[" ".join(str("" if cell is None else cell).split("\n")) for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell + " " * (most - width(cell)) for cell, most in zip(row, widths, strict=True) if most)
        yield (indent + "  ".join(padded)).rstrip()


def block(text: str, indent: str = "  ") -> Iterator[str]:
    yield from ((indent + line).rstrip() for line in text.strip("\n").split("\n"))


def ago(time: str | None) -> str:
    """`5m ago`, or `in 2h`."""
    if not time:
        return ""
    seconds = (datetime.now(UTC) - times.moment(time)).total_seconds()
    unit = next((unit for unit in "dhm" if abs(seconds) >= times.UNITS[unit]), None)
    if unit is None:
        return "just now" if seconds >= 0 else "within a minute"
    amount = f"{int(abs(seconds) // times.UNITS[unit])}{unit}"
    return f"{amount} ago" if seconds > 0 else f"in {amount}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def plain(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key}: {plain(item)}" for key, item in value.items() if item not in (None, [], ()))
    if isinstance(value, list | tuple):
        return ("; " if any(isinstance(item, Mapping) for item in value) else ", ").join(map(plain, value))
    return {True: "yes", False: "no"}[value] if isinstance(value, bool) else str(value)


def fields(values: Result, without: Sequence[str] = (), indent: str = "") -> Iterator[str]:
    """Each field that is set, by name. It is also the rendering of a result that has no other."""
    skipped = (
        "ok",
        "changed",
        "revision",
        "warnings",
        "matched_count",
        "truncated",
        "dry_run",
        "would_change",
        *without,
    )
    shown = (
        (key, value)
        for key, value in values.items()
        if key not in skipped and value not in (None, "", [], (), {})
    )
    return table(((paint(key.replace("_", " "), "dim"), plain(value)) for key, value in shown), indent)


def footer(result: Result) -> Iterator[str]:
    """What every result may have to say about itself."""
    if result.get("truncated") and "matched_count" in result:
        how = "`loopx todo list --limit 0`" if "added_count" in result else "--limit 0"
        yield paint(f"Not all {result['matched_count']:,} are shown; {how} shows them all.", "dim")
    if result.get("dry_run"):
        yield paint("Dry run: nothing was written.", "yellow")
    elif result.get("replayed"):
        yield paint("Already done under this idempotency key.", "dim")
    elif result.get("changed") is False:
        yield paint("Nothing changed.", "dim")
    elif isinstance(name := result.get("proposal"), str):
        yield paint(f"Proposed, and not in force yet. See `loopx proposal diff {name}`.", "yellow")
