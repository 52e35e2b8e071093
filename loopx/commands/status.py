"""`status`."""

from loopx.attention import status as view
from loopx.githooks.install import upkeep
from loopx.kernel.operation import Listing, option, request, runs
from loopx.model.values import FilePath
from loopx.session import Session
from loopx.sharing import remote


@request
class Ask(Listing):
    html: FilePath | None = option("Also save the dashboard's views as one public-safe page.", default=None)


class Report(view.Status):
    revision: str | None
    sharing: remote.Sharing | None
    warnings: list[str]


class Saved(Report):
    html: str


@runs("status", "read")
def status(session: Session, request: Ask) -> Report:
    """Show each goal, who must act next, and whether the state is healthy."""
    context = session.context()
    sharing = None if session.call.at else remote.sharing(session.store)
    # A clone that has only read the remote's state gets its hooks at its first write.
    warnings = []
    if not session.call.at and session.store.tip().branch:
        warnings = [session.redactor.redact(warning) for warning in upkeep.warnings(session.repo)]
    report: Report = {
        "revision": context.state.revision,
        **view.status(context, request),
        "sharing": sharing,
        "warnings": warnings,
    }
    if request.html is None:
        return report
    from loopx.attention.saved_page import save

    save(session, context, request.html)
    saved: Saved = {**report, "html": session.redactor.redact(request.html)}
    return saved
