"""`host`: the commands that a host's adapter calls to run a goal's loop."""

import json
import os
import sys
from collections.abc import Iterator
from typing import Any

from typing_extensions import TypedDict

from loopx.errors import LoopxError, UsageError
from loopx.git import Repo
from loopx.hosts import hook, metering, surfaces
from loopx.hosts.briefing import Briefing
from loopx.hosts.surfaces import HOST_HELP, HOSTS, Installable
from loopx.kernel import ledger
from loopx.kernel.operation import option, request, runs
from loopx.kernel.requests import Capable
from loopx.model.values import FilePath
from loopx.session import Session
from loopx.text import Result, renders


@request
class Activate(Capable):
    surface: Installable | None = option(HOST_HELP, default=None)


@runs("host activate")
def activate(session: Session, request: Activate) -> Briefing:
    """Put this Claude Code or Codex session in a goal's loop, or back in the one that it was in."""
    surface = surfaces.detect(request.surface)
    host = HOSTS.get(surface)
    if not host or not host.hooked or not os.environ.get(host.marker):
        raise UsageError(
            "no_host_session",
            "This is not the shell of a Claude Code or Codex session.",
            "Type `/loopx resume` in the host. Pi and OpenCode use the tool loopx_goal_activate.",
        )
    return hook.activate(session, surface, os.environ[host.marker], request.available_capabilities)


@renders("host activate")
def render_briefing(result: Result) -> Iterator[str]:
    yield result["briefing"]


@request
class Meter:
    journal: FilePath = option("The file in which the loop lists each request's usage.")


class Metered(TypedDict):
    quota: ledger.Usage


@runs(metering.OPERATION)
def meter(session: Session, request: Meter) -> Metered:
    """Book what a Pi or OpenCode session has used. Its loop calls this, and a repeat books nothing."""
    metering.book_journal(session, request.journal)
    context = session.context()
    return {"quota": ledger.usage(context.state, context.goal(), context.now)}


@renders(metering.OPERATION)
def render_metered(result: Result) -> Iterator[str]:
    yield f"Spent {ledger.describe(result['quota'])}."


@request
class Hook:
    surface: Installable = option("The host that calls.")


class Answer(TypedDict):
    output: dict[str, Any]


@runs("host hook")
def answer_hook(session: Session, request: Hook) -> Answer:
    """Answer a hook, whose JSON is on stdin, and book what the session has used. It always exits 0."""
    try:
        return {"output": _output(session, request.surface, json.loads(sys.stdin.buffer.read()))}
    except LoopxError as error:
        failure = error
    except Exception as bug:  # whatever the host sent, the session must be able to go on, or to end
        failure = LoopxError("hook_failed", f"{type(bug).__name__}: {bug}.", "See `loopx doctor`.")
    session.safe(failure)
    return {"output": {"systemMessage": f"LoopX's hook did nothing. {failure.message} {failure.hint}"}}


def _output(session: Session, surface: str, event: dict[str, Any]) -> dict[str, Any]:
    """What to tell the host. It is nothing outside a project that has state."""
    if os.environ.get("LOOPX_TURN"):  # `loopx run` started this host, and runs the loop itself
        return {}
    repo = Repo.find(session.folder or event.get("cwd"))
    if not repo:
        return {}
    session = session.child(project=repo.root)
    if not session.store.tip().revision:
        return {}
    return hook.answer(session, surface, event)


@renders("host hook")
def render_answer(result: Result) -> Iterator[str]:
    """The host parses this, so it is JSON even as text."""
    if result["output"]:
        yield json.dumps(result["output"], ensure_ascii=False)
