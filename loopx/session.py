"""Running an operation. Every door comes through `Session.run`.

The store and the records load on first use, since a scan needs neither.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, replace
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from loopx import local
from loopx.errors import LoopxError, Refused
from loopx.git import Repo
from loopx.host_markers import host_marker
from loopx.kernel.call import Call
from loopx.kernel.operation import Nothing, Operation, tidy
from loopx.model.values import abridge, label, map_text, relative

if TYPE_CHECKING:
    from loopx.kernel.context import Actor, Context
    from loopx.kernel.draft import Draft
    from loopx.kernel.state import State
    from loopx.store.commits import Identity
    from loopx.store.redactor import Redactor
    from loopx.store.snapshot import Snapshot
    from loopx.store.store import Store
    from loopx.store.transact import Attempt, Outcome

    Decide = Callable[[Draft], Mapping[str, Any]]

MAX_ERROR_LENGTH = 4_000
CLOCK_SKEW = timedelta(minutes=2)


class _Contested(Exception):
    """An ordinary write turned out to take a claim."""


class Session:
    """One call by one actor. A long-lived door passes the same `store` to each of its sessions.

    A `confined` door, such as MCP, sits outside the agent's sandbox: it runs no stored command, and
    what is written through it is never trusted.
    """

    operation: Operation[Any, Any, Any]
    request: Any

    def __init__(self, call: Call, store: Store | None = None, *, confined: bool = False) -> None:
        self.call = call
        self.confined = confined
        self.host = host_marker()
        self.clock: Callable[[], datetime] = lambda: datetime.now(UTC)
        self.progress: Callable[[str], None] = lambda _: None  # a word on long work, for a terminal
        self.say: Callable[[str], None] = lambda _: None  # a line that stays, on work that a person watches
        self.inputs: list[str] = []  # digests of files that the request names, which a key must cover too
        self._seed = os.urandom(16).hex()
        self._store = store

    @property
    def store(self) -> Store:
        if self._store is None:
            from loopx.store.store import Store

            self._store = Store(Repo.require(self.folder))
        return self._store

    @property
    def folder(self) -> str | None:
        """Where `--project` points: it is a folder, or the name of a listed project."""
        if self.call.project is None or os.path.isdir(self.call.project):
            return self.call.project
        from loopx.store import clones

        return clones.locate(self.call.project)

    @property
    def repo(self) -> Repo:
        return self.store.repo

    def run(self, operation: Operation[Any, Any, Any], request: Any) -> dict[str, Any]:
        """The response, with `ok`. A failure is a `LoopxError` whose text holds nothing private."""
        try:
            self.call, self.operation, self.request = tidy(self.call), operation, tidy(request)
            if operation.access == "write" and os.environ.get("LOOPX_RELAY"):  # a host, during its turn
                from loopx import mailbox

                if mailbox.serves(self.folder):
                    return mailbox.ask(operation, self.call, self.request)
            return {"ok": True, **self._dispatch()}
        except OSError as error:
            raise self.safe(local.explain(error)) from None
        except LoopxError as error:
            raise self.safe(error) from None
        finally:
            if self._store:
                self._store.cache.flush()

    def child(self, **changes: Any) -> Session:
        """A session on the same project, with some common options changed.

        Its writes are recorded under this session's operation, until it runs another.
        """
        child = Session(replace(self.call, **changes), self._store, confined=self.confined)
        child.host, child.clock, child.progress = self.host, self.clock, self.progress
        child.say = self.say
        if hasattr(self, "operation"):
            child.operation = self.operation
            child.request = self.request
        return child

    def perform(
        self,
        name: str,
        action: Callable[[Session], Mapping[str, Any]],
        *,
        request: Any = None,
        one_winner: bool = False,
    ) -> dict[str, Any]:
        """Call `action` with a child session whose writes are recorded under the operation `name`.

        This is `run` for code that cannot import the command. `request` is a dataclass of the
        arguments that an idempotency key must cover.
        """
        operation: Operation[Session, Any, Any] = Operation(
            name=name,
            handler=lambda session, _: action(session),
            access="write",
            pure=False,
            one_winner=one_winner,
        )
        return self.child().run(operation, request or Nothing())

    def write(
        self, name: str, decide: Decide, *, request: Any = None, one_winner: bool = False
    ) -> dict[str, Any]:
        """Commit what `decide` drafts, as the operation `name`. See `perform`."""
        return self.perform(
            name, lambda child: child.transact(decide), request=request, one_winner=one_winner
        )

    def _dispatch(self) -> Mapping[str, Any]:
        if self.call.if_revision:  # refuses one that does not exist, even if the write changes no record
            self.store.revision(self.call.if_revision)
        if not self.operation.pure:
            return self.operation(self, self.request)  # type: ignore[no-any-return]
        if self.operation.access == "write":
            return self.transact(lambda draft: self.operation(draft, self.request))
        from loopx.store.store import RESTORE

        context = self.context()
        warnings = {"warnings": [f"{context.state.fault}. {RESTORE}"]} if context.state.fault else {}
        return {"revision": context.state.revision, **warnings, **self.operation(context, self.request)}

    def context(self) -> Context:
        """The state to read: the tip, or `--at`."""
        if self.call.propose:
            return self._context(self.store.state(self.base()), self.actor, self.clock())
        state, now = self.store.at(self.call.at) if self.call.at else (self.store.current(), self.clock())
        return self._context(state, self.actor, now)

    def base(self) -> Snapshot:
        """What a write would build on now: the tip, or the proposal so far."""
        if not self.call.propose:
            return self.store.snapshot(self.store.tip().revision)
        from loopx.sharing import proposals

        return proposals.start(self.store, self.call.propose, lambda: self.identity)

    def _context(self, state: State, actor: Actor, now: datetime) -> Context:
        from loopx.kernel.context import Context

        @cache
        def presence() -> Callable[[str, str, str], bool]:
            from loopx.work.branch import Presence

            return Presence(self.repo)

        grace = CLOCK_SKEW if local.declared_remote(self.repo) else timedelta(0)
        return Context(state, actor, now, self.call.goal_id, grace, lambda *asked: presence()(*asked))

    @property
    def actor(self) -> Actor:
        from loopx.kernel.context import Actor

        clone = local.known_clone_id(self.repo)
        return Actor(
            agent_id=self.call.agent_id, host=self.host, as_operator=self.call.as_operator, clone=clone
        )

    @cached_property
    def identity(self) -> Identity:
        from loopx.store.commits import identity

        return identity(self.repo)

    @cached_property
    def redactor(self) -> Redactor:
        """For text that is to be redacted rather than refused, such as an import or a host's summary."""
        return self.store.snapshot(self.store.tip().revision).redactor

    def _redact(self, text: str) -> str:
        """By this clone's settings alone, for when the state may be unreadable."""
        from loopx.store.redactor import Redactor

        return Redactor(self.repo).redact(text)

    def transact(
        self, decide: Decide, *, founding: bool = False, publish: bool = False, one_winner: bool = False
    ) -> dict[str, Any]:
        """Commit what `decide` drafts, honouring the common options. It may be called more than once.

        With `founding`, the state is not checked first: there may be none, or it may be under repair.
        `publish` pushes the write whatever it changes, for a caller whose next step is on the remote.
        `one_winner` has the remote decide the write, even if the operation is not declared so.
        """
        from loopx import trust

        def attempt(base: Snapshot) -> Outcome:
            return self._attempt(base, decide, actor, founding)

        if one_winner:
            self.operation = replace(self.operation, one_winner=True)
        if self.operation.one_winner and not self.call.propose:
            self._require_sharing_choice()
        actor = replace(self.actor, person=self._redact(self.identity.name))
        if name := self.call.propose:
            from loopx.sharing import proposals

            outcome = proposals.propose(self.store, name, attempt, lambda: self.identity, self.call.dry_run)
        elif self.call.dry_run:
            outcome = attempt(self.base())
        else:
            actor = replace(actor, clone=local.clone_id(self.repo))
            try:
                outcome = self._land(attempt, founding, publish)
            except _Contested:
                return self.transact(decide, founding=founding, one_winner=True)
            if actor.operator and not self.host and not self.confined:
                trust.accept(self.repo, outcome.authored)
            if not outcome.changed:
                return self.remember(_response(outcome))
        if outcome.changed and not founding:
            self.keep_hooks(outcome.result)
        return _response(outcome)

    def keep_hooks(self, result: dict[str, Any]) -> None:
        """After a write, install or repair the git hooks, and add what was done to the result's warnings."""
        from loopx.githooks.install import upkeep

        notes = upkeep.ensure_installed(self.repo)
        if notes:
            result["warnings"] = [*result.get("warnings", ()), *map(self._redact, notes)]

    def _land(self, attempt: Attempt, founding: bool, publish: bool) -> Outcome:
        """With a remote, a one-winner write is decided there, and an urgent one is pushed at once."""
        from loopx.store.transact import transact

        if not local.declared_remote(self.repo):
            return transact(self.store, attempt)
        if self.operation.one_winner:
            from loopx.sharing.sync import decide

            return decide(self.store, attempt, lambda: self.identity)
        outcome = transact(self.store, attempt)
        # A write that changes nothing here may be needed there: a goal that we see paused may have resumed.
        unconfirmed = not outcome.changed and not founding
        if not (outcome.urgent or unconfirmed or publish):
            return outcome
        from loopx.sharing.sync import announce

        return announce(self.store, outcome, attempt, lambda: self.identity, self._redact)

    def catch_up(self) -> None:
        """Bring in what the declared remote has, if there is one, and push nothing."""
        if local.declared_remote(self.repo) and not self.call.dry_run:
            from loopx.sharing.link import Link

            with Link(self.store, lambda: self.identity) as link:
                link.pull()

    def replay(self) -> dict[str, Any] | None:
        """The first response under this call's idempotency key, for work to skip before `transact`."""
        if not (key := self.call.idempotency_key):
            return None
        from loopx.store import receipts

        outcome = receipts.replay(
            self.store, self.store.current(), key, self._request_digest, self.call.goal_id
        )
        return outcome and _response(outcome)

    def remember(self, response: dict[str, Any]) -> dict[str, Any]:
        """Keep a keyed write's response when it made no commit on the state, for a repeat to return."""
        if not self.call.idempotency_key:
            return response
        from loopx.store import receipts

        return receipts.keep_alone(self, self._request_digest, response)

    def _attempt(self, base: Snapshot, decide: Decide, actor: Actor, founding: bool) -> Outcome:
        from loopx.kernel import parents, review
        from loopx.kernel.draft import Draft
        from loopx.kernel.state import State
        from loopx.store import commits, receipts, transact

        call, key = self.call, self.call.idempotency_key
        state = State(base) if founding else self.store.state(base)
        if key and (replayed := receipts.replay(self.store, state, key, self._request_digest, call.goal_id)):
            return replayed
        seed = f"key {key}" if key else self._seed
        draft = Draft(
            self._context(state, actor, self.clock()), seed, base.redactor.roots, bool(call.propose)
        )
        result = dict(decide(draft))
        parents.follow_children(draft)
        review.govern(draft)
        if not (self.operation.one_winner or call.propose or call.dry_run) and review.takes_claim(draft):
            raise _Contested
        if call.if_revision:
            transact.require_unchanged(base, draft, call.if_revision)
        if key and draft.changes:
            receipts.keep(draft, key, self._request_digest, result)
        files = transact.files(base, draft)
        authored = frozenset(
            relative(each, draft.roots, "./") for each in {*draft.authored, *self._typed_commands()}
        )
        if call.dry_run:
            result.update(dry_run=True, would_change=bool(files))
        if call.dry_run or not files:
            return transact.Outcome(base.revision, False, result, draft.refusal, authored)
        trailers = {
            "Operation": self.operation.name,
            "Goal": draft.about,
            "Actor": actor.name,
            "Role": "operator" if actor.operator else "agent",
            "Proposal": call.propose,
            "As-Operator": "true" if actor.operator and actor.as_operator else None,
        }
        text = commits.message(draft.subject or self.operation.name, trailers, base.redactor.scanner.redact)
        revision = commits.write(base, files, text, self.identity)
        return transact.Outcome(
            revision, True, result, draft.refusal, authored, self._is_urgent(draft, files)
        )

    def _is_urgent(self, draft: Draft, paths: Iterable[str]) -> bool:
        if self.operation.one_winner or not local.declared_remote(self.repo):
            return False
        from loopx.kernel.urgency import is_urgent

        return is_urgent(draft, paths)

    @cached_property
    def _request_digest(self) -> str:
        """Only what was given counts, so a later release's new option does not change it."""
        from loopx.model.record import digest

        values = {
            f.name: value
            for f in fields(self.request)
            if (value := getattr(self.request, f.name)) != f.default
        }
        values.update({"propose": self.call.propose} if self.call.propose else {})
        return digest(self.operation.name, self.call.agent_id, values, self.inputs, size=32)

    def _typed_commands(self) -> list[str]:
        found: list[str] = []
        for each in fields(self.request):
            if label(each.type) == "CMD" and (value := getattr(self.request, each.name)):
                found += [value] if isinstance(value, str) else value
        return found

    def _require_sharing_choice(self) -> None:
        """Two clones that each decide alone could both win."""
        if local.declared_remote(self.repo) or os.path.exists(local.clone_path(self.repo, "alone")):
            return
        if remote := next(iter(self.store.remote_tips()), None):
            raise Refused(
                "sharing_undecided",
                f"This state came from {remote}, where another clone could make the same claim or decision.",
                f"Share it with `loopx remote set {remote}`, or work alone with `loopx init --local`.",
            )

    def safe(self, error: LoopxError) -> LoopxError:
        """An error may quote what was typed, or what git said."""
        from loopx.boundary.engine import Scanner

        try:
            redact = self._redact if self._store else Scanner().redact
            error.message, error.hint = map_text((error.message, error.hint), redact)
        except LoopxError:  # the error is about the boundary's own settings
            error.message = Scanner().redact(error.message)
        # Only now, since half of a secret would not be recognised.
        error.message = abridge(error.message, MAX_ERROR_LENGTH)
        error.hint = abridge(error.hint, MAX_ERROR_LENGTH)
        return error


def _response(outcome: Outcome) -> dict[str, Any]:
    response = {"changed": outcome.changed, "revision": outcome.revision, **outcome.result}
    if refusal := outcome.refusal:
        raise type(refusal)(refusal.code, refusal.message, refusal.hint, **response)
    return response
