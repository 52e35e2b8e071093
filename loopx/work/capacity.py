"""How many validator runs this machine can take at once, learned from the runs themselves."""

import json
import os
from dataclasses import asdict, dataclass

from loopx import local
from loopx.git import Repo, read_text
from loopx.model.record import digest

MOST_AT_ONCE = 64
# A run this many times slower than usual is short of something that its CPU time does not show, as
# when the tests run in a container.
SLOWDOWN_LIMIT = 2.5
SHORTEST_MEANINGFUL_SECONDS = 1.0


@dataclass
class Profile:
    """What one run of the goal's validators takes, and whether two of them can overlap."""

    seconds: float
    cpu_seconds: float
    peak_bytes: int
    can_overlap: bool


def load_profile(repo: Repo, commands: tuple[str, ...]) -> Profile | None:
    saved = read_text(_profile_path(repo, commands))
    try:
        return Profile(**json.loads(saved or ""))
    except (ValueError, TypeError):
        return None


def save_profile(repo: Repo, commands: tuple[str, ...], profile: Profile) -> None:
    local.write(_profile_path(repo, commands), json.dumps(asdict(profile)))


def _profile_path(repo: Repo, commands: tuple[str, ...]) -> str:
    return local.clone_path(repo, "validation", f"profile-{digest(commands)}.json")


def runs_at_once(profile: Profile | None, has_setup: bool) -> int:
    """Many for validators that mostly wait, and one for each core for those that compute."""
    cores = _cores()
    if profile is None:
        return cores
    if not profile.can_overlap:
        return 1
    cores_per_run = profile.cpu_seconds / max(profile.seconds, 0.001)
    limits = [MOST_AT_ONCE, round(cores / max(cores_per_run, 0.001))]
    if profile.peak_bytes:
        limits.append(_memory_bytes() // 2 // profile.peak_bytes)
    if has_setup:
        limits.append(2 * cores)  # each run needs a folder of its own, with its own installed packages
    return max(min(limits), 1)


def is_overloaded(profile: Profile, seconds: float) -> bool:
    """Whether a run that took this long shows that too many ran at once."""
    return seconds > SLOWDOWN_LIMIT * max(profile.seconds, SHORTEST_MEANINGFUL_SECONDS)


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
