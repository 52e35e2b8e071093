"""`status`."""

from loopx.kernel.operation import Listing, runs
from loopx.session import Session
from loopx.views import status as view


class Report(view.Status):
    revision: str | None


@runs("status", "read")
def status(session: Session, request: Listing) -> Report:
    """Show each goal, who must act next, and whether the state is healthy."""
    scope = session.scope()
    return {"revision": scope.state.revision, **view.status(scope, request)}
