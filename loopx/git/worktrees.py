"""The work trees that have a branch checked out, and keeping them in step when the branch moves."""

import os
import time
from glob import escape, glob

from loopx.git.repo import Repo, neutral_env, read_text, run

_ATTEMPTS = 10


def on_branch(repo: Repo, ref: str) -> list[str]:
    """The folders of the work trees that have the branch checked out."""
    heads = [f"{repo.common_dir}/HEAD", *glob(f"{escape(repo.common_dir)}/worktrees/*/HEAD")]
    if not repo.reftable and all(read_text(head) != f"ref: {ref}" for head in heads):
        return []
    folders = []
    for block in repo.git("worktree", "list", "--porcelain").split("\n\n"):
        heading, *details = block.splitlines()
        folder = heading.removeprefix("worktree ")
        if folder == repo.git_dir:  # git lists a submodule's main work tree by its git dir
            folder = repo.root
        if f"branch {ref}" in details and os.path.isdir(folder):
            folders.append(folder)
    return folders


def all_of(repo: Repo) -> list[Repo]:
    """Each of the clone's work trees that still exists, starting with this one."""
    listing = repo.git("worktree", "list", "--porcelain").splitlines()
    folders = (line.removeprefix("worktree ") for line in listing if line.startswith("worktree "))
    others = filter(None, (Repo.find(folder) for folder in folders if os.path.exists(f"{folder}/.git")))
    return [repo, *(other for other in others if other.root != repo.root)]


def advance(folder: str, old: str, new: str) -> bool:
    """Change a work tree's index and files from one commit to another. False if edits are in the way."""
    for _ in range(_ATTEMPTS):
        run("update-index", "-q", "--refresh", cwd=folder, env=neutral_env(), check=False)
        process = run("read-tree", "-m", "-u", old, new, cwd=folder, env=neutral_env(), check=False)
        if process.returncode == 0:
            return True
        if b"index.lock" not in process.stderr:
            break
        time.sleep(0.1)
    return False
