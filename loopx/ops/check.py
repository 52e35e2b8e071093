"""`check`."""

from typing import NotRequired

from loopx.errors import Refused, UsageError
from loopx.kernel.operation import Listing, option, request, runs
from loopx.model.values import Line, map_text
from loopx.session import Session
from loopx.views import health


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
        return _judge(session, request.base, request.head, request)
    if request.base or request.head:
        raise UsageError("invalid_usage", "--base and --head go together.", "Give both, or neither.")
    scope = session.scope()
    session.store.require_whole(str(scope.state.revision))
    return {"revision": scope.state.revision, **health.check(scope, request)}  # type: ignore[typeddict-item]


def _judge(session: Session, base: str, head: str, request: Listing) -> Report:
    from loopx.kernel import review
    from loopx.store import audit
    from loopx.store.trial import Trial

    store = session.store
    state, tip = store.at(base)[0], str(store.at(head)[0].revision)
    onto = store.snapshot(state.revision, keep=False)
    tried = Trial(onto, tip)
    broken = [each for each, _ in audit.violations(tried.fork, store.snapshot(tip, keep=False))]
    redo = "Take that change out, and make it with a loopx command."
    found = [health.diagnostic(each.rule, each.message, redo, each.path) for each in broken]
    for each in tried.conflicts:
        message = each.cause or f"Both sides changed {each.field} of {each.location}."
        hint = "Make the change again, on today's state."
        found.append(health.diagnostic("conflict", message, hint, each.location))
    found = map_text(found, onto.screen.redact) + _leaks(session, str(state.revision), tip)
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
    """In any commit of the change. Only the base, or an operator's own act since, excuses a finding."""
    from loopx.boundary.push import scan_unpushed
    from loopx.store.audit import history

    store = session.store
    acts = (each for each, _, by in history(store, base, tip, ["loopx.yaml"]) if by and not by.agent)
    allowed = {key for each in (base, *acts) for key in store.snapshot(each, keep=False).screen.allowed}
    return [
        health.diagnostic(
            "public_boundary_violation",
            f"{each.path} holds a {each.category.replace('_', ' ')} ({each.rule}), {each.fingerprint}.",
            "Rewrite the commits without it, and revoke it if it is a secret.",
            each.path,
            each.line,
        )
        for each in scan_unpushed(session.repo, tip, [base], allowed)
    ]
