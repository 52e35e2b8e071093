"""Reading any revision of the state, through the cache."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from loopx import local
from loopx.errors import Refused
from loopx.git import STATE_BRANCH, Repo
from loopx.kernel.state import State
from loopx.kernel.tree import Entries, Tree, object_at
from loopx.model import layout
from loopx.model.project import FORMAT, Project
from loopx.model.record import Document, Record, Unreadable
from loopx.store.cache import Cache
from loopx.store.redactor import Redactor

if TYPE_CHECKING:
    from loopx.store.objects import Objects

T = TypeVar("T")
# A record as it is cached: its file's object id, its index in KINDS, and its fields.
Row = tuple[str, int, dict[str, Any]]
KINDS = (None, Document, Unreadable)  # None stands for the folder's own kind
HISTORY_FOLDERS_KEPT = 4
HELD_BETWEEN_CLEARINGS = 20_000  # a few hundred turns
FILES_WORTH_A_PROCESS = 2_000
EMPTY_LISTING: tuple[Entries, Entries] = ({}, {})


def row(oid: str, record: Record) -> Row:
    """A record as plain data, for the cache."""
    kind = 0
    if type(record) in KINDS:
        kind = KINDS.index(type(record))
    return oid, kind, record.given()


class Reader:
    """Opens snapshots of one repository, and holds the caches that they share."""

    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self.cache = Cache(local.clone_path(repo, "cache"))
        # For each cache key, the latest object id and its value, which spares a long process the disk.
        self.memory: dict[str, tuple[str, Any]] = {}
        self._held_count = 0
        self.progress: Callable[[str], None] = lambda _: None  # shows why a read takes long

    def hold(self, key: str, oid: str, value: object) -> None:
        """Keep a value in memory. Starting afresh now and then drops what is no longer read."""
        self._held_count += 1
        if self._held_count > HELD_BETWEEN_CLEARINGS:
            self.memory.clear()
            self._held_count = 0
        self.memory[key] = oid, value

    @cached_property
    def objects(self) -> Objects:
        from loopx.store.objects import Objects

        return Objects(self.repo)

    def snapshot(self, revision: str | None, keep: bool = True) -> Snapshot:
        return Snapshot(self, revision, keep)

    def state(self, snapshot: Snapshot, fault: str | None = None) -> State:
        """Typed access to a snapshot, if it is loopx's and in a format that this program knows."""
        if snapshot.revision is None:
            hint = "Start a goal with `loopx plan TEXT` or `loopx bootstrap`, or run `loopx init`."
            raise Refused("not_initialized", f"This repository has no {STATE_BRANCH} branch.", hint)
        state = State(snapshot, fault=fault)
        stored_format = state.project().format
        if stored_format > FORMAT:
            raise Refused(
                "format_too_new",
                f"The state is in format {stored_format}, and this loopx knows formats up to {FORMAT}.",
                "Upgrade loopx-git the way you installed it, then try again.",
            )
        if stored_format < FORMAT:
            from loopx.kernel import upgrade

            state.view = upgrade.view(snapshot)
        return state

    def revision(self, name: str) -> str:
        """The commit that a name or a short id stands for. A branch of ours may be only on the remote."""
        commit = self.repo.resolve(f"{name}^{{commit}}")
        if commit is None and name.startswith("loopx/"):
            remote = local.declared_remote(self.repo) or "origin"
            commit = self.repo.resolve(f"refs/remotes/{remote}/{name}^{{commit}}")
        if commit is None:
            raise Refused("revision_not_found", f"There is no revision {name}.", "See `loopx log`.")
        return commit


class Snapshot:
    """The `Tree` of one commit. With no revision it is the empty tree.

    Pass `keep=False` for an old revision, so that it does not push today's entries out of the cache.
    """

    def __init__(self, store: Reader, revision: str | None, keep: bool = True) -> None:
        self.store = store
        self.revision = revision
        self.keep = keep
        self._listings: dict[str, tuple[Entries, Entries]] = {}
        self._records: dict[str, Mapping[str, Record]] = {}
        self._history: dict[str, Mapping[str, Record]] = {}  # only the last few that were read
        self._memos: dict[tuple[object, str], Any] = {}

    @cached_property
    def redactor(self) -> Redactor:
        """The redactor that knows this revision's allowed findings."""
        project = self.records("").get(layout.PROJECT_FILE)
        if isinstance(project, Project) and project.allowed_findings:
            fingerprints = tuple(finding["fingerprint"] for finding in project.allowed_findings)
            return Redactor(self.store.repo, fingerprints)
        return self._root_redactor

    @cached_property
    def _root_redactor(self) -> Redactor:
        """For the root folder, which has to be read before the project's allowed findings are known."""
        return Redactor(self.store.repo)

    def _redactor_for(self, folder: str) -> Redactor:
        if folder:
            return self.redactor
        return self._root_redactor

    def oid(self, folder: str) -> str | None:
        """A folder's object id, or None if there is no such folder. The commit stands for the root."""
        if not folder:
            return self.revision
        parent, name = layout.split(folder)
        _files, folders = self.listing(parent)
        return folders.get(name)

    def listing(self, folder: str) -> tuple[Entries, Entries]:
        """The ids of a folder's files and of its folders, by name."""
        if folder not in self._listings:
            self._listings[folder] = self._load_listing(folder)
        return self._listings[folder]

    def _load_listing(self, folder: str) -> tuple[Entries, Entries]:
        oid = self.oid(folder)
        if oid is None:
            return EMPTY_LISTING
        return self._remembered(f"listing:{folder}", oid, lambda: self.store.objects.listing(oid))

    def records(self, folder: str) -> Mapping[str, Record]:
        """A folder's records, by file name."""
        if folder in self._records:
            return self._records[folder]
        if not layout.is_history(folder):
            self._records[folder] = self._load_records(folder)
            return self._records[folder]
        if folder not in self._history:
            if len(self._history) >= HISTORY_FOLDERS_KEPT:
                del self._history[next(iter(self._history))]
            self._history[folder] = self._load_records(folder)
        return self._history[folder]

    def memo(self, folder: str, compute: Callable[[Tree, str], T]) -> T:
        """`compute(self, folder)`, cached by the folder's object id. The value must be plain data."""
        if (compute, folder) not in self._memos:
            self._memos[compute, folder] = self._compute(folder, compute)
        value: T = self._memos[compute, folder]
        return value

    def _compute(self, folder: str, compute: Callable[[Tree, str], T]) -> T:
        oid = self.oid(folder)
        if oid is None:
            return compute(self, folder)
        key = self.key(f"{compute.__module__}.{compute.__name__}", folder)

        def build() -> T:
            is_first_time = (
                self.keep and layout.is_history(folder) and self.store.cache.get(key, None) is None
            )
            if is_first_time and not layout.is_history(layout.folder_of(folder)):
                self._fill_cache(folder, compute)
            return compute(self, folder)

        return self._remembered(key, oid, build)

    def _fill_cache(self, folder: str, compute: Callable[[Tree, str], object]) -> None:
        """Compute for the innermost folders of a long history on every core, and cache the results."""
        from loopx import forks

        def fill(folders: Sequence[str]) -> None:
            for each in dict.fromkeys(folders):
                self.memo(each, compute)
            self.store.cache.flush()

        folder_of_each_file = [each for each, count in self._innermost(folder) for _ in range(count)]
        if len(folder_of_each_file) >= 2 * FILES_WORTH_A_PROCESS:
            self.store.progress(f"Reading {len(folder_of_each_file):,} old records into this clone's cache")
            self.store.cache.flush()
            self.store.cache.close()  # a connection must not cross a fork
            forks.in_slices(fill, folder_of_each_file, FILES_WORTH_A_PROCESS)

    def _innermost(self, folder: str) -> Iterator[tuple[str, int]]:
        """Each folder under this one that has no subfolder, and how many files it has."""
        files, folders = self.listing(folder)
        if not folders:
            yield folder, len(files)
        for name in folders:
            yield from self._innermost(layout.join(folder, name))

    def content(self, path: str) -> bytes | None:
        """A file's bytes as stored, with nothing redacted."""
        oid = object_at(self, path)
        if oid is None:
            return None
        return self.store.objects.content(oid, path)

    def key(self, what: str, folder: str) -> str:
        """The cache key of something derived from a folder's records, which depend on what is redacted."""
        return f"{what}:{self._redactor_for(folder).tag}:{folder}"

    def rows(self, folder: str) -> dict[str, Row]:
        """A folder's records as plain data, by file name."""
        oid = self.oid(folder)
        if oid is None:
            return {}
        return self._cached(self.key("records", folder), oid, lambda: self._decode_folder(folder))

    def _load_records(self, folder: str) -> Mapping[str, Record]:
        oid = self.oid(folder)
        if oid is None:
            return {}
        key = self.key("records", folder)
        records: dict[str, Record] | None = self._from_memory(key, oid)
        if records is None:
            records = {}
            for name, (_oid, kind_index, fields) in self.rows(folder).items():
                kind = KINDS[kind_index] or layout.folder_kind(folder)
                assert kind is not None
                records[name] = kind.restore(fields)
            if self.keep and not layout.is_history(folder):
                self.store.hold(key, oid, records)
        return records

    def _decode_folder(self, folder: str) -> dict[str, Row]:
        """Parse only the files that differ from the folder's last cached version."""
        earlier = self.store.cache.get(self.key("records", folder), None) or {}
        files, _folders = self.listing(folder)
        rows = {}
        for name, oid in files.items():
            if name in earlier:
                earlier_oid, _, _ = earlier[name]
                if earlier_oid == oid:
                    rows[name] = earlier[name]
                    continue
            path = layout.join(folder, name)
            if layout.kind_of(path):
                rows[name] = row(oid, self.decode(path, self.store.objects.content(oid, path)))
        return rows

    def decode(self, path: str, content: bytes) -> Record:
        """The record in a file, redacted for a reader. The path must be one that holds a record."""
        from loopx.store import codec

        record = codec.decode(path, content)
        assert record is not None
        return self._redactor_for(layout.folder_of(path)).cleaned(record, content)

    def _from_memory(self, key: str, oid: str) -> Any:
        held_oid, value = self.store.memory.get(key, (None, None))
        if held_oid == oid:
            return value
        return None

    def _remembered(self, key: str, oid: str, build: Callable[[], T]) -> T:
        """A value from memory, or else from the cache on disk, or else newly built."""
        value: T | None = self._from_memory(key, oid)
        if value is None:
            value = self._cached(key, oid, build)
            if self.keep:
                self.store.hold(key, oid, value)
        return value

    def _cached(self, key: str, oid: str, build: Callable[[], T]) -> T:
        value: T | None = self.store.cache.get(key, oid)
        if value is None:
            value = build()
            if self.keep:
                self.store.cache.put(key, oid, value)
        return value
