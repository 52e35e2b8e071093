"""Exchanging state with the declared remote. A push is the same compare-and-swap as a local write.

Fetch, merge, decide on the merged tree and push. Only then does the local branch move, so a write
that lost never enters it.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from loopx import local, projects
from loopx.errors import LoopxError, Refused, Unavailable
from loopx.git import STATE_BRANCH, STATE_REF, Repo
from loopx.kernel.state import State
from loopx.model import times
from loopx.model.values import clip
from loopx.sharing import forge_merges, remote, transport
from loopx.store.commits import Identity
from loopx.store.snapshot import Snapshot
from loopx.store.store import RESTORE, Store, fault
from loopx.store.transact import Attempt, Outcome, transact

if TYPE_CHECKING:
    from loopx.model.conflict import Conflict

CONTENDED_SECONDS = 90
EAGER_SECONDS = 30
QUEUED_SECONDS, WRITES_PER_GAP, GAP_SECONDS = 0.05, 30, 1.5
LONGEST_PAUSE_SECONDS = 8
FRUITLESS_PUSHES = 3  # in a row, with nobody else moving the branch
LOOK = "Run `loopx sync`, then look at `loopx log`. A repeat with the same --idempotency-key is safe."


class Exchanged(NamedTuple):
    outcome: Outcome
    found: str | None  # the remote's tip before our push
    shared: str | None  # and after it


def nothing(base: Snapshot) -> Outcome:
    """The attempt of a plain sync."""
    return Outcome(base.revision, False, {})


class Link(local.Lock):
    """This clone's line to its remote, used by one process at a time.

    It is not the branch's lock, so ordinary writes go on while the network is slow.
    """

    def __init__(self, store: Store, who: Callable[[], Identity]) -> None:
        super().__init__(local.clone_path(store.repo, "remote.lock"), patience=2 * CONTENDED_SECONDS)
        name = local.declared_remote(store.repo)
        if name is None:
            hint = "Choose who may read it with `loopx remote set NAME`; `git remote -v` lists the names."
            raise Refused("no_remote", "No remote is declared for the state.", hint)
        remote.require_same_address(store.repo, name)
        self.store, self.repo, self.name, self.who = store, store.repo, name, who
        self.restoring = False  # push our history even if the remote has dropped some of it
        self.acknowledged: str | None = None  # set while a write is being announced: the revision before it

    def exchange(self, attempt: Attempt = nothing) -> Exchanged:
        """Publish the pending writes, and with them `attempt`, decided on the merged state."""
        started, fruitless = time.monotonic(), 0
        unanswered: list[Outcome] = []
        theirs = self.fetch()
        for losses in range(1, 1000):
            theirs = forge_merges.follow_up(self, theirs, self._vetted)
            began, (ours, head) = time.monotonic(), self._merged(theirs)
            try:
                outcome = attempt(self.store.snapshot(head))
            except LoopxError:
                self._land(ours, head, theirs)  # so that the loser can see who won
                raise
            candidate = outcome.revision if outcome.changed else head
            if candidate is None or candidate == theirs:
                return Exchanged(self._landed(outcome, ours, head, theirs), theirs, theirs)
            if head != theirs:
                self.require_clean(str(head), theirs)
            pushed = self.push(candidate, STATE_REF)
            if pushed.status == "accepted":
                return Exchanged(self._landed(outcome, ours, candidate, candidate), theirs, candidate)
            if pushed.status == "raced":
                import random

                now = time.monotonic()
                time.sleep(random.uniform(0, longest_pause(losses, now - began, now - started)))
            elif pushed.status != "refused" and outcome.changed:
                unanswered.append(outcome)
            before, theirs = theirs, theirs if pushed.status == "refused" else self._look(unanswered)
            for each in unanswered:
                if theirs and self.repo.is_ancestor(str(each.revision), theirs):
                    return Exchanged(self._landed(each, None, self._vetted(theirs), theirs), before, theirs)
            fruitless = fruitless + 1 if theirs == before else 0
            final = pushed.status == "refused" or (pushed.status == "silent" and fruitless)
            if final or fruitless >= FRUITLESS_PUSHES or time.monotonic() - started > CONTENDED_SECONDS:
                break
        self._land(ours, head, before)
        raise self._failure(pushed, bool(unanswered), bool(fruitless))

    def pull(self) -> None:
        """Bring in what the remote has, and push nothing."""
        theirs = self.fetch()
        self._land(*self._merged(theirs), theirs)

    def push(self, revision: str, ref: str) -> transport.Pushed:
        return transport.push(self.repo, self.name, revision, ref, checked=True)

    def fetch(self) -> str | None:
        theirs = transport.fetch(self.repo, self.name, STATE_REF)
        try:
            if theirs:
                self.store.state(self.store.snapshot(theirs))  # it must be state, in a format that we know
        except Refused as error:
            if not self.repo.is_ancestor(str(theirs), self.ours() or ""):  # or we have its repair to push
                raise Refused(error.code, f"On {self.name}: {error.message}", error.hint) from None
        return theirs

    def ours(self) -> str | None:
        tip = self.store.tip()
        if problem := fault(tip):
            raise Refused("branch_lost_writes", f"Nothing was shared: {problem}.", RESTORE)
        return tip.revision

    def damage(self, theirs: str | None) -> str | None:
        """What happened to the remote's branch, if it no longer has what we saw there."""
        last = remote.seen(self.repo).revision
        if last is None or (theirs and self.repo.is_ancestor(last, theirs)):
            return None
        if theirs is None:
            return "deleted"
        return "rewound" if self.repo.is_ancestor(theirs, last) else "rewritten"

    def restarted(self, ours: str, theirs: str) -> bool:
        """One project with two unrelated histories: someone started the remote's afresh."""
        if self.repo.run("merge-base", ours, theirs, check=False).returncode == 0:
            return False
        mine, other = (self.store.state(self.store.snapshot(each)).project() for each in (ours, theirs))
        return mine.project_id == other.project_id

    def require_clean(self, tip: str, published: str | None) -> None:
        """Plain git can commit anything, and a private term may be newer than the write that holds it."""
        from loopx.boundary import report
        from loopx.boundary.push import scan_unpushed

        allowed = self.store.snapshot(tip).redactor.allowed
        if found := scan_unpushed(self.repo, tip, [published] if published else [], allowed):
            raise Refused(
                "boundary_violation",
                f"Nothing is pushed to {self.name} while the unpushed history holds private text: "
                f"{len(found)} finding(s), the first in {found[0].path} ({found[0].rule}).",
                f"Run `loopx sync --redact`, which keeps a backup. {report.ALLOW}",
                findings=[report.row(each) for each in found],
            )

    def require_whole(self, ours: str | None, theirs: str | None) -> None:
        """Pushing our history back unasked could publish again what someone took pains to remove."""
        if self.restoring:
            return
        how, first_time = self.damage(theirs), remote.seen(self.repo).synced_at is None
        if how or (first_time and ours and theirs and self.restarted(ours, theirs)):
            raise Refused(
                "remote_rewritten",
                f"{STATE_BRANCH} was {how or 'rewritten'} on {self.name}. This clone has lost nothing.",
                "If that was an accident, `loopx sync --restore` puts our history back. If it purged a "
                "leak, `loopx sync --redact` carries our work over without the old history.",
            )

    def _merged(self, theirs: str | None) -> tuple[str | None, str | None]:
        """The local tip, and that joined with `theirs`."""
        ours = self.ours()
        self.require_whole(ours, theirs)
        return ours, self.join(ours, self._vetted(theirs))

    def _vetted(self, theirs: str | None) -> str | None:
        """The remote's tip, with whatever broke the rules since we last looked put back and held."""
        last, synced_at = remote.seen(self.repo)
        if synced_at is None and theirs and self.ours():  # a first sync: judge what came after our clone
            common = self.repo.run("merge-base", str(self.ours()), theirs, check=False)
            last = common.stdout.decode().strip()
        if not theirs or not last or last == theirs or (self.restoring and self.damage(theirs)):
            return theirs
        from loopx.sharing import audit

        return audit.hold(self.store, last, theirs, self.who())

    def join(self, ours: str | None, theirs: str | None) -> str | None:
        """A revision that has both: one of them, or a merge that no ref has yet."""
        if ours is None or theirs is None:
            return ours or theirs
        if self.repo.is_ancestor(ours, theirs):
            return theirs
        if self.repo.is_ancestor(theirs, ours):
            return ours
        from loopx.sharing import merge

        acknowledged = self.store.snapshot(self.acknowledged or ours)
        return merge.commit(
            self.store, ours, theirs, self.who(), "Merge another clone's writes", acknowledged
        )

    def _land(self, ours: str | None, head: str | None, shared: str | None) -> None:
        """Move the branch on to `head`, which has `ours`. Writes made here meanwhile are merged in."""

        def catch_up(base: Snapshot) -> Outcome:
            joined = head if base.revision == ours else self.join(base.revision, head)
            return Outcome(joined, joined != self.repo.ref(STATE_REF), {})

        if head:
            transact(self.store, catch_up)
            with suppress(LoopxError, OSError):  # the inboxes report a list that cannot be read
                projects.follow(self.repo, self.store.current().project().project_id)
        remote.remember(self.repo, remote.Seen(shared, times.stamp(datetime.now(UTC))))

    def _landed(self, outcome: Outcome, ours: str | None, head: str | None, shared: str | None) -> Outcome:
        """A write that the remote took has won, whatever then goes wrong here."""
        try:
            self._land(ours, head, shared)
        except (LoopxError, OSError) as error:
            if not outcome.changed:
                raise
            why = f"{error.message} {error.hint}" if isinstance(error, LoopxError) else f"{error.strerror}."
            warning = f"{self.name} has this write, and this clone will after `loopx sync`: {why}"
            return outcome._replace(result=warned(outcome.result, warning))
        return outcome

    def _look(self, unanswered: list[Outcome]) -> str | None:
        try:
            return self.fetch()
        except Unavailable as error:
            if not unanswered:
                raise
            message = f"The write was sent, and may or may not have been made. {error.message}"
            raise Unavailable("outcome_unknown", message, LOOK) from None

    def _failure(self, pushed: transport.Pushed, in_doubt: bool, fruitless: bool) -> LoopxError:
        if pushed.status == "refused":
            return refused(self.name, pushed.said)
        if in_doubt:
            message = (
                f"The push to {self.name} got no answer, and the write is not there so far: {pushed.said}"
            )
            return Unavailable("outcome_unknown", message, LOOK)
        if fruitless:
            hint = f"Nothing was lost. Check that you may push to {self.name}, then try again."
            return Unavailable("push_failed", f"Could not push to {self.name}: {pushed.said}", hint)
        message = f"Other clones won every push to {self.name} for {CONTENDED_SECONDS} s."
        return Unavailable("remote_busy", message, "Nothing was written. Try again.")


def refused(name: str, said: str) -> Refused:
    return Refused(
        "push_refused",
        f"{name} refuses pushes to {STATE_BRANCH}: {said}",
        "Your commits are kept here. Send changes for review with --propose NAME and `loopx proposal submit "
        f"NAME`. For live claims, protect {STATE_BRANCH} only against force pushes and deletion.",
    )


def warned(result: dict[str, object], warning: str) -> dict[str, object]:
    earlier = result.get("warnings")
    return {**result, "warnings": [*(earlier if isinstance(earlier, list) else ()), warning]}


def longest_pause(losses: int, took: float, waited: float) -> float:
    """It grows with each loss, in units of how long a try takes on this link.

    Whoever has just won does not wait at all, so a writer that has waited long presses, or would starve.
    """
    return took if waited > EAGER_SECONDS else min(took * (1.5**losses - 1), LONGEST_PAUSE_SECONDS)


def decide(store: Store, attempt: Attempt, who: Callable[[], Identity]) -> Outcome:
    """A write that has one winner across machines."""
    link, asked = Link(store, who), time.monotonic()
    with link:
        # Agents that queue here push back to back, sooner than another clone can catch up. So leave gaps.
        if time.monotonic() - asked > QUEUED_SECONDS and os.urandom(1)[0] < 256 / WRITES_PER_GAP:
            time.sleep(GAP_SECONDS)
        return link.exchange(attempt).outcome


def announce(
    store: Store,
    outcome: Outcome,
    attempt: Attempt,
    who: Callable[[], Identity],
    redact: Callable[[str], str],
) -> Outcome:
    """Push a write that was just made here. The result warns if that failed, or if the merge clashed.

    One that changed nothing is decided again, on what the remote has.
    """
    known = {each.conflict_id for each in State(store.snapshot(outcome.revision)).conflicts()}
    refusals: list[LoopxError] = []

    def again(base: Snapshot) -> Outcome:
        try:
            return attempt(base)
        except LoopxError as refusal:
            refusals.append(refusal)
            raise

    try:
        with Link(store, who) as link:
            if outcome.changed:
                link.acknowledged = store.repo.resolve(f"{outcome.revision}^")
                link.exchange()
            else:
                outcome = link.exchange(again).outcome
        result = {**outcome.result, "pushed": True}
    except (LoopxError, OSError) as error:
        if error in refusals:
            raise
        cause = error if isinstance(error, LoopxError) else local.explain(error)
        done = "Saved here, but other machines go on" if outcome.changed else "Other machines may differ"
        warning = f"{done} until `loopx sync` succeeds. {cause.message}"
        result = warned({**outcome.result, "pushed": False}, redact(warning))
    conflicts = State(store.snapshot(store.tip().revision)).conflicts()
    new = [each for each in conflicts if each.conflict_id not in known]
    if new:
        result = warned(result, redact(_clash_warning(new)))
    return outcome._replace(result=result)


def _clash_warning(conflicts: "list[Conflict]") -> str:
    first = conflicts[0]
    standing = clip(getattr(first, first.stands), 60)
    return (
        f"Merging with the other clones' writes found {len(conflicts)} conflict(s). For now the "
        f"{first.field} of {first.todo_id or first.location} is {standing}. See `loopx conflict list`."
    )


def look_for_state(repo: Repo) -> list[str]:
    """Before starting a history, ask by name for one that the clone's fetch rules may have left out.

    Only the declared remote is asked, or else one that this clone has fetched from. Returns warnings.
    """
    shallow = os.path.exists(os.path.join(repo.common_dir, "shallow"))
    names = sorted(repo.git("remote").split(), key=lambda name: name != "origin")
    used = (name for name in names if shallow or repo.refs(f"refs/remotes/{name}/"))
    if (name := local.declared_remote(repo) or next(used, None)) is None:
        return []
    partial = bool(repo.run("config", f"remote.{name}.partialclonefilter", check=False).stdout)
    if repo.ref(transport.tracking_ref(name, STATE_REF)) and not (shallow or partial):
        return []
    # A depth deepens this branch alone, where --unshallow would fetch the code's history too.
    options = [*(["--depth=1000000000"] if shallow else []), *(["--refetch"] if partial else [])]
    with suppress(Unavailable):
        transport.fetch(repo, name, STATE_REF, *options)
        return []
    return [f"Could not ask {name} for its state. Whatever it has, `loopx sync` will join with this."]
