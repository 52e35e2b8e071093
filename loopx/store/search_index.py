"""The full-text index of the state, in SQLite's FTS5.

It is a cache in a file of its own, which only a search opens. It knows the object id of each folder and
file that it has read, so catching up with any revision reads only what differs.
"""

import os
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from loopx.kernel import findable
from loopx.kernel.findable import Entry
from loopx.model import layout
from loopx.model.words import spaced
from loopx.store.snapshot import Snapshot

COLUMNS = ", ".join(f'"{name}"' for name in Entry._fields)
SCHEMA = (
    "CREATE TABLE folders (path TEXT PRIMARY KEY, parent TEXT, oid TEXT)",
    f"CREATE TABLE entries (number INTEGER PRIMARY KEY, folder, file, oid, {COLUMNS})",
    "CREATE INDEX by_folder ON entries (folder)",
    "CREATE INDEX by_id ON entries (id COLLATE NOCASE)",
    "CREATE INDEX by_todo ON entries (todo_id COLLATE NOCASE) WHERE todo_id <> id",
    "CREATE VIRTUAL TABLE words USING fts5"
    " (title, body, tags, content='', tokenize='porter unicode61 remove_diacritics 2')",
)
# What `words` holds of an entry. A tag is one token, so that a filter costs no look-up in `entries`.
INDEXED = "spaced(title), spaced(body), kind || ' g' || hex(goal_id) || '0'"
SCORE = "bm25(words, 3, 1, 0)"
# Scoring is most of a search's time, so a word that is everywhere gets only this many entries scored.
# Those are the highest numbers: what is open, and then what changed last.
MOST_SCORED = 2_000
FIRST_OPEN_NUMBER = 1 << 40
SHORTEST_ID_PREFIX = 6
WAIT_SECONDS = 120  # for another process that is building the index


class Query(NamedTuple):
    text: str
    kinds: tuple[str, ...] = ()
    goal_id: str | None = None
    limit: int = 0


class Found(NamedTuple):
    entries: list[Entry]  # best first
    total: int


def search(snapshot: Snapshot, query: Query, progress: Callable[[str], None]) -> Found:
    """An index that is damaged or cannot be written only costs time."""
    path = _path(snapshot)
    try:
        if not os.path.exists(path):
            _remove_others(path)
        with closing(sqlite3.connect(path, timeout=WAIT_SECONDS, isolation_level=None)) as db:
            return _Index(db, snapshot).search(query, progress)
    except (sqlite3.Error, OSError) as error:
        is_damaged = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        with suppress(sqlite3.Error, OSError):
            if is_damaged:
                os.remove(path)
            with closing(sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True)) as stored:
                stored.execute("SELECT 1 FROM folders")  # `backup` would wait for a lock without end
                stored.backup(db)
        return _Index(db, snapshot).search(query, progress)


def _path(snapshot: Snapshot) -> str:
    """Named after the code and the private terms, since it holds text as they redact it."""
    edition = snapshot.store.cache.path.removesuffix(".sqlite")
    return f"{edition}-{snapshot.redactor.tag}.search"


def _remove_others(path: str) -> None:
    folder = Path(path).parent
    folder.mkdir(parents=True, exist_ok=True)
    for other in folder.glob("*.search"):
        if str(other) != path:
            other.unlink(missing_ok=True)


class _Index:
    def __init__(self, db: sqlite3.Connection, snapshot: Snapshot) -> None:
        self.db = db
        self.snapshot = snapshot
        db.create_function("spaced", 1, spaced, deterministic=True)

    def search(self, query: Query, progress: Callable[[str], None]) -> Found:
        """One transaction, so that another search cannot move the index to its revision in between."""
        self.db.execute("BEGIN")
        if not self._exists() or self._oid("") != self.snapshot.revision:
            self.db.execute("COMMIT")
            self.db.execute("BEGIN IMMEDIATE")
            self._catch_up(progress)
        found = self._find(query, suffix="")
        if not found.total:
            found = self._find(query, suffix="*")
        self.db.execute("COMMIT")
        return found

    # Keeping up with the state

    def _exists(self) -> bool:
        return bool(self.db.execute("SELECT 1 FROM sqlite_master").fetchone())

    def _oid(self, folder: str) -> str | None:
        rows = self.db.execute("SELECT oid FROM folders WHERE path = ?", (folder,))
        return next((oid for (oid,) in rows), None)

    def _catch_up(self, progress: Callable[[str], None]) -> None:
        if not self._exists():
            progress("Building the search index")
            for statement in SCHEMA:
                self.db.execute(statement)
        self.db.execute(f"CREATE TEMP TABLE added (folder, file, oid, {COLUMNS})")
        self._read_folder("", None)
        self._number_added(is_open=False, first=1)
        self._number_added(is_open=True, first=FIRST_OPEN_NUMBER)

    def _read_folder(self, folder: str, parent: str | None) -> None:
        oid = self.snapshot.oid(folder)
        if oid == self._oid(folder):
            return
        self._read_files(folder)
        known = [path for (path,) in self.db.execute("SELECT path FROM folders WHERE parent = ?", (folder,))]
        _, subfolders = self.snapshot.listing(folder)
        for path in {*known, *(layout.join(folder, name) for name in subfolders)}:
            # A name that is not UTF-8 cannot be stored, and no record of ours is under one.
            if findable.may_hold_entries(path) and path.isprintable():
                self._read_folder(path, folder)
        self.db.execute("INSERT OR REPLACE INTO folders VALUES (?, ?, ?)", (folder, parent, oid))

    def _read_files(self, folder: str) -> None:
        files, _ = self.snapshot.listing(folder)
        known = dict(self.db.execute("SELECT file, oid FROM entries WHERE folder = ?", (folder,)))
        stale = [(folder, name) for name, oid in known.items() if files.get(name) != oid]
        of_the_file = "FROM entries WHERE folder = ? AND file = ?"
        forget = "INSERT INTO words (words, rowid, title, body, tags) SELECT 'delete', number,"
        self.db.executemany(f"{forget} {INDEXED} {of_the_file}", stale)
        self.db.executemany(f"DELETE {of_the_file}", stale)
        rows = [
            (folder, name, oid, *entry)
            for name, oid in files.items()
            if known.get(name) != oid and name.isprintable()
            for entry in findable.entries(self.snapshot.records(folder).get(name))
        ]
        self.db.executemany(f"INSERT INTO added VALUES (?, ?, ?, {_marks(Entry._fields)})", rows)

    def _number_added(self, is_open: bool, first: int) -> None:
        """Store the new entries of one group, oldest first, under the numbers after that group's last."""
        end = first + FIRST_OPEN_NUMBER - 1
        highest = "SELECT number FROM entries WHERE number >= ? AND number < ? ORDER BY number DESC LIMIT 1"
        (last,) = self.db.execute(highest, (first, end)).fetchone() or (first,)
        numbered = "SELECT ? + row_number() OVER (ORDER BY at, id), * FROM added WHERE is_open = ?"
        self.db.execute(f"INSERT INTO entries {numbered}", (last, is_open))
        new = f"SELECT number, {INDEXED} FROM entries WHERE number > ? AND number < ?"
        self.db.execute(f"INSERT INTO words (rowid, title, body, tags) {new}", (last, end))

    # Finding

    def _find(self, query: Query, suffix: str) -> Found:
        """With the suffix `*`, the start of a word or of an id is enough."""
        numbers = self._by_id(query, is_prefix=bool(suffix))
        count = len(numbers)
        expression = _expression(query, suffix)
        if expression:
            matching = "FROM words WHERE words MATCH ?"
            if numbers:
                matching += f" AND +rowid NOT IN ({', '.join(map(str, numbers))})"
            count += self.db.execute(f"SELECT count(*) {matching}", (expression,)).fetchone()[0]
            scored = f"SELECT rowid AS number, {SCORE} AS score {matching} ORDER BY rowid DESC LIMIT ?"
            most = max(MOST_SCORED, query.limit or count)
            best = f"SELECT number FROM ({scored}) ORDER BY score, number DESC"
            numbers += [number for (number,) in self.db.execute(best, (expression, most))]
        one = f"SELECT {COLUMNS} FROM entries WHERE number = ?"
        page = numbers[: query.limit or None]
        return Found([Entry(*self.db.execute(one, (number,)).fetchone()) for number in page], count)

    def _by_id(self, query: Query, is_prefix: bool) -> list[int]:
        """The record that has the query as its id, and then the notes, runs and the like about it."""
        last = query.text
        if is_prefix and len(query.text) >= SHORTEST_ID_PREFIX:
            last += "~"
        wanted = "COLLATE NOCASE BETWEEN ?1 AND ?2"
        chosen = "SELECT number, kind, goal_id"
        rows = self.db.execute(
            f"{chosen}, kind = 'note' AS place FROM entries WHERE id {wanted} UNION ALL "
            f"{chosen}, 2 FROM entries WHERE todo_id <> id AND todo_id {wanted} ORDER BY place, number DESC",
            (query.text, last),
        )
        numbers = (
            number
            for number, kind, goal_id, _ in rows
            if query.goal_id in (None, goal_id) and kind in (query.kinds or (kind,))
        )
        return list(dict.fromkeys(numbers))


def _expression(query: Query, suffix: str) -> str | None:
    """The query in FTS5's syntax. Each word is quoted, so none is taken for an operator."""
    words = [word for word in dict.fromkeys(query.text.split()) if any(map(str.isalnum, word))]
    if not words:
        return None
    phrases = ['"{}"{}'.format(spaced(word).replace('"', " "), suffix) for word in words]
    parts = [f"{{title body}}: ({' '.join(phrases)})"]
    if query.kinds:
        parts.append(f"tags: ({' OR '.join(query.kinds)})")
    if query.goal_id:
        parts.append(f"tags: g{query.goal_id.encode().hex()}0")
    return " AND ".join(parts)


def _marks(values: Iterable[object]) -> str:
    return ", ".join("?" for _ in values)
