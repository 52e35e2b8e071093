"""The reads that only the dashboard makes. They are operations, but the command line does not offer them."""

from typing_extensions import TypedDict

from loopx.git import history
from loopx.kernel.operation import Nothing, runs
from loopx.model import layout, times
from loopx.session import Session
from loopx.sharing import remote

SHOWN_REVISIONS = 500


class Revision(TypedDict):
    revision: str
    time: str


class Revisions(TypedDict):
    revision: str | None
    revisions: list[Revision]


@runs("dashboard revisions", "read")
def revisions(session: Session, request: Nothing) -> Revisions:
    """The latest commits that changed a goal, newest first. Unlike `log`, it compares no records."""
    context = session.context()
    folder = layout.goal_folder(context.goal().goal_id)
    tip = str(context.state.revision)
    commits = []
    for commit in history.walk(session.repo, "--first-parent", tip, paths=[folder], limit=SHOWN_REVISIONS):
        commits.append(Revision(revision=commit.id, time=times.from_seconds(commit.time)))
    return {"revision": context.state.revision, "revisions": commits}


class Shared(TypedDict):
    revision: str | None
    sharing: remote.Sharing | None


@runs("dashboard sharing", "read")
def sharing(session: Session, request: Nothing) -> Shared:
    """How far this clone is ahead of its declared remote, if it has one."""
    return {"revision": session.store.tip().revision, "sharing": remote.sharing(session.store)}
