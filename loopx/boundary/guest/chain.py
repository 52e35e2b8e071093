"""Our script in the clone's own hooks folder, calling the hook that was there before."""

from __future__ import annotations

import os
import re
from pathlib import Path

from loopx.boundary.guest.scripts import BEFORE, content, owner, put, script

# A hook that looks at its own path may act on its name, so it cannot be renamed. Nor can a binary be read.
KNOWS_ITS_NAME = re.compile(
    rb"\$\{?0|BASH_SOURCE|argv\[0]|process\.argv|__file__|__FILE__|__filename|PROGRAM_NAME|\x00"
)


def slot(folder: Path, name: str) -> Path:
    """Where our script goes. The pre-commit framework runs NAME.legacy, with all of git's input."""
    return folder / (f"{name}.legacy" if owner(folder / name) == "pre-commit" else name)


def possible(folder: Path, name: str) -> bool:
    path = slot(folder, name)
    if owner(path) in (None, "loopx", "lefthook"):
        return True
    return not (KNOWS_ITS_NAME.search(content(path)) or os.path.lexists(folder / (name + BEFORE)))


def install(folder: Path, name: str) -> bool:
    path = slot(folder, name)
    if owner(path) == "other":
        path.rename(folder / (name + BEFORE))
    return put(path, script("installed.sh", name))


def uninstall(folder: Path, name: str) -> bool:
    """The earlier hook takes our place, wherever a hook manager has since moved us."""
    places = [folder / (name + suffix) for suffix in ("", ".legacy", ".old")]
    ours = [path for path in places if owner(path) == "loopx"]
    for path in ours:
        path.unlink()
    before, place = folder / (name + BEFORE), ours[0] if ours else slot(folder, name)
    restore = os.path.lexists(before) and not os.path.lexists(place)
    if restore:
        before.rename(place)
    return restore or bool(ours)
