"""Our script in the clone's own hooks folder, calling the hook that was there before."""

import os
import re
from pathlib import Path

from loopx.githooks.install import scripts
from loopx.githooks.install.scripts import BEFORE, owner

# A hook that looks at its own path may act on its name, so it cannot be renamed. Nor can a binary be read.
READS_ITS_OWN_PATH = re.compile(
    rb"\$\{?0|BASH_SOURCE|argv\[0]|process\.argv|__file__|__FILE__|__filename|PROGRAM_NAME|\x00"
)
# Where the pre-commit framework and lefthook move a hook that is in their way.
MOVED_SUFFIXES = (".legacy", ".old")


def script_path(folder: Path, name: str) -> Path:
    """Where our script goes. The pre-commit framework runs NAME.legacy, with all of git's input."""
    if owner(folder / name) == "pre-commit":
        return folder / f"{name}.legacy"
    return folder / name


def is_possible(folder: Path, name: str) -> bool:
    """Whether our script can take its place and leave the user's hook working."""
    path = script_path(folder, name)
    found = owner(path)
    if found in (None, "loopx"):
        return True
    if found == "lefthook":  # it rewrites its folder whenever its config changes
        return False
    if os.path.lexists(folder / (name + BEFORE)) and not _is_from_lfs(path):
        return False
    if any(owner(moved) == "loopx" for moved in folder.glob(f"{name}.*")):
        # The hook may call our script under its new name, and the two would call each other for ever.
        return False
    return not READS_ITS_OWN_PATH.search(scripts.read(path))


def install(folder: Path, name: str) -> bool:
    path = script_path(folder, name)
    if owner(path) not in (None, "loopx"):
        earlier = folder / (name + BEFORE)
        if os.path.lexists(earlier) and scripts.read(earlier) != scripts.read(path):
            scripts.set_aside(earlier)
        path.replace(earlier)
    return scripts.write(path, scripts.render("installed.sh", name))


def _is_from_lfs(path: Path) -> bool:
    """Whether Git LFS wrote this hook. `git lfs update --force` means it to replace the earlier one."""
    text = scripts.read(path)
    return text.endswith(b'\ngit lfs pre-push "$@"\n') and BEFORE.encode() not in text


def uninstall(folder: Path, name: str) -> bool:
    """The earlier hook takes our place, wherever a hook manager has since moved us."""
    place = script_path(folder, name)
    changed = False
    for suffix in ("", *MOVED_SUFFIXES):
        path = folder / (name + suffix)
        if scripts.remove(path) and not changed:
            place = path
            changed = True
    earlier = folder / (name + BEFORE)
    if os.path.lexists(earlier) and not os.path.lexists(place):
        earlier.rename(place)
        changed = True
    return changed
