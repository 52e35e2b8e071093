"""Which stored commands may run in this clone: those an operator typed or accepted here."""

from collections.abc import Iterable

from loopx import local
from loopx.errors import Refused
from loopx.git import Repo, read_text
from loopx.model.record import digest
from loopx.model.values import clip


def _path(repo: Repo) -> str:
    return local.clone_path(repo, "trusted")


def untrusted(repo: Repo, commands: Iterable[str]) -> list[str]:
    """The commands that have not been accepted, in order and without repeats."""
    accepted = set((read_text(_path(repo)) or "").split())
    return [command for command in dict.fromkeys(commands) if digest(command, size=64) not in accepted]


def accept(repo: Repo, commands: Iterable[str]) -> None:
    """Let these commands run in this clone from now on."""
    digests = {digest(command, size=64) for command in untrusted(repo, commands)}
    if digests:
        local.update(_path(repo), lambda text: "\n".join(sorted({*text.split(), *digests})))


def require(repo: Repo, commands: Iterable[str]) -> None:
    """Raise unless every command has been accepted."""
    unknown = untrusted(repo, commands)
    if unknown:
        raise Refused(
            "untrusted_command",
            f"This stored command has not been accepted in this clone: {clip(unknown[0])}",
            "An operator can review it with `loopx trust`, and accept it with `loopx trust --yes`.",
        )


def no_command_in_a_plan(command: str) -> Refused:
    """The error for a confined door. Approving a plan trusts its commands, so such a door may add none."""
    message = f"No command can be added to a plan through this door: {clip(command)}"
    return Refused("confined", message, "Add it with `loopx plan edit` in a terminal.")
