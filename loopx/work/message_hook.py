"""Running the user's commit-msg hooks on a message, away from their checkout.

The pre-commit framework stashes unstaged changes even for this hook, so it cannot be run in the checkout.
"""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from loopx import local, shell
from loopx.git import Repo
from loopx.git.stand_in import configured_hooks, stand_in
from loopx.githooks.install import forward, scripts

HOOK = "commit-msg"
HOOK_SECONDS = 300
WAIT_SECONDS = 3600


class Checked(NamedTuple):
    message: str | None  # with the hooks' edits, or None if one refused it
    output: str = ""
    timed_out: bool = False


def user_hooks(repo: Repo) -> list[str]:
    """The shell commands that git would run on a message, in order, without LoopX's own."""
    commands = configured_hooks(repo, HOOK, skip=f"loopx-{HOOK}")
    theirs = forward.their_folder(repo) / HOOK
    paths = [forward.our_folder(repo) / (HOOK + scripts.BEFORE), theirs]
    if scripts.owner(theirs) == "loopx":
        paths.append(theirs.with_name(HOOK + scripts.BEFORE))
    for path in paths:
        # Husky has a stub in `.husky/_` for every hook, whether the project uses that hook or not.
        is_idle_stub = (path.parent / "husky.sh").exists() and not (path.parent.parent / HOOK).exists()
        if os.access(path, os.X_OK) and scripts.owner(path) != "loopx" and not is_idle_stub:
            commands.append(shlex.quote(str(path)))
    return commands


@contextmanager
def hook_folder(repo: Repo) -> Iterator[Repo]:
    """The place to run hooks in, for one caller at a time."""
    folder = local.clone_path(repo, "message-hook")
    with local.Lock(f"{folder}.lock", WAIT_SECONDS):
        yield stand_in(repo, folder)


def check(place: Repo, hooks: Sequence[str], message: str) -> Checked:
    file = Path(place.git_dir, "COMMIT_EDITMSG")
    file.write_bytes(message.encode(errors="replace"))
    for hook in hooks:
        # Git tells a hook in this way that no editor was opened.
        ran = shell.run(f"{hook} .git/COMMIT_EDITMSG", place.root, HOOK_SECONDS, {"GIT_EDITOR": ":"})
        if ran.exit_code is None:
            return Checked(None, f"{ran.output}\nIt did not finish in {HOOK_SECONDS} s.".strip(), True)
        if ran.exit_code:
            return Checked(None, ran.output)
    return Checked(file.read_bytes().decode(errors="replace"))
