"""The files of a worktree that no commit holds.

Validators may rely on those that a fresh checkout would get again: what set-up or a validator made, and
what tools install or build. Any other is a stray, and is out of their sight.
"""

import filecmp
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress

from loopx import local
from loopx.git import read_text

# Never an agent's work, even if the project does not ignore it.
INSTALLED = re.compile(r"node_modules|\.?venv|site-packages|[._].*cache_*|.*\.(egg|dist)-info")
INSTALLED_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", ".git")
# No agent's work either, where the project ignores it. A compiler's record of what it has built is left out:
# with its output hidden and that in sight, the validator's build would skip the work.
BUILT = re.compile(
    rf"{INSTALLED.pattern}|\.(?!tsbuildinfo).*|caches?|vendor|deps|Pods|bower_components|_?build|dist|target"
    r"|cmake-build-.*|out|bin|obj|coverage|htmlcov|.*\.(o|a|so|dylib|class|jar|wasm|py[co]|log|lock)"
)


def walk(folder: str, entries: Iterable[str], whole: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    """Each path under git's `entries` as a `file` or `folder`, or as `whole` if it is not looked into."""
    within = "\0"
    for entry in sorted(entries):
        if entry.startswith(within):  # git may list a folder, and then what is in it
            continue
        path = entry.rstrip("/")
        full, within = os.path.join(folder, path), f"{path}/"
        marked = (os.path.exists(os.path.join(full, mark)) for mark in INSTALLED_MARKS)
        if whole.fullmatch(os.path.basename(path)) or os.path.islink(full):
            yield path, "whole"
        elif os.path.isfile(full):
            yield path, "file"
        elif not os.access(full, os.R_OK | os.X_OK) or not os.path.isdir(full) or any(marked):
            yield path, "whole"
        else:
            yield path, "folder"
            yield from walk(folder, [f"{path}/{name}" for name in os.listdir(full)], whole)


def patterns(paths: Iterable[str]) -> str:
    """An ignore file for exactly these."""
    return "".join("/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path) + "\n" for path in paths)


class Extras:
    """What is known of one worktree's, kept beside it so that moving a file there is a rename."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.home = os.path.join(os.path.dirname(folder), ".extras", os.path.basename(folder))
        self.originals, self.aside = (os.path.join(self.home, name) for name in ("set-up", "aside"))

    def remember_set_up(self, untracked: Iterable[str]) -> list[str]:
        """Copy what it made, to tell an agent's edits by and to undo them. Returns what git is to ignore."""
        shutil.rmtree(self.originals, ignore_errors=True)
        made = dict(walk(self.folder, untracked, INSTALLED))
        for path, kind in made.items():
            _copy(self.folder, self.originals, path, kind)
        return [path for path, kind in made.items() if kind != "folder"]

    def altered(self) -> dict[str, str]:
        """What set-up made, and is no longer as it left it."""

        def same(path: str, kind: str) -> bool:
            here = os.path.join(self.folder, path)
            if kind != "file":
                return os.path.lexists(here)
            return os.path.isfile(here) and filecmp.cmp(here, os.path.join(self.originals, path))

        filecmp.clear_cache()
        return {path: kind for path, kind in _contents(self.originals) if not same(path, kind)}

    def restore(self, altered: dict[str, str]) -> None:
        for path, kind in altered.items():
            with suppress(FileExistsError, NotADirectoryError):  # the commit has a file in its way
                _copy(self.originals, self.folder, path, kind)

    @property
    def accepted(self) -> set[str]:
        """The ignored files that set-up or a validator made."""
        return set(json.loads(read_text(os.path.join(self.home, "accepted")) or "[]"))

    def accept(self, ignored: Iterable[str]) -> None:
        if (paths := set(ignored)) != self.accepted:
            local.write(os.path.join(self.home, "accepted"), json.dumps([*paths]))

    def strays(self, ignored: Iterable[str]) -> list[str]:
        """Those that a host may have written by hand: no program, and not beside a tool's output."""
        accepted = self.accepted
        outputs = {os.path.dirname(path) for path in accepted} - {""}
        others = (path for path in ignored if path not in accepted and os.path.dirname(path) not in outputs)
        return sorted(path for path in others if not _is_program(os.path.join(self.folder, path)))

    def hide(self, strays: Iterable[str]) -> None:
        for path in strays:
            _move(self.folder, self.aside, path)

    def bring_back(self) -> None:
        """One that a validator made again is the validator's."""
        for path, kind in _contents(self.aside):
            if kind == "file" and not os.path.lexists(os.path.join(self.folder, path)):
                with suppress(FileExistsError, NotADirectoryError):
                    _move(self.aside, self.folder, path)
        shutil.rmtree(self.aside, ignore_errors=True)


def _is_program(path: str) -> bool:
    if not os.access(path, os.R_OK | os.X_OK):
        return False
    with open(path, "rb") as file:
        return b"\0" in file.read(8000)  # as git tells binary from text


def _contents(folder: str) -> list[tuple[str, str]]:
    return [
        (os.path.relpath(os.path.join(parent, name), folder), kind)
        for parent, folders, files in os.walk(folder)
        for kind, names in (("folder", folders), ("file", files))
        for name in names
    ]


def _copy(source: str, target: str, path: str, kind: str) -> None:
    to = os.path.join(target, path)
    os.makedirs(to if kind == "folder" else os.path.dirname(to), exist_ok=True)
    if kind == "file" and not os.path.isdir(to):
        with suppress(FileNotFoundError):
            os.remove(to)  # it may be a link by now, or read-only
        shutil.copy2(os.path.join(source, path), to)


def _move(source: str, target: str, path: str) -> None:
    os.makedirs(os.path.dirname(to := os.path.join(target, path)), exist_ok=True)
    os.replace(os.path.join(source, path), to)
