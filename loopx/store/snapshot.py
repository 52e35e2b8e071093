"""One revision of the state, read through the cache."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from loopx.kernel.tree import Entries, Tree, join, object_at
from loopx.model import layout
from loopx.model.project import Project
from loopx.model.record import Document, Record, Unreadable
from loopx.store.redactor import Redactor

if TYPE_CHECKING:
    from loopx.store.store import Store

T = TypeVar("T")
Row = tuple[str, int, dict[str, Any]]  # a file's object id, index in KINDS, and the record's fields
KINDS = (None, Document, Unreadable)  # None is the folder's own kind
HISTORY_FOLDERS_KEPT = 4
NOTHING: tuple[Entries, Entries] = ({}, {})


def row(oid: str, record: Record) -> Row:
    return oid, KINDS.index(type(record)) if type(record) in KINDS else 0, record.given()


class Snapshot:
    """A `Tree` on a commit. With no revision it is the empty tree.

    Old revisions pass `keep=False`, so that they do not push today's entries out of the cache.
    """

    def __init__(self, store: Store, revision: str | None, keep: bool = True) -> None:
        self.store = store
        self.revision = revision
        self.keep = keep
        self._known: dict[tuple[object, str], Any] = {}
        self._history: dict[str, Mapping[str, Record]] = {}

    @cached_property
    def redactor(self) -> Redactor:
        project = self.records("").get("loopx.yaml")
        allowed = project.allowed_findings if isinstance(project, Project) else ()
        return (
            Redactor(self.store.repo, tuple(each["fingerprint"] for each in allowed))
            if allowed
            else self._bare
        )

    @cached_property
    def _bare(self) -> Redactor:
        """For the root folder, which has to be read before the project's exceptions are known."""
        return Redactor(self.store.repo)

    def oid(self, folder: str) -> str | None:
        if not folder:
            return self.revision
        parent, _, name = folder.rpartition("/")
        return self.listing(parent)[1].get(name)

    def listing(self, folder: str) -> tuple[Entries, Entries]:
        found = self._known.get(("listing", folder))
        if found is None:
            oid = self.oid(folder)
            found = (
                self._cached(f"listing:{folder}", oid, lambda: self.store.objects.listing(oid))
                if oid
                else NOTHING
            )
            self._known["listing", folder] = found
        return found

    def records(self, folder: str) -> Mapping[str, Record]:
        found = self._known.get(("records", folder))
        if found is not None:
            return found  # type: ignore[no-any-return]
        if not layout.is_history(folder):
            found = self._known["records", folder] = self._load(folder)
            return found
        if folder not in self._history:
            if len(self._history) >= HISTORY_FOLDERS_KEPT:
                del self._history[next(iter(self._history))]
            self._history[folder] = self._load(folder)
        return self._history[folder]

    def memo(self, folder: str, compute: Callable[[Tree, str], T]) -> T:
        if (compute, folder) not in self._known:
            oid = self.oid(folder)
            key = self.key(f"{compute.__module__}.{compute.__name__}", folder)
            found = self._cached(key, oid, lambda: compute(self, folder)) if oid else compute(self, folder)
            self._known[compute, folder] = found
        return self._known[compute, folder]  # type: ignore[no-any-return]

    def content(self, path: str) -> bytes | None:
        """A file's bytes as stored, with nothing redacted."""
        oid = object_at(self, path)
        return self.store.objects.content(oid, path) if oid else None

    def key(self, what: str, folder: str) -> str:
        return f"{what}:{(self.redactor if folder else self._bare).tag}:{folder}"

    def rows(self, folder: str) -> dict[str, Row]:
        oid = self.oid(folder)
        return (
            self._cached(self.key("records", folder), oid, lambda: self._decode(folder), False) if oid else {}
        )

    def _load(self, folder: str) -> Mapping[str, Record]:
        oid, key = self.oid(folder), self.key("records", folder)
        if oid is None:
            return {}
        if (held := self.store.memory.get(key)) and held[0] == oid:
            return held[1]  # type: ignore[no-any-return]
        rows = self.rows(folder)
        kinds: Any = (layout.folder_kind(folder) if rows else None, *KINDS[1:])
        records = {name: kinds[kind].restore(fields) for name, (_, kind, fields) in rows.items()}
        if self.keep and not layout.is_history(folder):
            self.store.memory[key] = oid, records
        return records

    def _decode(self, folder: str) -> dict[str, Row]:
        """Only the files that differ from the folder's last cached version are parsed."""
        earlier = self.store.cache.get(self.key("records", folder), None) or {}
        rows = {}
        for name, oid in self.listing(folder)[0].items():
            if name in earlier and earlier[name][0] == oid:
                rows[name] = earlier[name]
            elif layout.kind_of(path := join(folder, name)):
                rows[name] = row(oid, self.decode(path, self.store.objects.content(oid, path)))
        return rows

    def decode(self, path: str, content: bytes) -> Record:
        """A record's file as a reader sees it. The path must be one that holds a record."""
        from loopx.store import codec

        record = codec.decode(path, content)
        assert record is not None
        return (self.redactor if "/" in path else self._bare).cleaned(record, content)

    def _cached(self, key: str, oid: str, build: Callable[[], T], in_memory: bool = True) -> T:
        if in_memory and (held := self.store.memory.get(key)) and held[0] == oid:
            return held[1]  # type: ignore[no-any-return]
        value: T | None = self.store.cache.get(key, oid)
        if value is None:
            value = build()
            if self.keep:
                self.store.cache.put(key, oid, value)
        if in_memory and self.keep:
            self.store.memory[key] = oid, value
        return value
