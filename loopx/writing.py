"""One write to the state, from a rule's decision to a commit on the branch, a proposal or the remote."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from loopx import local, trust
from loopx.errors import ConflictError, Refused
from loopx.git.commits import Identity
from loopx.git.objects import blob_id
from loopx.kernel import bundles, parents, review
from loopx.kernel.draft import Draft
from loopx.kernel.state import State
from loopx.kernel.tree import object_at
from loopx.model.goal import PLAN_PREFIX
from loopx.model.record import digest
from loopx.model.values import label, relative
from loopx.store import commits, receipts, transact, upgrade
from loopx.store.transact import Outcome

if TYPE_CHECKING:
    from datetime import datetime
    from typing import Protocol

    from loopx.kernel.context import Actor, Context
    from loopx.sharing.caller import Caller
    from loopx.store.snapshot import Snapshot

    Decide = Callable[[Draft], Mapping[str, Any]]

    class Writer(Caller, receipts.Writer, Protocol):
        """What a write needs from a `Session`, which documents each member."""

        confined: bool
        inputs: list[str]
        seed: str

        @property
        def request_digest(self) -> str: ...

        def base(self) -> Snapshot: ...

        def context_of(self, state: State, actor: Actor, now: datetime) -> Context: ...

        def redact_locally(self, text: str) -> str: ...

        def save_clone_id(self) -> None: ...


class _TakesClaim(Exception):
    """An ordinary write turned out to take a claim, so it must start again as a one-winner write."""


class Write:
    """One call of `Session.transact`, which documents the arguments."""

    def __init__(
        self, session: Writer, decide: Decide, *, founding: bool, publish: bool, one_winner: bool
    ) -> None:
        self.session = session
        self.call = session.call
        self.store = session.store
        self.repo = session.repo
        self.decide = decide
        self.founding = founding
        self.publish = publish
        self.one_winner = one_winner

    def run(self) -> dict[str, Any]:
        """Make the write, and return the response."""
        session = self.session
        if self.one_winner and not self.call.propose:
            self._require_sharing_choice()
        person = session.redact_locally(session.identity.name)
        in_force = not (self.call.propose or self.call.dry_run)
        if in_force:
            session.save_clone_id()
        self.actor = replace(session.actor, person=person)
        try:
            outcome = self._commit()
        except _TakesClaim:
            self.one_winner = True
            return self.run()
        if in_force:
            # A person who typed a command at their own terminal need not review it as well.
            if self.actor.operator and not self.actor.host and not session.confined:
                trust.accept(self.repo, outcome.authored)
            if not outcome.changed:
                return session.remember(_response(outcome))
        if outcome.changed and not self.founding:
            session.keep_hooks(outcome.result)
        return _response(outcome)

    def _require_sharing_choice(self) -> None:
        """Refuse until a clone of shared state says whether it shares: two that decide alone both win."""
        if local.declared_remote(self.repo) or os.path.exists(local.clone_path(self.repo, "alone")):
            return
        remote = next(iter(self.store.remote_tips()), None)
        if remote:
            raise Refused(
                "sharing_undecided",
                f"This state came from {remote}, where another clone could make the same claim or decision.",
                f"Share it with `loopx remote set {remote}`, or work alone with `loopx init --local`.",
            )

    def _commit(self) -> Outcome:
        """Commit to a proposal, nowhere (a dry run), the local branch, or the remote as well."""
        if self.call.propose:
            from loopx.sharing import proposals

            return proposals.propose(
                self.store, self.call.propose, self._attempt, self._identity, self.call.dry_run
            )
        if self.call.dry_run:
            return self._attempt(self.session.base())
        if local.declared_remote(self.repo):
            return self._commit_shared()
        return transact.transact(self.store, self._attempt)

    def _commit_shared(self) -> Outcome:
        """A one-winner write is decided on the remote, and an urgent one is pushed at once."""
        if self.one_winner:
            from loopx.sharing.sync import decide

            return decide(self.store, self._attempt, self._identity)
        outcome = transact.transact(self.store, self._attempt)
        # A write that changes nothing here may be needed there: a goal that we see paused may have resumed.
        unconfirmed = not outcome.changed and not self.founding
        if not (outcome.urgent or unconfirmed or self.publish):
            return outcome
        from loopx.sharing.sync import announce

        return announce(self.store, outcome, self._attempt, self._identity, self.session.redact_locally)

    def _identity(self) -> Identity:
        return self.session.identity

    def _attempt(self, base: Snapshot) -> Outcome:
        """Decide the write on one snapshot, and store its commit. No ref moves.

        A state of an earlier format is upgraded first, by a commit that stands only if the write does.
        A proposal leaves that to the write that accepts it.
        """
        if self.call.propose or not upgrade.is_due(base):
            return self._decide_on(base)
        upgraded = upgrade.upgraded(base, self.session.identity)
        outcome = self._decide_on(upgraded)
        if outcome.revision == upgraded.revision:
            return outcome._replace(revision=base.revision)
        return outcome

    def _decide_on(self, base: Snapshot) -> Outcome:
        call = self.call
        key = call.idempotency_key
        if self.founding:
            state = State(base)
        else:
            state = self.store.state(base)
            state.view = base  # a proposal changes the files as they are stored
        if key:
            first = receipts.replay(self.store, state, key, self.session.request_digest, call.goal_id)
            if first:
                return first

        draft = self._new_draft(base, state)
        if call.if_revision and call.seen:
            from loopx.store.seen import require_as_seen

            require_as_seen(base, draft, call.if_revision, call.seen)
        result = dict(self.decide(draft))
        parents.follow_children(draft)
        bundles.follow_todos(draft)
        review.govern(draft)
        if call.propose and upgrade.is_due(base):
            from loopx.kernel import format_1

            format_1.require_understood(draft)
        if not (self.one_winner or call.propose or call.dry_run) and review.takes_claim(draft):
            raise _TakesClaim
        if call.if_revision and not call.seen:
            _require_unchanged(base, draft, call.if_revision)
        if key and draft.changes:
            receipts.keep(draft, key, self.session.request_digest, result)

        files = transact.files(base, draft)
        authored = self._authored_commands(draft)
        if authored and self.session.confined and (call.propose or "").lower().startswith(PLAN_PREFIX):
            raise trust.no_command_in_a_plan(min(authored))
        if call.dry_run:
            result.update(dry_run=True, would_change=bool(files))
        if call.dry_run or not files:
            return Outcome(base.revision, False, result, draft.refusal, authored)
        revision = commits.write(base, files, self._message(base, draft), self.session.identity)
        return Outcome(revision, True, result, draft.refusal, authored, self._is_urgent(draft, files))

    def _new_draft(self, base: Snapshot, state: State) -> Draft:
        seed = self.session.seed
        if self.call.idempotency_key:
            # Two clones that repeat one keyed write then make the same ids, and their records merge.
            seed = f"key {self.call.idempotency_key}"
        context = self.session.context_of(state, self.actor, self.session.clock())
        return Draft(context, seed, base.redactor.roots, bool(self.call.propose))

    def _message(self, base: Snapshot, draft: Draft) -> str:
        name = self.session.operation.name
        trailers = {
            "Operation": name,
            "Goal": draft.about,
            "Actor": self.actor.name,
            "Role": "agent",
            "Proposal": self.call.propose,
        }
        if self.actor.operator:
            trailers["Role"] = "operator"
            if self.actor.as_operator:
                trailers["As-Operator"] = "true"
        return commits.message(draft.subject or name, trailers, base.redactor.scanner.redact)

    def _authored_commands(self, draft: Draft) -> frozenset[str]:
        """The shell commands that the caller wrote, in the form in which they are stored."""
        commands = set(draft.authored)
        request = self.session.request
        for field in fields(request):
            value = getattr(request, field.name)
            if not value or label(field.type) != "CMD":
                continue
            if isinstance(value, str):
                commands.add(value)
            else:
                commands.update(value)
        return frozenset(relative(command, draft.roots, "./") for command in commands)

    def _is_urgent(self, draft: Draft, paths: Iterable[str]) -> bool:
        if self.one_winner or not local.declared_remote(self.repo):
            return False
        from loopx.kernel.urgency import is_urgent

        return is_urgent(draft, paths)


def replay(session: Writer) -> dict[str, Any] | None:
    """The first response under the call's idempotency key, if there was one."""
    store = session.store
    key = str(session.call.idempotency_key)
    first = receipts.replay(store, store.current(), key, session.request_digest, session.call.goal_id)
    if first is None:
        return None
    return _response(first)


def digest_request(session: Writer) -> str:
    """A digest of what was asked. Defaults are left out, so a later release's new option keeps it."""
    given = {}
    for field in fields(session.request):
        value = getattr(session.request, field.name)
        if value != field.default:
            given[field.name] = value
    if session.call.propose:
        given["propose"] = session.call.propose
    return digest(session.operation.name, session.call.agent_id, given, session.inputs, size=32)


def _require_unchanged(base: Snapshot, draft: Draft, since: str) -> None:
    """For `--if-revision`: raise if a record that the draft changes has changed since that revision."""
    then = base.store.snapshot(base.store.revision(since), keep=False)
    upgraded = upgrade.files(then)  # an upgrade is no change
    for path in draft.changes:
        unchanged = [object_at(then, path)]
        file = upgraded.get(path)
        if file:
            unchanged.append(blob_id(file.content))
        if object_at(base, path) not in unchanged:
            message = f"{path} has changed since {since[:12]}."
            raise ConflictError("stale_revision", message, "Read it again, and decide on what it says now.")


def _response(outcome: Outcome) -> dict[str, Any]:
    """The response to a write. If the rule recorded something and then refused, the refusal is raised."""
    response = {"changed": outcome.changed, "revision": outcome.revision, **outcome.result}
    refusal = outcome.refusal
    if refusal:
        raise type(refusal)(refusal.code, refusal.message, refusal.hint, **response)
    return response
