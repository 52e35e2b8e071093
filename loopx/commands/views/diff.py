"""`dashboard diff`: what `work diff` shows, highlighted."""

from typing_extensions import TypedDict

from loopx.attention import diffs, markdown
from loopx.commands.work.diff import Diff, FileChange, Work, diff
from loopx.kernel.operation import option, request, runs
from loopx.model.values import Count, Ref
from loopx.session import Session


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
