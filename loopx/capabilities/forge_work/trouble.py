"""Why this clone's passes over the forge fail. Nobody reads a service's log, so it becomes a need."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from loopx import local
from loopx.errors import LoopxError, Refused
from loopx.forge.records import Forbidden, NotFound, Rejected
from loopx.git import Repo, read_text

OUTAGE_SECONDS = 900  # a shorter one is not worth a person's attention


class Trouble(NamedTuple):
    since: float
    message: str
    needs_a_person: bool


def note(repo: Repo, goal_id: str, errors: Sequence[LoopxError], now: datetime) -> None:
    """Record how a pass went. The errors have to be redacted already."""
    path = _path(repo, goal_id)
    if not errors:
        with suppress(FileNotFoundError):
            os.remove(path)
        return
    earlier = load(repo, goal_id) or Trouble(now.timestamp(), "", needs_a_person=False)
    lasting = [error for error in errors if _will_last(error)]
    error = (lasting or errors)[0]
    is_overdue = now.timestamp() - earlier.since >= OUTAGE_SECONDS
    needs_a_person = earlier.needs_a_person or bool(lasting) or is_overdue
    local.write(path, json.dumps([earlier.since, f"{error.message} {error.hint}".strip(), needs_a_person]))


def _will_last(error: LoopxError) -> bool:
    return isinstance(error, Refused | Forbidden | NotFound | Rejected) or error.code == "forge_logged_out"


def _path(repo: Repo, goal_id: str) -> str:
    return local.clone_path(repo, "forge-trouble", goal_id)


def load(repo: Repo, goal_id: str) -> Trouble | None:
    with suppress(ValueError, TypeError):
        return Trouble(*json.loads(read_text(_path(repo, goal_id)) or ""))
    return None
