"""Where the text to scan comes from: files, the index, commits and tags."""

from __future__ import annotations

import os
import stat

from loopx.boundary.objects import LARGEST, TooLarge
from loopx.errors import Unavailable
from loopx.git.diffs import Change, Commit, between, commits, staged

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from loopx.boundary.objects import Objects

__all__ = ["Change", "Commit", "between", "commits", "files_under", "in_repo", "read_file", "staged"]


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
        listed = [os.path.join(objects.repo.root, name) for name in objects.files_under(inside)]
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
