"""The user's list of projects: one local file, with a line for each clone."""

import json
import os
import re
from collections.abc import Callable
from typing import NamedTuple

from loopx import local
from loopx.errors import Refused
from loopx.git import Repo, read_text

FILE = "projects.jsonl"


class Entry(NamedTuple):
    """One listed clone. All the clones of a project have the same name."""

    name: str
    project_id: str
    folder: str

    def is_called(self, word: str) -> bool:
        return word.removeprefix("@") in (self.name, self.project_id)

    def find(self) -> Repo | None:
        """Return the clone's repository, or None if it has moved or is gone."""
        if not os.path.isdir(self.folder):
            return None
        repo = Repo.find(self.folder)
        # A folder that lost its .git may lie inside another repository, which is not this project.
        if repo and repo.root == os.path.realpath(self.folder):
            return repo
        return None


def projects() -> dict[str, list[Entry]]:
    """Return each project's clones, by the project's name."""
    by_name: dict[str, list[Entry]] = {}
    for entry in _parse(read_text(local.user_path(FILE)) or ""):
        by_name.setdefault(entry.name, []).append(entry)
    return by_name


def _parse(text: str) -> list[Entry]:
    entries = []
    for number, line in enumerate(text.removeprefix("\ufeff").split("\n"), 1):
        try:
            if line.strip():
                values = json.loads(line)
                # Adding to "" raises TypeError for a value that is not text.
                entries.append(Entry(*("" + values[field] for field in Entry._fields)))
        except (ValueError, TypeError, KeyError):
            raise Refused(
                "registry_unreadable",
                f"Line {number} of the project list, {FILE}, is not JSON with a name, project_id and folder.",
                "Fix or delete that line. The file is in LOOPX_HOME, which is ~/.config/loopx unless set.",
            ) from None
    return entries


def _update(change: Callable[[list[Entry]], list[Entry]]) -> tuple[list[Entry], list[Entry]]:
    """Change the list under its lock, and return it as it was before and after."""
    before: list[Entry] = []

    def rewrite(text: str) -> str:
        before.extend(_parse(text))
        after = change(before)
        if after == before:
            return text
        return "".join(json.dumps(entry._asdict()) + "\n" for entry in after)

    return before, _parse(local.update(local.user_path(FILE), rewrite))


def add(repo: Repo, project_id: str, name: str | None = None) -> tuple[str, bool]:
    """List a clone, and drop those that are gone. Return its name, and whether the list changed."""
    folder = repo.main_checkout

    def change(listed: list[Entry]) -> list[Entry]:
        clones = [entry for entry in listed if entry.project_id == project_id]
        others = [entry for entry in listed if entry not in clones and entry.folder != folder]
        taken = {entry.name for entry in others}
        if name in taken:
            raise Refused("name_taken", f"Another project is listed as {name}.", "Choose another --name.")
        if name:
            chosen = name
        elif clones:
            chosen = clones[0].name
        else:
            chosen = _free_name(folder, taken)
        folders = dict.fromkeys([*(entry.folder for entry in clones if entry.find()), folder])
        added = [Entry(chosen, project_id, path) for path in folders]
        return sorted([*others, *added], key=lambda entry: entry.name)

    before, after = _update(change)
    return next(entry.name for entry in after if entry.folder == folder), before != after


def follow(repo: Repo, project_id: str) -> None:
    """Record a listed clone's new id, which it gets when its history joins one started elsewhere."""
    listed = (entry for clones in projects().values() for entry in clones)
    if any(entry.folder == repo.main_checkout and entry.project_id != project_id for entry in listed):
        add(repo, project_id)


def label(entry: Entry, clones: list[Entry]) -> str | None:
    """The shortest end of a clone's path that tells it from the others. None for an only clone."""
    others = [clone.folder for clone in clones if clone != entry]
    if not others:
        return None
    parts = entry.folder.split("/")
    for length in range(1, len(parts) + 1):
        end = "/".join(parts[-length:])
        if not any(folder.endswith(f"/{end}") for folder in others):
            return end
    return None


def _free_name(folder: str, taken: set[str]) -> str:
    """The folder's name, in characters that need no quoting in a shell."""
    base = re.sub(r"[^\w.]+", "-", os.path.basename(folder).removesuffix(".git")).strip("-.") or "project"
    name = base
    number = 1
    while name in taken:
        number += 1
        name = f"{base}-{number}"
    return name


def remove(which: str) -> list[Entry]:
    """Drop a project by name, or one clone by folder. Returns what was dropped."""

    def change(listed: list[Entry]) -> list[Entry]:
        named = [entry for entry in listed if entry.is_called(which)]
        if named:
            return [entry for entry in listed if entry not in named]
        folder = os.path.realpath(which)
        if os.path.isdir(folder) and all(entry.folder != folder for entry in listed):
            repo = Repo.find(folder)
            if repo:
                folder = repo.main_checkout
        return [entry for entry in listed if entry.folder != folder]

    before, after = _update(change)
    return [entry for entry in before if entry not in after]
