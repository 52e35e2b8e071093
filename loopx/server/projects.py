"""The projects that a server reaches, each with a warm store, and running an operation in one."""

import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from loopx import projects, wire
from loopx.attention import clone_facts, titles
from loopx.attention.portfolio import READ_ERRORS
from loopx.boundary.engine import Scanner
from loopx.errors import LoopxError, Refused
from loopx.git import Repo
from loopx.kernel.call import Call
from loopx.kernel.operation import Operation
from loopx.model.values import compact, map_text
from loopx.server.access import Role
from loopx.server.offered import FOR_THE_OPERATOR
from loopx.session import Session
from loopx.store.clones import contains, listed_clones, locate
from loopx.store.redactor import Redactor
from loopx.store.store import Store

RELIST_SECONDS = 2
NEEDS_OPERATOR = "This token has an agent's rights. Ask the user, for example through /api/gate/open."


def encode(value: object) -> bytes:
    return compact(value).encode(errors="replace")


class Project:
    """With no store, only what needs no repository can run. With a `fault`, nothing can."""

    def __init__(self, store: Store | None, fault: LoopxError | None = None) -> None:
        self.store = store
        self.fault = fault
        self._lock = threading.Lock()

    def run(
        self,
        operation: Operation[Any, Any, Any],
        arguments: Mapping[str, object],
        started: Call,
        role: Role,
        was_named: bool = False,
        with_titles: bool = False,
    ) -> bytes:
        """Run an operation and return its response as JSON.

        `started` is the call that began the server, and gives the defaults. `was_named` says that the
        request asked for this project, which narrows an inbox as --project does.
        """
        with self._lock:
            try:
                if self.fault:
                    raise Refused(self.fault.code, self.fault.message, self.fault.hint)
                if role == "agent" and operation.name in FOR_THE_OPERATOR:
                    raise Refused("operator_only", "Only an operator may read code and logs.", NEEDS_OPERATOR)
                as_operator = started.as_operator and role == "operator"
                # Only for writes: as a filter on reads it would hide other lanes' gates from the page.
                agent_id = None
                if operation.access != "read":
                    agent_id = started.agent_id
                own = {name: value for name, value in arguments.items() if name != "seen"}
                call, request = wire.parse(
                    operation, own, agent_id=agent_id, as_operator=as_operator, seen=arguments.get("seen")
                )
                if was_named and self.store:
                    call = replace(call, project=self.store.repo.root)
                host = None
                if role == "agent":
                    host = "An agent's token"
                session = Session(call, self.store, confined=True, host=host)
                response = session.run(operation, request)
                if with_titles:
                    response["titles"] = self._titles(compact(response))
                return self._redacted(session, response)
            except LoopxError as error:
                if role == "agent" and error.code == "operator_only":
                    error.hint = NEEDS_OPERATOR
                if with_titles:
                    error.details["titles"] = self._titles(error.message)
                raise Session(Call(), self.store).safe(error) from None

    def _titles(self, text: str) -> dict[str, titles.Title]:
        if self.store and titles.MENTION.search(text):
            with suppress(LoopxError):
                return titles.mentioned(self.store.current(), text)
        return {}

    def _redacted(self, session: Session, response: dict[str, Any]) -> bytes:
        """Records are redacted as they are read. This catches what an operation adds, or echoes."""
        body = encode(response)
        if self.store and session.redactor.findings(body):
            return encode(map_text(response, session.redactor.redact))
        return body


class Projects:
    """The server's own project first, then the user's list, which may change while it runs."""

    def __init__(self, own: Repo | None) -> None:
        self.own = Project(None)
        if own:
            self.own = Project(Store(own))
        self.warnings: list[str] = []
        # For a second clone of a project: the registry's numbers for the clones that are listed before it.
        self.beside: dict[Project, list[int]] = {}
        self._opened: dict[str, Project] = {}
        self._named: dict[str, Project] = {}
        self._listed_at = -float("inf")
        self._listing = threading.Lock()

    def named(self, name: object) -> Project:
        if name is None:
            return self.own
        listed = self.all()
        if isinstance(name, str) and name in listed:
            return listed[name]
        raise Refused("project_not_found", "No project has that name.", "See `loopx registry list`.")

    def listed_name(self, name: object) -> str | None:
        """What to give after `--project @` for the project of this name, if it is in the registry."""
        with suppress(LoopxError):
            if isinstance(name, str) and listed_clones(f"@{name}"):
                return self._numbered(name)
        return None

    def _numbered(self, name: str) -> str:
        """Of several clones, `@NAME` alone means the furthest ahead, which need not be the one served."""
        clones = listed_clones(f"@{name}")
        store = self.named(name).store
        for number, clone in enumerate(clones, 1):
            if len(clones) > 1 and store and clone.folder == store.repo.main_checkout:
                return f"{clone.name}/{number}"
        return name

    def all(self) -> dict[str, Project]:
        with self._listing:
            if time.monotonic() - self._listed_at > RELIST_SECONDS:
                self._named = self._list()
                self._listed_at = time.monotonic()
            return self._named

    def _list(self) -> dict[str, Project]:
        try:
            listed = projects.projects()
            self.warnings = []
        except LoopxError as error:
            listed = {}
            self.warnings = [f"{error.message} {error.hint}"]
        by_name: dict[str, Project] = {}
        if self.own.store:
            by_name[_own_name(self.own.store.repo, listed)] = self.own
        for name in listed:
            if name not in by_name:
                by_name[name] = self._open(name)
        beside = {}
        for name, clones in listed.items():
            for number, earlier in _clones_with_news(by_name[name], clones):
                by_name[f"{name}/{number}"] = self._open(f"{name}/{number}")
                beside[by_name[f"{name}/{number}"]] = earlier
        self.beside = beside
        shown: dict[str, Project] = {}
        for name, project in by_name.items():
            public_name = _public_name(name, project)
            if public_name in shown:
                public_name += f"-{len(shown)}"
            shown[public_name] = project
        return shown

    def _open(self, name: str) -> Project:
        try:
            folder = locate(f"@{name}")
            if folder not in self._opened:
                self._opened[folder] = Project(Store(Repo.require(folder)))
            return self._opened[folder]
        except LoopxError as error:
            return Project(None, error)
        except (OSError, ValueError) as error:  # libgit2 raises the second for a ref that holds rubbish
            message = f"The project cannot be opened ({type(error).__name__})."
            return Project(None, Refused("project_unreadable", message, "Run `loopx doctor` in it."))


def _clones_with_news(first: Project, clones: list[projects.Entry]) -> Iterator[tuple[int, list[int]]]:
    """Each other clone with writes or proposals of its own: its number, and those of the ones before."""
    if first.store is None or len(clones) < 2:
        return
    with ExitStack() as cleanup:
        stores = {}
        for number, clone in enumerate(clones, 1):
            repo = clone.find()
            if repo:
                stores[number] = Store(repo)
                cleanup.callback(stores[number].cache.close)
        folder = first.store.repo.main_checkout
        shown = [number for number in stores if clones[number - 1].folder == folder]
        for number, store in stores.items():
            with suppress(*READ_ERRORS):
                if number not in shown and not any(_covers(stores[other], store) for other in shown):
                    yield number, list(shown)
                    shown.append(number)


def _covers(store: Store, other: Store) -> bool:
    if not contains(store, other):
        return False
    known = {proposal.tip for proposal in clone_facts.open_proposals(store, store.current())}
    return all(
        proposal.tip in known for proposal in clone_facts.open_proposals(other, other.current(), [store])
    )


def _own_name(repo: Repo, listed: Mapping[str, list[projects.Entry]]) -> str:
    """Return the listed name of the server's own project, or else its folder's name."""
    folder = repo.main_checkout
    for name, clones in listed.items():
        if any(clone.folder == folder for clone in clones):
            return name
    name = os.path.basename(folder)
    if name in listed:
        return f"{name} (unlisted)"
    return name


def _public_name(name: str, project: Project) -> str:
    """Redact a project's name, since a folder can be named after a private term."""
    if project.store:
        return Redactor(project.store.repo).redact(name)
    return Scanner().redact(name)
