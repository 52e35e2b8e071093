"""The difference between two commits, as a patch for people to read."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from loopx.git.repo import Repo


class ChangedFile(NamedTuple):
    path: str
    added: int | None  # lines; None for a binary file
    removed: int | None


def between(repo: Repo, revisions: Sequence[str], paths: Sequence[str]) -> tuple[list[ChangedFile], str]:
    """The files and the patch between two commits, or between one and its first parent.

    With `paths`, only those files and folders are compared.
    """
    if len(revisions) == 1:
        revisions = [f"{revisions[0]}^", revisions[0]]
    options = ("-r", "-z", "--find-renames", "--numstat", "--patch")
    literal = [f":(literal){path}" for path in paths]
    output = repo.run("diff-tree", *options, *revisions, "--", *literal).stdout
    statistics, _, patch = output.partition(b"\0\0")
    fields = iter(os.fsdecode(statistics).split("\0"))
    files = []
    for field in filter(None, fields):
        added, removed, path = field.split("\t", 2)
        if not path:  # a rename, whose old and new paths follow
            next(fields)
            path = next(fields)
        if added == "-":
            files.append(ChangedFile(path, None, None))
        else:
            files.append(ChangedFile(path, int(added), int(removed)))
    return files, patch.decode(errors="replace")
