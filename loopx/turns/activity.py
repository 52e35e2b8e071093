"""A turn's stored events, as people read them. `hosts/events.py` writes them.

This imports nothing from `hosts/`, which would load every host for each `ps`.
"""

import json
import os
from typing import NamedTuple

from typing_extensions import TypedDict

from loopx.model import times

# Enough to hold the latest action and the latest cost of a turn.
TAIL_BYTES = 32_000


class Entry(TypedDict):
    time: str
    kind: str  # said, ran, edited or denied
    text: str


class Seen(NamedTuple):
    entries: list[Entry]
    cost_usd: float | None  # None until the host reports some usage
    estimated: bool
    end: int  # where to go on reading


def events_path(log_path: str) -> str:
    return os.path.splitext(log_path)[0] + ".events"


def whole_lines(path: str, start: int) -> tuple[list[str], int]:
    """The finished lines of a growing file from a position on, and the position after them."""
    try:
        with open(path, "rb") as file:
            file.seek(start)
            data = file.read()
    except FileNotFoundError:
        return [], start
    finished = data[: data.rfind(b"\n") + 1]
    return [line.decode(errors="replace") for line in finished.splitlines()], start + len(finished)


def read(log_path: str, start: int = 0) -> Seen:
    lines, end = whole_lines(events_path(log_path), start)
    entries = []
    cost_usd = None
    estimated = False
    for stored in lines:
        try:
            event = json.loads(stored)
            if event["kind"] == "spent":
                cost_usd = event["cost_usd"]
                estimated = event["estimated"]
            else:
                entries.append(Entry(time=event["time"], kind=event["kind"], text=event["text"]))
        except (ValueError, KeyError, TypeError):
            continue  # reading began inside this line, or a kill cut it short
    return Seen(entries, cost_usd, estimated, end)


def latest(log_path: str) -> Seen:
    """The end of a turn's activity. The whole is read only if the end has no action or no cost."""
    start = _tail_start(events_path(log_path))
    seen = read(log_path, start)
    if start and (seen.cost_usd is None or not seen.entries):
        return read(log_path)
    return seen


def last_lines(log_path: str) -> list[str]:
    """The whole lines at the end of a log. They are not redacted."""
    start = _tail_start(log_path)
    lines, _ = whole_lines(log_path, start)
    if start:
        return lines[1:]  # the scanner would not know half of a secret
    return lines


def last_printed(log_path: str) -> str | None:
    """The last line that the host printed. It is not redacted."""
    return next((line for line in reversed(last_lines(log_path)) if line.strip()), None)


def _tail_start(path: str) -> int:
    try:
        return max(0, os.path.getsize(path) - TAIL_BYTES)
    except FileNotFoundError:
        return 0


def line(entry: Entry) -> str:
    """The entry after its local time and kind. Further lines of its text are indented to match."""
    clock = times.moment(entry["time"]).astimezone().strftime("%H:%M:%S")
    lead = f"{clock}  {entry['kind']:<7}"
    return lead + entry["text"].replace("\n", "\n" + " " * len(lead))


def price(cost_usd: float | None, estimated: bool) -> str:
    """Such as `$0.12`, or `~$0.12` for an estimate. Empty if nothing is known."""
    if cost_usd is None:
        return ""
    if estimated:
        return f"~${cost_usd:,.2f}"
    return f"${cost_usd:,.2f}"
