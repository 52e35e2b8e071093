"""YAML as text: reading it, writing it, and changing a few keys without disturbing the rest.

Every scalar is read as a string and typed by its field, so `no` and `1.10` stay what was typed.
"""

import io
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from ruamel.yaml import YAML, events
from ruamel.yaml.cyaml import CEmitter, CParser  # type: ignore[attr-defined]
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from loopx.model.values import Unquoted

MAX_DEPTH = 32
_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = ("true", "True", "TRUE", "false", "False", "FALSE")
# What a YAML 1.1 or 1.2 reader could take for something other than text. A duration such as 30m is safe.
_NEEDS_QUOTES = re.compile(
    r"(?i)(?:|y|n|yes|no|on|off|true|false|null|~|=|<<|[-+.\d](?!\d*[smhdw]\Z).*)\Z", re.DOTALL
)
# A comment that was probably meant as more of the unquoted text before it: `#word` after a single space,
# or `#12` after any spaces or at the start of the next indented line.
_TEXT_GOES_ON = re.compile(r" #[^\s#]|[ \t]+#\d|[ \t]*\n[ \t]+#\d")


class BadText(ValueError):
    """Text that cannot be read as the data that was expected."""

    def __init__(self, cause: str, line: int | None = None, field: str | None = None) -> None:
        super().__init__(cause)
        self.line = line
        self.field = field  # the top-level field whose value is invalid


class BadSyntax(BadText):
    """The text is not YAML at all."""


class _UnexpectedColon(BadSyntax):
    """The parser met a colon inside an unquoted item of a flow collection."""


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
    except _UnexpectedColon:
        # The C parser predates YAML 1.2, which allows a colon inside an unquoted item: [area:api, pr:12].
        return _parse_in_python(text)


def _parse_in_python(text: str) -> tuple[dict[str, Any], dict[str, Entry]]:
    try:
        _constructor, parser = YAML(typ="base", pure=True).get_constructor_parser(text)
        return _parse(parser)
    except BadText:
        raise
    except (YAMLError, ValueError, OverflowError):
        raise BadText("invalid YAML: a bad character") from None


def _parse(parser: Any) -> tuple[dict[str, Any], dict[str, Entry]]:
    entries: dict[str, Entry] = {}
    try:
        parser.get_event()  # the start of the stream
        if isinstance(parser.get_event(), events.StreamEndEvent):
            return {}, entries
        data, _ = _node(parser, parser.get_event(), 0, [], entries)
        parser.get_event()  # the end of the document
        following = parser.get_event()
        if not isinstance(following, events.StreamEndEvent):
            raise BadText("a file holds one YAML document", following.start_mark.line + 1)
    except YAMLError as error:
        raise _syntax_error(error) from None
    if not isinstance(data, dict):
        raise BadText("expected lines of `key: value`", 1)
    return data, entries


def _syntax_error(error: YAMLError) -> BadSyntax:
    problem = getattr(error, "problem", None) or getattr(error, "reason", "unreadable")
    mark = getattr(error, "problem_mark", None)
    line = None
    if mark:
        line = mark.line + 1
    if "unexpected ':'" in problem:  # libyaml's errors have no codes
        return _UnexpectedColon(f"invalid YAML: {problem}", line)
    return BadSyntax(f"invalid YAML: {problem}", line)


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
    """Read the value that starts with `event`. Returns it, and the offset at which its text ends.

    The end of each unquoted scalar is added to `unquoted_ends`, and a mapping's keys to `entries`.
    """
    kind = type(event)
    end = event.end_mark.index
    if kind is events.ScalarEvent:
        if event.style:
            return event.value, end
        unquoted_ends.append(end)
        if event.value in _NULLS:
            return None, end
        if event.value in _BOOLEANS:
            return Unquoted(event.value), end
        return event.value, end
    line = event.start_mark.line + 1
    if kind is events.AliasEvent:
        raise BadText("YAML aliases are not supported; write the value out", line)
    if depth >= MAX_DEPTH:
        raise BadText(f"nested deeper than the limit of {MAX_DEPTH}", line)
    items: list[Any] = []
    pairs: dict[str, Any] = {}
    while True:
        inner = parser.get_event()
        if isinstance(inner, events.CollectionEndEvent):
            break
        item, end = _node(parser, inner, depth + 1, unquoted_ends)
        if kind is events.SequenceStartEvent:
            items.append(item)
            continue
        mark = inner.start_mark
        if not isinstance(item, str):
            raise BadText("a key must be text", mark.line + 1)
        if item in pairs:
            raise BadText(f"the key {item} appears twice", mark.line + 1)
        earlier = len(unquoted_ends)
        pairs[str(item)], end = _node(parser, parser.get_event(), depth + 1, unquoted_ends)
        if entries is not None and not event.flow_style:
            entries[item] = Entry(mark.line + 1, mark.index, end, tuple(unquoted_ends[earlier:]))
    if event.flow_style:  # it ends at its closing bracket
        end = inner.end_mark.index
    if kind is events.SequenceStartEvent:
        return items, end
    return pairs, end


def dump(data: Mapping[str, Any]) -> str:
    """A mapping as block-style YAML that every reader takes the same way."""
    out = io.StringIO()
    emitter = CEmitter(out, allow_unicode=True, width=1 << 30)
    opening = events.StreamStartEvent(), events.DocumentStartEvent(explicit=False)
    for event in (*opening, *_events(data), events.DocumentEndEvent(explicit=False), events.StreamEndEvent()):
        emitter.emit(event)
    return _without_end_marker(out.getvalue())


def _without_end_marker(text: str) -> str:
    if text.endswith("\n...\n"):
        return text.removesuffix("...\n")
    return text


def _events(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        yield events.MappingStartEvent(None, None, True, flow_style=False)
        for key, item in value.items():
            yield from _events(key)
            yield from _events(item)
        yield events.MappingEndEvent()
    elif isinstance(value, list | tuple):
        yield events.SequenceStartEvent(None, None, True, flow_style=False)
        for item in value:
            yield from _events(item)
        yield events.SequenceEndEvent()
    elif isinstance(value, str) and not isinstance(value, Unquoted):
        yield events.ScalarEvent(None, None, (True, True), value, style=_quoting(value))
    elif value is None:
        yield events.ScalarEvent(None, None, (True, True), "null")
    else:
        yield events.ScalarEvent(None, None, (True, True), str(value).lower())


def _quoting(text: str) -> str | None:
    """The scalar style that text needs, or None to leave the choice to the emitter."""
    if re.search("[\x85\u2028\u2029]", text):  # line breaks to YAML 1.1, but not to 1.2
        return '"'
    if "\n" in text:
        # A block that keeps trailing blank lines would swallow those that a person adds after it.
        if text.endswith("\n\n") or not text.strip():
            return '"'
        return "|"
    if _NEEDS_QUOTES.match(text):
        return "'"
    return None


def patch(text: str, old: Mapping[str, Any], new: Mapping[str, Any], keep_style: bool) -> str:
    """Change `text`, which holds `old`, to hold `new`. The lines of every other key stay byte for byte.

    With `keep_style`, a changed key that a person formatted also keeps its comments and quoting.
    """
    if not text.endswith("\n"):
        text += "\n"
    data, entries = parse(text)
    changed = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    spellings = {field_name(key): key for key in data}  # each field's key as the file spells it
    if not entries or any(entry.start and text[entry.start - 1] != "\n" for entry in entries.values()):
        # The keys do not start lines, as in JSON, so there are no lines to keep.
        kept = {key: value for key, value in data.items() if field_name(key) not in changed}
        return dump({**kept, **{key: new[key] for key in changed if key in new}})

    line_ends = {key: text.index("\n", entry.end - 1) + 1 for key, entry in entries.items()}
    bottom = max(line_ends.values())
    while text.startswith((" ", "\t"), bottom):  # an indented comment stays with the key above it
        bottom = text.index("\n", bottom) + 1
    added = "".join(dump({key: new[key]}) for key in changed if key not in spellings and key in new)
    edits = [(bottom, bottom, added)]
    for key in changed:
        if key not in spellings:
            continue
        start = entries[spellings[key]].start
        end = line_ends[spellings[key]]
        replacement = ""
        # Text that differs from what `dump` would write was formatted by a person.
        if keep_style and text[start:end] != dump({key: old.get(key)}):
            replacement = _restyle(text[start:end], old.get(key), new.get(key))
        elif key in new:
            replacement = dump({key: new[key]})
        edits.append((start, end, replacement))
    for start, end, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement + text[end:]
    return text


def _restyle(entry: str, old: Any, new: Any) -> str:
    """Change a key that a person wrote, keeping its comments, its style and its items' unknown keys."""
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 1 << 30
    dash = re.search(r"^( *)- ", entry, re.MULTILINE)
    dash_indent = 0
    if dash:
        dash_indent = len(dash[1])
    yaml.indent(sequence=dash_indent + 2, offset=dash_indent)
    # libyaml takes a tab for a space, and this loader does not.
    document = yaml.load(entry.replace("\t", " "))
    (key,) = document
    items = document[key]
    if isinstance(items, list) and isinstance(old, tuple) and _edit_in_place(items, old, new or ()):
        new = items
    document[key] = _styled(new)
    out = io.StringIO()
    yaml.dump(document, out)
    return _without_end_marker(out.getvalue())


def _edit_in_place(items: list[Any], old: tuple[Any, ...], new: tuple[Any, ...]) -> bool:
    """Turn a loaded list from `old` into `new`, if removing and appending items can do that."""
    kept = [item for item in old if item in new]
    if len(items) != len(old) or list(new[: len(kept)]) != kept:
        return False
    for index in reversed(range(len(old))):
        if old[index] not in kept:
            del items[index]
    items.extend(map(_styled, new[len(kept) :]))
    return True


def _styled(value: Any) -> Any:
    """Give text a style that can hold it. Otherwise ruamel would reuse the old text's style."""
    if isinstance(value, tuple):
        return list(map(_styled, value))
    if type(value) is not str or (value.isprintable() and value[:1].isalnum() and "?" not in value):
        return value
    if "\n" in value and dump({"k": value}).startswith(("k: |\n", "k: |-\n")):
        return LiteralScalarString(value)
    return DoubleQuotedScalarString(value)


@lru_cache(maxsize=1024)
def field_name(key: str) -> str:
    """`Depends-On` is `depends_on`."""
    return key.strip().lower().replace("-", "_").replace(" ", "_")
