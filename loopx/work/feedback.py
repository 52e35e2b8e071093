"""Raw output for a todo's next turn, such as a failing validator's. It stays on this machine."""

import json
from typing import TYPE_CHECKING

from loopx import local
from loopx.git import Repo, read_text
from loopx.model.values import clip, listing
from loopx.work.failures import Failure

if TYPE_CHECKING:
    from loopx.work.setup import SetupError


def path(repo: Repo, turn_id: str) -> str:
    return local.clone_path(repo, "turns", f"{turn_id}.detail")


def save(repo: Repo, turn_id: str, text: str | None) -> None:
    if text:
        local.write(path(repo, turn_id), text)


def load(repo: Repo, turn_id: str) -> str | None:
    return read_text(path(repo, turn_id)) or _from_journal(repo, turn_id)


def _from_journal(repo: Repo, turn_id: str) -> str | None:
    """Releases of state format 1 kept the text only in the turn's journal."""
    try:
        saved = json.loads(read_text(local.clone_path(repo, "turns", f"{turn_id}.json")) or "{}")
    except ValueError:
        return None
    detail: str | None = saved.get("detail")
    return detail


def describe(failure: Failure) -> str:
    """A failure in a sentence or two, short enough for the state."""
    sentence = f"The validator `{clip(failure.command)}` {_how_it_ended(failure.exit_code)}."
    if failure.tests:
        sentence += f" Failing: {clip(listing(failure.tests), 400)}."
    return sentence


def describe_setup(error: "SetupError") -> str:
    return f"The set-up command `{clip(error.command)}` {_how_it_ended(error.status)}."


def _how_it_ended(exit_code: int | None) -> str:
    if exit_code is None:
        return "ran out of time"
    return f"exited {exit_code}"
