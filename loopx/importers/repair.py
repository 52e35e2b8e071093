"""Making a record that can be stored from values that may be malformed or private."""

import re
from dataclasses import replace
from typing import Any, TypeVar

from loopx.importers.parsed import Source
from loopx.importers.untyped import Data, as_text, is_set
from loopx.model.record import UNWRITTEN, Record
from loopx.model.todo import CLOSED, Todo
from loopx.model.values import MAX_LINE, MAX_TEXT, clip, label, map_text
from loopx.store import codec
from loopx.store.redactor import Redactor
from loopx.store.yamltext import BadText

T = TypeVar("T", bound=Record)
KEPT = "A value could not be read, and is kept under `imported`"
REPAIRED = "Text that was too long or not valid Unicode was cut or repaired"
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def build(kind: type[T], values: Data, source: Source, name: str) -> T:
    """Build a record from the valid values. A todo keeps the others under `imported`.

    Any other kind raises `BadText` for a bad value, since it would not mean the same without it.
    """
    values = {key: value for key, value in values.items() if is_set(value)}
    repaired = set()
    while True:
        try:
            built: T = codec.validate(kind, values)
            return built
        except BadText as error:
            field = error.field
            if field is None or field not in values:
                raise
            storable = _storable(values[field], field)
            if field not in repaired and storable != values[field]:
                repaired.add(field)
                if field == "title" and len(as_text(values[field])) > MAX_LINE:
                    _keep(values, field, values[field])
                values[field] = storable
                source.warn(REPAIRED, f"{name} ({field})")
            elif kind is Todo:
                source.warn(KEPT, f"{name} ({error})")
                _set_aside(values, field)
            else:
                raise


def _storable(value: Any, field: str) -> Any:
    limit = MAX_TEXT
    if field == "title":
        limit = MAX_LINE
    return map_text(value, lambda text: clip(_UNSTORABLE.sub("\ufffd", text), limit))


def _keep(values: Data, field: str, value: object) -> None:
    values["imported"] = {**values.get("imported", {}), field: clip(as_text(value), MAX_TEXT)}


def _set_aside(values: Data, field: str) -> None:
    value = values.pop(field)
    if field != "imported":
        _keep(values, field, value)
    if Todo.policy(field).restricts:
        block(values, f"Its {field} could not be imported.")


def block(values: Data, reason: str) -> None:
    """Block an open todo, so that it does not run until a person has looked at it."""
    if values.get("status", "open") not in (*CLOSED, "deferred", "blocked"):
        values.update(status="blocked", reason=reason)


def redacted(redactor: Redactor, record: T) -> tuple[T, bytes, bool]:
    """The record as it may be stored, its file's content, and whether anything private was masked."""
    content = codec.encode(record)
    private = bool(redactor.findings(content, record))
    if not private and not any(root.encode() in content for root in redactor.roots):
        return record, content, False
    masked = {}
    for name, value in record.given().items():
        if name not in (*UNWRITTEN, "location") and label(record.__dataclass_fields__[name].type) != "ID":
            masked[name] = redactor.mask(value, redactor.redact)
    record = replace(record, **masked)
    return record, codec.encode(record), private
