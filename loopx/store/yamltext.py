"""YAML as text: reading it, writing it, and changing a few keys without disturbing the rest.

Every scalar is read as a string and typed by its field, so `no` and `1.10` stay what was typed.
"""

import io
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ruamel.yaml import YAML, events
from ruamel.yaml.cyaml import CEmitter, CParser  # type: ignore[attr-defined]
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from loopx.model.values import Unquoted

MAX_DEPTH = 32
_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = ("true", "True", "TRUE", "false", "False", "FALSE")
# What a YAML 1.1 or 1.2 reader would take for something other than text.
_TYPED = re.compile(
    r"(?i)(?:|y|n|yes|no|on|off|true|false|null|~|=|<<|[-+.\d](?!\d*[smhdw]\Z).*)\Z", re.DOTALL
)
# After unquoted text: `#word` one space on, or `#12` anywhere up to the next indented line.
_TEXT_GOES_ON = re.compile(r" #[^\s#]|[ \t]+#\d|[ \t]*\n[ \t]+#\d")


class BadText(ValueError):
    def __init__(self, cause: str, line: int | None = None, field: str | None = None) -> None:
        super().__init__(cause)
        self.line = line
        self.field = field  # the top-level field whose value is invalid


class BadSyntax(BadText):
    """The text is not YAML at all."""


class Entry(NamedTuple):
    """Where a top-level key and its value are."""

    line: int
    start: int
    end: int
    unquoted_ends: tuple[int, ...]  # where each unquoted scalar of the value ends


def parse(text: str) -> tuple[dict[str, Any], dict[str, Entry]]:
    """A mapping as plain data, and where each of its keys is."""
    try:
        return _parse(CParser(text))
    except BadText as error:
        if "unexpected ':'" not in str(error):
            raise
    # The C parser predates YAML 1.2, which allows a colon inside an unquoted item: [area:api, pr:12].
    try:
        return _parse(YAML(typ="base", pure=True).get_constructor_parser(text)[1])
    except (YAMLError, ValueError, OverflowError) as error:
        raise error if isinstance(error, BadText) else BadText("invalid YAML: a bad character") from None


def _parse(parser: Any) -> tuple[dict[str, Any], dict[str, Entry]]:
    entries: dict[str, Entry] = {}
    try:
        parser.get_event()
        if isinstance(parser.get_event(), events.StreamEndEvent):
            return {}, entries
        data, _ = _node(parser, parser.get_event(), 0, [], entries)
        parser.get_event()
        if not isinstance(after := parser.get_event(), events.StreamEndEvent):
            raise BadText("a file holds one YAML document", after.start_mark.line + 1)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or getattr(error, "reason", "unreadable")
        raise BadSyntax(f"invalid YAML: {cause}", mark and mark.line + 1) from None
    if not isinstance(data, dict):
        raise BadText("expected lines of `key: value`", 1)
    return data, entries


def cut_short_at(text: str, entry: Entry) -> int | None:
    """The line of a comment that reads like more of the entry's text, as in `title: Fix bug #12`."""
    for end in entry.unquoted_ends:
        match = _TEXT_GOES_ON.match(text, end)
        if match:
            return text.count("\n", 0, match.end()) + 1
    return None


def _node(
    parser: Any, event: Any, depth: int, unquoted_ends: list[int], entries: dict[str, Entry] | None = None
) -> tuple[Any, int]:
    """The value that starts with `event`, and the offset at which its text ends."""
    kind, end = type(event), event.end_mark.index
    if kind is events.ScalarEvent:
        if not event.style:
            unquoted_ends.append(end)
        if not event.style and event.value in _NULLS:
            return None, end
        return (Unquoted(event.value) if not event.style and event.value in _BOOLEANS else event.value), end
    line = event.start_mark.line + 1
    if kind is events.AliasEvent:
        raise BadText("YAML aliases are not supported; write the value out", line)
    if depth >= MAX_DEPTH:
        raise BadText(f"nested deeper than the limit of {MAX_DEPTH}", line)
    items: list[Any] = []
    pairs: dict[str, Any] = {}
    while not isinstance(inner := parser.get_event(), events.CollectionEndEvent):
        value, end = _node(parser, inner, depth + 1, unquoted_ends)
        if kind is events.SequenceStartEvent:
            items.append(value)
            continue
        if not isinstance(value, str) or value in pairs:
            cause = f"the key {value} appears twice" if isinstance(value, str) else "a key must be text"
            raise BadText(cause, inner.start_mark.line + 1)
        earlier = len(unquoted_ends)
        pairs[str(value)], end = _node(parser, parser.get_event(), depth + 1, unquoted_ends)
        if entries is not None and not event.flow_style:
            mark = inner.start_mark
            entries[value] = Entry(mark.line + 1, mark.index, end, tuple(unquoted_ends[earlier:]))
    return (
        items if kind is events.SequenceStartEvent else pairs
    ), inner.end_mark.index if event.flow_style else end


def dump(data: Mapping[str, Any]) -> str:
    out = io.StringIO()
    emitter = CEmitter(out, allow_unicode=True, width=1 << 30)
    opening = events.StreamStartEvent(), events.DocumentStartEvent(explicit=False)
    for event in (*opening, *_events(data), events.DocumentEndEvent(explicit=False), events.StreamEndEvent()):
        emitter.emit(event)
    text = out.getvalue()
    return text[:-4] if text.endswith("\n...\n") else text


def _events(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        yield events.MappingStartEvent(None, None, True, flow_style=False)
        for pair in value.items():
            yield from _events(pair[0])
            yield from _events(pair[1])
        yield events.MappingEndEvent()
    elif isinstance(value, list | tuple):
        yield events.SequenceStartEvent(None, None, True, flow_style=False)
        for item in value:
            yield from _events(item)
        yield events.SequenceEndEvent()
    elif isinstance(value, str) and not isinstance(value, Unquoted):
        style = "'" if _TYPED.match(value) else None
        if "\n" in value:
            # A block that keeps trailing blank lines would swallow those that a person adds after it.
            style = '"' if value.endswith("\n\n") or not value.strip() else "|"
        if re.search("[\x85\u2028\u2029]", value):
            style = '"'
        yield events.ScalarEvent(None, None, (True, True), value, style=style)
    else:
        yield events.ScalarEvent(None, None, (True, True), "null" if value is None else str(value).lower())


def patch(text: str, old: Mapping[str, Any], new: Mapping[str, Any], keep_style: bool) -> str:
    """Make `text`, which says `old`, say `new`. The lines of every other key stay byte for byte."""
    text += "" if text.endswith("\n") else "\n"
    data, entries = parse(text)
    changed = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    spelt = {field_name(key): key for key in data}
    if not entries or any(entry.start and text[entry.start - 1] != "\n" for entry in entries.values()):
        kept = {key: value for key, value in data.items() if field_name(key) not in changed}
        return dump({**kept, **{key: new[key] for key in changed if key in new}})  # JSON has no lines to keep
    spans = {key: (entry.start, text.index("\n", entry.end - 1) + 1) for key, entry in entries.items()}
    last = max(end for _, end in spans.values())
    while text[last : last + 1] in (" ", "\t"):  # an indented comment stays with the key above it
        last = text.index("\n", last) + 1
    edits = [
        (last, last, "".join(dump({key: new[key]}) for key in changed if key not in spelt and key in new))
    ]
    for key in (key for key in changed if key in spelt):
        start, end = spans[spelt[key]]
        if not keep_style or text[start:end] == dump({key: old.get(key)}):
            edits.append((start, end, dump({key: new[key]}) if key in new else ""))
        else:
            edits.append((start, end, _restyle(text[start:end], old.get(key), new.get(key))))
    for start, end, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement + text[end:]
    return text


def _restyle(entry: str, old: Any, new: Any) -> str:
    """Change a key that a person wrote, keeping its comments, its style and its items' unknown keys."""
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 1 << 30
    dash = re.search(r"^( *)- ", entry, re.MULTILINE)
    yaml.indent(sequence=len(dash[1]) + 2 if dash else 2, offset=len(dash[1]) if dash else 0)
    # libyaml takes a tab for a space, and this loader does not.
    document = yaml.load(entry.replace("\t", " "))
    (key,) = document
    held = document[key]
    if isinstance(held, list) and isinstance(old, tuple) and len(held) == len(old):
        kept = [item for item in old if item in (new or ())]
        if list((new or ())[: len(kept)]) == kept:
            for index in reversed(range(len(old))):
                if old[index] not in kept:
                    del held[index]
            held.extend(map(_styled, (new or ())[len(kept) :]))
            new = held
    document[key] = _styled(new)
    out = io.StringIO()
    yaml.dump(document, out)
    return out.getvalue().removesuffix("...\n") if out.getvalue().endswith("\n...\n") else out.getvalue()


def _styled(value: Any) -> Any:
    """ruamel gives new text the old text's style, even where that style cannot hold it."""
    if isinstance(value, tuple):
        return list(map(_styled, value))
    if type(value) is not str or (value.isprintable() and value[:1].isalnum() and "?" not in value):
        return value
    block = "\n" in value and dump({"k": value}).startswith(("k: |\n", "k: |-\n"))
    return LiteralScalarString(value) if block else DoubleQuotedScalarString(value)


def field_name(key: str) -> str:
    """`Depends-On` is `depends_on`."""
    return key.strip().lower().replace("-", "_").replace(" ", "_")
