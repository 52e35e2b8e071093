"""Claude Code's sandbox: whether it can run here, how it is set, and the files that it leaves about."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from glob import escape, glob
from typing import Any

from loopx.turns.hosts.assignment import Assignment, HostChoice
from loopx.turns.hosts.base import query
from loopx.turns.hosts.sandbox import Scratch

# On Linux it guards these paths by mounting over them. Where there is none, it makes an empty file for the
# length of a command.
GUARDED = (
    ".bash_profile",
    ".bashrc",
    ".claude/*",
    ".git/*.lock",
    ".gitconfig",
    ".gitmodules",
    ".idea",
    ".mcp.json",
    ".profile",
    ".ripgreprc",
    ".vscode",
    ".zprofile",
    ".zshrc",
)


def obstacle() -> str | None:
    """Why the sandbox cannot run on this machine, and the cure."""
    if sys.platform != "linux":
        return None
    if not (shutil.which("bwrap") and shutil.which("socat")):
        return "needs bubblewrap and socat: install both, as with `apt install bubblewrap socat`"
    probe = ["bwrap", "--ro-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc", "true"]
    if query(probe, "/").exit_code != 0:
        return "cannot start, since bubblewrap may not create namespaces here: allow it to"
    return None


def settings(scratch: Scratch, choice: HostChoice) -> dict[str, Any]:
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "autoAllowBashIfSandboxed": True,
        "allowUnsandboxedCommands": False,
        "filesystem": {"allowWrite": scratch.folders},
        "network": {"allowLocalBinding": True, "allowedDomains": list(choice.network)},
    }


def permissions(assignment: Assignment, choice: HostChoice) -> dict[str, Any]:
    """The agent may run the validators, as the driver will.

    There is no rule for commands at large: it would also hold for one that other settings take out of the
    sandbox.
    """
    request = assignment.request
    boundary = request["details"].get("boundary", request["turn_envelope"]["boundary"])
    rules = []
    for validator in boundary.get("validators", ()):
        literal = re.sub(r"([\\()])", r"\\\1", validator)
        if "*" not in validator:  # in a rule it would match any text
            rules.append(f"Bash({literal})")
    rules += [f"WebFetch(domain:{domain})" for domain in choice.network]
    return {"allow": rules}


@contextmanager
def placeholders_hidden(assignment: Assignment) -> Iterator[None]:
    """Keep the sandbox's empty files from breaking the agent's `git add -A`, and from landing as work."""
    folder = assignment.folder
    before = _guarded_paths(folder)
    if not assignment.in_place:
        # The clone's .git is written anew for each turn.
        with suppress(OSError):
            os.makedirs(os.path.join(folder, ".git", "info"), exist_ok=True)
            with open(os.path.join(folder, ".git", "info", "exclude"), "a", encoding="utf-8") as file:
                file.writelines(f"\n/{pattern}" for pattern in GUARDED)
    try:
        yield
    finally:
        # Claude removes them itself, unless it is killed. It makes them read-only.
        for path in _guarded_paths(folder) - before:
            with suppress(OSError):
                found = os.lstat(path)
                if found.st_size == 0 and not found.st_mode & 0o222:
                    os.unlink(path)


def _guarded_paths(folder: str) -> set[str]:
    paths = set()
    for pattern in GUARDED:
        paths.update(glob(os.path.join(escape(folder), pattern), include_hidden=True))
    return paths
