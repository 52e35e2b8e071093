"""The interface through which the rules read storage: folders of records at one revision."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol, TypeVar

from loopx.model import layout
from loopx.model.record import Record

T = TypeVar("T")
Entries = Mapping[str, str]  # object ids by name


class Tree(Protocol):
    """A folder is a path with no trailing slash, and the root is "". A missing folder is empty."""

    @property
    def revision(self) -> str | None: ...

    def listing(self, folder: str) -> tuple[Entries, Entries]:
        """The folder's files and its subfolders."""

    def records(self, folder: str) -> Mapping[str, Record]:
        """The records directly in the folder, by file name. A bad file is an `Unreadable`."""

    def memo(self, folder: str, compute: Callable[["Tree", str], T]) -> T:
        """The result of `compute(tree, folder)`, cached for as long as the folder's content is the same.

        It must depend on nothing else, and the caller must not change it. It is stored with `marshal`,
        so it can hold only built-in types: no named tuple, for example.
        """


def files_in(tree: Tree, folder: str) -> Entries:
    files, _ = tree.listing(folder)
    return files


def subfolders_of(tree: Tree, folder: str) -> Entries:
    _, subfolders = tree.listing(folder)
    return subfolders


def record_at(tree: Tree, path: str) -> Record | None:
    """The record in a file, which may be an `Unreadable`, or None if there is none."""
    folder, name = layout.split(path)
    # The listing is cheap, whereas `records` loads the whole folder.
    if name not in files_in(tree, folder):
        return None
    return tree.records(folder).get(name)


def object_at(tree: Tree, path: str) -> str | None:
    """A file's object id, or None if there is no such file."""
    folder, name = layout.split(path)
    return files_in(tree, folder).get(name)


def records_in(tree: Tree, folder: str, kind: type[T]) -> list[T]:
    """The readable records of one kind directly in a folder."""
    return [record for record in tree.records(folder).values() if isinstance(record, kind)]


def folders(tree: Tree, top: str) -> Iterator[str]:
    """`top` and every folder below it, in reverse order of name. Dated folders come newest first."""
    yield top
    for name in sorted(subfolders_of(tree, top), reverse=True):
        yield from folders(tree, layout.join(top, name))


def walk(tree: Tree, top: str, kind: type[T]) -> Iterator[T]:
    """Every readable record of one kind in or below `top`."""
    for folder in tree.memo(top, _all_folders):
        yield from records_in(tree, folder, kind)


def _all_folders(tree: Tree, top: str) -> list[str]:
    """`folders` as a list that can be cached, which saves reading the listing of every shard."""
    paths = [top]
    for name in sorted(subfolders_of(tree, top), reverse=True):
        paths += tree.memo(layout.join(top, name), _all_folders)
    return paths


def changed_paths(old: Tree, new: Tree, folder: str = "") -> Iterator[str]:
    """The files that differ between two stored trees. Equal folders are not opened."""
    old_files, old_folders = old.listing(folder)
    new_files, new_folders = new.listing(folder)
    for name in sorted({*old_files, *new_files}):
        if old_files.get(name) != new_files.get(name):
            yield layout.join(folder, name)
    for name in sorted({*old_folders, *new_folders}):
        if old_folders.get(name) != new_folders.get(name):
            yield from changed_paths(old, new, layout.join(folder, name))


class Overlay:
    """A tree with changes on top. With no base, it is a tree that exists only in memory.

    New files and folders have no object yet, so they are listed with an empty object id.
    """

    def __init__(self, base: Tree | None = None) -> None:
        self.base = base
        # All three are keyed by folder. `_memos` has an entry for every folder with a change below it.
        self._changed_files: dict[str, dict[str, Record | None]] = {}
        self._changed_subfolders: dict[str, set[str]] = {}
        self._memos: dict[str, dict[object, Any]] = {}

    @property
    def revision(self) -> str | None:
        if self.base is None:
            return None
        return self.base.revision

    def set(self, path: str, record: Record | None) -> None:
        """Put a record at a path. None removes the file."""
        folder, name = layout.split(path)
        self._changed_files.setdefault(folder, {})[name] = record
        self._memos[folder] = {}
        while folder:
            folder, name = layout.split(folder)
            self._changed_subfolders.setdefault(folder, set()).add(name)
            self._memos[folder] = {}

    def listing(self, folder: str) -> tuple[Entries, Entries]:
        files: Entries = {}
        subfolders: Entries = {}
        if self.base:
            files, subfolders = self.base.listing(folder)
        if folder in self._changed_files:
            names = self._merged(files, self._changed_files[folder])
            files = {name: files.get(name, "") for name in names}
        if folder in self._changed_subfolders:
            subfolders = {**dict.fromkeys(self._changed_subfolders[folder], ""), **subfolders}
        return files, subfolders

    def records(self, folder: str) -> Mapping[str, Record]:
        records: Mapping[str, Record] = {}
        if self.base:
            records = self.base.records(folder)
        if folder in self._changed_files:
            return self._merged(records, self._changed_files[folder])
        return records

    def memo(self, folder: str, compute: Callable[[Tree, str], T]) -> T:
        if self.base and folder not in self._memos:
            return self.base.memo(folder, compute)
        results: dict[object, T] = self._memos.get(folder, {})
        if compute not in results:
            results[compute] = compute(self, folder)
        return results[compute]

    @staticmethod
    def _merged(base: Mapping[str, Any], changes: Mapping[str, Record | None]) -> dict[str, Any]:
        """A folder's entries with changes applied. A change to None removes the entry."""
        return {name: value for name, value in {**base, **changes}.items() if value is not None}
