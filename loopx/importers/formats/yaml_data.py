"""YAML of any shape as plain data. Every scalar is text, so `no` and `1.10` stay what was typed."""

import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import events
from ruamel.yaml.cyaml import CParser  # type: ignore[attr-defined]
from ruamel.yaml.error import YAMLError

from loopx.importers import files
from loopx.importers.formats.structured import LocatedRecord
from loopx.model.values import Unquoted
from loopx.store.yamltext import BadText

_CUT_OFF = re.compile(r"[ \t]+#[^\s#]")  # `Fix bug #12`, where YAML sees a comment


def documents(text: str) -> Iterator[tuple[int, Any]]:
    """Each document of the text, with its first line."""
    parser = CParser(text)
    try:
        while not parser.check_event(events.StreamEndEvent):
            if isinstance(parser.get_event(), events.DocumentStartEvent):
                line = parser.peek_event().start_mark.line + 1
                yield line, _value(parser, text, 0)
    except YAMLError as error:
        cause = getattr(error, "problem", None) or getattr(error, "reason", "unreadable")
        mark = getattr(error, "problem_mark", None)
        raise BadText(f"invalid YAML: {cause}", mark and mark.line + 1) from None


def _value(parser: Any, text: str, depth: int) -> Any:
    event = parser.get_event()
    line = event.start_mark.line + 1
    if isinstance(event, events.AliasEvent):
        raise BadText("YAML aliases are not supported; write the value out", line)
    if isinstance(event, events.ScalarEvent):
        return _scalar(event, text, line)
    if depth >= files.MAX_DEPTH:
        raise files.too_deep(line)
    items = []
    while not isinstance(parser.peek_event(), events.CollectionEndEvent):
        items.append(_value(parser, text, depth + 1))
    parser.get_event()
    if isinstance(event, events.SequenceStartEvent):
        return items
    record = LocatedRecord()
    record.line = line
    for key, value in zip(items[::2], items[1::2], strict=True):
        if not isinstance(key, str):
            raise BadText("a key must be text", line)
        if key in record:
            raise BadText(f"the key {key[:60]!r} appears twice", line)
        record[str(key)] = value
    return record


def _scalar(event: Any, text: str, line: int) -> str | None:
    if event.style:
        return str(event.value)
    if _CUT_OFF.match(text, event.end_mark.index) or (event.tag or "").startswith("!"):
        raise BadText("YAML would drop the words that start with # or !; put the value in quotes", line)
    if event.value.lower() in ("", "~", "null"):
        return None
    if event.value.lower() in ("true", "false"):
        return Unquoted(event.value)
    return str(event.value)
