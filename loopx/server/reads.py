"""The dashboard's reads that ask git, and not only one revision of the state."""

from typing_extensions import TypedDict

from loopx.kernel.operation import Nothing, runs
from loopx.model import times
from loopx.session import Session
from loopx.sharing import remote

STOPS = 500


class Stop(TypedDict):
    revision: str
    time: str


class Stops(TypedDict):
    revision: str | None
    revisions: list[Stop]


@runs("dashboard revisions", "read")
def revisions(session: Session, request: Nothing) -> Stops:
    """The latest commits that changed a goal, newest first. Unlike `log`, it compares no records."""
    context = session.context()
    walk = [str(context.state.revision), "--", f":(top,literal)goals/{context.goal().goal_id}"]
    listed = session.repo.git("rev-list", "--first-parent", "--timestamp", f"--max-count={STOPS}", *walk)
    stops = [
        Stop(revision=revision, time=times.from_seconds(seconds))
        for seconds, revision in map(str.split, listed.splitlines())
    ]
    return {"revision": context.state.revision, "revisions": stops}


class Shared(TypedDict):
    revision: str | None
    sharing: remote.Sharing | None


@runs("dashboard sharing", "read")
def sharing(session: Session, request: Nothing) -> Shared:
    """How far this clone is ahead of its declared remote, if it has one."""
    return {"revision": session.store.tip().revision, "sharing": remote.sharing(session.store)}
