"""The files that commits, or the index, change, with their blobs before and after.

Hooks import this, so its records are plain classes: `typing` and `dataclasses` are slow to import.
"""

from __future__ import annotations

import os
from itertools import islice

from loopx.git.plumbing import ABSENT, SUBMODULE, Plumbing
from loopx.git.repo import read_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

_DIFF_INDEX = ("diff-index", "--cached", "-z", "--ita-invisible-in-index")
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


def commits(objects: Plumbing, ids: Sequence[str]) -> Iterator[list[Commit]]:
    """The commits, in batches. A merge lists the files that differ from all of its parents."""
    options = ("-r", "-c", "-z", "--raw", "--root", "--always", "--no-abbrev", "--encoding=UTF-8")
    if not ids:
        return
    parsed = _parse(objects.fields("diff-tree", "--stdin", "--format=%H %B", *options, stdin=ids))
    while True:
        batch = list(islice(parsed, COMMITS_AT_ONCE))
        if not batch:
            return
        yield batch


def between(objects: Plumbing, old: str | None, new: str) -> Commit:
    """How two trees differ. With no `old`, every file is new."""
    return _diff(objects.git("diff-tree", "-r", "-z", old or _empty_tree(objects), new, "--"))


def start_staged(objects: Plumbing) -> None:
    """Have git start on the answer to `staged`."""
    objects.start_early(*_DIFF_INDEX, "HEAD", "--")


def staged(objects: Plumbing) -> Commit:
    """What the next commit adds. During a merge, that is what neither side had."""
    merging = (read_text(os.path.join(objects.repo.git_dir, "MERGE_HEAD")) or "").split()
    head = "HEAD"
    if not objects.get(head):  # the first commit
        head = _empty_tree(objects)
    ours, *others = (_diff(objects.git(*_DIFF_INDEX, parent, "--")) for parent in (head, *merging))
    for other in others:
        theirs = {change.path: change for change in other.changes}
        ours.changes = [change for change in ours.changes if change.path in theirs]
        for change in ours.changes:
            change.before += theirs[change.path].before
            change.added &= theirs[change.path].added
    return ours


def _empty_tree(objects: Plumbing) -> str:
    return objects.git("hash-object", "-t", "tree", "--stdin").strip()


def _diff(raw: str) -> Commit:
    return next(_parse(raw.split("\0")), Commit(None, "", []))


def _parse(output: Iterable[str]) -> Iterator[Commit]:
    """Read `--raw -z` output: a commit's header, then for each path its modes, ids and status."""
    fields = iter(output)
    commit = None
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
