"""Where a clone keeps the files of its turns and its agents."""

from loopx import local
from loopx.git import Repo


def path(repo: Repo, turn: str, suffix: str) -> str:
    """One of a turn's files."""
    return local.clone_path(repo, "turns", f"{turn}.{suffix}")


def lane_path(repo: Repo, goal_id: str, agent: str, suffix: str) -> str:
    """One of an agent's files, such as the journal of its unfinished turn."""
    return local.clone_path(repo, "turns", "lanes", goal_id, f"{agent}.{suffix}")
