"""Finding out whether git reaches LoopX. Nobody else's hook is run."""

import os
import subprocess
from pathlib import Path
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from loopx import git
from loopx.git import Repo
from loopx.githooks.install import chain, config, forward, scripts
from loopx.githooks.install.scripts import BEFORE, owner

Route = Literal["git", "forwarding", "pre-commit", "config"]


class Hook(TypedDict):
    name: str
    active: bool  # git reaches LoopX
    via: Route
    chained: bool  # someone else's hook runs too
    problem: str | None


class Report(TypedDict):
    active: bool
    changed: NotRequired[bool]
    hooks: list[Hook]
    warnings: list[str]


def inspect(repo: Repo, *, probe: bool) -> Report:
    """How git reaches each hook. With `probe`, our scripts are called, to show that LoopX answers."""
    folder = scripts.active_folder(repo)
    theirs = forward.their_folder(repo)
    hooks = [_inspect_hook(repo, folder, theirs, name, probe) for name in scripts.hook_names(repo)]
    active = all(hook["active"] for hook in hooks)

    names_by_problem: dict[str, list[str]] = {}
    for hook in hooks:
        if hook["problem"]:
            names_by_problem.setdefault(hook["problem"], []).append(hook["name"])
    warnings = [
        f"Git does not reach LoopX in {', '.join(names)}: {problem}."
        for problem, names in names_by_problem.items()
    ]
    config_only = [hook["name"] for hook in hooks if hook["active"] and hook["via"] == "config"]
    if config_only:
        warnings.append(f"A git older than 2.54 would not reach LoopX in {', '.join(config_only)}.")
    if folder == forward.our_folder(repo):
        missing = forward.not_forwarded(repo, theirs)
        if missing:
            active = False
            warnings.append(f"Your {', '.join(missing)} hook is new, and does not run yet.")
    return Report(active=active, hooks=hooks, warnings=warnings)


def _inspect_hook(repo: Repo, folder: Path, theirs: Path, name: str, probe: bool) -> Hook:
    entry = folder / name
    script = chain.script_path(folder, name)
    via: Route = "git"
    chained = os.access(folder / (name + BEFORE), os.X_OK)
    if script != entry:
        via = "pre-commit"
        chained = True
    elif folder == forward.our_folder(repo):
        via = "forwarding"
        chained = os.access(theirs / name, os.X_OK)

    problem = None
    if owner(script) != "loopx":
        problem = f"it is not installed in {scripts.display_path(repo, folder)}, where git looks"
    elif not (os.access(entry, os.X_OK) and os.access(script, os.X_OK)):
        problem = "the hook is not executable"

    fallback = config.script_path(repo, name)
    if problem and owner(fallback) == "loopx" and config.runs_our_hook(repo, name):
        problem = None
        via = "config"
        script = fallback
        chained = os.access(entry, os.X_OK)

    if probe and not problem and not _answers(repo, name, script):
        problem = "the hook starts, but cannot run loopx"
    return Hook(name=name, active=not problem, via=via, chained=chained, problem=problem)


def _answers(repo: Repo, name: str, script: Path) -> bool:
    """Call our script directly: `git hook run` would run the user's config-based hooks too."""
    token = os.urandom(8).hex()
    env = {**git.neutral_env(), "GIT_DIR": repo.git_dir, "LOOPX_HOOK_PROBE": token}
    done = subprocess.run(["sh", str(script)], cwd=repo.root, env=env, input=b"", capture_output=True)
    return f"{name} {token}".encode() in done.stderr
