"""Deleting the clones of a goal that is put away. They are rebuilt if it is resumed."""

import os
from contextlib import suppress

from loopx import local
from loopx.errors import Unavailable
from loopx.git import Repo
from loopx.turns import journal
from loopx.work import queue_status
from loopx.work.clone import Clone, clones_folder


def remove_clones(repo: Repo, goal_id: str) -> None:
    """Remove those that nothing uses. An unfinished turn keeps its clone, which may hold its only files."""
    folder = clones_folder(repo, goal_id)
    if not os.path.isdir(folder):
        return
    with queue_status.serving(repo, goal_id) as is_idle:
        if not is_idle:
            return
        for name in os.listdir(folder):
            if name.startswith("."):
                continue
            turn_lock = local.Lock(journal.lane_path(repo, goal_id, name, "lock"), patience=0)
            with suppress(Unavailable), turn_lock:
                if not journal.pending(repo, goal_id, name):
                    Clone(repo, goal_id, name, setup=None).remove()
