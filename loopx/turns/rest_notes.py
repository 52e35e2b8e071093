"""Why a run is resting an agent, saved so that other processes can show it."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from loopx import local
from loopx.git import Repo, read_text
from loopx.model import times
from loopx.turns.paths import lane_path


class Rest(NamedTuple):
    reason: str
    since: str
    until: str


def save(repo: Repo, goal_id: str, agents: Iterable[str], reason: str, now: datetime, seconds: float) -> None:
    rest = Rest(reason, times.stamp(now), times.stamp(now + timedelta(seconds=seconds)))
    for agent in agents:
        local.write(lane_path(repo, goal_id, agent, "rest"), json.dumps(rest._asdict()))


def clear(repo: Repo, goal_id: str, agents: Iterable[str]) -> None:
    """A rest ends with the run that began it."""
    for agent in agents:
        with suppress(FileNotFoundError):
            os.remove(lane_path(repo, goal_id, agent, "rest"))


def current(repo: Repo, goal_id: str, agent: str, now: str) -> Rest | None:
    saved = read_text(lane_path(repo, goal_id, agent, "rest"))
    if not saved:
        return None
    rest = Rest(**json.loads(saved))
    if rest.until <= now:
        return None
    return rest
