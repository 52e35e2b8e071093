"""`hooks install|uninstall|status`."""

from loopx.errors import Refused
from loopx.git import Repo
from loopx.githooks.install import installer
from loopx.githooks.install.report import Report, inspect
from loopx.kernel.operation import Nothing, runs
from loopx.session import Session


@runs("hooks install")
def add(session: Session, request: Nothing) -> Report:
    """Have git scan each commit and push; in a bare repository, each push that it receives.

    Your own hooks keep running. Safe to repeat.
    """
    return _active(installer.install(Repo.require(session.folder)), "Fix that, then run this again.")


@runs("hooks uninstall")
def remove(session: Session, request: Nothing) -> Report:
    """Remove LoopX's hooks, and put back what was there. They stay off until `hooks install`."""
    return installer.uninstall(Repo.require(session.folder))


@runs("hooks status")
def status(session: Session, request: Nothing) -> Report:
    """Show that git reaches LoopX, by calling each hook. Exits 1 if it does not."""
    report = inspect(Repo.require(session.folder), probe=True)
    return _active(report, "Run `loopx hooks install`.")


def _active(report: Report, hint: str) -> Report:
    if report["active"]:
        return report
    raise Refused("hooks_inactive", " ".join(report["warnings"]), hint, **report)
