"""`dashboard diff`: what `work diff` shows, highlighted. `dashboard work` follows it cheaply."""

from typing_extensions import TypedDict

from loopx.attention import diffs, markdown
from loopx.commands.work.diff import Diff, FileChange, Work, describe, diff
from loopx.commands.work.seen import latest_commit
from loopx.kernel.operation import option, request, runs
from loopx.model.values import Count, Name, Ref
from loopx.session import Session
from loopx.work import branch


@request
class Highlighted:
    todo_id: Ref | None = option("The todo; the whole work branch unless given.", default=None)
    limit: Count = option("How many lines to return; 0 for all. No file is cut.", default=6_000)


class File(FileChange):
    notes: list[str]
    hunks: list[diffs.Hunk] | None  # null if it does not fit the limit


class Reading(TypedDict):
    revision: str | None
    work: Work | None
    summary: markdown.Tree
    commit: str | None
    files: list[File]
    line_count: int


@runs("dashboard diff", "read")
def highlighted(session: Session, request: Highlighted) -> Reading:
    """A todo's work, or the whole branch's, file by file."""
    found = diff(session, Diff(todo_id=request.todo_id, limit=0))
    line_count = found["patch"].count("\n")
    room = request.limit or line_count
    files: list[File] = []
    for change, section in zip(found["changes"], diffs.sections(found["patch"]), strict=True):
        file: File = {**change, "notes": diffs.notes(section), "hunks": None}
        if section.count("\n") <= room:
            room -= section.count("\n")
            file["hunks"] = diffs.hunks(change["path"], section)
        files.append(file)
    work = found["work"]
    return {
        "revision": found["revision"],
        "work": work,
        "summary": markdown.tree(work and work["summary"]),
        "commit": found["commit"],
        "files": files,
        "line_count": line_count,
    }


@request
class Opened:
    todo_id: Ref | None = option("The todo; the whole work branch unless given.", default=None)
    commit: Name | None = option("The commit that was read, if the work had one.", default=None)


class Standing(TypedDict):
    revision: str | None
    work: Work | None
    stale: bool  # the work is now another commit


@runs("dashboard work", "read")
def standing(session: Session, request: Opened) -> Standing:
    """How the work that a page shows stands now."""
    context = session.context()
    work = None
    if request.todo_id:
        todo = context.todo(request.todo_id)
        work = describe(context, todo)
        commit = latest_commit(session, context, todo)
    else:
        commit = branch.tip(session.repo, context.goal().goal_id)
    return {"revision": context.state.revision, "work": work, "stale": commit != request.commit}
