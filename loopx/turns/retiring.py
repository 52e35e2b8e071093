"""`run --stop`: a mark in this clone that asks a run, or some of its agents, to take no further turn."""

import os
from collections.abc import Sequence

from loopx import local
from loopx.errors import Unavailable
from loopx.git import Repo, read_text
from loopx.model.goal import Goal
from loopx.turns import journal

WHOLE_RUN = ""


def ask_to_stop(repo: Repo, goal: Goal, agents: Sequence[str] = ()) -> list[str]:
    """Ask these agents, or else the goal's whole runs, to end. Returns those of them that are in a run."""
    for who in agents or [WHOLE_RUN]:
        local.write(journal.lane_path(repo, goal.goal_id, who, "stop"), os.urandom(8).hex())
    running = []
    for agent in agents or goal.agents:
        try:
            with local.Lock(journal.lane_path(repo, goal.goal_id, agent, "run"), 0):
                pass
        except Unavailable:
            running.append(agent)
    return running


class StopRequests:
    """The requests made since a run began. Earlier ones were meant for an earlier run."""

    def __init__(self, repo: Repo, goal_id: str, agents: Sequence[str]) -> None:
        self._paths = {who: journal.lane_path(repo, goal_id, who, "stop") for who in (WHOLE_RUN, *agents)}
        self._marks = {who: read_text(path) for who, path in self._paths.items()}

    def asked(self, who: str = WHOLE_RUN) -> bool:
        return read_text(self._paths[who]) != self._marks[who]
