"""`scan`: look for private text in files, commits or the state."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Annotated

from typing_extensions import TypedDict

from loopx.boundary import report, sources
from loopx.boundary.objects import Objects
from loopx.boundary.report import ALLOW, Row, row
from loopx.boundary.scan import Scan
from loopx.errors import Refused, UsageError
from loopx.git import Repo
from loopx.kernel.call import Revision
from loopx.kernel.operation import argument, option, request, runs
from loopx.model.values import MANY, FilePath
from loopx.session import Session
from loopx.text import Result, count, paint, renders


@request
class ScanRequest:
    paths: Annotated[tuple[FilePath, ...], MANY] = argument(
        "Files or folders; by default, the tracked files.", default=(), label="PATH"
    )
    staged: bool = option("What the next commit adds.", default=False)
    range: Revision | None = option("What these commits add, such as origin/main..HEAD.", default=None)
    history: bool = option("Every commit, tag and note, with their messages.", default=False)
    state: bool = option("Every commit of the state branch.", default=False)


class Scanned(TypedDict):
    revision: str | None  # of the state, with --state
    findings: list[Row]
    file_count: int
    byte_count: int
    commit_count: int
    excused_count: int
    warnings: list[str]


@runs("scan")
def scan(session: Session, request: ScanRequest) -> Scanned:
    """Look for credentials, home paths, private hosts and terms, transcripts and private files.

    Exits 1 with findings, and 4 if it could not scan. It also takes --format sarif.
    """
    if sum(map(bool, (request.paths, request.staged, request.range, request.history, request.state))) > 1:
        message = "Paths, --staged, --range, --history and --state do not combine."
        raise UsageError("invalid_usage", message, "Run one scan for each.")
    repo = _repository(session, request)
    with ExitStack() as stack:
        objects = None
        if repo:
            objects = stack.enter_context(Objects(repo))
        reader = Scan(objects, allowed_in_state=lambda: session.redactor.allowed)
        reader.progress = session.progress
        revision = _read(session, request, reader)
    warnings = []
    if repo and reader.commit_count and repo.is_shallow:
        warnings.append("This clone is shallow; `git fetch --unshallow` brings the rest.")
    result: Scanned = {
        "revision": revision,
        "findings": [row(finding) for finding in reader.findings],
        "file_count": reader.file_count,
        "byte_count": reader.byte_count,
        "commit_count": reader.commit_count,
        "excused_count": reader.excused_count,
        "warnings": warnings,
    }
    total = len(reader.findings)
    if total == 1:
        raise Refused("boundary_findings", "Found 1 private item.", ALLOW, **result)
    if total > 1:
        raise Refused("boundary_findings", f"Found {total:,} private items.", ALLOW, **result)
    return result


def _repository(session: Session, request: ScanRequest) -> Repo | None:
    repo = Repo.find(session.folder)
    if repo:
        return repo
    if not request.paths:
        hint = "Name what to read, as in `loopx scan .`, or a repository with --project DIR."
        raise Refused("not_a_repository", "This folder is not inside a git repository.", hint)
    return None


def _read(session: Session, request: ScanRequest, reader: Scan) -> str | None:
    """Scan the source that the request names. Returns the state's revision, if that was the source."""
    if request.paths:
        reader.paths(request.paths)
    elif request.staged:
        reader.changes([sources.staged(reader.objects)])
    elif request.range:
        reader.revisions("--end-of-options", request.range)
    elif request.history:
        reader.history()
    elif request.state:
        # An unreadable or too new loopx.yaml is no reason not to look, so only a missing branch is refused.
        tip = session.store.tip().revision or session.store.current().revision
        reader.revisions(str(tip))
        return tip
    else:
        reader.tree()
    return None


@renders("scan", on_failure=True)
def render_scan(result: Result) -> Iterator[str]:
    summary = _summary(result)
    if result["findings"]:
        yield from report.lines(result["findings"])
        yield paint(f"Read {summary}.", "dim")
    else:
        yield f"{paint('Nothing private', 'green')} in {summary}."


def _summary(result: Result) -> str:
    """How much was read, and how many findings were excused."""
    size = count(result["byte_count"], "byte")
    if result["byte_count"] >= 100_000:
        size = f"{result['byte_count'] / 1e6:,.1f} MB"
    if result["commit_count"]:
        versions = count(result["file_count"], "file version")
        summary = f"{versions} ({size}) in {count(result['commit_count'], 'commit')}"
    else:
        summary = f"{count(result['file_count'], 'file')} ({size})"
    if result["excused_count"]:
        summary += f"; {count(result['excused_count'], 'finding')} excused"
    return summary


@renders("scan", format="sarif", on_failure=True)
def render_sarif(result: Result) -> Iterator[str]:
    yield json.dumps(report.sarif(result["findings"]), separators=(",", ":"))
