"""What an agent gets beside its folder when it works in a host's sandbox, and how it is told so."""

import os
import re
from contextlib import suppress

from loopx import local
from loopx.model.record import digest
from loopx.turns.hosts.assignment import Assignment
from loopx.turns.hosts.temporary import TemporaryFolder

# Tools that do not look at XDG_CACHE_HOME on every system.
CACHE_VARIABLES = ("npm_config_cache", "PIP_CACHE_DIR", "UV_CACHE_DIR", "GOCACHE", "CCACHE_DIR")
# These are in the user's cache folder, but are installations: the agent must still find them.
INSTALLED_IN_CACHE = ("Cypress", "deno", "huggingface", "ms-playwright", "node", "puppeteer", "pypoetry")
# A sandbox leaves no other sign of a refusal than the failed command's output. It is only ever reported.
REFUSAL = re.compile(
    r"Read-only file system|Operation not permitted|Network is unreachable|Network access to \S+ was blocked"
    r"|blocked[- ]by[- ](network )?allowlist|CONNECT tunnel failed, response 403|<sandbox_violations>",
    re.I,
)


class Scratch:
    """A temporary folder for one turn, and a cache folder that the agent keeps from turn to turn."""

    def __init__(self, assignment: Assignment) -> None:
        self.cache = os.path.realpath(local.user_path("caches", digest(assignment.folder)))
        os.makedirs(self.cache, mode=0o700, exist_ok=True)
        users_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        for name in INSTALLED_IN_CACHE:
            if os.path.isdir(os.path.join(users_cache, name)):
                with suppress(FileExistsError):
                    os.symlink(os.path.join(users_cache, name), os.path.join(self.cache, name))
        # It is not beside the cache, since the path of a socket in it must be short.
        self._folder = TemporaryFolder()
        self.temporary = self._folder.path

    @property
    def folders(self) -> list[str]:
        return [self.temporary, self.cache]

    def variables(self) -> dict[str, str]:
        variables = {"TMPDIR": self.temporary, "XDG_CACHE_HOME": self.cache}
        for name in CACHE_VARIABLES:
            variables[name] = os.path.join(self.cache, name.lower())
        return variables

    def remove_temporary(self) -> None:
        self._folder.remove()


def describe(network: tuple[str, ...], loopback: bool) -> str:
    """The sandbox, for the prompt."""
    sentences = [
        "Your commands run in a sandbox. Run the project's tests and tools freely.",
        "You can write in the working folder, in $TMPDIR and in $XDG_CACHE_HOME, and nowhere else.",
    ]
    if loopback:
        sentences.append("A command can use loopback to reach a server that the same command started.")
    else:
        sentences.append("Loopback is closed, so leave tests that need it to the validators.")
    if "*" in network:
        sentences.append("The internet is open to you.")
    elif network:
        sentences.append(f"Of the internet you can reach only: {', '.join(network)}.")
    else:
        sentences.append("There is no other network.")
    sentences.append("Do not try to leave the sandbox; if it stops you, say so in your result.")
    return " ".join(sentences)
