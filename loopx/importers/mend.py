"""Making a record that can be stored from values that may be malformed or private."""

import re
from dataclasses import replace
from typing import Any, TypeVar

from loopx.importers.cargo import Data, Source, words
from loopx.importers.files import is_set
from loopx.model.record import UNWRITTEN, Record
from loopx.model.todo import CLOSED, Todo
from loopx.model.values import MAX_LINE, MAX_TEXT, clip, label, map_text
from loopx.store import codec
from loopx.store.screen import Screen
from loopx.store.yamltext import BadText

T = TypeVar("T", bound=Record)
# Without one of these a todo would run when, or where, its source did not allow it.
HOLDING = (
    "resume_when",
    "cadence",
    "claimed_by",
    "excluded_agents",
    "write_scopes",
    "decision_scopes",
    "validators",
)
KEPT = "A value could not be read, and is kept under `imported`"
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def build(kind: type[T], values: Data, source: Source, name: str) -> T:
    """A record of the values that are valid. A todo keeps the others under `imported`.

    Any other kind raises `BadText` for a bad value, since it would not mean the same without it.
    """
    values = {key: value for key, value in values.items() if is_set(value)}
    mended = set()
    while True:
        try:
            built: T = codec.validate(kind, values)
        except BadText as error:
            field = re.split(r"[.:]", str(error))[0]
            if field in values and field not in mended:
                mended.add(field)
                if (storable := _storable(values[field], field)) != values[field]:
                    values[field] = storable
                    source.warn(
                        "Text that was too long or not valid Unicode was cut or mended", f"{name} ({field})"
                    )
                    continue
            if kind is not Todo or field not in values:
                raise
            source.warn(KEPT, f"{name} ({error})")
            _set_aside(values, field)
        else:
            return built


def _storable(value: Any, field: str) -> Any:
    most = MAX_LINE if field == "title" else MAX_TEXT
    return map_text(value, lambda text: clip(_UNSTORABLE.sub("\ufffd", text), most))


def _set_aside(values: Data, field: str) -> None:
    value = values.pop(field)
    if field != "imported":
        values["imported"] = {**values.get("imported", {}), field: clip(words(value), MAX_TEXT)}
    if field in HOLDING:
        hold(values, f"Its {field} could not be imported.")


def hold(values: Data, reason: str) -> None:
    """Keep a todo from running until a person has looked at it."""
    if values.get("status", "open") not in (*CLOSED, "deferred", "blocked"):
        values.update(status="blocked", reason=reason)


def screened(screen: Screen, record: T) -> tuple[T, bytes, bool]:
    """The record as it may be stored, its file, and whether anything private was masked."""
    content = codec.encode(record)
    private = bool(screen.findings(content, record))
    if not private and not any(root.encode() in content for root in screen.roots):
        return record, content, False
    texts = {
        name: value
        for name, value in record.given().items()
        if name not in (*UNWRITTEN, "location") and label(record.__dataclass_fields__[name].type) != "ID"
    }
    record = replace(record, **{name: screen.mask(value, screen.redact) for name, value in texts.items()})
    return record, codec.encode(record), private
