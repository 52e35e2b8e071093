"""`check`."""

from collections.abc import Iterator
from typing import NotRequired

from loopx.attention import health
from loopx.errors import Refused, UsageError
from loopx.kernel.operation import Listing, option, request, runs
from loopx.model.record import CUT_HINT, describe_cut
from loopx.model.values import Line, map_text
from loopx.session import Session


class Report(health.Health):
    revision: str | None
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
        return _judge(session, request.base, request.head, request)
    if request.base or request.head:
        raise UsageError("invalid_usage", "--base and --head go together.", "Give both, or neither.")
    context = session.context()
    session.store.require_whole(str(context.state.revision))
    return {"revision": context.state.revision, **health.check(context, request)}  # type: ignore[typeddict-item]


def _judge(session: Session, base: str, head: str, request: Listing) -> Report:
    from loopx.kernel import review
    from loopx.sharing import audit
    from loopx.sharing.merge_preview import MergePreview

    store = session.store
    state, tip = store.at(base)[0], str(store.at(head)[0].revision)
    onto = store.snapshot(state.revision, keep=False)
    tried = MergePreview(onto, tip)
    broken = [each for each, _ in audit.violations(tried.fork, store.snapshot(tip, keep=False))]
    redo = "Take that change out, and make it with a loopx command."
    found = [health.diagnostic(each.rule, each.message, redo, each.path) for each in broken]
    for made in tried.changes:
        for field, line in made.newly_cut_short():
            message = describe_cut(made.path, field, line)
            found.append(health.diagnostic("text_cut_short", message, CUT_HINT, made.path, line))
    for each in tried.conflicts:
        message = each.cause or f"Both sides changed {each.field} of {each.location}."
        hint = "Make the change again, on today's state."
        found.append(health.diagnostic("conflict", message, hint, each.location))
    found = map_text(found, onto.redactor.redact) + _leaks(session, str(state.revision), tip)
    report: Report = {
        "revision": tip,
        "base": str(state.revision),
        "needs_review": review.needed(state, tried.changes),
        "error_count": len(found),
        "warning_count": 0,
        "diagnostics": list(request.cut(found)),
        **request.counted(len(found)),
    }
    if found:
        message = f"The change breaks the rules in {len(found)} place(s). The first: {found[0]['message']}"
        raise Refused("illegal_change", message, found[0]["hint"], **report)
    return report


def _leaks(session: Session, base: str, tip: str) -> list[health.Diagnostic]:
    """Private text in any commit of the change, unless the base or this clone's state excuses it."""
    from loopx.boundary.push import scan_unpushed

    store = session.store
    findings = scan_unpushed(session.repo, tip, [base], store.snapshot(base, keep=False).redactor.allowed)
    brought = {(each.fingerprint, each.commit) for each in findings}
    # A commit cannot excuse its own text.
    allowed = {key for key, commit in _allowed_since(session, base, tip) if (key, commit) not in brought}
    return [
        health.diagnostic(
            "public_boundary_violation",
            f"{each.path} holds a {each.category.replace('_', ' ')} ({each.rule}), {each.fingerprint}.",
            "Rewrite the commits without it, and revoke it if it is a secret.",
            each.path,
            each.line,
        )
        for each in findings
        if each.fingerprint not in allowed
    ]


def _allowed_since(session: Session, base: str, tip: str) -> Iterator[tuple[str, str]]:
    """Each fingerprint that a commit of the change allows, with that commit, if the state has accepted it."""
    from loopx.sharing.history import history

    store = session.store
    state = store.tip().revision
    for commit, parents, _ in history(store, base, tip, ["loopx.yaml"]):
        if not state or not store.repo.is_ancestor(commit, state):
            continue
        earlier = {key for each in parents for key in store.snapshot(each, keep=False).redactor.allowed}
        for key in store.snapshot(commit, keep=False).redactor.allowed:
            if key not in earlier:
                yield key, commit
