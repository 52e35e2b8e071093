"""`scan`, and the exceptions and terms under `boundary`."""

from contextlib import ExitStack
from typing import Annotated, Any

from typing_extensions import TypedDict

from loopx.boundary import policy, sources, terms
from loopx.boundary.engine import Scanner
from loopx.boundary.objects import Objects
from loopx.boundary.report import ALLOW, Row, row
from loopx.boundary.scan import Scan
from loopx.errors import Refused, UsageError
from loopx.git import Repo
from loopx.kernel.call import Revision
from loopx.kernel.operation import argument, option, request, runs
from loopx.model.values import MANY, FilePath, Form, Line, line
from loopx.session import Session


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
        found = Scan(objects, allowed_in_state=lambda: session.redactor.allowed)
        found.progress = session.progress
        revision = _read(session, request, found)
    warnings = []
    if repo and found.commit_count and repo.is_shallow:
        warnings.append("This clone is shallow; `git fetch --unshallow` brings the rest.")
    result: Scanned = {
        "revision": revision,
        "findings": [row(finding) for finding in found.findings],
        "file_count": found.file_count,
        "byte_count": found.byte_count,
        "commit_count": found.commit_count,
        "excused_count": found.excused_count,
        "warnings": warnings,
    }
    count = len(found.findings)
    if count == 1:
        raise Refused("boundary_findings", "Found 1 private item.", ALLOW, **result)
    if count > 1:
        raise Refused("boundary_findings", f"Found {count:,} private items.", ALLOW, **result)
    return result


def _repository(session: Session, request: ScanRequest) -> Repo | None:
    repo = Repo.find(session.folder)
    if repo:
        return repo
    if not request.paths:
        hint = "Name what to read, as in `loopx scan .`, or a repository with --project DIR."
        raise Refused("not_a_repository", "This folder is not inside a git repository.", hint)
    return None


def _read(session: Session, request: ScanRequest, found: Scan) -> str | None:
    """Scan the source that the request names. Returns the state's revision, if that was the source."""
    if request.paths:
        found.paths(request.paths)
    elif request.staged:
        found.changes([sources.staged(found.objects)])
    elif request.range:
        found.revisions("--end-of-options", request.range)
    elif request.history:
        found.history()
    elif request.state:
        # An unreadable or too new loopx.yaml is no reason not to look, so only a missing branch is refused.
        tip = session.store.tip().revision or session.store.current().revision
        found.revisions(str(tip))
        return tip
    else:
        found.tree()
    return None


@request
class Term:
    term: Line = argument("A name or phrase that must stay private. Case is ignored.")
    user: bool = option("Add it for all of your projects, not only this clone.", default=False)


class TermAdded(TypedDict):
    changed: bool
    scope: str


@runs("boundary add-term")
def add_term(session: Session, request: Term) -> TermAdded:
    """Add a private term. The list stays on this machine, and no report repeats it."""
    repo = None
    if not request.user:
        repo = Repo.find(session.folder)
    before = terms.load_terms(repo)
    terms.add_term(repo, request.term)
    changed = terms.load_terms(repo) != before
    if repo:
        return {"changed": changed, "scope": "clone"}
    return {"changed": changed, "scope": "user"}


def _fingerprint(value: object) -> str:
    found = line(value).lower()
    if not policy.is_fingerprint(found):
        raise ValueError("copy the whole fingerprint from the finding")
    return found


@request
class Allow:
    fingerprint: Annotated[str, Form(_fingerprint)] = argument("From a finding, or from a refused write.")
    reason: Line = option("Why it is not private.")


@runs("boundary allow", "write", proposable=True)
def allow(session: Session, request: Allow) -> dict[str, Any]:
    """Excuse one finding: in .loopx-boundary for code, on the state branch, or in this clone for a term."""
    key = request.fingerprint
    if key.startswith("state-"):
        return _allow_in_state(session, request)
    session.actor.require_operator("allow a finding")
    if session.call.propose:
        message = "Only an exception for state can be proposed."
        raise UsageError("invalid_usage", message, "Leave out --propose.")
    kept_in = policy.FILE
    if key.startswith("term-"):
        kept_in = "clone"
    elif Scanner(terms.load_terms(session.repo)).scan_text(request.reason):
        raise Refused("boundary_violation", "The reason holds something private.", "Describe it instead.")
    replayed = session.replay()
    if replayed:
        return replayed
    changed = policy.allow(session.repo, key, request.reason, session.call.dry_run)
    result = {"revision": None, "fingerprint": key, "kept_in": kept_in}
    if session.call.dry_run:
        return {"changed": False, **result, "dry_run": True, "would_change": changed}
    return session.remember({"changed": changed, **result})


def _allow_in_state(session: Session, request: Allow) -> dict[str, Any]:
    from loopx.kernel.draft import Draft

    def decide(draft: Draft) -> dict[str, Any]:
        draft.require_operator("allow a finding")
        project = draft.state.project()
        known = {each["fingerprint"]: each for each in project.allowed_findings}
        known.setdefault(request.fingerprint, {"fingerprint": request.fingerprint, "reason": request.reason})
        draft.update(project, allowed_findings=tuple(known[key] for key in sorted(known)))
        draft.say(f"Allow the finding {request.fingerprint}")
        return {"fingerprint": request.fingerprint, "kept_in": "state"}

    return session.transact(decide)
