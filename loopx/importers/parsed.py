"""The parsed records that a reader of another tool's files hands to the import pipeline."""

from dataclasses import dataclass, field

from loopx.importers.untyped import Data, is_set
from loopx.model.record import Record
from loopx.model.values import clip


@dataclass
class ParsedTodo:
    """A source record that becomes a todo. Nothing in it has been validated."""

    source_id: str
    values: Data  # fields of `Todo`, other than the edges
    extra: Data  # the source's fields that a todo has no place for
    key: str = ""  # what edges call it, where its id will not do because ids repeat
    # Each edge is a field of `Todo` or a kind of link, and the key of its target.
    edges: list[tuple[str, str]] = field(default_factory=list)


@dataclass
class ParsedGoal:
    """Everything that goes into one goal."""

    items: list[ParsedTodo]
    goal_id: str | None = None  # the source's own, if it has goals
    goal: Data = field(default_factory=dict)  # fields of `Goal`, used if it must be created
    document: str | None = None  # its `STATE.md`
    records: list[tuple[type[Record], Data]] = field(default_factory=list)  # gates, leases, runs, spends


@dataclass
class Source:
    """What was read from one tool, and what to warn of."""

    tool: str
    title: str
    missing_blocks: bool = False  # whether that tool holds work whose blocker it cannot find
    goals: list[ParsedGoal] = field(default_factory=list)
    skipped: int = 0
    warnings: dict[str, list[str]] = field(default_factory=dict)  # the records to name, by reason
    unused_fields: dict[str, None] = field(default_factory=dict)  # an ordered set

    def warn(self, reason: str, record: str) -> None:
        self.warnings.setdefault(reason, []).append(clip(record, 160))

    def skip(self, reason: str, record: str) -> None:
        self.skipped += 1
        self.warn(f"Left out, {reason}", record)

    def note_unused(self, kind: str, rest: Data, *used: str) -> None:
        """Remember the fields in `rest` that are not imported, so that one warning can list them."""
        for key, value in rest.items():
            if key not in used and is_set(value):
                self.unused_fields[f"{kind}.{key}"] = None
