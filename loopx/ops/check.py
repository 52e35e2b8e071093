"""`check`."""

from loopx.kernel.operation import Listing, runs
from loopx.session import Session
from loopx.views import health


class Report(health.Health):
    revision: str | None


@runs("check", "read")
def check(session: Session, request: Listing) -> Report:
    """Check the state's health; exit 1 if it is unhealthy."""
    scope = session.scope()
    return {"revision": scope.state.revision, **health.check(scope, request)}
