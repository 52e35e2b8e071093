"""Questions about commits: their trees, their ancestry, what they changed, and walks over them.

Cached reads ask some of these, so nothing here loads libgit2. A process that has loaded it anyway gets
the frequent answers without starting git.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from loopx.git import objects
from loopx.git.objects import Entry, MissingObject
from loopx.git.repo import Repo

if TYPE_CHECKING:
    import pygit2

_FIELDS = ("%H", "%T", "%P", "%ct", "%an", "%cn", "%s", "%(trailers:only,unfold)", "%B")
_FORMAT = ("--encoding=UTF-8", "--format=" + "%x00".join(_FIELDS) + "%x00")


class Commit(NamedTuple):
    """One commit of a walk."""

    id: str
    tree: str
    parents: list[str]
    time: int  # when it was committed, in seconds since the epoch
    author: str  # the name, without the address
    committer: str
    subject: str
    trailers: list[tuple[str, str]]
    message: str

    def trailer_values(self, key: str) -> list[str]:
        """The value of each trailer with this key, such as `Loopx-Todo`. Like git, this ignores case."""
        return [value for name, value in self.trailers if name.lower() == key.lower()]

    def trailer(self, key: str) -> str | None:
        """The value of the first trailer with this key."""
        return next(iter(self.trailer_values(key)), None)


def walk(repo: Repo, *selection: str, paths: Sequence[str] = (), limit: int | None = None) -> list[Commit]:
    """The commits that `git rev-list` selects, newest first.

    `selection` holds revisions and options, such as `tip`, `^base` and `--first-parent`. With `paths`,
    only commits that touch one of them are listed.
    """
    options = ("--no-commit-header", *_FORMAT)
    return _parse_commits(_rev_list(repo, [*options, *selection], paths, limit))


def last_change(repo: Repo, *selection: str, paths: Sequence[str], line: str | None = None) -> Commit | None:
    """The newest selected commit that touches one of the paths.

    With `line`, a regular expression, it must add or remove a matching line. Moving a file does not.
    """
    command = ["--literal-pathspecs", "log", "-1", "-M", "-s", "--no-show-signature", "--no-follow", *_FORMAT]
    if line:
        command.append(f"-G{line}")
    output = repo.run(*command, *selection, "--", *paths, check=False).stdout
    return next(iter(_parse_commits(output)), None)


def _parse_commits(output: bytes) -> list[Commit]:
    fields = output.decode(errors="replace").split("\0")
    size = len(_FIELDS)
    return [_parse_commit(fields[start : start + size]) for start in range(0, len(fields) - 1, size)]


def _parse_commit(fields: list[str]) -> Commit:
    oid, tree, parent_ids, seconds, author, committer, subject, trailer_lines, message = fields
    trailers = []
    for line in trailer_lines.split("\n"):
        key, separator, value = line.partition(":")
        if separator:
            trailers.append((key.strip(), value.strip()))
    time = int(seconds or 0)
    return Commit(oid.strip(), tree, parent_ids.split(), time, author, committer, subject, trailers, message)


def commit(repo: Repo, revision: str) -> Commit:
    """The commit that a revision names."""
    return walk(repo, revision, limit=1)[0]


def ids(repo: Repo, *selection: str, paths: Sequence[str] = (), limit: int | None = None) -> list[str]:
    """Like `walk`, but only the ids, which is quicker."""
    return _rev_list(repo, selection, paths, limit).decode().split()


def graph(repo: Repo, *selection: str, limit: int | None = None) -> dict[str, list[str]]:
    """Like `ids`, with the parents of each commit."""
    parents_by_id = {}
    for line in _rev_list(repo, ["--parents", *selection], (), limit).decode().splitlines():
        oid, *parent_ids = line.split()
        parents_by_id[oid] = parent_ids
    return parents_by_id


def authors(repo: Repo, *selection: str) -> dict[str, str]:
    """Like `ids`, with each commit's author as `Name <email>`."""
    output = _rev_list(repo, ["--no-commit-header", "--format=%H %an <%ae>", *selection], (), None)
    return dict(row.split(" ", 1) for row in output.decode(errors="replace").split("\n") if row)


def missing(repo: Repo, commits: Sequence[str]) -> list[str]:
    """Those of the commits that this clone lacks, in order."""
    listed = "".join(f"{oid}\n" for oid in commits).encode()
    rows = repo.git("cat-file", "--batch-check", stdin=listed).splitlines()
    return [row.removesuffix(" missing") for row in rows if row.endswith(" missing")]


def count(repo: Repo, *selection: str, paths: Sequence[str] = ()) -> int:
    """How many commits `walk` would list."""
    return int(_rev_list(repo, ["--count", *selection], paths, None))


def _rev_list(repo: Repo, selection: Sequence[str], paths: Sequence[str], limit: int | None) -> bytes:
    command = ["rev-list"]
    if limit is not None:
        command.append(f"--max-count={limit}")
    # Paths go through stdin, since there can be more than a command line holds. It takes one a line.
    listed = [f":(literal){path}\n" for path in paths if "\n" not in path]
    with_newline = [f":(literal){path}" for path in paths if "\n" in path]
    stdin = os.fsencode("".join(["--\n", *listed]))
    return repo.run(*command, *selection, "--stdin", "--", *with_newline, stdin=stdin).stdout


def tree_of(repo: Repo, revision: str) -> str:
    """The id of a commit's tree. A tree stands for itself."""
    if _can_use_library(repo, revision):
        with suppress(MissingObject):
            return objects.tree_id(repo, revision)
    return repo.git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}")


def parents(repo: Repo, revision: str) -> list[str]:
    """The ids of a commit's parents, the first parent first."""
    if _can_use_library(repo, revision):
        with suppress(MissingObject):
            header, _, _ = objects.read(repo, revision).partition(b"\n\n")
            lines = header.split(b"\n")
            return [line.removeprefix(b"parent ").decode() for line in lines if line.startswith(b"parent ")]
    return commit(repo, revision).parents


def is_ancestor(repo: Repo, old: str, new: str) -> bool:
    """Whether `new` is `old` or descends from it. False if this clone lacks either."""
    if old == new:
        return True
    if _can_use_library(repo, old, new):
        from loopx.git import library

        with suppress(*library.ERRORS):
            return _handle(repo).descendant_of(new, old)
    return repo.is_ancestor(old, new)


def merge_base(repo: Repo, one: str, *others: str) -> str | None:
    """The best common ancestor of `one` and any of the others, or None if they are unrelated."""
    return next(iter(merge_bases(repo, one, *others)), None)


def merge_bases(repo: Repo, one: str, *others: str) -> list[str]:
    """Every best common ancestor. There are several after two branches have merged each other."""
    if len(others) == 1 and _can_use_library(repo, one, *others):
        base = _only_merge_base(repo, one, others[0])
        if base:
            return [base]
    return repo.run("merge-base", "--all", one, *others, check=False).stdout.decode().split()


def _only_merge_base(repo: Repo, one: str, other: str) -> str | None:
    """libgit2 names one merge base. It is the only one if either side leads to it without a merge."""
    from loopx.git import library

    with suppress(*library.ERRORS):
        base = _handle(repo).merge_base(one, other)
        if base and (_is_linear(repo, other, str(base)) or _is_linear(repo, one, str(base))):
            return str(base)
    return None


def _is_linear(repo: Repo, tip: str, base: str) -> bool:
    while tip != base:
        parent_ids = parents(repo, tip)
        if len(parent_ids) != 1:
            return False
        tip = parent_ids[0]
    return True


def changed_paths(repo: Repo, old: str | None, new: str) -> list[str]:
    """The files that differ between two commits or trees, sorted. A rename counts as both of its paths.

    With None for `old`, every file of `new` is listed.
    """
    old = old or objects.EMPTY_TREE
    if _can_use_library(repo, old, new):
        with suppress(MissingObject):
            return sorted(_differences(repo, objects.entries(repo, old), objects.entries(repo, new), ""))
    output = repo.git("diff-tree", "-r", "-z", "--name-only", "--ignore-submodules=none", old, new, "--")
    return sorted(output.split("\0")[:-1])


def patch(repo: Repo, old: str, new: str) -> str:
    """The difference between two commits or trees, as a unified diff."""
    return repo.git("diff-tree", "-r", "-p", "-M", old, new, "--")


def touched_paths(repo: Repo, *selection: str) -> set[str]:
    """Every file that one of the selected commits changes. For a merge, those unlike any parent's."""
    listed = "".join(f"{oid}\n" for oid in ids(repo, *selection)).encode()
    options = ("--stdin", "--root", "-c", "-r", "-z", "--name-only", "--no-commit-id")
    return set(repo.git("diff-tree", *options, stdin=listed).split("\0")) - {""}


def _differences(repo: Repo, old: dict[str, Entry], new: dict[str, Entry], prefix: str) -> Iterator[str]:
    for name in old.keys() | new.keys():
        before = old.get(name)
        after = new.get(name)
        if before == after:
            continue
        if any(entry and not entry.is_tree for entry in (before, after)):
            yield prefix + name
        yield from _differences(repo, _children(repo, before), _children(repo, after), f"{prefix}{name}/")


def _children(repo: Repo, entry: Entry | None) -> dict[str, Entry]:
    if entry and entry.is_tree:
        return objects.entries(repo, entry.oid)
    return {}


def _can_use_library(repo: Repo, *revisions: str) -> bool:
    """libgit2 cannot look up names in a reftable, and does not notice when a shallow clone is deepened."""
    return "loopx.git.library" in sys.modules and all(map(objects.is_id, revisions)) and not repo.is_shallow


def _handle(repo: Repo) -> pygit2.Repository:
    from loopx.git import library

    return library.handle(repo)
