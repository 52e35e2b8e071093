"""The user's list of projects: one local file, with a line for each clone."""

import json
import os
import re
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from loopx import local
from loopx.errors import Refused
from loopx.git import Repo, read_text

FILE = "projects.jsonl"


class Entry(NamedTuple):
    """Clones of one project have the same name."""

    name: str
    project_id: str
    folder: str

    def is_called(self, word: str) -> bool:
        return word.removeprefix("@") in (self.name, self.project_id)

    def find(self) -> Repo | None:
        """A folder that lost its .git may lie inside another repository, which is not this project."""
        repo = Repo.find(self.folder) if os.path.isdir(self.folder) else None
        return repo if repo and repo.root == os.path.realpath(self.folder) else None


def projects() -> dict[str, list[Entry]]:
    """Each project's clones, by its name."""
    found: dict[str, list[Entry]] = {}
    for entry in _parse(read_text(local.user_path(FILE)) or ""):
        found.setdefault(entry.name, []).append(entry)
    return found


def _parse(text: str) -> list[Entry]:
    found = []
    for number, line in enumerate(text.removeprefix("\ufeff").split("\n"), 1):
        try:
            if line.strip():
                values = json.loads(line)
                found.append(Entry(*("" + values[field] for field in Entry._fields)))
        except (ValueError, TypeError, KeyError):
            raise Refused(
                "registry_unreadable",
                f"Line {number} of the project list, {FILE}, is not JSON with a name, project_id and folder.",
                "Fix or delete that line. The file is in LOOPX_HOME, which is ~/.config/loopx unless set.",
            ) from None
    return found


def _update(change: Callable[[list[Entry]], list[Entry]]) -> tuple[list[Entry], list[Entry]]:
    """The list before and after. Writers take turns, and a reader sees one whole version."""
    before: list[Entry] = []

    def rewrite(text: str) -> str:
        before.extend(_parse(text))
        after = change(before)
        return text if after == before else "".join(json.dumps(each._asdict()) + "\n" for each in after)

    return before, _parse(local.update(local.user_path(FILE), rewrite))


def home(repo: Repo) -> str:
    """The folder that stands for a clone: not a linked worktree, which comes and goes."""
    if repo.git_dir == repo.common_dir:
        return repo.root
    return repo.common_dir.removesuffix("/.git")


def add(repo: Repo, project_id: str, name: str | None = None) -> tuple[str, bool]:
    """List a clone, in place of the project's vanished ones. Returns its name, and whether that is news."""
    folder = home(repo)

    def change(listed: list[Entry]) -> list[Entry]:
        clones = [each for each in listed if each.project_id == project_id]
        others = [each for each in listed if each not in clones and each.folder != folder]
        taken = {each.name for each in others}
        if name in taken:
            raise Refused("name_taken", f"Another project is listed as {name}.", "Choose another --name.")
        chosen = name or (clones[0].name if clones else _free_name(folder, taken))
        folders = dict.fromkeys([*(each.folder for each in clones if each.find()), folder])
        added = [Entry(chosen, project_id, each) for each in folders]
        return sorted([*others, *added], key=lambda each: each.name)

    before, after = _update(change)
    return next(each.name for each in after if each.folder == folder), before != after


def follow(repo: Repo, project_id: str) -> None:
    """A listed clone takes another id when its history joins one that was started elsewhere."""
    listed = (each for clones in projects().values() for each in clones)
    if any(each.folder == home(repo) and each.project_id != project_id for each in listed):
        add(repo, project_id)


def label(entry: Entry, clones: list[Entry]) -> str | None:
    """The shortest end of a clone's path that tells it from the others. None for an only clone."""
    others, parts = [each.folder for each in clones if each != entry], entry.folder.split("/")
    ends = ("/".join(parts[-n:]) for n in range(1, len(parts) + 1) if others)
    return next((end for end in ends if not any(each.endswith(f"/{end}") for each in others)), None)


def _free_name(folder: str, taken: set[str]) -> str:
    """The folder's name, in characters that need no quoting in a shell."""
    base = re.sub(r"[^\w.]+", "-", os.path.basename(folder).removesuffix(".git")).strip("-.") or "project"
    return next(name for n in count(1) if (name := base if n == 1 else f"{base}-{n}") not in taken)


def remove(which: str) -> list[Entry]:
    """Drop a project by name, or one clone by folder. Returns what was dropped."""

    def change(listed: list[Entry]) -> list[Entry]:
        if named := [each for each in listed if each.is_called(which)]:
            return [each for each in listed if each not in named]
        folder = os.path.realpath(which)
        if os.path.isdir(folder) and all(each.folder != folder for each in listed):
            folder = home(repo) if (repo := Repo.find(folder)) else folder
        return [each for each in listed if each.folder != folder]

    before, after = _update(change)
    return [each for each in before if each not in after]
