"""The channel: the commits of `log`, each with its changes as `diff` gives them."""

from typing_extensions import TypedDict

from loopx.commands.log import changed_in, paths_of
from loopx.git import history
from loopx.kernel.call import Revision
from loopx.kernel.changes import change
from loopx.kernel.operation import Counted, Listing, argument, option, request, runs
from loopx.model import layout, times
from loopx.model.values import Line
from loopx.session import Session
from loopx.sharing import diff
from loopx.store import search_index

SHOWN_CHANGES = 4  # of one commit, until the reader asks for the rest
SEARCHED_RECORDS = 50


class Message(TypedDict):
    revision: str
    time: str
    actor: str
    role: str | None
    operation: str | None  # None for a commit made with plain git
    subject: str
    change_count: int
    changes: list[diff.Entry]


class Messages(Counted):
    revision: str | None
    events: list[Message]


@request
class Reading(Listing):
    record: Line | None = option("Only the commits that changed this record.", default=None)
    search: Line | None = option("Words in a commit's message, or in a record that it changed.", default=None)


@runs("dashboard channel", "read")
def channel(session: Session, request: Reading) -> Messages:
    """Who changed what and when, newest first."""
    context = session.context()
    tip = str(context.state.revision)
    paths = paths_of(session, context, request.record)
    if request.search:
        found = _search(session, tip, paths, request.search)
        commits = list(request.cut(found))
        total = len(found)
    else:
        commits = history.walk(session.repo, "--date-order", tip, paths=paths, limit=request.limit or None)
        total = len(commits)
        if commits and total == request.limit:
            total = history.count(session.repo, tip, paths=paths)
    events = [_message(session, commit, paths, Listing(limit=SHOWN_CHANGES)) for commit in commits]
    return {"revision": context.state.revision, "events": events, **request.counted(total)}


def _search(session: Session, tip: str, paths: list[str], text: str) -> list[history.Commit]:
    """A hand edit or a batch does not name its todos, so the records are searched as well as the messages."""
    words = [f"--grep={word}" for word in text.split()]
    commits = history.walk(session.repo, "-i", "-F", "--all-match", *words, tip, paths=paths)
    query = search_index.Query(text, ("todo", "gate"), session.call.goal_id, SEARCHED_RECORDS)
    homes: list[str] = []
    for entry in search_index.search(session.store.snapshot(tip), query, session.progress).entries:
        homes += [*layout.todo_paths(entry.goal_id, entry.id), *layout.gate_paths(entry.goal_id, entry.id)]
    if homes:
        commits += history.walk(session.repo, tip, paths=homes)
    by_id = {commit.id: commit for commit in commits}
    # Commits of one second are told apart only by their order in the history.
    return [by_id[each] for each in history.ids(session.repo, "--date-order", tip) if each in by_id]


@request
class OneCommit(Listing):
    commit: Revision = argument("A commit of the state.")


class Whole(TypedDict):
    revision: str
    event: Message


@runs("dashboard commit", "read")
def one_commit(session: Session, request: OneCommit) -> Whole:
    """One commit, with as many of its changes as are asked for."""
    commit = history.commit(session.repo, session.store.revision(request.commit))
    return {"revision": commit.id, "event": _message(session, commit, [], request)}


def _message(session: Session, commit: history.Commit, paths: list[str], listing: Listing) -> Message:
    old = session.store.snapshot(next(iter(commit.parents), None), keep=False)
    new = session.store.snapshot(commit.id, keep=False)
    records = sorted(changed_in(old, new, paths), key=lambda homes: not _is_todo_or_gate(homes[0]))
    changes = [change(old, new, homes) for homes in listing.cut(records)]
    # The server and the saved page redact what they give out, as a commit made with plain git needs.
    return {
        "revision": commit.id,
        "time": times.from_seconds(commit.time),
        "actor": commit.trailer("Loopx-Actor") or commit.author,
        "role": commit.trailer("Loopx-Role"),
        "operation": commit.trailer("Loopx-Operation"),
        "subject": commit.subject,
        "change_count": len(records),
        "changes": diff.entries(each for each in changes if each.before or each.after),
    }


def _is_todo_or_gate(path: str) -> bool:
    kind = layout.kind_of(path)
    return kind is not None and kind.ID in ("todo_id", "gate_id")
