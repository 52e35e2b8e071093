"""Which goals have a run or a turn going on in this clone. Their locks tell, so the answer is never stale."""

from pathlib import Path

from loopx import local
from loopx.git import Repo


def goal_ids(repo: Repo) -> list[str]:
    lanes = Path(local.clone_path(repo, "turns", "lanes"))
    locks = (*lanes.glob("*/*.run"), *lanes.glob("*/*.lock"))
    return sorted({lock.parent.name for lock in locks if local.is_locked(str(lock))})
