"""Server-sent events that follow each project's state, whoever moved it."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable

from starlette.concurrency import run_in_threadpool

from loopx.git import STATE_REF, Repo, read_text
from loopx.server.projects import Projects, encode

POLL_SECONDS = 0.1
QUIET_SECONDS = 10
# Git rewrites one of these whenever the branch, a proposal or a remote's copy moves.
WATCHED_BY_CONTENT = (STATE_REF, "reftable/tables.list")
WATCHED_BY_TIME = ("packed-refs", "FETCH_HEAD", "refs/heads/loopx/proposals")


async def events(projects: Projects, stopping: Callable[[], bool]) -> AsyncIterator[bytes]:
    """Every project comes once at the start, so a client that reconnects has missed nothing."""
    seen: dict[str, object] = {}
    last_sent = -float("inf")
    while not stopping():
        news = await run_in_threadpool(_news, projects, seen)
        if news or time.monotonic() - last_sent > QUIET_SECONDS:
            yield news or b": still here\n\n"
            last_sent = time.monotonic()
        await asyncio.sleep(POLL_SECONDS)


def _news(projects: Projects, seen: dict[str, object]) -> bytes:
    """Return an event for each project that differs from `seen`, and bring `seen` up to date."""
    listed = projects.all()
    repos = {name: project.store.repo for name, project in listed.items() if project.store}
    versions = {name: _refs_version(repos.get(name)) for name in listed}
    moved = [name for name in {**versions, **seen} if seen.get(name) != versions.get(name)]
    seen.clear()
    seen.update(versions)
    news = b""
    for name in moved:
        repo = repos.get(name)
        news += b"data: " + encode({"project": name, "revision": repo and repo.ref(STATE_REF)}) + b"\n\n"
    return news


def _refs_version(repo: Repo | None) -> object:
    """Return a value that changes when a ref moves. It runs ten times a second, so it starts no process."""
    if repo is None:
        return "unreachable"
    texts = [read_text(os.path.join(repo.common_dir, name)) for name in WATCHED_BY_CONTENT]
    return texts, [_changed_at(os.path.join(repo.common_dir, name)) for name in WATCHED_BY_TIME]


def _changed_at(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None
