"""The connection to the declared remote. A push is the same compare-and-swap as a local write.

An exchange fetches, merges, decides the write on the merged state, and pushes. The local branch moves
only after that, so a write that lost the race never enters it.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from loopx import local, projects
from loopx.errors import LoopxError, Refused, Unavailable
from loopx.git import STATE_BRANCH, STATE_REF, history, transport
from loopx.git.commits import Identity
from loopx.model import times
from loopx.sharing import forge_merges, remote
from loopx.store.snapshot import Snapshot
from loopx.store.store import RESTORE, Store, fault
from loopx.store.transact import Attempt, Outcome, transact

CONTENDED_SECONDS = 90  # how long to keep trying while other clones win every push
EAGER_SECONDS = 30  # after this long, a writer stops backing off
LONGEST_PAUSE_SECONDS = 8
MAX_PUSHES = 1000
MAX_STALLED_PUSHES = 3  # failures in a row while nobody else moves the branch
UNKNOWN_OUTCOME_HINT = (
    "Run `loopx sync`, then look at `loopx log`. A repeat with the same --idempotency-key is safe."
)


class Exchanged(NamedTuple):
    outcome: Outcome
    remote_before: str | None  # the remote's tip before our push
    remote_after: str | None


def write_nothing(base: Snapshot) -> Outcome:
    """The attempt of a plain sync."""
    return Outcome(base.revision, False, {})


class Link(local.Lock):
    """This clone's connection to its remote. As a context manager, it admits one process at a time.

    It does not hold the branch's lock, so ordinary writes go on while the network is slow.
    Throughout, `ours` is the local tip, `theirs` the remote's, and `head` a revision that has both.
    """

    def __init__(self, store: Store, who: Callable[[], Identity]) -> None:
        super().__init__(local.clone_path(store.repo, "remote.lock"), patience=2 * CONTENDED_SECONDS)
        name = local.declared_remote(store.repo)
        if name is None:
            hint = "Choose who may read it with `loopx remote set NAME`; `git remote -v` lists the names."
            raise Refused("no_remote", "No remote is declared for the state.", hint)
        remote.require_same_address(store.repo, name)
        self.store = store
        self.repo = store.repo
        self.name = name
        self.who = who
        self.restoring = False  # push our history even if the remote has dropped some of it
        self.acknowledged: str | None = None  # while a write is being announced, the revision before it

    def exchange(self, attempt: Attempt = write_nothing) -> Exchanged:
        """Push the pending writes together with `attempt`, which is decided on the merged state.

        When another clone pushes first, this fetches and decides again.
        """
        started = time.monotonic()
        stalled_pushes = 0
        unanswered: list[Outcome] = []  # writes that were sent, and may have arrived
        theirs = self.fetch()
        for push_number in range(1, MAX_PUSHES):
            theirs = forge_merges.follow_up(self, theirs, self._audited)
            try_started = time.monotonic()
            ours, head = self._merge_with(theirs)
            try:
                outcome = attempt(self.store.snapshot(head))
            except LoopxError:
                self._advance(ours, head, theirs)  # so that the loser can see who won
                raise
            candidate = head
            if outcome.changed:
                candidate = outcome.revision
            if candidate is None or candidate == theirs:
                return Exchanged(self._finish(outcome, ours, head, theirs), theirs, theirs)

            if head != theirs:
                self.require_clean(str(head), theirs)
            pushed = self.push(candidate, STATE_REF)
            if pushed.status == "accepted":
                return Exchanged(self._finish(outcome, ours, candidate, candidate), theirs, candidate)
            if pushed.status == "raced":
                _back_off(push_number, try_started, started)
            elif pushed.status != "refused" and outcome.changed:
                unanswered.append(outcome)

            previous = theirs
            if pushed.status != "refused":
                theirs = self._fetch_again(unanswered)
            for sent in unanswered:
                if theirs and self.repo.is_ancestor(str(sent.revision), theirs):
                    arrived = self._finish(sent, None, self._audited(theirs), theirs)
                    return Exchanged(arrived, previous, theirs)

            if theirs == previous:
                stalled_pushes += 1
            else:
                stalled_pushes = 0
            if pushed.status == "refused" or (pushed.status == "silent" and stalled_pushes):
                break
            if stalled_pushes >= MAX_STALLED_PUSHES or time.monotonic() - started > CONTENDED_SECONDS:
                break
        self._advance(ours, head, previous)
        raise self._push_error(pushed, in_doubt=bool(unanswered), stalled=stalled_pushes > 0)

    def pull(self) -> None:
        """Bring in what the remote has, and push nothing."""
        theirs = self.fetch()
        ours, head = self._merge_with(theirs)
        self._advance(ours, head, theirs)

    def push(self, revision: str, ref: str) -> transport.Pushed:
        """Push a revision that the caller has passed through `require_clean`."""
        return transport.push(self.repo, self.name, revision, ref)

    def fetch(self) -> str | None:
        """Fetch the remote's tip. Refuse one that is not state in a format that this version reads."""
        theirs = transport.fetch(self.repo, self.name, STATE_REF)
        if not theirs:
            return None
        try:
            self.store.state(self.store.snapshot(theirs))
        except Refused as error:
            # If we are ahead of the broken tip, we have its repair to push.
            if not self.repo.is_ancestor(theirs, self.ours() or ""):
                raise Refused(error.code, f"On {self.name}: {error.message}", error.hint) from None
        return theirs

    def ours(self) -> str | None:
        """The local tip. Refuse if the branch has lost writes."""
        tip = self.store.tip()
        problem = fault(tip)
        if problem:
            raise Refused("branch_lost_writes", f"Nothing was shared: {problem}.", RESTORE)
        return tip.revision

    def damage(self, theirs: str | None) -> str | None:
        """What happened to the remote's branch, if it no longer has what we last saw there."""
        last_seen = remote.seen(self.repo).revision
        if last_seen is None:
            return None
        if theirs is None:
            return "deleted"
        if self.repo.is_ancestor(last_seen, theirs):
            return None
        if self.repo.is_ancestor(theirs, last_seen):
            return "rewound"
        return "rewritten"

    def restarted(self, ours: str, theirs: str) -> bool:
        """Whether the two are unrelated histories of one project, as after the remote's was purged."""
        if history.merge_base(self.repo, ours, theirs):
            return False
        return self._project_id(ours) == self._project_id(theirs)

    def require_clean(self, tip: str, published: str | None) -> None:
        """Refuse if the history from `published` to `tip` holds private text.

        Every write is scanned, but plain git can commit anything, and a private term may be newer than
        the write that holds it.
        """
        from loopx.boundary import report
        from loopx.boundary.push import scan_unpushed

        allowed = self.store.snapshot(tip).redactor.allowed
        findings = scan_unpushed(self.repo, tip, [published] if published else [], allowed)
        if findings:
            raise Refused(
                "boundary_violation",
                f"Nothing is pushed to {self.name} while the unpushed history holds private text: "
                f"{len(findings)} finding(s), the first in {findings[0].path} ({findings[0].rule}).",
                f"Run `loopx sync --redact`, which keeps a backup. {report.ALLOW}",
                findings=[report.row(finding) for finding in findings],
            )

    def require_remote_intact(self, ours: str | None, theirs: str | None) -> None:
        """Refuse if the remote has lost history. Pushing ours back could publish a purged leak again."""
        if self.restoring:
            return
        damage = self.damage(theirs)
        first_sync = remote.seen(self.repo).synced_at is None
        if not damage and first_sync and ours and theirs and self.restarted(ours, theirs):
            damage = "rewritten"
        if damage:
            raise Refused(
                "remote_rewritten",
                f"{STATE_BRANCH} was {damage} on {self.name}. This clone has lost nothing.",
                "If that was an accident, `loopx sync --restore` puts our history back. If it purged a "
                "leak, `loopx sync --redact` carries our work over without the old history.",
            )

    def join(self, ours: str | None, theirs: str | None) -> str | None:
        """A revision that has both: one of them, or a new merge commit that no ref has yet."""
        if ours is None or theirs is None:
            return ours or theirs
        if self.repo.is_ancestor(ours, theirs):
            return theirs
        if self.repo.is_ancestor(theirs, ours):
            return ours
        from loopx.sharing import merge

        acknowledged = self.store.snapshot(self.acknowledged or ours)
        subject = "Merge another clone's writes"
        return merge.commit(self.store, ours, theirs, self.who(), subject, acknowledged)

    def _project_id(self, revision: str) -> str:
        return self.store.state(self.store.snapshot(revision)).project().project_id

    def _merge_with(self, theirs: str | None) -> tuple[str | None, str | None]:
        """Return the local tip, and that tip joined with `theirs`."""
        ours = self.ours()
        self.require_remote_intact(ours, theirs)
        return ours, self.join(ours, self._audited(theirs))

    def _audited(self, theirs: str | None) -> str | None:
        """The remote's tip, with each illegal change since we last looked undone and kept as a conflict."""
        if not theirs:
            return None
        since, synced_at = remote.seen(self.repo)
        if synced_at is None and self.ours():  # a first sync audits what came after the clone
            since = history.merge_base(self.repo, str(self.ours()), theirs)
        if not since or since == theirs or (self.restoring and self.damage(theirs)):
            return theirs
        from loopx.sharing import audit

        return audit.hold(self.store, since, theirs, self.who())

    def _advance(self, ours: str | None, head: str | None, theirs: str | None) -> None:
        """Move the local branch to `head`, merging in any write made here since it was at `ours`."""

        def catch_up(base: Snapshot) -> Outcome:
            joined = head
            if base.revision != ours:
                joined = self.join(base.revision, head)
            return Outcome(joined, joined != self.repo.ref(STATE_REF), {})

        if head:
            transact(self.store, catch_up)
            with suppress(LoopxError, OSError):  # the inboxes report a project list that cannot be read
                projects.follow(self.repo, self.store.current().project().project_id)
        remote.remember(self.repo, remote.Seen(theirs, times.stamp(datetime.now(UTC))))

    def _finish(self, outcome: Outcome, ours: str | None, head: str | None, theirs: str | None) -> Outcome:
        """Advance the local branch. A write that the remote took has won, so a failure here only warns."""
        try:
            self._advance(ours, head, theirs)
        except (LoopxError, OSError) as error:
            if not outcome.changed:
                raise
            if isinstance(error, LoopxError):
                cause = f"{error.message} {error.hint}"
            else:
                cause = f"{error.strerror}."
            warning = f"{self.name} has this write, and this clone will after `loopx sync`: {cause}"
            return outcome._replace(result=with_warning(outcome.result, warning))
        return outcome

    def _fetch_again(self, unanswered: list[Outcome]) -> str | None:
        try:
            return self.fetch()
        except Unavailable as error:
            if not unanswered:
                raise
            message = f"The write was sent, and may or may not have been made. {error.message}"
            raise Unavailable("outcome_unknown", message, UNKNOWN_OUTCOME_HINT) from None

    def _push_error(self, pushed: transport.Pushed, *, in_doubt: bool, stalled: bool) -> LoopxError:
        if pushed.status == "refused":
            return Refused(
                "push_refused",
                f"{self.name} refuses pushes to {STATE_BRANCH}: {pushed.said}",
                "Your commits are kept here. Send changes for review with --propose NAME and "
                f"`loopx proposal submit NAME`. For live claims, protect {STATE_BRANCH} only against "
                "force pushes and deletion.",
            )
        if in_doubt:
            message = f"The push to {self.name} got no answer, and the write is not there so far"
            return Unavailable("outcome_unknown", f"{message}: {pushed.said}", UNKNOWN_OUTCOME_HINT)
        if stalled:
            hint = f"Nothing was lost. Check that you may push to {self.name}, then try again."
            return Unavailable("push_failed", f"Could not push to {self.name}: {pushed.said}", hint)
        message = f"Other clones won every push to {self.name} for {CONTENDED_SECONDS} s."
        return Unavailable("remote_busy", message, "Nothing was written. Try again.")


def with_warning(result: dict[str, Any], warning: str) -> dict[str, Any]:
    return {**result, "warnings": [*(result.get("warnings") or ()), warning]}


def longest_pause(losses: int, took: float, waited: float) -> float:
    """The most seconds to wait after losing a race. It grows with each loss, in units of one try's time.

    The last winner does not wait at all, so a writer that has waited long stops backing off, or it
    would starve.
    """
    if waited > EAGER_SECONDS:
        return took
    return min(took * (1.5**losses - 1), LONGEST_PAUSE_SECONDS)


def _back_off(losses: int, try_started: float, exchange_started: float) -> None:
    import random

    now = time.monotonic()
    time.sleep(random.uniform(0, longest_pause(losses, now - try_started, now - exchange_started)))
