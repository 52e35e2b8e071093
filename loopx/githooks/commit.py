"""The checks before a commit. They only read: nothing is stashed and no file is touched."""

from __future__ import annotations

import os

from loopx.boundary import sources
from loopx.boundary.scan import MESSAGE, Scan
from loopx.errors import UsageError
from loopx.githooks import state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopx.boundary.objects import Objects
    from loopx.boundary.scan import Finding
    from loopx.git import Repo

SCISSORS = " ------------------------ >8 ------------------------\n"


def pre_commit(objects: Objects, _: list[str]) -> list[Finding]:
    """Scan what is staged, and check the records of a commit made by hand on the state branch."""
    staged = sources.staged(objects)
    scan = Scan(objects, allowed_in_state=lambda: state.allowed(objects))
    scan.changes([staged])
    if not scan.findings:
        if state.checked_out(objects):
            state.validate(objects, staged, staged=True)
        state.mention_gates(objects)
    return scan.findings


def files(objects: Objects, paths: list[str]) -> list[Finding]:
    """Scan the files that the pre-commit framework names: the staged ones, or all under `--all-files`."""
    staged = sources.staged(objects)
    named = set(paths)
    staged.changes = [change for change in staged.changes if change.deleted or change.path in named]
    scan = Scan(objects)
    scan.changes([staged])
    scan.paths(sorted(named - {change.path for change in staged.changes}), follow=False)
    return scan.findings


def commit_msg(objects: Objects, args: list[str]) -> list[Finding]:
    """Scan the commit message."""
    if len(args) != 1:
        raise UsageError("usage", "commit-msg takes one argument.", "Pass it the message file that git gave.")
    with open(args[0], "rb") as file:
        text = os.fsdecode(file.read())
    scan = Scan(objects, allowed_in_state=lambda: state.allowed(objects))
    # Cleaning the message takes git processes, so it waits until there is something to find.
    if scan.scanner.scan(os.fsencode(text)):
        scan.text(MESSAGE, _as_committed(objects.repo, text), staged=True)
    return scan.findings


def _as_committed(repo: Repo, text: str) -> str:
    """The message as git will store it. Git drops comments and the diff only if an editor was used."""
    from loopx.git import config

    cleanup = config.get(repo, "commit.cleanup") or "default"
    # Git sets GIT_EDITOR to `:` for a hook when it opens no editor.
    edited = os.environ.get("GIT_EDITOR") != ":"
    if edited and SCISSORS in text:
        text = text.partition(SCISSORS)[0].rpartition("\n")[0]
    if cleanup == "strip" or (edited and cleanup == "default"):
        return config.strip_comments(repo, text)
    return text
