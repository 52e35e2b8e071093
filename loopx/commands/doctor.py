"""`doctor`: check that loopx can work in this clone, and repair what can be repaired."""

import os
import time
from collections.abc import Callable, Iterator

from typing_extensions import TypedDict

from loopx.commands.trust import pending
from loopx.errors import LoopxError, Refused
from loopx.git import STATE_BRANCH, remotes
from loopx.githooks.install import installer as hook_installer
from loopx.githooks.install import record, upkeep
from loopx.githooks.install.report import inspect
from loopx.hosts import installer as host_installer
from loopx.kernel.operation import option, request, runs
from loopx.session import Session
from loopx.sharing import remote
from loopx.store import branch
from loopx.store.store import RESTORE, fault
from loopx.text import Result, paint, renders, table

# A running git holds a ref lock for much less than this.
LEFTOVER_SECONDS = 2
COLOURS = {"ok": "green", "fixed": "green", "warning": "yellow", "error": "red"}

# What each check returns: a status, which is a key of `COLOURS`, and a sentence about it.
Diagnosis = tuple[str, str]


@request
class Doctor:
    fix: bool = option("Restore lost writes and the git hooks, and remove leftover locks.", default=False)


class Finding(TypedDict):
    name: str
    status: str  # ok, fixed, warning or error
    detail: str


class Checkup(TypedDict):
    checks: list[Finding]


@runs("doctor")
def doctor(session: Session, request: Doctor) -> Checkup:
    """Check the installation in this clone; with --fix, repair what can be repaired."""
    session.store.tip()  # outside a repository, fail once and not in each check
    checks: list[Finding] = []
    for name, check in CHECKS.items():
        try:
            status, detail = check(session, request.fix)
        except LoopxError as error:
            session.safe(error)
            status = "error"
            detail = f"{error.message} {error.hint}"
        checks.append({"name": name, "status": status, "detail": detail})
    failed = [finding for finding in checks if finding["status"] == "error"]
    if failed:
        names = ", ".join(finding["name"] for finding in failed)
        raise Refused("doctor_failed", f"These checks failed: {names}.", failed[0]["detail"], checks=checks)
    return {"checks": checks}


@renders("doctor", on_failure=True)
def render_doctor(result: Result) -> Iterator[str]:
    rows = []
    for finding in result["checks"]:
        status = paint(finding["status"], COLOURS[finding["status"]])
        rows.append((status, finding["name"], finding["detail"]))
    return table(rows)


def _check_git(session: Session, fix: bool) -> Diagnosis:
    return "ok", session.repo.git_version()


def _check_identity(session: Session, fix: bool) -> Diagnosis:
    if session.identity.sign:
        return "ok", "set, and commits are signed"
    return "ok", "set"


def _check_locks(session: Session, fix: bool) -> Diagnosis:
    if not os.access(session.repo.common_dir, os.W_OK):
        detail = ".git is read-only: state can be read and not written. See docs/reference/adapters.md."
        return "warning", detail
    with branch.Branch(session.repo):
        if not branch.ref_locks(session.repo):
            return "ok", "none left over"
        if fix:
            time.sleep(LEFTOVER_SECONDS)
            branch.remove_locks(session.repo, LEFTOVER_SECONDS)
            return "fixed", "removed a leftover ref lock"
    return "error", "A ref lock blocks writes. If no git is running, run `loopx doctor --fix`."


def _check_branch(session: Session, fix: bool) -> Diagnosis:
    problem = fault(session.store.tip())
    if problem:
        if not fix:
            return "error", f"{problem}. {RESTORE}"
        _restore_lost_writes(session)
        return "fixed", f"{problem}; restored"
    state = session.store.current()
    revision = str(state.revision)
    session.store.require_whole(revision)
    return "ok", f"{STATE_BRANCH} at {revision[:12]}, format {state.project().format}"


def _restore_lost_writes(session: Session) -> None:
    """Bring back the acknowledged writes, and keep whatever was committed since."""
    with branch.Branch(session.repo) as locked:
        tip = session.store.tip()
        if tip.lost is None:
            return
        target = tip.lost
        if tip.branch and not session.repo.is_ancestor(tip.branch, tip.lost):
            from loopx.sharing import merge

            target = merge.commit(
                session.store, tip.branch, tip.lost, session.identity, "Restore lost writes"
            )
        if not locked.swap(tip.branch, target):
            raise Refused("busy", "The branch moved while it was being restored.", "Run this again.")


def _check_remote(session: Session, fix: bool) -> Diagnosis:
    sharing = remote.sharing(session.store)
    if sharing is None:
        return "ok", "none declared, so the state stays on this machine"
    name = sharing["remote"]
    if name not in remotes.names(session.repo):
        return "error", f"Git has no remote {name} any more. Run `loopx remote set NAME` or `unset`."
    if sharing["ahead_count"]:
        return "warning", f"{name} lacks {sharing['ahead_count']} commit(s); run `loopx sync`."
    return "ok", f"{name} had everything when last asked"


def _check_hooks(session: Session, fix: bool) -> Diagnosis:
    if record.is_turned_off(session.repo):
        return "warning", upkeep.TURNED_OFF
    warnings = inspect(session.repo, probe=True)["warnings"]
    if not warnings:
        return "ok", "git reaches them"
    if not fix:
        return "warning", " ".join([*warnings, "Run `loopx hooks install`."])
    report = hook_installer.install(session.repo)
    if report["active"] and report["changed"]:
        return "fixed", "put them back"
    return "warning", " ".join(report["warnings"] or warnings)


def _check_trust(session: Session, fix: bool) -> Diagnosis:
    if session.store.tip().revision:
        count = len(pending(session))
        if count:
            return "warning", f"{count} stored command(s) will not run until accepted; see `loopx trust`."
    return "ok", "every stored command is accepted"


CHECKS: dict[str, Callable[[Session, bool], Diagnosis]] = {
    "git": _check_git,
    "identity": _check_identity,
    "locks": _check_locks,
    "branch": _check_branch,
    "remote": _check_remote,
    "hooks": _check_hooks,
    "trust": _check_trust,
    "adapters": host_installer.checkup,
}
