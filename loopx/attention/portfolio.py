"""Read the listed projects into a `Portfolio`, each clone at one revision.

A goal's brief is cached until the goal's folder changes or the clock could change it. So an inbox costs
one look-up for each quiet goal, however many agents it has, and is never out of date.
"""

import os
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from loopx import projects
from loopx.attention import inbox_risks as risks
from loopx.attention import inbox_rows as rows
from loopx.attention import needs, unmerged_work
from loopx.attention.inbox import GOAL_SCAN_LIMIT, Portfolio
from loopx.attention.inbox_goal import decision_row, goal_brief, history_brief, project_brief
from loopx.attention.inbox_progress import progress_brief
from loopx.attention.inbox_rows import Brief, Focus
from loopx.attention.leaks import PastLeak, past_leaks
from loopx.errors import LoopxError, Refused, Unavailable, UsageError
from loopx.git import Repo
from loopx.kernel.context import Context
from loopx.model import layout
from loopx.model.values import listing, map_text, relative
from loopx.session import Session
from loopx.sharing.remote import sharing
from loopx.store.clones import contains, furthest, listed_clones
from loopx.store.redactor import Redactor
from loopx.store.snapshot import Snapshot
from loopx.store.store import RESTORE, Store

KEPT_ROWS = 20  # every limit up to this one shares one cached brief
READ_ERRORS = (LoopxError, OSError, ValueError)  # libgit2 raises ValueError for a ref that holds rubbish
NO_GOAL = ""  # stands for the project itself among goal ids


def read(session: Session, now: datetime, portfolio: Portfolio) -> Portfolio:
    """Fill `portfolio` from every listed project, or from the one that `--project` names."""
    for name, entries in _chosen_projects(session).items():
        session.progress(f"Reading {name}")
        with ExitStack() as cleanup:
            _ProjectReader(session, now, portfolio, name).read(entries, cleanup)
    call = session.call
    if not portfolio.projects:
        message = "No project is listed. Run `loopx init` or `loopx registry add` in each of yours."
        portfolio.warnings.append(rows.warning("global_registry_unavailable", message))
    elif call.at and not any(project["revision"] for project in portfolio.projects):
        raise Refused("revision_not_found", f"No project has a state at {call.at}.", "See `loopx log`.")
    elif (call.agent_id or portfolio.goal_ids) and not portfolio.goal_count:
        message = "No goal in use matches --goal-id and --agent-id (or LOOPX_GOAL_ID and LOOPX_AGENT_ID)."
        portfolio.warnings.append(rows.warning("filter_matched_nothing", message))
    elif not portfolio.goals_seen.issuperset(portfolio.goal_ids):
        missing = [goal_id for goal_id in portfolio.goal_ids if goal_id not in portfolio.goals_seen]
        message = f"No goal in use matches --goal-id {listing(missing)}."
        portfolio.warnings.append(rows.warning("filter_matched_nothing", message))
    return portfolio


def _chosen_projects(session: Session) -> dict[str, list[projects.Entry]]:
    chosen = session.call.project
    if chosen is None:
        return projects.projects()
    if os.path.isdir(chosen):
        chosen = session.store.current().project().project_id
    entries = listed_clones(chosen)
    if not entries:
        hint = "See `loopx registry list`, and run `loopx registry add` in a project to list it."
        raise Refused("project_not_found", "--project names no listed project.", hint)
    return {entries[0].name: entries}


class _Clone(NamedTuple):
    """A listed clone that has been opened."""

    entry: projects.Entry
    number: int  # its place among the project's clones, from 1
    store: Store
    context: Context

    @property
    def snapshot(self) -> Snapshot:
        assert isinstance(self.context.state.tree, Snapshot)
        return self.context.state.tree


class _CloneUnreadable(Exception):
    def __init__(self, clone: _Clone, cause: Exception) -> None:
        self.clone = clone
        self.cause = cause


class _ProjectReader:
    """Adds one project to a portfolio. Its other clones stand in for one that cannot be read."""

    def __init__(self, session: Session, now: datetime, portfolio: Portfolio, name: str) -> None:
        self.session = session
        self.now = now
        self.portfolio = portfolio
        self.name = name
        self.failures: list[tuple[projects.Entry, Exception | None]] = []  # None means that it is missing

    def read(self, entries: list[projects.Entry], cleanup: ExitStack) -> None:
        clones = self._open_all(entries, cleanup)
        while clones:
            try:
                self._add(clones)
                break
            except _CloneUnreadable as failure:
                clones.remove(failure.clone)
                self.failures.append((failure.clone.entry, failure.cause))
        for entry, error in self.failures:
            self._report(entry, error, has_stand_in=bool(clones))
        if not clones:
            self.portfolio.projects.append(
                {"project": self.name, "revision": None, "goal_count": 0, "sharing": None}
            )

    def _open_all(self, entries: list[projects.Entry], cleanup: ExitStack) -> list[_Clone]:
        clones = []
        lacking_revision: list[tuple[projects.Entry, Exception | None]] = []
        for number, entry in enumerate(entries, 1):
            try:
                repo = entry.find()
                if repo:
                    clones.append(self._open(entry, number, repo, cleanup))
                else:
                    self.failures.append((entry, None))
            except READ_ERRORS as error:
                if _lacks_revision(error):
                    lacking_revision.append((entry, error))
                else:
                    self.failures.append((entry, error))
        if not clones:  # one clone that has the revision of --at is enough
            self.failures += lacking_revision
        return clones

    def _open(self, entry: projects.Entry, number: int, repo: Repo, cleanup: ExitStack) -> _Clone:
        store = Store(repo)
        cleanup.callback(store.cache.close)
        cleanup.callback(store.cache.flush)
        call = replace(self.session.call, project=None, goal_id=None)
        reader = Session(call, store, clock=lambda: self.now)
        clone = _Clone(entry, number, store, reader.context())
        _require_stored(clone.snapshot)
        return clone

    def _add(self, clones: list[_Clone]) -> None:
        """Add the project. If a clone turns out to be unreadable, nothing is added."""
        current = clones[0]
        try:
            leading = _leading_clones(clones)
            main = current = leading[0]
            self.name = _public_name(main)
            has_diverged = len(leading) > 1
            if self.session.call.at:
                leading = [main]
            by_clone = []
            progress: dict[str, Brief] = {}
            in_use: set[str] = set()
            for current in leading:
                focus = self._focus(current, main, keep_all_rows=has_diverged)
                by_clone.append(self._state_briefs(current, focus))
                goal_ids = [
                    goal_id for goal_id, brief in by_clone[-1].items() if brief["counts"].get("goals")
                ]
                in_use.update(goal_ids)
                progress |= self._progress_briefs(
                    current, [each for each in goal_ids if each not in progress]
                )
            briefs = [*_combined(leading, by_clone), *progress.values()]
            shown_need_ids: set[str] = set()
            for current in sorted(clones, key=lambda clone: clone is not main):
                focus = self._focus(current, main)
                briefs.append(self._clone_brief(current, clones, focus, in_use, shown_need_ids))
            current = main
            briefs += self._history_briefs(main)
            shared = sharing(main.store)
        except READ_ERRORS as error:
            raise _CloneUnreadable(current, error) from error

        self.portfolio.goals_seen.update(in_use)
        self.portfolio.briefs += briefs
        revision = main.snapshot.revision
        self.portfolio.projects.append(
            {"project": self.name, "revision": revision, "goal_count": len(in_use), "sharing": shared}
        )
        if main.context.state.fault:
            self._warn("branch_lost_writes", f"{main.context.state.fault}. {RESTORE}")
        if has_diverged:
            message = f"Clones of {self.name} have diverged, so lanes, progress and spend are those of one."
            self._warn("clones_diverged", f"{message} Run `loopx sync` in each.")

    def _focus(self, clone: _Clone, main: _Clone, keep_all_rows: bool = False) -> Focus:
        focus = Focus(self.name, limit=0)
        if self.portfolio.limit and not keep_all_rows:
            focus = focus._replace(limit=max(self.portfolio.limit, KEPT_ROWS))
        if clone is not main:
            focus = focus._replace(clone_number=clone.number)
        return focus

    def _state_briefs(self, clone: _Clone, focus: Focus) -> dict[str, Brief]:
        """Return the project's own brief and each chosen goal's."""
        filtered = focus._replace(goal_ids=self.portfolio.goal_ids)
        goal_ids = [goal_id for goal_id in clone.context.state.goal_ids() if filtered.includes(goal_id)]
        room = GOAL_SCAN_LIMIT - self.portfolio.goal_count
        if len(goal_ids) > room:
            self.portfolio.goal_scan_truncated = True
        briefs = {NO_GOAL: _cached(clone, NO_GOAL, filtered, project_brief)}
        for goal_id in goal_ids[:room]:
            briefs[goal_id] = _cached(clone, goal_id, focus, goal_brief)
        return briefs

    def _progress_briefs(self, clone: _Clone, goal_ids: list[str]) -> dict[str, Brief]:
        if not self.portfolio.time_range:
            return {}
        focus = self._focus(clone, clone)._replace(time_range=self.portfolio.time_range)
        return {goal_id: _cached(clone, goal_id, focus, progress_brief) for goal_id in goal_ids}

    def _clone_brief(
        self, clone: _Clone, clones: list[_Clone], focus: Focus, in_use: set[str], shown_need_ids: set[str]
    ) -> Brief:
        """Return the needs outside the state. Even a clone that is behind may have some of its own."""
        brief = rows.empty()
        if self.session.call.at or not self.portfolio.with_clone_needs:
            return brief
        is_filtered = bool(self.session.call.agent_id or self.portfolio.goal_ids)
        others = [other.store for other in clones if other is not clone]
        stream = [
            *needs.of_clone(clone.store, clone.context, others),
            *unmerged_work.ready_to_merge(clone.store, clone.context),
        ]
        for need in needs.for_a_person(stream):
            if need.need_id in shown_need_ids or (
                is_filtered and need.goal_ids and not need.concerns(in_use)
            ):
                continue
            shown_need_ids.add(need.need_id)
            brief["decisions"].append(decision_row(need, focus))
        if not brief["decisions"]:
            return brief
        brief["counts"]["decisions"] = len(brief["decisions"])
        return _redacted(brief, clone.snapshot.redactor)

    def _history_briefs(self, clone: _Clone) -> list[Brief]:
        if not self.portfolio.with_past_leaks:
            return []
        leaks = self._past_leaks(clone.snapshot)
        if not leaks:
            return []
        focus = self._focus(clone, clone)._replace(goal_ids=self.portfolio.goal_ids)
        return [_redacted(history_brief(clone.context, focus, leaks), clone.snapshot.redactor)]

    def _past_leaks(self, snapshot: Snapshot) -> list[PastLeak]:
        """A history that cannot be scanned is no reason to hide today's state."""
        try:
            return past_leaks(snapshot)
        except Unavailable:
            message = f"The history of {self.name} could not be scanned. Run `loopx scan --state` in it."
            self._warn("history_not_scanned", message)
            return []

    def _warn(self, kind: str, message: str) -> None:
        self.portfolio.warnings.append(rows.warning(kind, message, self.name))

    def _report(self, entry: projects.Entry, error: Exception | None, has_stand_in: bool) -> None:
        """Add a warning and a risk for a clone that is missing or cannot be read."""
        if isinstance(error, UsageError):
            raise error
        from loopx.boundary.engine import Scanner
        from loopx.boundary.terms import load_terms

        redact = Scanner(load_terms(None)).redact
        if redact(self.name) != self.name:
            self.name = entry.project_id
        subject = f"Project {self.name}"
        alternative = f"`loopx registry remove {self.name}`"
        if has_stand_in:
            subject = f"A clone of {self.name}"
            alternative = "in another clone"
        if error is None:
            kind = "project_missing"
            message = f"{subject} has moved or was deleted."
            next_step = f"Run `loopx registry add` where it is now, or {alternative}."
        else:
            kind = "project_unreadable"
            cause, hint = _explain(error)
            message = redact(relative(f"{subject} cannot be read: {cause}", (entry.folder,)))
            next_step = redact(relative(hint, (entry.folder,)))
        self._warn(kind, f"{message} {next_step}")
        if _lacks_revision(error):
            return
        finding = risks.of_registry(self.name, len(self.portfolio.warnings), kind, message, next_step)
        if has_stand_in:
            finding["severity"] = "action"
        brief = rows.empty()
        rows.add_findings(brief, [finding])
        self.portfolio.briefs.append(brief)


def _leading_clones(clones: list[_Clone]) -> list[_Clone]:
    """Return the clone that is furthest ahead, followed by any that have diverged from it."""
    leading = []
    while clones:
        store = furthest([clone.store for clone in clones])
        leading += [clone for clone in clones if clone.store is store]
        clones = [clone for clone in clones if clone.store is not store and not contains(store, clone.store)]
    return leading


def _combined(clones: list[_Clone], by_clone: list[dict[str, Brief]]) -> list[Brief]:
    if len(clones) == 1:
        return list(by_clone[0].values())
    from loopx.attention.inbox_diverged import CloneBriefs, combine

    pairs = zip(clones, by_clone, strict=True)
    return combine([CloneBriefs(clone.context.state, briefs) for clone, briefs in pairs])


def _lacks_revision(error: Exception | None) -> bool:
    """With --at, a project may be younger than the time, or the revision may be another project's."""
    return isinstance(error, Refused) and error.code == "revision_not_found"


def _explain(error: Exception) -> tuple[str, str]:
    """Return an error's cause and the next step."""
    if isinstance(error, LoopxError):
        return str(error), error.hint
    hint = "Run `loopx doctor` in it."
    if isinstance(error, OSError):
        return str(error.strerror), hint
    return str(error), hint


def _require_stored(snapshot: Snapshot) -> None:
    """Fail if the repository has lost its objects. The cache could go on answering, and hide the loss."""
    objects = os.path.join(snapshot.store.repo.common_dir, "objects")
    revision = str(snapshot.revision)
    loose = os.path.join(objects, revision[:2], revision[2:])
    # The files are looked at first, because importing libgit2 would double the time of a warm read.
    with suppress(OSError, zlib.error):
        if os.path.exists(loose):
            with open(loose, "rb") as file:
                zlib.decompress(file.read())
            return
        if os.listdir(os.path.join(objects, "pack")):
            return
    snapshot.store.objects.content(revision)


def _public_name(clone: _Clone) -> str:
    """Return the project's name, or its id if the name holds a private term. `--project` takes either."""
    name = clone.entry.name
    key = clone.snapshot.key("name", "")
    is_public = clone.store.cache.get(key, name)
    if is_public is None:
        is_public = clone.snapshot.redactor.redact(name) == name
        clone.store.cache.put(key, name, is_public)
    if is_public:
        return name
    return clone.entry.project_id


def _cached(
    clone: _Clone, goal_id: str, focus: Focus, build: Callable[[Context, Focus], tuple[Brief, str]]
) -> Brief:
    """Return a brief from the cache, or build and store it."""
    context = clone.context
    snapshot = clone.snapshot
    folder = ""
    if goal_id:
        folder = layout.goal_folder(goal_id)
    key = snapshot.key(f"brief {context.actor.agent_id} {focus}", folder or "/")
    version = f"{snapshot.oid(folder)} {snapshot.oid(layout.CONFLICTS)} {context.state.fault} {context.grace}"
    stored: tuple[str, str, Brief] | None = clone.store.cache.get(key, version)
    if stored:
        built_at, valid_until, brief = stored
        if built_at <= context.time < valid_until:
            return brief
    goal_context = Context(context.state, context.actor, context.now, goal_id or None, context.grace)
    brief, valid_until = build(goal_context, focus)
    brief = _redacted(brief, snapshot.redactor)
    if snapshot.keep:
        clone.store.cache.put(key, version, (context.time, valid_until, brief))
    return brief


def _redacted(brief: Brief, redactor: Redactor) -> Brief:
    """Records are redacted as they are read, but not their ids and paths, nor why one is unreadable."""
    texts: dict[str, str] = {}
    map_text(brief, lambda text: texts.setdefault(text, text))
    # One scan of everything is much quicker than a scan of each text, and nearly always finds nothing.
    together = "\n".join(texts)
    if redactor.redact(together) == together:
        return brief
    redacted: Brief = map_text(brief, redactor.redact)
    return redacted
