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
READ = (STATE_REF, "reftable/tables.list")
TIMED = ("packed-refs", "FETCH_HEAD", "refs/heads/loopx/proposals")


async def events(projects: Projects, stopping: Callable[[], bool]) -> AsyncIterator[bytes]:
    """Every project comes once at the start, so a client that reconnects has missed nothing."""
    seen: dict[str, object] = {}
    spoke = -float("inf")
    while not stopping():
        news = await run_in_threadpool(_news, projects, seen)
        if news or time.monotonic() - spoke > QUIET_SECONDS:
            yield news or b": still here\n\n"
            spoke = time.monotonic()
        await asyncio.sleep(POLL_SECONDS)


def _news(projects: Projects, seen: dict[str, object]) -> bytes:
    repos = {name: each.store and each.store.repo for name, each in projects.all().items()}
    marks = {name: _mark(repo) if repo else "unreachable" for name, repo in repos.items()}
    moved = [name for name in {**marks, **seen} if seen.get(name) != marks.get(name)]
    seen.clear()
    seen.update(marks)
    tips = (
        {"project": name, "revision": (repo := repos.get(name)) and repo.ref(STATE_REF)} for name in moved
    )
    return b"".join(b"data: " + encode(tip) + b"\n\n" for tip in tips)


def _mark(repo: Repo) -> object:
    """Differs after a move. It starts no process, as it is asked for ten times a second."""
    texts = [read_text(os.path.join(repo.common_dir, name)) for name in READ]
    return texts, [_changed_at(os.path.join(repo.common_dir, name)) for name in TIMED]


def _changed_at(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None
