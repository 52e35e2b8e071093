"""Installing, removing and testing the git hooks."""

import os
from pathlib import Path
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from loopx import git, local
from loopx.boundary.guest import chain, forward, lefthook
from loopx.boundary.guest.scripts import BEFORE, CLIENT_HOOKS, SERVER_HOOKS, owner
from loopx.errors import LoopxError, Unavailable
from loopx.git import Repo

Route = Literal["git", "forwarding", "pre-commit", "lefthook"]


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


def install(repo: Repo) -> Report:
    """Safe to repeat, and never raises: what could not be done is in `warnings`."""
    report = Report(active=False, changed=False, hooks=[], warnings=[])
    try:
        with local.Lock(local.clone_path(repo, "hooks.lock")):
            try:
                _install(repo, report)
            finally:
                _inspect(repo, report, probe=False)
    except LoopxError as error:
        report["warnings"].insert(0, f"{error.message} {error.hint}")
    except OSError as error:
        report["warnings"].insert(0, f"Could not write the git hooks: {error.strerror}.")
    return report


def _install(repo: Repo, report: Report) -> None:
    names, own = _names(repo), Path(repo.common_dir, "hooks")
    theirs = forward.theirs(repo)
    # `own` is not resolved: a hooks folder that is a link leads somewhere tracked or shared.
    usable = theirs.resolve() == own and all(chain.possible(own, name) for name in names)
    if usable:
        ours = [name for name in names if owner(own / name) != "lefthook"]
        report["changed"] = any([forward.uninstall(repo), *(chain.install(own, name) for name in ours)])
    elif any([*(chain.uninstall(own, name) for name in names), forward.install(repo, names)]):
        report["changed"] = True
        report["warnings"].append(
            f"The hooks in {_shown(repo, theirs)} are left as they are. In this clone, core.hooksPath now "
            "leads to a folder of LoopX's that runs them first."
        )
    managed = [n for n in names if "lefthook" in (owner(theirs / n), owner(forward.folder(repo) / n))]
    if managed:
        # Naming a hook in its config makes lefthook take that hook over, which would stop one of the user's.
        free = [name for name in names if name in managed or not owner(own / (name + BEFORE))]
        changed, touched = lefthook.install(repo, free)
        report["changed"] |= changed
        if touched:
            report["warnings"].append(f"Registered with lefthook in {', '.join(touched)}. Commit the change.")


def uninstall(repo: Repo) -> Report:
    """Put back what was there before."""
    own = Path(repo.common_dir, "hooks")
    try:
        with local.Lock(local.clone_path(repo, "hooks.lock")):
            changed, touched = lefthook.uninstall(repo)
            restored = [chain.uninstall(own, name) for name in (*CLIENT_HOOKS, *SERVER_HOOKS)]
            changed |= forward.uninstall(repo) or any(restored)
    except OSError as error:
        message = f"Could not remove the git hooks: {error.strerror}."
        raise Unavailable("hooks_failed", message, "Make the git folder writable and try again.") from None
    warnings = [f"Removed LoopX from lefthook in {', '.join(touched)}."] if touched else []
    return Report(active=False, changed=changed, hooks=[], warnings=warnings)


def status(repo: Repo) -> Report:
    """Call each hook, to show that LoopX answers. Nobody else's hook runs."""
    report = Report(active=False, hooks=[], warnings=[])
    _inspect(repo, report, probe=True)
    return report


def _names(repo: Repo) -> tuple[str, ...]:
    return SERVER_HOOKS if repo.root == repo.git_dir else CLIENT_HOOKS


def _inspect(repo: Repo, report: Report, probe: bool) -> None:
    folder = Path(repo.root, repo.git("rev-parse", "--git-path", "hooks")).resolve()
    report["hooks"] = [_hook(repo, folder, name, probe) for name in _names(repo)]
    report["active"] = all(hook["active"] for hook in report["hooks"])
    for problem in dict.fromkeys(hook["problem"] for hook in report["hooks"] if hook["problem"]):
        names = ", ".join(hook["name"] for hook in report["hooks"] if hook["problem"] == problem)
        report["warnings"].append(f"Git does not reach LoopX in {names}: {problem}.")
    if folder == forward.folder(repo) and (missing := forward.missing(repo)):
        report["active"] = False
        report["warnings"].append(f"Your {', '.join(missing)} hook is new, and does not run yet.")


def _hook(repo: Repo, folder: Path, name: str, probe: bool) -> Hook:
    first = ours = folder / name
    via: Route = "git"
    chained = os.access(folder / (name + BEFORE), os.X_OK)
    if owner(first) == "pre-commit":
        via, ours, chained = "pre-commit", chain.slot(folder, name), True
    elif owner(first) == "lefthook":
        via, ours, chained = "lefthook", lefthook.target(repo, name), True
    elif folder == forward.folder(repo):
        via, chained = "forwarding", os.access(forward.theirs(repo) / name, os.X_OK)
    problem = None
    if via == "lefthook" and not lefthook.registered(repo, name):
        problem = "lefthook runs the hook, and its config does not name LoopX"
    elif owner(ours) != "loopx":
        problem = f"it is not installed in {_shown(repo, folder)}, where git looks"
    elif not (os.access(first, os.X_OK) and os.access(ours, os.X_OK)):
        problem = "the hook is not executable"
    elif probe and not _answers(repo, name, None if ours == first else ours):
        problem = "the hook starts, but cannot run loopx"
    return Hook(name=name, active=not problem, via=via, chained=chained, problem=problem)


def _answers(repo: Repo, name: str, behind_manager: Path | None) -> bool:
    """Ask git to run the hook. A manager would run everyone's checks, so there we call our script."""
    import subprocess

    token = os.urandom(8).hex()
    env = {**git.neutral_env(), "GIT_DIR": repo.git_dir, "LOOPX_HOOK_PROBE": token}
    command = ["sh", str(behind_manager)] if behind_manager else ["git", "hook", "run", name]
    done = subprocess.run(command, cwd=repo.root, env=env, input=b"", capture_output=True)
    return f"{name} {token}".encode() in done.stderr


def _shown(repo: Repo, path: Path) -> str:
    if path.is_relative_to(repo.root):
        return str(path.relative_to(repo.root))
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)
