"""Which process serves a goal's landing queue, and what it is validating. This stays out of the state."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from loopx import local
from loopx.errors import Unavailable
from loopx.git import Repo, read_text


@contextmanager
def serving(repo: Repo, goal_id: str, patience: float = 0.0) -> Iterator[bool]:
    """Take the right to serve the queue. Yields False if another process has it."""
    with ExitStack() as held:
        taken = False
        with suppress(Unavailable):
            held.enter_context(local.Lock(_path(repo, goal_id, "lock"), patience))
            taken = True
        yield taken


def show(repo: Repo, goal_id: str, todo_ids: list[str]) -> None:
    local.write(_path(repo, goal_id, "json"), json.dumps(todo_ids))


def validating(repo: Repo, goal_id: str) -> list[str]:
    """The todos whose work is being validated at this moment."""
    todo_ids: list[str] = json.loads(read_text(_path(repo, goal_id, "json")) or "[]")
    if todo_ids and is_served(repo, goal_id):
        return todo_ids
    return []


def is_served(repo: Repo, goal_id: str) -> bool:
    """Whether some process serves the queue at this moment."""
    with suppress(OSError), serving(repo, goal_id) as nobody_serves:  # .git may be read-only
        return not nobody_serves
    return True


def _path(repo: Repo, goal_id: str, suffix: str) -> str:
    return local.clone_path(repo, "turns", "lanes", goal_id, f".queue.{suffix}")
