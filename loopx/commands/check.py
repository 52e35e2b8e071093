"""`check`: whether the state is healthy, or whether a change to it is legal."""

from collections.abc import Iterator
from typing import NotRequired

from loopx.attention import health, unshared_code, unwanted_code
from loopx.attention.problem import Diagnostic, Problem, diagnostic_lines, tally
from loopx.errors import Refused, UsageError
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.folder_stats import folder_stats
from loopx.kernel.operation import Counted, Listing, option, request, runs
from loopx.model import layout
from loopx.model.record import CUT_HINT, describe_cut
from loopx.model.values import Line, map_text
from loopx.session import Session
from loopx.text import Result, count, paint, renders


class Report(Counted):
    revision: str | None
    error_count: int
    warning_count: int
    diagnostics: list[Diagnostic]
    base: NotRequired[str]  # these two come with --base
    needs_review: NotRequired[list[str]]


@request
class Check(Listing):
    base: Line | None = option("Judge a change: the revision that it would be merged into.", default=None)
    head: Line | None = option("The revision that holds the change.", default=None)


@runs("check", "read")
def check(session: Session, request: Check) -> Report:
    """Check the state's health, or whether merging --head into --base is legal; exit 1 if not."""
    if request.base and request.head:
        if session.call.at:
            raise UsageError("invalid_usage", "--at does not combine with --base and --head.", "Drop --at.")
        return _check_change(session, request.base, request.head, request)
    if request.base or request.head:
        raise UsageError("invalid_usage", "--base and --head go together.", "Give both, or neither.")
    return _check_health(session, request)


@renders("check", on_failure=True)
def render_check(result: Result) -> Iterator[str]:
    yield from diagnostic_lines(result["diagnostics"])
    if not result["ok"]:
        return
    if "base" not in result:
        yield f"{paint('Healthy', 'green')}: {tally(result)}."
    elif result["needs_review"]:
        reasons = ", ".join(result["needs_review"])
        yield f"{paint('Legal', 'green')}. It needs an operator's review: {reasons}."
    else:
        yield f"{paint('Legal', 'green')}."


def _check_health(session: Session, listing: Listing) -> Report:
    context = session.context()
    state = context.state
    session.store.require_whole(str(state.revision))
    context.require_known_agent()
    if context.goal_id not in (None, *state.goal_ids()):
        context.goal()  # raises the usual error for an unknown goal
    goals = (Eligibility(context, goal) for goal in state.goals() if context.goal_id in (None, goal.goal_id))
    problems = [
        *health.file_problems(state.tree.memo(layout.RECEIPTS, folder_stats)),
        *health.find_problems(context, goals),
        *unshared_code.problems(session, context),
        *unwanted_code.problems(session, context),
    ]
    diagnostics = [problem.diagnostic() for problem in problems]
    errors = sum(problem.is_error for problem in problems)
    report: Report = {
        "revision": state.revision,
        "error_count": errors,
        "warning_count": len(problems) - errors,
        "diagnostics": list(listing.cut(diagnostics)),
        **listing.counted(len(problems)),  # type: ignore[typeddict-item]
    }
    if errors:
        first = diagnostics[0]
        message = f"The state has {count(errors, 'error')}. The first: {first['message']}"
        raise Refused("unhealthy", message, first["hint"], **report)
    return report


def _check_change(session: Session, base: str, head: str, request: Listing) -> Report:
    from loopx.kernel import review
    from loopx.sharing import audit
    from loopx.sharing.merge_preview import MergePreview

    store = session.store
    state, _ = store.at(base)
    head_state, _ = store.at(head)
    tip = str(head_state.revision)
    onto = store.snapshot(state.revision, keep=False)
    preview = MergePreview(onto, tip)
    problems = []
    for violation, _ in audit.violations(preview.fork, store.snapshot(tip, keep=False)):
        advice = "Take that change out, and make it with a loopx command."
        problems.append(Problem(violation.rule, violation.message, violation.path, advice=advice))
    for change in preview.changes:
        for field, line in change.newly_cut_short():
            message = describe_cut(change.path, field, line)
            problems.append(Problem("text_cut_short", message, change.path, advice=CUT_HINT, line=line))
    for conflict in preview.conflicts:
        message = conflict.cause or f"Both sides changed {conflict.field} of {conflict.location}."
        advice = "Make the change again, on today's state."
        problems.append(Problem("conflict", message, conflict.location, advice=advice))
    diagnostics = map_text([problem.diagnostic() for problem in problems], onto.redactor.redact)
    diagnostics += _leaks(session, str(state.revision), tip)
    report: Report = {
        "revision": tip,
        "base": str(state.revision),
        "needs_review": review.needed(state, preview.changes),
        "error_count": len(diagnostics),
        "warning_count": 0,
        "diagnostics": list(request.cut(diagnostics)),
        **request.counted(len(diagnostics)),
    }
    if diagnostics:
        first = diagnostics[0]
        message = f"The change breaks the rules in {len(diagnostics)} place(s). The first: {first['message']}"
        raise Refused("illegal_change", message, first["hint"], **report)
    return report


def _leaks(session: Session, base: str, tip: str) -> list[Diagnostic]:
    """Private text in any commit of the change, unless the base or this clone's state allows it."""
    from loopx.boundary.push import scan_unpushed

    store = session.store
    findings = scan_unpushed(session.repo, tip, [base], store.snapshot(base, keep=False).redactor.allowed)
    brought = {(leak.fingerprint, leak.commit) for leak in findings}
    # A commit cannot allow its own findings.
    allowed = {key for key, commit in _allowed_since(session, base, tip) if (key, commit) not in brought}
    return [
        Problem(
            "public_boundary_violation",
            f"{leak.path} holds a {leak.category.replace('_', ' ')} ({leak.rule}), {leak.fingerprint}.",
            leak.path,
            advice="Rewrite the commits without it, and revoke it if it is a secret.",
            line=leak.line,
        ).diagnostic()
        for leak in findings
        if leak.fingerprint not in allowed
    ]


def _allowed_since(session: Session, base: str, tip: str) -> Iterator[tuple[str, str]]:
    """Each fingerprint that a commit of the change allows, with that commit, if the state has accepted it."""
    from loopx.sharing.history import history

    store = session.store
    state = store.tip().revision
    for commit, parents, _ in history(store, base, tip, [layout.PROJECT_FILE]):
        if not state or not store.repo.is_ancestor(commit, state):
            continue
        earlier = {key for parent in parents for key in store.snapshot(parent, keep=False).redactor.allowed}
        for key in store.snapshot(commit, keep=False).redactor.allowed:
            if key not in earlier:
                yield key, commit
