"""Telling which of a host's files git ignores, since neither the validators nor the work branch get them."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

from loopx.boundary.report import printable
from loopx.git.checkouts import Checkout, is_within
from loopx.model.values import clip, listing
from loopx.work.setup import is_package_folder

MOST_EXAMINED = 2_000
# Nobody expects these to land, so naming them would bury the files that matter.
TOOL_OUTPUT = re.compile(
    r"\..*|_?build|dist|target|out|bin|obj|vendor|deps|coverage|htmlcov|.*\.(o|a|so|class|py[co]|log|tsbuildinfo)"
)


def written_files(files: Checkout, spared: Collection[str], since: float) -> list[str]:
    """The ignored files that were written since a time, apart from `spared` paths and tools' output."""
    entries = files.paths("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
    spared_paths = set(spared)
    written = set()
    for entry in entries:
        for path in islice(_files_in(files.folder, entry.rstrip("/"), spared_paths), MOST_EXAMINED):
            with suppress(OSError):
                if os.lstat(os.path.join(files.folder, path)).st_mtime >= since:
                    written.add(path)
    return sorted(written)


def _files_in(folder: str, path: str, spared: set[str]) -> Iterator[str]:
    full = os.path.join(folder, path)
    if is_within(path, spared) or TOOL_OUTPUT.fullmatch(os.path.basename(path)) or is_package_folder(full):
        return
    if os.path.islink(full) or not os.path.isdir(full):
        yield path
        return
    with suppress(OSError):
        for name in os.listdir(full):
            yield from _files_in(folder, f"{path}/{name}", spared)


def describe(paths: list[str]) -> str:
    return f"Git ignores {clip(listing([printable(path) for path in paths]))}, so that does not land."
