"""`boundary add-term|allow`: what else counts as private, and which findings do not."""

from collections.abc import Iterator
from typing import Annotated, Any

from typing_extensions import TypedDict

from loopx.boundary import policy, terms
from loopx.boundary.engine import Scanner
from loopx.errors import Refused, UsageError
from loopx.git import Repo
from loopx.kernel.operation import argument, option, request, runs
from loopx.model.values import Form, Line, line
from loopx.session import Session
from loopx.text import Result, renders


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


@renders("boundary add-term")
def render_add_term(result: Result) -> Iterator[str]:
    where = "all of your projects"
    if result["scope"] == "clone":
        where = "this clone"
    yield f"The term is private in {where}. `loopx scan` shows where it already appears."


def _fingerprint(value: object) -> str:
    fingerprint = line(value).lower()
    if not policy.is_fingerprint(fingerprint):
        raise ValueError("copy the whole fingerprint from the finding")
    return fingerprint


@request
class Allow:
    fingerprint: Annotated[str, Form(_fingerprint)] = argument("From a finding, or from a refused write.")
    reason: Line = option("Why it is not private.")


@runs("boundary allow", "write", proposable=True)
def allow(session: Session, request: Allow) -> dict[str, Any]:
    """Allow one finding: in .loopx-boundary for code, on the state branch, or in this clone for a term."""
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


@renders("boundary allow")
def render_allow(result: Result) -> Iterator[str]:
    places = {"state": "on the state branch", "clone": "in this clone"}
    where = places.get(result["kept_in"], f"in {result['kept_in']}; commit that file")
    yield f"Allowed {result['fingerprint']} {where}."


def _allow_in_state(session: Session, request: Allow) -> dict[str, Any]:
    from loopx.kernel.draft import Draft

    def decide(draft: Draft) -> dict[str, Any]:
        draft.require_operator("allow a finding")
        project = draft.state.project()
        known = {entry["fingerprint"]: entry for entry in project.allowed_findings}
        known.setdefault(request.fingerprint, {"fingerprint": request.fingerprint, "reason": request.reason})
        draft.update(project, allowed_findings=tuple(known[key] for key in sorted(known)))
        draft.say(f"Allow the finding {request.fingerprint}")
        return {"fingerprint": request.fingerprint, "kept_in": "state"}

    return session.transact(decide)
