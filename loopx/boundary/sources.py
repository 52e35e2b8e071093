"""Where the text to scan comes from: files, the index, commits and tags."""

from __future__ import annotations

import os
import stat
from itertools import islice

from loopx.boundary.objects import LARGEST, TooLarge
from loopx.errors import Unavailable
from loopx.git import read_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from loopx.boundary.objects import Objects

ABSENT, SUBMODULE = "000000", "160000"  # file modes
COMMITS_AT_ONCE = 200


class Change:
    """One path of a diff. `blob` is None if it has no content to read; `before` holds its earlier blobs."""

    __slots__ = ("added", "before", "blob", "deleted", "path")

    def __init__(self, path: str, blob: str | None, before: list[str], added: bool, deleted: bool) -> None:
        self.path = path
        self.blob = blob
        self.before = before
        self.added = added
        self.deleted = deleted


class Commit:
    """A message and what changed. `id` is None for what is only staged."""

    __slots__ = ("changes", "id", "message")

    def __init__(self, id: str | None, message: str, changes: list[Change]) -> None:
        self.id = id
        self.message = message
        self.changes = changes


def commits(objects: Objects, ids: Sequence[str]) -> Iterator[list[Commit]]:
    """The commits, in batches. A merge lists the files that differ from all of its parents."""
    options = ("-r", "-c", "-z", "--raw", "--root", "--always", "--no-abbrev", "--encoding=UTF-8")
    if not ids:
        return
    found = _parse(objects.fields("diff-tree", "--stdin", "--format=%H %B", *options, stdin=ids))
    while True:
        batch = list(islice(found, COMMITS_AT_ONCE))
        if not batch:
            return
        yield batch


def between(objects: Objects, old: str | None, new: str) -> Commit:
    """How two trees differ. With no `old`, every file is new."""
    return _diff(objects.git("diff-tree", "-r", "-z", old or _empty_tree(objects), new, "--"))


def staged(objects: Objects) -> Commit:
    """What the next commit adds. During a merge, that is what neither side had."""
    merging = (read_text(os.path.join(objects.repo.git_dir, "MERGE_HEAD")) or "").split()
    head = "HEAD"
    if not objects.get(head):  # the first commit
        head = _empty_tree(objects)
    ours, *others = (
        _diff(objects.git("diff-index", "--cached", "-z", "--ita-invisible-in-index", parent, "--"))
        for parent in (head, *merging)
    )
    for other in others:
        theirs = {change.path: change for change in other.changes}
        ours.changes = [change for change in ours.changes if change.path in theirs]
        for change in ours.changes:
            change.before += theirs[change.path].before
            change.added &= theirs[change.path].added
    return ours


def _empty_tree(objects: Objects) -> str:
    return objects.git("hash-object", "-t", "tree", "--stdin").strip()


def _diff(raw: str) -> Commit:
    return next(_parse(raw.split("\0")), Commit(None, "", []))


def _parse(output: Iterable[str]) -> Iterator[Commit]:
    """Read `--raw -z` output: a commit's header, then for each path its modes, ids and status."""
    fields, commit = iter(output), None
    for field in fields:
        field = field.lstrip("\n")
        if field.startswith(":"):
            commit = commit or Commit(None, "", [])
            commit.changes.append(_change(field, next(fields, "")))
        elif field:
            if commit:
                yield commit
            oid, _, message = field.partition(" ")
            commit = Commit(oid, message, [])
    if commit:
        yield commit


def _change(row: str, path: str) -> Change:
    """Parse `:MODE... ID... STATUS`, which has a mode and an id for each parent, then for the result."""
    *fields, status = row.lstrip(":").split()
    sides = len(fields) // 2
    before = [fields[sides + side] for side in range(sides - 1) if fields[side] not in (ABSENT, SUBMODULE)]
    mode = fields[sides - 1]
    blob = None
    if mode not in (ABSENT, SUBMODULE):
        blob = fields[-1]
    # A merge has one status letter for each parent.
    added = not status.strip("A")
    return Change(path, blob, before, added, mode == ABSENT)


def tracked(objects: Objects) -> dict[str, str | None]:
    """Each path in the index with its blob, which is None for a submodule."""
    blobs: dict[str, str | None] = {}
    for row in objects.git("ls-files", "--stage", "-z").split("\0")[:-1]:
        info, _, path = row.partition("\t")
        if info.startswith(SUBMODULE):
            blobs[path] = None
        else:
            blobs[path] = info.split()[1]
    return blobs


def in_repo(objects: Objects | None, path: str) -> str | None:
    """The path from the repository's root, or None if it is outside."""
    if not objects:
        return None
    folder, name = os.path.split(os.path.abspath(path))
    relative = os.path.relpath(os.path.join(os.path.realpath(folder), name), objects.repo.root)
    if relative.partition("/")[0] == "..":
        return None
    return relative


def files_under(objects: Objects | None, folder: str) -> list[str]:
    """In the work tree, the files that git tracks or would add. Elsewhere, all of them."""
    listed = []
    inside = in_repo(objects, os.path.realpath(folder))
    if objects and inside:
        names = objects.git(
            "--literal-pathspecs", "ls-files", "-z", "-co", "--exclude-standard", "--", inside
        )
        listed = [os.path.join(objects.repo.root, name) for name in names.split("\0") if name]
    # Naming a folder that git ignores, or another repository inside this one, asks for all of it.
    if all(os.path.realpath(path) == os.path.realpath(folder) for path in listed):
        return list(_walk(folder))
    return listed


def _walk(folder: str) -> Iterator[str]:
    """Every file and symbolic link under a folder, without git's own."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise _unreadable(os.path.basename(folder), error) from None
    for entry in entries:
        if entry.name == ".git":
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path)
        else:
            yield entry.path


def read_file(path: str, label: str, follow: bool = False) -> bytes | None:
    """What git would store: a file's content or a link's target. None if nothing of the kind is there."""
    try:
        info = os.stat(path, follow_symlinks=follow)
        mode = info.st_mode
        if stat.S_ISLNK(mode):
            return os.readlink(os.fsencode(path))
        if stat.S_ISREG(mode):
            if info.st_size > LARGEST:
                raise TooLarge(label)
            # The file is read whole, so a buffer would only cost time.
            with open(path, "rb", buffering=0) as file:
                data = file.read()
        elif follow:
            # A pipe or device reports no size, and may never end.
            with open(path, "rb") as stream:
                data = stream.read(LARGEST + 1)
        else:
            return None
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise _unreadable(label, error) from None
    if len(data) > LARGEST:
        raise TooLarge(label)
    return data


def _unreadable(label: str, error: OSError) -> Unavailable:
    return Unavailable("unreadable", f"Could not read {label}: {error.strerror}.", "Fix that and scan again.")
