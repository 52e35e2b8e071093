"""What a reader of another tool's files hands to the pipeline, and help in reading untyped data."""

import json
import unicodedata
from dataclasses import dataclass, field
from typing import Any

from loopx.importers.files import is_set
from loopx.model.record import Record
from loopx.model.values import clip
from loopx.store.yamltext import field_name

Data = dict[str, Any]


@dataclass
class Item:
    """A source record that becomes a todo. Nothing in it has been validated."""

    source_id: str
    values: Data  # fields of `Todo`, other than the edges
    extra: Data  # the source's fields that a todo has no place for
    key: str = ""  # what edges call it, where that is not its id: ids may repeat
    edges: list[tuple[str, str]] = field(default_factory=list)  # a field of `Todo` or a kind of link; a key


@dataclass
class Cargo:
    """All that is bound for one goal."""

    items: list[Item]
    goal_id: str | None = None  # the source's own, if it has goals
    goal: Data = field(default_factory=dict)  # fields of `Goal`, if it must be created
    document: str | None = None  # its `STATE.md`
    records: list[tuple[type[Record], Data]] = field(default_factory=list)  # gates, leases, runs, spends


@dataclass
class Source:
    """One tool's data, as it is read."""

    tool: str
    title: str
    missing_blocks: bool = False  # whether that tool holds work whose blocker it cannot find
    cargoes: list[Cargo] = field(default_factory=list)
    skipped: int = 0
    notes: dict[str, list[str]] = field(default_factory=dict)  # the records to warn of, by reason
    unplaced: dict[str, None] = field(default_factory=dict)  # an ordered set

    def warn(self, reason: str, record: str) -> None:
        self.notes.setdefault(reason, []).append(clip(record, 160))

    def skip(self, reason: str, record: str) -> None:
        self.skipped += 1
        self.warn(f"Left out, {reason}", record)

    def leave(self, kind: str, rest: Data, *used: str) -> None:
        """Name, once each, the fields in the `rest` of a record that nothing here can hold."""
        for key in (key for key, value in rest.items() if key not in used and is_set(value)):
            self.unplaced[f"{kind}.{key}"] = None


def table(value: object) -> Data:
    """A copy with its keys as fields are spelt. A second spelling of one key stays as it is."""
    found: Data = {}
    if isinstance(value, dict):
        for key, each in value.items():
            name = field_name(key)
            found[key if name in found or name in value else name] = each
    return found


def many(value: object) -> list[Any]:
    """One value alone is a list of one."""
    return [each for each in (value if isinstance(value, list | tuple) else [value]) if is_set(each)]


def words(value: object) -> str:
    """Any value as text."""
    if isinstance(value, str):
        return str(value)
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=str)


def word(value: object) -> str:
    """A status or a type, however it was spelt: `In Progress` is `in_progress`."""
    spelt = unicodedata.normalize("NFKC", words(value)).lower().replace("’", "'")
    return "_".join(spelt.replace("-", " ").strip(". ").split())


def yes(value: object) -> bool:
    return word(value) in ("true", "yes", "1")


def take(data: Data, **names: str) -> Data:
    """Move fields out of `data`: `ours="theirs"`."""
    return {ours: data.pop(theirs, None) for ours, theirs in names.items()}
