"""Three-way merges of commits or trees, with no checkout.

The usual merge is clean and involves no rename or merge driver. It is done in this process, and reads
only the folders that both sides changed. Every other merge goes to `git merge-tree`.
"""

import os
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple

from loopx.errors import Unavailable
from loopx.git import commits, config, history, objects
from loopx.git.objects import Entry, MissingObject
from loopx.git.repo import Repo, neutral_env, run

# Settings that change how git merges a file, or where it finds attributes.
_MERGE_SETTINGS = r"^(merge\.(default|renormalize)|core\.attributesfile|attr\.tree)$"


class Merged(NamedTuple):
    """A merge's result. The tree is not durable until it is committed or `objects.make_durable` runs."""

    tree: str  # with conflict markers, if there are conflicts
    conflicts: list[str]


class _NeedsGit(Exception):
    """The merge is not the usual kind."""


def merge(repo: Repo, ours: str, theirs: str, base: str | None = None) -> Merged:
    """Merge two commits as git would. With a `base`, any of the three may be a tree.

    Renames are followed. Merge drivers are chosen by the attributes of the checkout at `repo.root`.
    """
    with suppress(_NeedsGit, MissingObject):  # git fetches what a partial clone lacks
        return Merged(_merge_in_process(repo, ours, theirs, base), [])
    return _merge_with_git(repo, ours, theirs, base)


def merge_lines(
    base: bytes, ours: bytes, theirs: bytes, favour: Literal["ours", "theirs", "union"]
) -> bytes | None:
    """Merge three versions of a text, with `favour` deciding the lines that both changed. None if binary."""
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        for name, content in (("ours", ours), ("base", base), ("theirs", theirs)):
            with open(os.path.join(folder, name), "wb") as file:
                file.write(content)
        arguments = ("merge-file", "-p", f"--{favour}", "ours", "base", "theirs")
        process = run(*arguments, cwd=folder, env=neutral_env(), check=False)
    if process.returncode:
        return None
    return process.stdout


def _merge_with_git(repo: Repo, ours: str, theirs: str, base: str | None) -> Merged:
    if base:
        # Git before 2.40 cannot be given a base, so it gets commits whose only ancestor is that.
        root = commits.scratch(repo, history.tree_of(repo, base), [])
        ours = commits.scratch(repo, history.tree_of(repo, ours), [root])
        theirs = commits.scratch(repo, history.tree_of(repo, theirs), [root])
    options = ("--write-tree", "--name-only", "--no-messages", "-z", "--allow-unrelated-histories")
    process = repo.run("merge-tree", *options, ours, theirs, check=False)
    if process.returncode > 1 or not process.stdout:
        reason, _, _ = process.stderr.decode(errors="replace").strip().partition("\n")
        raise Unavailable("git_failed", f"git merge-tree failed: {reason}", "It needs git 2.38 or later.")
    tree, *paths = os.fsdecode(process.stdout).split("\0")
    return Merged(tree, list(dict.fromkeys(path for path in paths if path)))


def _merge_in_process(repo: Repo, ours: str, theirs: str, base: str | None) -> str:
    from loopx.git import library

    library.handle(repo)  # from here on, `history` answers without starting git
    if not base:
        bases = history.merge_bases(repo, ours, theirs)
        if len(bases) != 1:
            raise _NeedsGit
        base = bases[0]
    base_tree, our_tree, their_tree = (history.tree_of(repo, side) for side in (base, ours, theirs))
    if their_tree in (base_tree, our_tree):
        return our_tree
    if our_tree == base_tree:
        return their_tree
    return _merge_folder(repo, "", base_tree, our_tree, their_tree)


def _merge_folder(repo: Repo, prefix: str, base_tree: str, our_tree: str, their_tree: str) -> str:
    base, ours, theirs = (objects.entries(repo, tree) for tree in (base_tree, our_tree, their_tree))
    merged = {}
    for name in base.keys() | ours.keys() | theirs.keys():
        entry = _merge_entry(repo, prefix + name, base.get(name), ours.get(name), theirs.get(name))
        if entry and entry.oid != objects.EMPTY_TREE:
            merged[name] = entry
    return objects.write_tree(repo, merged)


def _merge_entry(
    repo: Repo, path: str, base: Entry | None, ours: Entry | None, theirs: Entry | None
) -> Entry | None:
    if theirs == base:
        return ours
    if ours == base:
        return theirs
    # What one side deleted may have been renamed, which matters since the other side changed it too.
    if ours is None or theirs is None:
        raise _NeedsGit
    if base is None and ours.is_tree:
        base = Entry(objects.TREE_MODE, objects.EMPTY_TREE)
    if base is None or not base.mode == ours.mode == theirs.mode:
        raise _NeedsGit
    if base.is_tree:
        return Entry(base.mode, _merge_folder(repo, f"{path}/", base.oid, ours.oid, theirs.oid))
    if ours == theirs:
        return ours
    return _merge_file(repo, path, base, ours, theirs)


def _merge_file(repo: Repo, path: str, base: Entry, ours: Entry, theirs: Entry) -> Entry:
    import pygit2

    from loopx.git import library

    if not base.is_regular_file or repo.git_dir != repo.common_dir or _has_merge_settings(repo):
        raise _NeedsGit  # libgit2 would read the attributes of the main checkout, not a linked one's
    sides = []
    for entry in (base, ours, theirs):
        if b"\0" in objects.read(repo, entry.oid):
            raise _NeedsGit
        sides.append(pygit2.IndexEntry(path, pygit2.Oid(hex=entry.oid), pygit2.enums.FileMode(entry.mode)))
    handle = library.handle(repo)
    try:
        if handle.is_bare or handle.get_attr(path, "merge") is not None:
            raise _NeedsGit
        base_file, our_file, their_file = sides
        result = handle.merge_file_from_index(base_file, our_file, their_file)
    except library.ERRORS:  # which include text that is not UTF-8
        raise _NeedsGit from None
    if not result.automergeable:
        raise _NeedsGit
    return Entry(base.mode, objects.write(repo, "blob", result.contents.encode()))


@lru_cache(maxsize=8)
def _has_merge_settings(repo: Repo) -> bool:
    return "GIT_ATTR_SOURCE" in os.environ or bool(config.matching(repo, _MERGE_SETTINGS))


def files_with_markers(repo: Repo, old: str, new: str) -> list[str]:
    """The files in which `new` adds or removes conflict markers of the kind that `merge` leaves."""
    search = "-G^(<{7}|>{7}) [0-9a-f]{40}"
    return repo.git("diff-tree", "-r", "--name-only", search, old, new).splitlines()
