"""Telling a clone that was moved from a copy of it, by where its private folder has been.

The folder keeps a list of places. Each has a suffix for the clone's id, which is empty for the original.
"""

import os
import sys
from typing import NamedTuple

END = "\0"  # after each place in the list, as a path may hold any other character


class Place(NamedTuple):
    suffix: str
    host: str
    device: str
    inode: str
    disk: str  # "system" if it is copied along with the machine's image, or else "data"
    folder: str


def suffix_here(listed: str, folder: str) -> str | None:
    """The suffix that this folder goes by, or None if it is a copy that has none yet."""
    places = _parse(listed)
    if not places:
        return ""
    known = _find(places, _look_at(folder))
    if known is None:
        return None
    return known.suffix


def with_here(listed: str, folder: str) -> str:
    """The list, brought up to date with where the folder is now."""
    places = _parse(listed)
    here = _look_at(folder)
    known = _find(places, here)
    if known:
        places[places.index(known)] = here._replace(suffix=known.suffix)
    elif places:
        places.append(here._replace(suffix=f"-{os.urandom(6).hex()}"))
    else:
        places.append(here)
    return "".join("\t".join(("place", *place)) + END for place in places)


def _parse(listed: str) -> list[Place]:
    size = len(Place._fields)
    rows = (row.split("\t", size)[1:] for row in listed.split(END))
    return [Place(*row) for row in rows if len(row) == size]


def _look_at(folder: str) -> Place:
    info = os.stat(folder)
    # Elsewhere than on Linux, a host's name changes with its network, and so says nothing of an image.
    disk = "data"
    if sys.platform == "linux" and info.st_dev == os.stat("/").st_dev:
        disk = "system"
    return Place("", os.uname().nodename, str(info.st_dev), str(info.st_ino), disk, folder)


def _find(places: list[Place], here: Place) -> Place | None:
    """The newest comes first, since a copy also carries the places of its original."""
    return next((place for place in reversed(places) if _is_same_clone(place, here)), None)


def _is_same_clone(old: Place, here: Place) -> bool:
    if old.host != here.host:
        # Containers from one image have the same inodes. One volume mounted in several is one clone.
        return old.inode == here.inode and "data" in (old.disk, here.disk)
    if old.folder == here.folder:
        return True
    if _is_still_there(old, here):
        return False
    # A move keeps the inode, unless it is to another file system.
    return old.inode == here.inode or old.device != here.device


def _is_still_there(old: Place, here: Place) -> bool:
    """Whether the old place holds a second copy of this clone."""
    old_id_file = os.path.join(old.folder, "clone-id")
    our_id_file = os.path.join(here.folder, "clone-id")
    try:
        with open(old_id_file, "rb") as there, open(our_id_file, "rb") as ours:
            return there.read() == ours.read() and not os.path.samefile(old.folder, here.folder)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except PermissionError:  # another user's
        return True
