"""Keeping a clone guarded: what each write and `status` do about the hooks.

When all is well that is a few stats. The installer is imported only when something has changed.
"""

from loopx.git import Repo
from loopx.githooks.install import record

INSTALLED = "LoopX's git hooks now guard this clone. `loopx hooks uninstall` turns them off."
REPAIRED = "LoopX's git hooks were displaced or out of date, and are back in place."
TURNED_OFF = "LoopX's git hooks are turned off in this clone. `loopx hooks install` turns them on."
NEXT_STEP = "Commits and pushes may go unscanned. Run `loopx hooks install`."


def ensure_installed(repo: Repo) -> list[str]:
    """Install or repair the hooks, unless they are turned off. Returns what to tell the user."""
    if not _needs_a_look(repo):
        return []
    from loopx.githooks.install import installer

    was_installed = installer.is_installed(repo)
    report = installer.install(repo)
    if not report["active"]:
        return [" ".join([*report["warnings"], NEXT_STEP])]
    if not report["changed"]:
        return []
    if was_installed:
        return [REPAIRED, *report["warnings"]]
    return [INSTALLED, *report["warnings"]]


def warnings(repo: Repo) -> list[str]:
    """Why git does not reach LoopX, if it should and does not. Changes nothing."""
    if not _needs_a_look(repo):
        return []
    from loopx.githooks.install.report import inspect

    report = inspect(repo, probe=False)
    if report["active"]:
        return []
    return [" ".join([*report["warnings"], NEXT_STEP])]


def decline(repo: Repo) -> None:
    """Remember `--no-hooks`. A clone that already has the hooks keeps them."""
    if record.is_turned_off(repo):
        return
    from loopx.githooks.install import installer

    if not installer.is_installed(repo):
        record.set_turned_off(repo, True)


def _needs_a_look(repo: Repo) -> bool:
    if record.is_turned_off(repo) or record.is_unchanged(repo):
        return False
    if repo.root != repo.git_dir:
        return True
    # A server's hook judges everyone's pushes, so only its owner's command adds one.
    from loopx.githooks.install import installer

    return installer.is_installed(repo)
