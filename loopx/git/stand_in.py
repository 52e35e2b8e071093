"""A repository that looks like the user's checkout to a hook, and in which the hook can do no harm."""

import os
import shutil
from pathlib import Path

from loopx.git import Repo, config, refs, run

# Hooks find their tools in these, and in hidden folders such as `.venv`.
TOOL_FOLDERS = ("node_modules", "vendor", "venv")
LARGEST_SETTINGS_FILE = 1 << 20


def stand_in(repo: Repo, folder: str) -> Repo:
    """Make `folder` show the user's HEAD, with their config, hooks and tools. It is reused."""
    git_dir = Path(folder, ".git")
    if not (git_dir / "loopx-ready").exists():
        shutil.rmtree(folder, ignore_errors=True)
        os.makedirs(folder)
        Repo(folder, str(git_dir)).git("init", "-q", "--template=", folder)
        _borrow_config(repo, git_dir)
    # It is put back last, so that a folder left half done is made afresh.
    (git_dir / "loopx-ready").unlink(missing_ok=True)
    copy = Repo(folder, str(git_dir))
    (git_dir / "objects/info/alternates").write_text(os.path.join(repo.common_dir, "objects") + "\n")
    if repo.is_shallow:
        shutil.copy(os.path.join(repo.common_dir, "shallow"), git_dir)
    shutil.rmtree(git_dir / "hooks", ignore_errors=True)

    def git(*args: str) -> None:
        run(
            "-c",
            f"core.hooksPath={os.devnull}",
            *args,
            cwd=folder,
            env=copy.env() | {"GIT_LFS_SKIP_SMUDGE": "1"},
        )

    git("symbolic-ref", "HEAD", f"refs/heads/{refs.symbolic_target(repo, 'HEAD') or 'main'}")
    git("clean", "-ffdxq")
    head = repo.resolve("HEAD")
    if head:
        git("update-ref", "HEAD", head)
        git("read-tree", "-u", "--reset", head)
    _borrow_top_level(Path(repo.root), Path(folder))
    git("add", "--update")  # the pre-commit framework will not use settings that are not staged
    hooks = Path(repo.common_dir, "hooks")
    if hooks.is_dir():
        shutil.copytree(hooks, git_dir / "hooks", ignore_dangling_symlinks=True)
    (git_dir / "loopx-ready").touch()
    return copy


def _borrow_config(repo: Repo, git_dir: Path) -> None:
    copy = Repo(str(git_dir.parent), str(git_dir))
    config.add(copy, "include.path", os.path.relpath(os.path.join(repo.common_dir, "config"), git_dir))
    # These come after the user's settings, and keep git away from the user's files.
    with open(git_dir / "config", "a") as file:
        file.write("[core]\nbare = false\nworktree = ..\nhooksPath = .git/hooks\n")
        file.write("sparseCheckout = false\nfsmonitor = false\n[submodule]\nrecurse = false\n")


def _borrow_top_level(checkout: Path, folder: Path) -> None:
    """Hook managers keep their settings at the top, where the user may not have committed them."""
    for path in checkout.iterdir():
        target = folder / path.name
        if path.name == ".git" or target.is_symlink() or not os.access(path, os.R_OK):
            continue
        if path.is_file() and not target.is_dir() and path.stat().st_size <= LARGEST_SETTINGS_FILE:
            shutil.copy(path, target)
        elif path.is_dir() and not target.exists() and (path.name in TOOL_FOLDERS or path.name[0] == "."):
            target.symlink_to(path)


def configured_hooks(repo: Repo, event: str, skip: str) -> list[str]:
    """The commands of the config-based hooks that git runs for an event, except the one named `skip`."""
    settings = config.matching(repo, r"^hook\..*\.command$")
    settings.pop(f"hook.{skip}.command", None)
    if not settings:
        return []
    # Git knows their order and which are switched off. Before 2.54 it runs none, and lists none.
    names = os.fsdecode(repo.run("hook", "list", event, check=False).stdout).splitlines()
    return [settings[f"hook.{name}.command"] for name in names if f"hook.{name}.command" in settings]
