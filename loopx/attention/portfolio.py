"""Reading every listed project, each once and at one revision.

A goal's brief is cached until the goal's folder changes or its horizon passes. So an inbox costs one
look-up for each quiet goal, however many agents it has, and is never out of date.
"""

import os
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime

from loopx import projects
from loopx.attention import inbox_rows as rows
from loopx.attention.inbox import GOAL_SCAN_LIMIT, Portfolio
from loopx.attention.inbox_goal import goal_brief, history_brief, project_brief
from loopx.attention.inbox_past import past_brief
from loopx.attention.inbox_risks import REGISTRY, of_registry
from loopx.attention.inbox_rows import Brief, Focus
from loopx.attention.leaks import PastLeak, past_leaks
from loopx.errors import LoopxError, Refused, Unavailable, UsageError
from loopx.git import Repo
from loopx.kernel.context import Context
from loopx.kernel.next_change import NEVER
from loopx.model.values import listing, map_text, relative
from loopx.session import Session
from loopx.sharing.remote import sharing
from loopx.store.clones import contains, furthest
from loopx.store.redactor import Redactor
from loopx.store.snapshot import Snapshot
from loopx.store.store import RESTORE, Store

KEPT_ROWS = 20  # so that every limit up to this one shares a cached brief
UNREADABLE = (LoopxError, OSError, ValueError)  # libgit2 raises the last for a ref that holds rubbish


def read(session: Session, now: datetime, found: Portfolio) -> Portfolio:
    """Fill in what `found` asks for."""
    for name, clones in projects.projects().items():
        session.progress(f"Reading {name}")
        with ExitStack() as cleanup:
            _Project(session, now, found, name, cleanup).read(clones)
    call = session.call
    if not found.projects:
        message = "No project is listed. Run `loopx init` or `loopx registry add` in each of yours."
        found.warnings.append(rows.warning("global_registry_unavailable", message))
    elif call.at and not any(each["revision"] for each in found.projects):
        raise Refused("revision_not_found", f"No project has a state at {call.at}.", "See `loopx log`.")
    elif (call.agent_id or found.goal_ids) and not any(each["goal_count"] for each in found.projects):
        message = "No goal in use matches --goal-id and --agent-id (or LOOPX_GOAL_ID and LOOPX_AGENT_ID)."
        found.warnings.append(rows.warning("filter_matched_nothing", message))
    elif not found.goals_seen.issuperset(found.goal_ids):
        missing = [each for each in found.goal_ids if each not in found.goals_seen]
        message = f"No goal in use matches --goal-id {listing(missing)}."
        found.warnings.append(rows.warning("filter_matched_nothing", message))
    return found


class _Project:
    def __init__(
        self, session: Session, now: datetime, found: Portfolio, name: str, cleanup: ExitStack
    ) -> None:
        self.session, self.now, self.found, self.name, self.cleanup = session, now, found, name, cleanup

    def read(self, clones: list[projects.Entry]) -> None:
        """Another clone stands in for one that cannot be read."""
        stores: dict[Store, projects.Entry] = {}
        failures: list[tuple[projects.Entry, Exception | None]] = []
        for clone in clones:
            try:
                if repo := clone.find():
                    stores[self._open(repo)] = clone
                else:
                    failures.append((clone, None))
            except UNREADABLE as error:
                failures.append((clone, error))
        while stores:
            store = next(iter(stores))
            try:
                store = furthest(list(stores))
                whole = all(contains(store, other) for other in stores)
                self._add(store, stores[store], whole)
                break
            except UNREADABLE as error:
                failures.append((stores.pop(store), error))
        for clone, cause in failures:
            self._report(clone, cause, covered=bool(stores))
        if not stores:
            self.found.projects.append(
                {"project": self.name, "revision": None, "goal_count": 0, "sharing": None}
            )

    def _open(self, repo: Repo) -> Store:
        store = Store(repo)
        self.cleanup.callback(store.cache.close)
        self.cleanup.callback(store.cache.flush)
        return store

    def _add(self, store: Store, clone: projects.Entry, whole: bool) -> None:
        reader = Session(replace(self.session.call, project=None, goal_id=None), store)
        reader.clock = lambda: self.now
        context = reader.context()
        tree = context.state.tree
        assert isinstance(tree, Snapshot)
        _require_stored(tree)
        self.name = _public_name(tree, clone)
        focus = Focus(self.name, self.found.limit and max(self.found.limit, KEPT_ROWS))
        filtered = focus._replace(goal_ids=self.found.goal_ids)
        goal_ids = [each for each in context.state.goal_ids() if filtered.includes(each)]
        room = GOAL_SCAN_LIMIT - sum(each["goal_count"] for each in self.found.projects)
        goals = {each: _cached(tree, each, context, focus, goal_brief) for each in goal_ids[:room]}
        in_use = [goal_id for goal_id, brief in goals.items() if brief["counts"].get("goals")]
        self.found.goals_seen.update(in_use)
        briefs = [_cached(tree, "", context, filtered, project_brief), *goals.values()]
        if self.found.time_range:
            focus = focus._replace(time_range=self.found.time_range)
            briefs += [_cached(tree, goal_id, context, focus, past_brief) for goal_id in in_use]
        if self.found.with_past_leaks and (leaks := self._past_leaks(tree)):
            briefs.append(_screened(history_brief(context, filtered, leaks), tree.redactor))
        shared = sharing(store)
        self.found.goal_scan_truncated |= len(goal_ids) > room
        self.found.briefs += briefs
        self.found.projects.append(
            {"project": self.name, "revision": tree.revision, "goal_count": len(in_use), "sharing": shared}
        )
        if fault := context.state.fault:
            self.found.warnings.append(rows.warning("branch_lost_writes", f"{fault}. {RESTORE}", self.name))
        if not whole:
            message = (
                f"Another clone of {self.name} has changes that are not shown. Run `loopx sync` in both."
            )
            self.found.warnings.append(rows.warning("clones_diverged", message, self.name))

    def _past_leaks(self, tree: Snapshot) -> list[PastLeak]:
        """A history that cannot be scanned is no reason to hide today's state."""
        try:
            return past_leaks(tree)
        except Unavailable:
            message = f"The history of {self.name} could not be scanned. Run `loopx scan --state` in it."
            self.found.warnings.append(rows.warning("history_not_scanned", message, self.name))
            return []

    def _report(self, clone: projects.Entry, error: Exception | None, covered: bool) -> None:
        if isinstance(error, UsageError):
            raise error
        from loopx.boundary.engine import Scanner
        from loopx.boundary.terms import load_terms

        redact = Scanner(load_terms(None)).redact
        self.name = name = self.name if redact(self.name) == self.name else clone.project_id
        who = f"A clone of {name}" if covered else f"Project {name}"
        if error is None:
            kind, message = "project_missing", f"{who} has moved or was deleted."
            cure = "Run `loopx registry add` where it is now" + (
                ", or in another clone." if covered else f", or `loopx registry remove {name}`."
            )
        else:
            cause = error.strerror if isinstance(error, OSError) else str(error)
            kind, message = "project_unreadable", f"{who} cannot be read: {cause}"
            cure = error.hint if isinstance(error, LoopxError) else "Run `loopx doctor` in it."
            message, cure = (redact(relative(text, (clone.folder,))) for text in (message, cure))
        self.found.warnings.append(rows.warning(kind, f"{message} {cure}", name))
        if isinstance(error, Refused) and error.code == "revision_not_found":
            return  # of `--at`: the project is younger, or the revision is another's
        finding = of_registry(name, kind, message, cure)
        finding["index"], finding["severity"] = len(self.found.warnings), "action" if covered else "high"
        self.found.briefs.append({**rows.empty(), "counts": {REGISTRY: 1}, "findings": [finding]})


def _require_stored(tree: Snapshot) -> None:
    """The cache could answer for a repository that has lost its objects, and so hide the loss."""
    objects, revision = os.path.join(tree.store.repo.common_dir, "objects"), str(tree.revision)
    with suppress(OSError, zlib.error):
        if os.path.exists(loose := os.path.join(objects, revision[:2], revision[2:])):
            with open(loose, "rb") as file:
                zlib.decompress(file.read())
            return
        if os.listdir(os.path.join(objects, "pack")):
            return
    tree.store.objects.content(revision)


def _public_name(tree: Snapshot, clone: projects.Entry) -> str:
    """A folder can be named after a private term. The project's id then stands in, for `--project` too."""
    cache, key = tree.store.cache, tree.key("name", "")
    public = cache.get(key, clone.name)
    if public is None:
        public = tree.redactor.redact(clone.name) == clone.name
        cache.put(key, clone.name, public)
    return clone.name if public else clone.project_id


def _cached(
    tree: Snapshot,
    goal_id: str,
    context: Context,
    focus: Focus,
    build: Callable[[Context, Focus], tuple[Brief, str]],
) -> Brief:
    folder = goal_id and f"goals/{goal_id}"
    key = tree.key(f"brief {context.actor.agent_id} {focus}", folder or "/")
    version = f"{tree.oid(folder)} {tree.oid('conflicts')} {context.state.fault} {context.grace}"
    known: tuple[str, str, Brief] | None = tree.store.cache.get(key, version)
    since, until, brief = known or (NEVER, NEVER, rows.empty())
    if not since <= context.time < until:
        narrowed = Context(context.state, context.actor, context.now, goal_id or None, context.grace)
        brief, until = build(narrowed, focus)
        brief = _screened(brief, tree.redactor)
        if tree.keep:
            tree.store.cache.put(key, version, (context.time, until, brief))
    return brief


def _screened(brief: Brief, redactor: Redactor) -> Brief:
    """Records come redacted, but not their ids and paths, nor the reason that one is unreadable."""
    texts: dict[str, str] = {}
    map_text(brief, lambda text: texts.setdefault(text, text))
    together = "\n".join(texts)
    return brief if redactor.redact(together) == together else map_text(brief, redactor.redact)
