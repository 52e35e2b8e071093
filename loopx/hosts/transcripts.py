"""Reading a session's usage from the files that its host appends to. No text of the session is kept."""

import json
import os
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

# Only a line that has one of these is parsed.
MARKERS = {
    "claude": (b'"usage"', b'"compact_boundary"'),
    "codex": (b'"token_usage_record"',),
    "journal": (b'"tokens"',),
}
# Writing to Anthropic's one-hour cache costs this much more than the listed write, as a share of input.
LONG_CACHE_SURCHARGE = 0.75


class Use(NamedTuple):
    """One request to a model. A later report with the same key replaces it."""

    key: str
    time: float  # in seconds since the epoch
    model: str  # empty if it is the model of the request before
    tokens: tuple[int, ...]  # input, output, cache read and cache write
    reported_usd: float | None = None
    surcharge: int = 0  # an extra cost, in input tokens


def read(layout: str, path: str, offset: int) -> tuple[list[Use], int]:
    """The requests in the whole lines after `offset`, and the offset to go on from."""
    uses: list[Use] = []
    if not os.path.isfile(path):
        return uses, offset
    with open(path, "rb") as file:
        if offset > os.path.getsize(path):  # it was rewritten
            offset = 0
        file.seek(offset)
        for line in file:
            if not line.endswith(b"\n"):  # the host is still writing it
                break
            offset += len(line)
            if not any(marker in line for marker in MARKERS[layout]):
                continue
            try:
                uses.extend(PARSERS[layout](json.loads(line)))
            except (ValueError, LookupError, TypeError, AttributeError):
                continue  # a line of another kind, or one that a crash cut short
    return uses, offset


def subagents(layout: str, path: str) -> list[str]:
    """The transcripts that Claude Code keeps beside a session's own. Codex names its own to the hook."""
    if layout != "claude":
        return []
    found = []
    for folder, _, names in os.walk(os.path.join(path.removesuffix(".jsonl"), "subagents")):
        found += [os.path.join(folder, name) for name in names if name.endswith(".jsonl")]
    return found


def _counts(*values: Any) -> tuple[int, ...]:
    return tuple(max(int(value or 0), 0) for value in values)


def _time(entry: Any) -> float:
    return datetime.fromisoformat(entry["timestamp"]).timestamp()


def _claude(entry: Any) -> Iterator[Use]:
    if entry.get("subtype") == "compact_boundary":
        # The request for the summary is not listed, so it is estimated from the sizes before and after.
        sizes = entry["compactMetadata"]
        yield Use(entry["uuid"], _time(entry), "", _counts(0, sizes.get("postTokens"), sizes["preTokens"], 0))
    elif entry["type"] == "assistant":
        message = entry["message"]
        usage = message["usage"]
        names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        tokens = _counts(*(usage.get(name) for name in names))
        long_writes = (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
        surcharge = round(long_writes * LONG_CACHE_SURCHARGE)
        yield Use(message["id"], _time(entry), message["model"], tokens, surcharge=surcharge)


def _codex(entry: Any) -> Iterator[Use]:
    if entry["type"] != "token_usage_record":
        return
    record = entry["payload"]
    usage = record["usage"]
    read, written = _counts(usage.get("cached_input_tokens"), usage.get("cache_write_input_tokens"))
    tokens = _counts(usage["input_tokens"] - read - written, usage["output_tokens"], read, written)
    # Some providers give every response the same id.
    key = f"{record.get('response_id')} {entry['timestamp']}"
    yield Use(key, _time(entry), record.get("model") or "", tokens)


def _journal(entry: Any) -> Iterator[Use]:
    """A line that the loop in Pi or OpenCode wrote."""
    tokens = _counts(*(entry["tokens"].get(name) for name in ("input", "output", "cacheRead", "cacheWrite")))
    yield Use(entry["key"], entry["time"] / 1000, entry.get("model") or "", tokens, entry.get("cost"))


PARSERS = {"claude": _claude, "codex": _codex, "journal": _journal}
