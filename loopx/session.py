"""Running an operation. Every door comes through `Session.run`.

The steps of a write are in `writing.py`. That module, the store and the records are imported on first
use, since some commands, such as `scan`, need none of them.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from loopx import local
from loopx.errors import LoopxError, explain
from loopx.git import Repo
from loopx.host_markers import host_marker
from loopx.kernel.call import Call
from loopx.kernel.operation import Nothing, Operation, tidy

if TYPE_CHECKING:
    from loopx.git.commits import Identity
    from loopx.kernel.context import Actor, Context
    from loopx.kernel.state import State
    from loopx.store.redactor import Redactor
    from loopx.store.snapshot import Snapshot
    from loopx.store.store import Store
    from loopx.writing import Decide

# How long an expired lease still counts when the state is shared, since other machines' clocks differ.
CLOCK_SKEW = timedelta(minutes=2)


class _CloneFacts:
    """What a session and its children look up only once. A run makes thousands of children."""

    identity: Identity | None = None
    clone_id: str | None = None
    clone_id_saved = False


class Session:
    """One call by one actor. A session is for one thread; see `for_thread`.

    A long-lived door passes the same `store` to each of its sessions. A `confined` door, such as MCP,
    runs outside the agent's sandbox, so it runs no stored command, and the commands that are written
    through it are not trusted. `host` names the agent's host where the door knows better than the
    environment does.
    """

    operation: Operation[Any, Any, Any]
    request: Any

    def __init__(
        self,
        call: Call,
        store: Store | None = None,
        *,
        confined: bool = False,
        host: str | None = None,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
        progress: Callable[[str], None] = lambda _: None,
        say: Callable[[str], None] = lambda _: None,
        sent_files: Mapping[str, bytes] | None = None,
        on_terminal: bool = False,
    ) -> None:
        self.call = call
        self.confined = confined
        self.host = host or host_marker()
        self.clock = clock
        # Shows a status line on a terminal, which the next one replaces.
        self.progress = progress
        # Prints a line for a person who watches long work.
        self.say = say
        # Whether the result goes to a terminal as text, so that long work may draw there.
        self.on_terminal = on_terminal
        # Digests of the files that the request names. An idempotency key covers them too.
        self.inputs: list[str] = []
        # The content of those files by path, where the caller has sent it. A confined door opens no file.
        self.sent_files = sent_files or {}
        # New ids derive from it, so a write that is decided again after a lost race makes the same ones.
        self.seed = os.urandom(16).hex()
        self._store = store
        self._facts = _CloneFacts()

    # Running

    def run(self, operation: Operation[Any, Any, Any], request: Any) -> dict[str, Any]:
        """Return the response, with `ok`. A failure is a `LoopxError` whose text holds nothing private."""
        try:
            self.call = tidy(self.call)
            self.request = tidy(request)
            self.operation = operation
            if operation.access == "write" and os.environ.get("LOOPX_RELAY"):
                # This is a host in its turn, and its sandbox may not be able to write the state.
                from loopx import mailbox

                if mailbox.serves(self.folder):
                    return mailbox.ask(operation, self.call, self.request)
            return {"ok": True, **self._dispatch()}
        except OSError as error:
            raise self.safe(explain(error)) from None
        except LoopxError as error:
            raise self.safe(error) from None
        finally:
            if self._store:
                self._store.cache.flush()

    def _dispatch(self) -> Mapping[str, Any]:
        """Call the handler with what it declared: this session, a draft or a context."""
        if self.call.if_revision:
            # An unknown revision is refused even if the write turns out to change nothing.
            self.store.revision(self.call.if_revision)
        if not self.operation.pure:
            return self.operation(self, self.request)  # type: ignore[no-any-return]
        if self.operation.access == "write":
            return self.transact(lambda draft: self.operation(draft, self.request))
        from loopx.store.store import RESTORE

        context = self.context()
        response: dict[str, Any] = {"revision": context.state.revision}
        if context.state.fault:
            response["warnings"] = [f"{context.state.fault}. {RESTORE}"]
        response.update(self.operation(context, self.request))
        return response

    def child(self, **changes: Any) -> Session:
        """A session on the same project, with some common options changed.

        Its writes are recorded under this session's operation, until it runs another.
        """
        child = Session(
            replace(self.call, **changes),
            self._store,
            confined=self.confined,
            clock=self.clock,
            progress=self.progress,
            say=self.say,
        )
        child.host = self.host  # even if it is None, as a driver's is
        if "project" not in changes:
            child._facts = self._facts
        if hasattr(self, "operation"):
            child.operation = self.operation
            child.request = self.request
        return child

    def as_driver(self, **changes: Any) -> Session:
        """A child that acts for LoopX itself, even if an agent's host started this process."""
        child = self.child(idempotency_key=None, if_revision=None, **changes)
        child.host = None
        return child

    def for_thread(self, **changes: Any) -> Session:
        """A child with a `Store` of its own, for another thread to use."""
        from loopx.store.store import Store

        store = Store(self.repo)
        child = self.child(**changes)
        child._store = store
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

    def safe(self, error: LoopxError) -> LoopxError:
        """Redact and shorten the error's text in place. It may quote what was typed, or git's output."""
        from loopx.boundary.error_text import redact_error

        if self._store:
            return redact_error(error, self.redact_locally)
        return redact_error(error)

    # The project, and who is acting

    @property
    def store(self) -> Store:
        if self._store is None:
            from loopx.store.store import Store

            self._store = Store(Repo.require(self.folder))
            self._store.progress = self.progress
        return self._store

    @property
    def folder(self) -> str | None:
        """The folder that `--project` names, directly or through the registry."""
        if self.call.project is None or os.path.isdir(self.call.project):
            return self.call.project
        from loopx.store import clones

        return clones.locate(self.call.project)

    @property
    def repo(self) -> Repo:
        return self.store.repo

    @property
    def actor(self) -> Actor:
        """Who is acting. Its `clone` is None until this clone's first write."""
        from loopx.kernel.context import Actor

        if self._facts.clone_id is None:
            self._facts.clone_id = local.known_clone_id(self.repo)
        return Actor(
            agent_id=self.call.agent_id,
            host=self.host,
            as_operator=self.call.as_operator,
            clone=self._facts.clone_id,
        )

    def save_clone_id(self) -> None:
        """Give this clone an id, if it has none. Reads do not, since `.git` may be read-only."""
        if not self._facts.clone_id_saved:
            self._facts.clone_id = local.clone_id(self.repo)
            self._facts.clone_id_saved = True

    @property
    def identity(self) -> Identity:
        """The author and the signing settings that git would use for a commit."""
        if self._facts.identity is None:
            from loopx.git.commits import identity

            self._facts.identity = identity(self.repo)
        return self._facts.identity

    @cached_property
    def redactor(self) -> Redactor:
        """For text that is to be redacted rather than refused, such as an import or a host's summary."""
        return self.store.snapshot(self.store.tip().revision).redactor

    def redact_locally(self, text: str) -> str:
        """Redact by this clone's settings alone, which works even if the state cannot be read."""
        from loopx.store.redactor import Redactor

        return Redactor(self.repo).redact(text)

    # Reading

    def context(self) -> Context:
        """The state to read: the tip, the proposal so far, or what `--at` names."""
        if self.call.propose:
            return self.context_of(self.store.state(self.base()), self.actor, self.clock())
        if self.call.at:
            state, then = self.store.at(self.call.at)
            return self.context_of(state, self.actor, then)
        return self.context_of(self.store.current(), self.actor, self.clock())

    def context_of(self, state: State, actor: Actor, now: datetime) -> Context:
        """A context for any state, with what the rules need to know about this clone."""
        from loopx.kernel.context import Context

        @cache
        def presence() -> Callable[[str, str, str], bool]:
            from loopx.work.presence import Presence

            return Presence(self.repo)

        def has_work(goal_id: str, commit: str, todo_id: str) -> bool:
            return presence()(goal_id, commit, todo_id)

        grace = timedelta(0)
        if local.declared_remote(self.repo):
            grace = CLOCK_SKEW
        return Context(state, actor, now, self.call.goal_id, grace, has_work)

    def base(self) -> Snapshot:
        """What a write would build on now: the tip, or the proposal so far."""
        if not self.call.propose:
            return self.store.snapshot(self.store.tip().revision)
        from loopx.sharing import proposals

        return proposals.start(self.store, self.call.propose, lambda: self.identity)

    def catch_up(self) -> None:
        """Bring in what the declared remote has, if there is one, and push nothing."""
        if local.declared_remote(self.repo) and not self.call.dry_run:
            from loopx.sharing.link import Link

            with Link(self.store, lambda: self.identity) as link:
                link.pull()

    # Writing

    def transact(
        self, decide: Decide, *, founding: bool = False, publish: bool = False, one_winner: bool = False
    ) -> dict[str, Any]:
        """Commit what `decide` drafts, honouring the common options. It is called again after a lost race.

        With `founding`, the state is not checked first: there may be none, or it may be under repair.
        `publish` pushes the write whatever it changes, for a caller whose next step is on the remote.
        `one_winner` has the remote decide the write, even if the operation is not declared so.
        """
        from loopx.writing import Write

        one_winner = one_winner or self.operation.one_winner
        return Write(self, decide, founding=founding, publish=publish, one_winner=one_winner).run()

    def write(
        self, name: str, decide: Decide, *, request: Any = None, one_winner: bool = False
    ) -> dict[str, Any]:
        """Commit what `decide` drafts, as the operation `name`. See `perform`."""
        return self.perform(
            name, lambda child: child.transact(decide), request=request, one_winner=one_winner
        )

    def keep_hooks(self, result: dict[str, Any]) -> None:
        """After a write, install or repair the git hooks, and add what was done to the result's warnings."""
        from loopx.githooks.install import upkeep

        notes = upkeep.ensure_installed(self.repo)
        if notes:
            result["warnings"] = [*result.get("warnings", ()), *map(self.redact_locally, notes)]

    def replay(self) -> dict[str, Any] | None:
        """The first response under this call's idempotency key, for work to skip before `transact`."""
        if not self.call.idempotency_key:
            return None
        from loopx import writing

        return writing.replay(self)

    def remember(self, response: dict[str, Any]) -> dict[str, Any]:
        """Keep a keyed write's response when it made no commit on the state, for a repeat to return."""
        if not self.call.idempotency_key:
            return response
        from loopx.store import receipts

        return receipts.keep_alone(self, self.request_digest, response)

    @cached_property
    def request_digest(self) -> str:
        """Tells a repeat of this request from another request under the same idempotency key."""
        from loopx import writing

        return writing.digest_request(self)
