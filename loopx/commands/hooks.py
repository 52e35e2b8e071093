"""`hooks install|uninstall|status`: the git hooks that guard against leaks."""

from collections.abc import Iterator

from loopx.errors import Refused
from loopx.git import Repo
from loopx.githooks.install import installer
from loopx.githooks.install.report import Report, inspect
from loopx.kernel.operation import Nothing, runs
from loopx.session import Session
from loopx.text import Result, paint, renders, table

ROUTES = {"pre-commit": "through the pre-commit framework", "config": "through git's config"}


@runs("hooks install")
def install(session: Session, request: Nothing) -> Report:
    """Have git scan each commit and push; in a bare repository, each push that it receives.

    Your own hooks keep running. Safe to repeat.
    """
    return _require_active(installer.install(Repo.require(session.folder)), "Fix that, then run this again.")


@runs("hooks uninstall")
def uninstall(session: Session, request: Nothing) -> Report:
    """Remove LoopX's hooks, and put back what was there. They stay off until `hooks install`."""
    return installer.uninstall(Repo.require(session.folder))


@renders("hooks uninstall")
def render_uninstall(result: Result) -> Iterator[str]:
    if result["changed"]:
        yield "Removed LoopX's hooks."
    else:
        yield "LoopX has no hooks here."


@runs("hooks status")
def status(session: Session, request: Nothing) -> Report:
    """Show that git reaches LoopX, by calling each hook. Exits 1 if it does not."""
    report = inspect(Repo.require(session.folder), probe=True)
    return _require_active(report, "Run `loopx hooks install`.")


@renders("hooks install", "hooks status", on_failure=True)
def render_hooks(result: Result) -> Iterator[str]:
    return table(_hook_row(hook) for hook in result["hooks"])


def _hook_row(hook: Result) -> tuple[str, str, str | None]:
    state = paint("not reached", "red")
    if hook["active"]:
        state = paint("active", "green")
    route = ROUTES.get(hook["via"])
    if route is None and hook["chained"]:
        route = "with your own hook"
    return hook["name"], state, route


def _require_active(report: Report, hint: str) -> Report:
    if report["active"]:
        return report
    raise Refused("hooks_inactive", " ".join(report["warnings"]), hint, **report)
