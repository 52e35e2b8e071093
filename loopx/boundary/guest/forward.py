"""A hooks folder of our own in front of one that is not ours to change: shared, tracked or generated.

An included config file points git at it, so the user's `core.hooksPath` keeps its value. Each forwarder
looks that value up when it runs, which lets husky or the user change it later.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from loopx import local
from loopx.boundary.guest.scripts import BEFORE, hooks_path, owner, put, remove, script
from loopx.git import Repo

INCLUDE = "loopx/hooks.config"
ALWAYS = (
    *("applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit"),
    *("prepare-commit-msg", "commit-msg", "post-commit", "pre-rebase", "post-checkout", "post-merge"),
    *("pre-push", "pre-auto-gc", "post-rewrite", "sendemail-validate"),
    *("p4-changelist", "p4-prepare-changelist", "p4-post-changelist", "p4-pre-submit"),
)
RECEIVING = ("pre-receive", "update", "post-receive", "post-update", "proc-receive", "push-to-checkout")
# These slow git down or change what it does merely by existing, so they are forwarded only if in use.
IF_PRESENT = (*RECEIVING, "reference-transaction", "post-index-change")


def folder(repo: Repo) -> Path:
    return Path(local.clone_path(repo, "hooks"))


def theirs(repo: Repo) -> Path:
    """The hooks folder that git would use without us."""
    values = repo.run("config", "--type=path", "--get-all", "core.hooksPath", check=False).stdout
    ours = ("/loopx/hooks", "/loopx/lefthook")
    paths = [path for path in values.decode().splitlines() if not path.endswith(ours)]
    return Path(repo.root, paths[-1]) if paths and paths[-1] else Path(repo.common_dir, "hooks")


def missing(repo: Repo) -> list[str]:
    """The user's hooks that have appeared since, and that nothing forwards to."""
    source = theirs(repo)
    return [name for name in IF_PRESENT if owner(source / name) and not owner(folder(repo) / name)]


def install(repo: Repo, names: Sequence[str]) -> bool:
    source = theirs(repo)
    present = [name for name in IF_PRESENT if owner(source / name)]
    files = {name: script("forward.sh", name) for name in (*ALWAYS, *present)}
    for name in names:
        files[name], files[name + BEFORE] = script("installed.sh", name), script("forward.sh", name)
    paths = {folder(repo) / name: text for name, text in files.items()}
    changed = [put(path, text) for path, text in paths.items() if owner(path) in (None, "loopx")]
    for name, text in _configs(repo, receives=any(name in RECEIVING for name in present)).items():
        changed.append(put(Path(repo.common_dir, name), text, 0o644))
    if not _included(repo):
        repo.git("config", "--local", "--add", "include.path", INCLUDE)
        return True
    return any(changed)


def _configs(repo: Repo, receives: bool) -> dict[str, str]:
    """A relative path survives moving the clone, but works only for hooks run in the main work tree."""
    absolute = hooks_path(folder(repo))
    if receives or Path(repo.common_dir).name != ".git":
        return {INCLUDE: absolute}
    linked = '[includeIf "gitdir:**/worktrees/*"]\n\tpath = worktree-hooks.config\n'
    relative = hooks_path(Path(".git/loopx/hooks")) + linked
    return {INCLUDE: relative, "loopx/worktree-hooks.config": absolute}


def _included(repo: Repo) -> bool:
    found = repo.run("config", "--local", "--get-all", "include.path", check=False).stdout
    return INCLUDE.encode() in found.splitlines()


def uninstall(repo: Repo) -> bool:
    included = _included(repo)
    if included:
        repo.git("config", "--local", "--fixed-value", "--unset-all", "include.path", INCLUDE)
    top = Path(local.clone_path(repo))
    removed = [remove(path, top) for path in [*folder(repo).glob("*"), *top.glob("*hooks.config")]]
    return included or any(removed)
