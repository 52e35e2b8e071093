"""What the kernel asks of storage: folders of records at one revision."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol, TypeVar

from loopx.model.record import Record

T = TypeVar("T")
Entries = Mapping[str, str]  # name -> object id


class Tree(Protocol):
    """A folder is a path with no trailing slash; the root is "". A missing folder is empty."""

    @property
    def revision(self) -> str | None: ...

    def listing(self, folder: str) -> tuple[Entries, Entries]:
        """The folder's files, and its folders."""

    def records(self, folder: str) -> Mapping[str, Record]:
        """The records directly in the folder, by file name. A bad file is an `Unreadable`."""

    def memo(self, folder: str, compute: Callable[["Tree", str], T]) -> T:
        """`compute(tree, folder)`, remembered for as long as the folder's content is the same.

        It must depend on nothing else, and return plain data that the caller will not change.
        """


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def record_at(tree: Tree, path: str) -> Record | None:
    folder, _, name = path.rpartition("/")
    return tree.records(folder).get(name) if name in tree.listing(folder)[0] else None


def object_at(tree: Tree, path: str) -> str | None:
    folder, _, name = path.rpartition("/")
    return tree.listing(folder)[0].get(name)


def folders(tree: Tree, top: str) -> Iterator[str]:
    """`top` and every folder below it, last name first: for dated folders, newest first."""
    yield top
    for name in sorted(tree.listing(top)[1], reverse=True):
        yield from folders(tree, join(top, name))


def walk(tree: Tree, top: str, kind: type[T]) -> Iterator[T]:
    """Every readable record of one kind below `top`."""
    for folder in tree.memo(top, _all_folders):
        yield from [found for found in tree.records(folder).values() if isinstance(found, kind)]


def _all_folders(tree: Tree, top: str) -> list[str]:
    """`folders` at once, which spares reading the listing of every shard."""
    below = sorted(tree.listing(top)[1], reverse=True)
    return [top, *(each for name in below for each in tree.memo(join(top, name), _all_folders))]


def changed_paths(old: Tree, new: Tree, folder: str = "") -> Iterator[str]:
    """The files that differ between two stored trees. Equal folders are not opened."""
    (old_files, old_folders), (new_files, new_folders) = old.listing(folder), new.listing(folder)
    for name in sorted({*old_files, *new_files}):
        if old_files.get(name) != new_files.get(name):
            yield join(folder, name)
    for name in sorted({*old_folders, *new_folders}):
        if old_folders.get(name) != new_folders.get(name):
            yield from changed_paths(old, new, join(folder, name))


class Overlay:
    """A tree with changes on top. With no base, it is a tree that lives only in memory."""

    def __init__(self, base: Tree | None = None) -> None:
        self.base = base
        self._files: dict[str, dict[str, Record | None]] = {}
        self._folders: dict[str, set[str]] = {}
        self._memos: dict[str, dict[object, Any]] = {}

    @property
    def revision(self) -> str | None:
        return self.base.revision if self.base else None

    def set(self, path: str, record: Record | None) -> None:
        folder, _, name = path.rpartition("/")
        self._files.setdefault(folder, {})[name] = record
        self._memos[folder] = {}
        while folder:
            folder, _, name = folder.rpartition("/")
            self._folders.setdefault(folder, set()).add(name)
            self._memos[folder] = {}

    def listing(self, folder: str) -> tuple[Entries, Entries]:
        files, below = self.base.listing(folder) if self.base else ({}, {})
        if changed := self._files.get(folder):
            files = {name: files.get(name, "") for name in self._merged(files, changed)}
        if touched := self._folders.get(folder):
            below = {**dict.fromkeys(touched, ""), **below}
        return files, below

    def records(self, folder: str) -> Mapping[str, Record]:
        records = self.base.records(folder) if self.base else {}
        return self._merged(records, changed) if (changed := self._files.get(folder)) else records

    def memo(self, folder: str, compute: Callable[[Tree, str], T]) -> T:
        if self.base and folder not in self._memos:
            return self.base.memo(folder, compute)
        known: dict[object, T] = self._memos.get(folder, {})
        if compute not in known:
            known[compute] = compute(self, folder)
        return known[compute]

    @staticmethod
    def _merged(base: Mapping[str, Any], changed: Mapping[str, Record | None]) -> dict[str, Any]:
        return {name: value for name, value in {**base, **changed}.items() if value is not None}
