"""Our part of the clone's git config, in one included file: config-based hooks and `core.hooksPath`.

Git before 2.54 ignores the `hook` sections, so one file serves every git that uses the clone.
"""

import os
from pathlib import Path

from loopx import local
from loopx.git import Repo, config
from loopx.githooks.install import forward, scripts

INCLUDE = "loopx/hooks.config"
WORKTREE_FILE = "worktree-hooks.config"


def script_path(repo: Repo, name: str) -> Path:
    """The script that the config-based hook runs when the hooks folder does not lead to LoopX."""
    return Path(local.clone_path(repo, "config-hooks", name))


def runs_our_hook(repo: Repo, name: str) -> bool:
    """Whether this git has config-based hooks, and ours is among those enabled."""
    return f"loopx-{name}" in config.hook_names(repo, name)


def install(repo: Repo, *, forwarding: bool) -> bool:
    changed = False
    for name in scripts.hook_names(repo):
        changed |= scripts.write(script_path(repo, name), scripts.render("installed.sh", name))
    text = f"{scripts.SIGNATURE}\n"
    # A bare repository with worktrees can have both kinds.
    for name in (*scripts.CLIENT_HOOKS, *scripts.SERVER_HOOKS):
        if script_path(repo, name).exists():
            text += _hook_section(name)

    worktree_file = Path(local.clone_path(repo, WORKTREE_FILE))
    absolute = _hooks_path_section(str(forward.our_folder(repo)))
    if not forwarding:
        changed |= scripts.remove(worktree_file)
    elif forward.receives_pushes(repo) or Path(repo.common_dir).name != ".git":
        text += absolute
    else:
        # A relative path survives moving the clone, but works only for hooks run in the main work tree.
        text += _hooks_path_section(".git/loopx/hooks")
        text += f'[includeIf "gitdir:**/worktrees/*"]\n\tpath = {WORKTREE_FILE}\n'
        changed |= scripts.write(worktree_file, f"{scripts.SIGNATURE}\n{absolute}", executable=False)
    changed |= scripts.write(Path(repo.common_dir, INCLUDE), text, executable=False)

    if not _is_included(repo):
        config.add(repo, "include.path", INCLUDE)
        changed = True
    return changed


def uninstall(repo: Repo) -> bool:
    changed = _is_included(repo)
    if changed:
        config.remove(repo, "include.path", INCLUDE)
    changed |= scripts.remove(Path(repo.common_dir, INCLUDE))
    changed |= scripts.remove(Path(local.clone_path(repo, WORKTREE_FILE)))
    changed |= scripts.remove_folder(Path(local.clone_path(repo, "config-hooks")))
    return changed


def deciding_files(repo: Repo) -> list[str]:
    """The files that can change this checkout's config, including those that do not exist yet."""
    user_folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    files = [
        os.environ.get("GIT_CONFIG_GLOBAL") or os.path.expanduser("~/.gitconfig"),
        os.path.join(user_folder, "git", "config"),
        os.path.join(repo.git_dir, "config.worktree"),
    ]
    for origin, key in config.origins(repo):
        if origin.startswith("file:"):
            files.append(os.path.join(repo.root, origin.removeprefix("file:")))
        if key.startswith("includeif.onbranch:"):
            files.append(os.path.join(repo.git_dir, "HEAD"))
    return files


def _is_included(repo: Repo) -> bool:
    return INCLUDE in config.get_all(repo, "include.path", "--local")


def _hook_section(name: str) -> str:
    # The script is the command itself: a path to it would break when the clone moves.
    command = scripts.render("configured.sh", name).rstrip()
    return f'[hook "loopx-{name}"]\n\tevent = {name}\n\tcommand = {_quote(command)}\n'


def _hooks_path_section(folder: str) -> str:
    return f"[core]\n\thooksPath = {_quote(folder)}\n"


def _quote(value: str) -> str:
    escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'
