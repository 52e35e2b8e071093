"""Decoding a file's bytes to a record, and encoding it again. This is where untyped data is validated."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any, get_args

from ruamel.yaml.error import YAMLError
from typing_extensions import is_typeddict

from loopx.model import layout
from loopx.model.project import FORMAT, Project
from loopx.model.record import UNWRITTEN, Document, Record, Unreadable
from loopx.model.values import Form
from loopx.store import yamltext
from loopx.store.yamltext import BadText

MAX_BYTES = 4 << 20
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)


def decode(path: str, content: bytes) -> Record | None:
    """The record in a file, an `Unreadable` that says what is wrong, or None if it is no record."""
    kind = layout.kind_of(path)
    if kind is None:
        return None
    try:
        text = text_of(content)
        if kind is Document:
            return Document(location=path, text=text)
        record = _record(kind, path, text)
    except BadText as error:
        return Unreadable(location=path, line=error.line, cause=str(error))
    if record.home() != path:
        return replace(record, found_at=path)
    return record


def text_of(content: bytes, most: int = MAX_BYTES) -> str:
    """A file's text with Unix line endings. Raises `BadText` if it is too large or not UTF-8."""
    if len(content) > most:
        raise BadText(f"larger than the limit of {most >> 20} MB")
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise BadText("not UTF-8; save it as UTF-8", content.count(b"\n", 0, error.start) + 1) from None


def front_matter(text: str) -> tuple[str, str]:
    """A Markdown file's YAML, and the rest."""
    match = _FRONT_MATTER.match(text)
    if match is None:
        raise BadText("expected front matter between two `---` lines", 1)
    return match[1], text[match.end() :]


def _record(kind: type[Record], path: str, text: str) -> Record:
    if kind.BODY:
        yaml, body = front_matter(text)
        lines_above = 1
    else:
        yaml = text.removesuffix("\n") + "\n"
        body = ""
        lines_above = 0
    try:
        raw, entries = yamltext.parse(yaml)
    except BadText as error:
        raise BadText(str(error), error.line and error.line + lines_above) from None
    lines = {yamltext.field_name(key): entry.line + lines_above for key, entry in entries.items()}
    data = {yamltext.field_name(key): value for key, value in raw.items()}
    if len(data) < len(raw):
        raise BadText("a key appears twice, in two spellings")
    data = {key: value for key, value in data.items() if value is not None and key not in UNWRITTEN}
    if kind is Project and str(data.get("format")).isdecimal():
        stored_format = int(data["format"][:9])
        if stored_format > FORMAT:  # the other keys may have changed their meaning too
            return Project(format=stored_format, project_id="unknown")
    _reject_misspelt_guards(kind, data, lines)
    data["goal_id"] = layout.goal_of(path)
    if kind.BODY:
        data[kind.BODY] = body.removesuffix("\n")
    if kind.ID and data.setdefault(kind.ID, layout.stem(path)) != layout.stem(path):
        raise BadText(f"{kind.ID} must match the file's name", lines.get(kind.ID))
    record: Record = validate(kind, data, lines)
    if "#" in yaml:
        cuts = tuple((field, line + lines_above) for field, line in _cut_short(kind, yaml, entries))
        return replace(record, cut_short=cuts)
    return record


def _reject_misspelt_guards(kind: type[Record], data: dict[str, Any], lines: dict[str, int]) -> None:
    """Unknown keys are ignored, but a misspelt limit or check would silently restrict nothing."""
    for key in data:
        if key not in kind.__dataclass_fields__:
            from difflib import get_close_matches

            similar = get_close_matches(key[:60], kind.guard_fields(), 1, cutoff=0.75)
            if similar:
                raise BadText(f"{key} would guard nothing; the key is {similar[0]}", lines.get(key))


def _cut_short(
    kind: type[Record], text: str, entries: dict[str, yamltext.Entry]
) -> Iterator[tuple[str, int]]:
    """Each field of free text that a comment seems to cut short, with the line."""
    for key, entry in entries.items():
        field = kind.__dataclass_fields__.get(yamltext.field_name(key))
        line = yamltext.cut_short_at(text, entry)
        if field and line and field.name not in UNWRITTEN and _holds_text(field.type):
            yield field.name, line


def _holds_text(kind: Any) -> bool:
    """Whether a type has free text anywhere in it. A `#` is never part of an id, a number or a fixed word."""
    if isinstance(kind, Form):
        return kind.label in ("TEXT", "CMD", "GLOB", "COND")
    if is_typeddict(kind):
        return any(map(_holds_text, kind.__annotations__.values()))
    return any(map(_holds_text, get_args(kind)))


def validate(kind: Any, data: object, lines: dict[str, int] | None = None) -> Any:
    """Untyped data as a record or a request, or `BadText` that names the first bad field."""
    from pydantic import ValidationError

    try:
        return _adapter(kind).validate_python(data)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        field = ".".join(map(str, first["loc"]))
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] == "missing":
            cause = "is missing"
        if field:
            cause = f"{field}: {cause}"
        top_field, _, _ = field.partition(".")
        raise BadText(cause, (lines or {}).get(top_field), top_field) from None


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def encode(record: Record) -> bytes:
    """A record's file, in the form that loopx writes."""
    fields = record.written()
    if isinstance(record, Document):
        return record.text.encode()
    if record.BODY:
        body = fields.pop(record.BODY, "")
        if body:
            body += "\n"
        return f"---\n{yamltext.dump(fields)}---\n{body}".encode()
    return yamltext.dump(fields).encode()


def rewrite(content: bytes, old: Record, new: Record) -> bytes:
    """Change a file that a person has edited, only where `new` differs from `old`.

    A changed key keeps its style and comments, unless the round trip would change what it says.
    """
    if new.BODY:
        return encode(new)
    before = old.written()
    after = new.written()
    try:
        text = yamltext.patch(text_of(content), before, after, keep_style=True)
        reread = _record(type(new), new.path, text).written()
        faithful = all(reread.get(key) == after.get(key) for key in after if before.get(key) != after[key])
    except (YAMLError, ValueError, TypeError):  # the loader builds values, such as dates, and can fail to
        faithful = False
    if not faithful:
        text = yamltext.patch(text_of(content), before, after, keep_style=False)
    if b"\r\n" in content:
        text = text.replace("\n", "\r\n")
    if content.startswith(BOM_UTF8):
        return BOM_UTF8 + text.encode()
    return text.encode()
