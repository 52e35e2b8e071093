"""Surviving `lefthook install`, which writes over the hooks in whichever folder git uses.

Each hook that lefthook writes first reads the file that its `rc` setting names. We name one that puts our
hooks back. The setting goes in lefthook's local config, which is untracked, so it holds on every branch.
"""

import re
from pathlib import Path

from loopx import local
from loopx.git import Repo
from loopx.git import config as git_config
from loopx.githooks.install import scripts

RC_LINE = b"""rc: '"$(git rev-parse --git-common-dir)/loopx/lefthook.rc"' # added by LoopX\n"""
RC_SETTING = re.compile(rb"""\brc["']?\s*[:=]""")  # in YAML, TOML or JSON
NEW_CONFIG = "lefthook-local.yml"
EXCLUDE_LINES = f"# added by LoopX\n/{NEW_CONFIG}\n".encode()
CONFIG_STEMS = ("lefthook", ".lefthook", ".config/lefthook")


def rc_path(repo: Repo) -> Path:
    return Path(local.clone_path(repo, "lefthook.rc"))


def is_used(repo: Repo) -> bool:
    """Whether the project has a config for lefthook, or this clone has its hooks."""
    if _configs(repo):
        return True
    return any(scripts.owner(hook) == "lefthook" for hook in scripts.default_folder(repo).glob("*"))


def install(repo: Repo) -> bool:
    changed = scripts.write(rc_path(repo), scripts.render("lefthook.rc"), executable=False)
    if repo.git_dir != repo.common_dir or repo.root == repo.git_dir:
        return changed  # only the main work tree gets the setting
    existing = _configs(repo, "-local")
    config = Path(repo.root, NEW_CONFIG)
    if existing:
        config = existing[0]
    if RC_LINE in scripts.read(config) or not _can_add_rc(repo, config):
        return changed
    if not existing:
        _append(_exclude_file(repo), EXCLUDE_LINES)
    _append(config, RC_LINE)
    return True


def uninstall(repo: Repo) -> bool:
    changed = scripts.remove(rc_path(repo))
    for config in _configs(repo, "-local"):
        if RC_LINE not in scripts.read(config) or _is_tracked(repo, config):
            continue
        _delete_text(config, RC_LINE)
        changed = True
        if not scripts.read(config):
            config.unlink()
            _delete_text(_exclude_file(repo), EXCLUDE_LINES)
    return changed


def jobs_folder(repo: Repo) -> Path:
    """Where LoopX 0.1.0 kept the scripts that its lefthook jobs call."""
    return Path(local.clone_path(repo, "lefthook"))


def remove_jobs(repo: Repo) -> bool:
    """Switch off the lefthook jobs of LoopX 0.1.0, which would scan a second time.

    They are in tracked files, and do nothing once the scripts that they call are gone.
    """
    redirect = Path(local.clone_path(repo, "lefthook.config"))
    if redirect.exists():
        key = "includeIf.onbranch:loopx/**.path"
        git_config.remove(repo, key, "loopx/lefthook.config")
        scripts.remove(redirect)
    return scripts.remove_folder(jobs_folder(repo))


def _configs(repo: Repo, suffix: str = "") -> list[Path]:
    found: list[Path] = []
    for stem in CONFIG_STEMS:
        for extension in ("yml", "yaml", "toml", "json", "jsonc"):
            path = Path(repo.root, f"{stem}{suffix}.{extension}")
            if path.is_file():
                found.append(path)
    return found


def _can_add_rc(repo: Repo, config: Path) -> bool:
    """Whether one more line in this file sets `rc` and changes nothing else of the user's."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    if config.suffix not in (".yml", ".yaml") or config.is_symlink() or _is_tracked(repo, config):
        return False
    if any(RC_SETTING.search(scripts.read(path)) for path in _configs(repo)):
        return False
    try:
        # This fails if the file has an `rc`, or is written in a style that a line cannot extend.
        YAML(typ="safe").load(scripts.read(config) + b"\n" + RC_LINE)
    except YAMLError:
        return False
    return True


def _is_tracked(repo: Repo, path: Path) -> bool:
    return repo.tracks(str(path))


def _exclude_file(repo: Repo) -> Path:
    return Path(repo.common_dir, "info", "exclude")


def _append(path: Path, lines: bytes) -> None:
    text = scripts.read(path)
    if lines in text:
        return
    if text and not text.endswith(b"\n"):
        lines = b"\n" + lines
    path.parent.mkdir(exist_ok=True)
    with path.open("ab") as file:
        file.write(lines)


def _delete_text(path: Path, lines: bytes) -> None:
    text = scripts.read(path)
    if lines in text:
        path.write_bytes(text.replace(lines, b""))
