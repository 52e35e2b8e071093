"""`doctor`: is loopx able to work here, and can it mend what is not?"""

import os
from collections.abc import Callable

from typing_extensions import TypedDict

from loopx.commands.trust import pending
from loopx.errors import LoopxError, Refused
from loopx.git import STATE_BRANCH, remotes
from loopx.hosts import installer
from loopx.kernel.operation import option, request, runs
from loopx.session import Session
from loopx.sharing import remote
from loopx.store import branch
from loopx.store.store import RESTORE, fault

LEFTOVER_SECONDS = 2


@request
class Doctor:
    fix: bool = option("Restore lost writes and the git hooks, and remove leftover locks.", default=False)


class Finding(TypedDict):
    name: str
    status: str  # ok, fixed, warning or error
    detail: str


class Checkup(TypedDict):
    checks: list[Finding]


Result = tuple[str, str]


def _git(session: Session, fix: bool) -> Result:
    return "ok", session.repo.git_version()


def _identity(session: Session, fix: bool) -> Result:
    return "ok", "set, and commits are signed" if session.identity.sign else "set"


def _locks(session: Session, fix: bool) -> Result:
    if not os.access(session.repo.common_dir, os.W_OK):
        return (
            "warning",
            ".git is read-only: state can be read and not written. See docs/hosts.md for sandboxes.",
        )
    with branch.Branch(session.repo):
        if not branch.ref_locks(session.repo):
            return "ok", "none left over"
        if fix:
            import time

            time.sleep(LEFTOVER_SECONDS)  # one that outlasts this is not a running git's
            branch.remove_locks(session.repo, LEFTOVER_SECONDS)
            return "fixed", "removed a leftover ref lock"
    return "error", "A ref lock blocks writes. If no git is running, run `loopx doctor --fix`."


def _branch(session: Session, fix: bool) -> Result:
    if problem := fault(session.store.tip()):
        if not fix:
            return "error", f"{problem}. {RESTORE}"
        restore(session)
        return "fixed", f"{problem}; restored"
    state = session.store.current()
    session.store.require_whole(str(state.revision))
    return "ok", f"{STATE_BRANCH} at {str(state.revision)[:12]}, format {state.project().format}"


def restore(session: Session) -> None:
    """Bring back the acknowledged writes, and keep whatever was committed since."""
    with branch.Branch(session.repo) as held:
        tip = session.store.tip()
        if tip.lost is None:
            return
        target = tip.lost
        if tip.branch and not session.repo.is_ancestor(tip.branch, tip.lost):
            from loopx.sharing import merge

            target = merge.commit(
                session.store, tip.branch, tip.lost, session.identity, "Restore lost writes"
            )
        if not held.swap(tip.branch, target):
            raise Refused("busy", "The branch moved while it was being restored.", "Run this again.")


def _remote(session: Session, fix: bool) -> Result:
    if (shared := remote.sharing(session.store)) is None:
        return "ok", "none declared, so the state stays on this machine"
    if shared["remote"] not in remotes.names(session.repo):
        return (
            "error",
            f"Git has no remote {shared['remote']} any more. Run `loopx remote set NAME` or `unset`.",
        )
    if shared["ahead_count"]:
        return "warning", f"{shared['remote']} lacks {shared['ahead_count']} commit(s); run `loopx sync`."
    return "ok", f"{shared['remote']} had everything when last asked"


def _hooks(session: Session, fix: bool) -> Result:
    from loopx.githooks.install import installer, record, upkeep
    from loopx.githooks.install.report import inspect

    if record.is_turned_off(session.repo):
        return "warning", upkeep.TURNED_OFF
    warnings = inspect(session.repo, probe=True)["warnings"]
    if not warnings:
        return "ok", "git reaches them"
    if not fix:
        return "warning", " ".join([*warnings, "Run `loopx hooks install`."])
    report = installer.install(session.repo)
    if report["active"] and report["changed"]:
        return "fixed", "put them back"
    return "warning", " ".join(report["warnings"] or warnings)


def _trust(session: Session, fix: bool) -> Result:
    if session.store.tip().revision and (count := len(pending(session))):
        return "warning", f"{count} stored command(s) will not run until accepted; see `loopx trust`."
    return "ok", "every stored command is accepted"


CHECKS: dict[str, Callable[[Session, bool], Result]] = {
    "git": _git,
    "identity": _identity,
    "locks": _locks,
    "branch": _branch,
    "remote": _remote,
    "hooks": _hooks,
    "trust": _trust,
    "adapters": installer.checkup,
}


@runs("doctor")
def doctor(session: Session, request: Doctor) -> Checkup:
    """Check the installation in this clone; with --fix, mend what can be mended."""
    session.store.tip()
    checks: list[Finding] = []
    for name, check in CHECKS.items():
        try:
            status, detail = check(session, request.fix)
        except LoopxError as error:
            status, detail = "error", f"{session.safe(error).message} {error.hint}"
        checks.append({"name": name, "status": status, "detail": detail})
    if failed := [each for each in checks if each["status"] == "error"]:
        names = ", ".join(each["name"] for each in failed)
        raise Refused("doctor_failed", f"These checks failed: {names}.", failed[0]["detail"], checks=checks)
    return {"checks": checks}
