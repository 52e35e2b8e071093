"""A SQLite cache of values derived from git objects, keyed by the object's id.

An entry cannot be stale. A cache that is missing, damaged, busy or read-only only costs time.
Values are marshalled plain data: unlike a pickle, a planted one cannot run code.
"""

import marshal
import os
import sqlite3
import sys
import time
from contextlib import suppress
from functools import cache
from typing import Any
from zlib import crc32

import loopx

SCHEMA = "CREATE TABLE IF NOT EXISTS entries (key TEXT, oid TEXT, crc INT, value BLOB, UNIQUE (key, oid))"
SELECT_EXACT = "SELECT oid, crc, value FROM entries WHERE key = ? AND oid = ?"
SELECT_LATEST = "SELECT oid, crc, value FROM entries WHERE key = ? ORDER BY rowid DESC LIMIT 1"
# The entry before the latest stays, for a reader that is one write behind.
PRUNE = """DELETE FROM entries WHERE key = ?1
           AND rowid NOT IN (SELECT rowid FROM entries WHERE key = ?1 ORDER BY rowid DESC LIMIT 2)"""
CACHING_PACKAGES = ("model", "kernel", "store", "attention", "sharing", "boundary", "boundary/rules")
FLUSH_BYTES = 8 << 20
ABANDONED_SECONDS = 7 * 86400


@cache
def _edition() -> str:
    """A name that changes with the code that fills the cache, even between two builds of one version."""
    versions: list[object] = [sys.version_info[:2]]
    for package in CACHING_PACKAGES:
        entries = os.scandir(os.path.join(loopx.__path__[0], package))
        versions += sorted((file.name, file.stat().st_mtime) for file in entries if file.name.endswith(".py"))
    return f"{crc32(repr(versions).encode()):08x}"


class Cache:
    """One clone's cache. `put` collects entries in memory, and `flush` writes them."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.path = os.path.join(folder, f"{_edition()}.sqlite")
        self._db: sqlite3.Connection | None = None
        self._pending: dict[tuple[str, str], bytes] = {}
        self._pending_bytes = 0

    def get(self, key: str, oid: str | None) -> Any:
        """The value for `oid`, or None. With no `oid`, the latest value under the key."""
        if oid and (key, oid) in self._pending:
            return marshal.loads(self._pending[key, oid])
        try:
            if oid:
                rows = self._open().execute(SELECT_EXACT, (key, oid)).fetchall()
            else:
                rows = self._open().execute(SELECT_LATEST, (key,)).fetchall()
        except (sqlite3.Error, UnicodeError) as error:
            self._recover(error)
            return None
        for stored_oid, crc, value in rows:
            if isinstance(value, bytes) and crc == _checksum(key, stored_oid, value):
                return marshal.loads(value)
        return None

    def put(self, key: str, oid: str, value: object) -> None:
        data = marshal.dumps(value)  # type: ignore[arg-type]
        self._pending[key, oid] = data
        self._pending_bytes += len(data)
        if self._pending_bytes > FLUSH_BYTES:
            self.flush()

    def flush(self) -> None:
        rows = [(key, oid, _checksum(key, oid, value), value) for (key, oid), value in self._pending.items()]
        self._pending = {}
        self._pending_bytes = 0
        if not rows:
            return
        try:
            if not os.path.exists(self.path):
                self._create()
            with self._open() as db:
                db.execute("PRAGMA synchronous = OFF")
                db.execute("PRAGMA page_size = 16384")  # each page is a system call to read
                db.execute(SCHEMA)
                db.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
                db.executemany(PRUNE, [(key,) for key, *_ in rows])
        except (sqlite3.Error, OSError, UnicodeError) as error:
            self._recover(error)

    def clear(self) -> None:
        """Delete the cache's files."""
        self.close()
        for path in (self.path, f"{self.path}-journal"):
            with suppress(OSError):
                os.remove(path)

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _open(self) -> sqlite3.Connection:
        if self._db is None:
            if not os.path.exists(self.path):
                raise sqlite3.OperationalError("no cache yet")
            self._db = sqlite3.connect(self.path, timeout=0.5, check_same_thread=False)
        return self._db

    def _create(self) -> None:
        """Make an empty file, and delete those that other editions have long stopped using."""
        self.close()
        os.makedirs(self.folder, exist_ok=True)
        for other in os.scandir(self.folder):
            if other.stat().st_mtime < time.time() - ABANDONED_SECONDS:
                os.remove(other.path)
        with open(self.path, "ab"):
            pass

    def _recover(self, error: Exception) -> None:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            self.clear()


def _checksum(key: str, oid: object, value: bytes) -> int:
    return crc32(value, crc32(os.fsencode(f"{key} {oid}")))
