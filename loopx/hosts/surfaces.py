"""The supported hosts, which options call surfaces, and how they differ."""

import os
from typing import Annotated, Literal, NamedTuple

from loopx.model.values import Form, line

SCRATCH = ".loopx"  # in the work tree, which a sandbox lets an agent write; git ignores it
ADD_MCP = "Add it with `pipx inject loopx-git 'mcp>=2.4,<3'`, or with pip in the environment that has loopx."
HOST_HELP = "The host; found from the environment unless given."


class Host(NamedTuple):
    title: str
    prefix: str  # what the user types before a command's name
    marker: str  # a variable that its shell has
    hooked: bool  # the loop is a Stop hook, and `marker` holds the session's id
    next_step: str  # after installing


HOSTS = {
    "pi": Host(
        "Pi",
        "/",
        "PI_CODING_AGENT",
        False,
        "Start `pi --approve` at the project's root, and type /loopx GOAL.",
    ),
    "opencode": Host("OpenCode", "/", "OPENCODE", False, "Start `opencode`, and type /goal GOAL."),
    "claude": Host(
        "Claude Code",
        "/",
        "CLAUDE_CODE_SESSION_ID",
        True,
        "Start `claude` at the project's root, approve the loopx MCP server, and type /loopx GOAL.",
    ),
    "codex": Host(
        "Codex",
        "$",
        "CODEX_THREAD_ID",
        True,
        "Start `codex`, trust the project, accept the hooks in /hooks, and type $loopx GOAL.",
    ),
}
# The commands that every host gets besides /loopx, with what each shows.
REPORTS = {
    "loopx-global-summary [RANGE]": "what moved in all your projects",
    "loopx-global-gates": "what waits on you",
    "loopx-global-todos": "what can run",
    "loopx-global-risks [RANGE]": "what is at risk",
    "loopx-pr-review [OWNER/REPO]": "walk the pull requests",
    "loop-goal-summary [GOAL]": "one goal in depth",
}
GENERIC = "generic"
ALIASES = {"claude-code": "claude", "codex-cli": "codex", "generic-cli": GENERIC}


def _canonical_name(value: object) -> str:
    name = line(value).lower().replace("_", "-").replace(" ", "-")
    return ALIASES.get(name, name)


Installable = Annotated[Literal["pi", "opencode", "claude", "codex"], Form(_canonical_name)]
Surface = Annotated[Literal["pi", "opencode", "claude", "codex", "generic"], Form(_canonical_name)]


def detect(named: str | None) -> str:
    """The host that was named, or else the only one whose shell this is."""
    if named:
        return named
    running = [name for name, host in HOSTS.items() if os.environ.get(host.marker)]
    if len(running) == 1:
        return running[0]
    return GENERIC


def prefix(surface: str) -> str:
    """What the user types before a command's name in this host."""
    if surface in HOSTS:
        return HOSTS[surface].prefix
    return "/"


def scratch(root: str) -> str:
    """Make the scratch folder, which ignores itself."""
    folder = os.path.join(root, SCRATCH)
    os.makedirs(folder, exist_ok=True)
    ignore = os.path.join(folder, ".gitignore")
    if not os.path.lexists(ignore):
        with open(ignore, "w") as file:
            file.write("*\n")
    return folder
