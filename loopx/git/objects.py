"""Git's objects. Reading or writing one is done in this process, and loads libgit2."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

from loopx.errors import Unavailable
from loopx.git.repo import Repo, sync_to_disk, write_failure

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
TREE_MODE = 0o040000
SUBMODULE_MODE = 0o160000
_TYPE_NUMBERS = {"commit": 1, "tree": 2, "blob": 3}


class MissingObject(Unavailable):
    """An object is damaged, or absent as it can be from a partial or shallow clone."""

    def __init__(self, oid: str) -> None:
        message = f"Git object {oid} is missing or damaged."
        super().__init__("missing_object", message, "Check the repository with `git fsck`.")
        self.oid = oid


class Entry(NamedTuple):
    """What a tree holds under one name."""

    mode: int
    oid: str

    @property
    def is_tree(self) -> bool:
        return self.mode == TREE_MODE

    @property
    def is_submodule(self) -> bool:
        return self.mode == SUBMODULE_MODE

    @property
    def is_regular_file(self) -> bool:
        return stat.S_ISREG(self.mode)


def is_id(name: str) -> bool:
    """Whether a revision is spelled as a full object id."""
    return len(name) == 40 and not name.strip("0123456789abcdef")


def blob_id(content: bytes) -> str:
    """The id that git gives to a file with this content."""
    import hashlib

    return hashlib.sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()


def read(repo: Repo, oid: str) -> bytes:
    """The content of an object."""
    from loopx.git import library

    try:
        return library.handle(repo)[oid].read_raw()
    except library.ERRORS:
        raise MissingObject(oid) from None


def tree_id(repo: Repo, oid: str) -> str:
    """The id of a commit's tree. A tree stands for itself."""
    from loopx.git import library

    try:
        return str(getattr(library.handle(repo)[oid], "tree_id", oid))
    except library.ERRORS:
        raise MissingObject(oid) from None


def entries(repo: Repo, oid: str) -> dict[str, Entry]:
    """The entries of a tree, or of a commit's tree, by name."""
    import pygit2

    from loopx.git import library

    handle = library.handle(repo)
    try:
        tree = handle[oid]
        if isinstance(tree, pygit2.Commit):
            oid = str(tree.tree_id)
            tree = handle[oid]
        by_name = {}
        for entry in tree.peel(pygit2.Tree):
            name = (entry.raw_name or b"").decode(errors="surrogateescape")
            by_name[name] = Entry(entry.filemode, str(entry.id))
    except library.ERRORS:
        raise MissingObject(oid) from None
    return by_name


def find_missing(repo: Repo, commit: str) -> tuple[str, str] | None:
    """The id of an object in a commit's tree that this clone lacks, and its path if git can tell it."""
    options = ("--objects", "--no-walk", "--quiet", "--missing=print")
    missing = repo.git("rev-list", *options, commit, "--").split()
    if not missing:
        return None
    oid = missing[0].removeprefix("?")
    listing = repo.run("ls-tree", "-rt", commit, check=False).stdout.decode(errors="replace")
    _, _, rest = listing.partition(f"{oid}\t")
    path, _, _ = rest.partition("\n")
    return oid, path


def loose_sample(repo: Repo) -> int:
    """How many loose objects are in the one folder, of 256, that `git gc --auto` also samples."""
    return len(os.listdir(os.path.join(repo.common_dir, "objects", "17")))


def pack_in_background(repo: Repo) -> None:
    """Start `git gc --auto`, which follows the user's own settings, and do not wait for it."""
    import subprocess

    from loopx.git import config

    if config.get(repo, "maintenance.auto", "--type=bool") == "false":
        return
    subprocess.Popen(
        ["git", "gc", "--auto", "--quiet"],
        cwd=repo.root,
        env=repo.env(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def write(repo: Repo, kind: Literal["commit", "tree", "blob"], content: bytes) -> str:
    """Store an object and return its id. A power cut can lose it until it is made durable."""
    from loopx.git import library

    try:
        oid = str(library.handle(repo).odb.write(_TYPE_NUMBERS[kind], content))
    except library.ERRORS as error:
        raise write_failure(f"store a {kind}", str(error).encode(errors="replace")) from None
    _share_with_group(_loose_path(repo, oid))
    return oid


def _share_with_group(path: str) -> None:
    """libgit2 ignores `core.sharedRepository`, so an object takes the permissions of `objects/`."""
    folder = os.path.dirname(path)
    mode = stat.S_IMODE(os.stat(os.path.dirname(folder)).st_mode)
    if mode & stat.S_IWGRP:
        with suppress(OSError):  # the object is packed, or another user stored it
            os.chmod(path, mode & 0o444)
            os.chmod(folder, mode)


def write_tree(repo: Repo, by_name: Mapping[str, Entry]) -> str:
    """Store a tree with these entries, as `write` does."""
    rows = {}
    for name, entry in by_name.items():
        raw_name = name.encode(errors="surrogateescape")
        sort_key = raw_name
        if entry.is_tree:
            sort_key += b"/"
        rows[sort_key] = b"%o %s\0%s" % (entry.mode, raw_name, bytes.fromhex(entry.oid))
    return write(repo, "tree", b"".join(rows[key] for key in sorted(rows)))


def make_durable(repo: Repo, tree: str, known: Iterable[str] = ()) -> None:
    """Flush a tree and all that it holds to disk.

    `known` are commits or trees that are durable already. What the tree shares with them is skipped.
    """
    known_trees = [tree_id(repo, oid) for oid in known]
    flush(repo, _new_objects(repo, tree_id(repo, tree), known_trees))


def flush(repo: Repo, oids: Iterable[str]) -> None:
    """Flush these objects to disk. Only loose ones need it: git flushes a pack when it writes one."""
    paths = {_loose_path(repo, oid) for oid in oids}
    folders = {os.path.dirname(path) for path in paths}
    for path in [*paths, *folders]:
        sync_to_disk(path)
    if paths:
        sync_to_disk(os.path.join(repo.common_dir, "objects"))


def _new_objects(repo: Repo, tree: str, known_trees: list[str]) -> Iterator[str]:
    if tree in known_trees:
        return
    yield tree
    known_listings = [entries(repo, oid) for oid in known_trees]
    for name, entry in entries(repo, tree).items():
        known = [listing[name] for listing in known_listings if name in listing]
        if entry.is_tree:
            yield from _new_objects(repo, entry.oid, [other.oid for other in known if other.is_tree])
        elif entry not in known and not entry.is_submodule:
            yield entry.oid


def _loose_path(repo: Repo, oid: str) -> str:
    return os.path.join(repo.common_dir, "objects", oid[:2], oid[2:])
