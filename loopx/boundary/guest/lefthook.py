"""Registering with lefthook, which rewrites the hooks folder and runs only what its config names.

The entries are scripts, since lefthook skips a command when the checked-out branch has nothing to push.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from loopx import local
from loopx.boundary.guest.scripts import (
    CLIENT_HOOKS,
    SIGNATURES,
    content,
    hooks_path,
    owner,
    put,
    remove,
    script,
)
from loopx.errors import Refused
from loopx.git import Repo

OURS = ".lefthook/loopx.yml"
LINE = f"extends: [{OURS}] # added by `loopx hooks install`"
STEMS = ("lefthook", ".lefthook", ".config/lefthook")
# A checkout of the state has no lefthook config, so there git is sent straight to our scripts.
ON_STATE = "includeIf.onbranch:loopx/**"
STATE_CONFIG = "loopx/lefthook.config"


def target(repo: Repo, name: str) -> Path:
    """Our untracked script, which the tracked one calls."""
    return Path(local.clone_path(repo, "lefthook", name))


def _configs(repo: Repo) -> list[Path]:
    """Its YAML files. The tracked one comes first, because linked worktrees have that too."""
    names = (f"{stem}{kind}.{ext}" for kind in ("", "-local") for stem in STEMS for ext in ("yml", "yaml"))
    return [path for name in names if (path := Path(repo.root, name)).is_file()]


def _relay(repo: Repo, name: str) -> Path:
    texts = "\n".join(os.fsdecode(content(path)) for path in _configs(repo))
    custom = re.findall(r"""(?m)^source_dir: *["']?([^"'#\r\n]+)""", texts)
    return Path(repo.root, custom[-1].strip() if custom else ".lefthook", name, "loopx.sh")


def _extended(repo: Repo) -> bool:
    return any(re.search(rb"(?m)^[^#\n]*" + OURS.encode(), content(path)) for path in _configs(repo))


def registered(repo: Repo, name: str) -> bool:
    listed = f"\n{name}:".encode() in content(Path(repo.root, OURS))
    return listed and _extended(repo) and owner(_relay(repo, name)) == "loopx"


def install(repo: Repo, names: Sequence[str]) -> tuple[bool, list[str]]:
    """Whether anything changed, and which files of the work tree did."""
    changed = [put(target(repo, name), script("installed.sh", name)) for name in CLIENT_HOOKS]
    redirect = hooks_path(target(repo, "pre-push").parent)
    changed.append(put(Path(repo.common_dir, STATE_CONFIG), redirect, 0o644))
    repo.git("config", "--local", f"{ON_STATE}.path", STATE_CONFIG)
    entry = "{}:\n  scripts:\n    loopx.sh:\n      runner: sh\n      use_stdin: {}\n"
    entries = "".join(entry.format(name, str(name == "pre-push").lower()) for name in names)
    touched = [path for name in names if put(path := _relay(repo, name), script("lefthook.sh", name))]
    if put(Path(repo.root, OURS), f"{SIGNATURES['loopx'].decode()}.\n{entries}", 0o644):
        touched.append(Path(repo.root, OURS))
    if not _extended(repo):
        touched.append(_extend(repo))
    return any(changed) or bool(touched), [os.path.relpath(path, repo.root) for path in touched]


def _extend(repo: Repo) -> Path:
    """Add one line of text, which leaves the rest of the user's file byte for byte as it was."""
    configs = _configs(repo)
    has_local = any("-local." in path.name for path in configs)
    for path in configs if has_local else [*configs, Path(repo.root, "lefthook-local.yml")]:
        text = content(path)
        if not re.search(rb"""(?m)^(["']?extends\b|[{]|\.\.\.)""", text):
            newline = b"\r\n" if b"\r\n" in text else b"\n"
            whole = not text or text.endswith(b"\n")
            path.write_bytes(text + (LINE.encode() + newline if whole else newline + LINE.encode()))
            return path
    raise Refused(
        "lefthook_config",
        "lefthook runs this repository's hooks, and its config already has `extends`.",
        f"Add {OURS} to that list.",
    )


def uninstall(repo: Repo) -> tuple[bool, list[str]]:
    """Undo `install`. A clone that never ran it leaves the team's tracked files alone."""
    removed = [remove(target(repo, name), Path(local.clone_path(repo))) for name in CLIENT_HOOKS]
    if not any(removed):
        return False, []
    repo.run("config", "--local", "--fixed-value", "--unset", f"{ON_STATE}.path", STATE_CONFIG, check=False)
    remove(Path(repo.common_dir, STATE_CONFIG), Path(local.clone_path(repo)))
    root, line = Path(repo.root), re.escape(LINE.encode())
    touched = [path for path in [*(_relay(repo, n) for n in CLIENT_HOOKS), root / OURS] if remove(path, root)]
    for path in _configs(repo):
        rest, count = re.subn(rb"%b\r?\n|\r?\n%b\Z" % (line, line), b"", content(path))
        if count:
            touched.append(path)
            path.write_bytes(rest)
            if not rest and "-local." in path.name:
                path.unlink()
    return True, [os.path.relpath(path, root) for path in touched]
