"""Folders in which people and programs leave files for LoopX to read."""

import os
from pathlib import Path

from loopx.errors import Refused

MAX_FILES = 10_000


def inside(folder: str) -> str:
    """Refuse a folder setting that points outside the project, since it comes from shared state."""
    if folder.startswith(("/", "~")) or ".." in folder.split("/"):
        raise ValueError("folder: give a path inside the project, relative to its root")
    return folder


def files(folder: str) -> list[Path] | None:
    """The files directly in a folder, less hidden ones and editors' backups. None if it is missing."""
    if not os.path.isdir(folder):
        return None
    paths = [
        path
        for path in Path(folder).iterdir()
        if not path.name.startswith(".") and not path.name.endswith("~")
    ]
    if len(paths) > MAX_FILES:
        raise Refused("too_many_files", f"The folder has over {MAX_FILES:,} files.", "Move old ones away.")
    return sorted(path for path in paths if path.is_file())
