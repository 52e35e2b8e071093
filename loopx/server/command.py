"""`serve`."""

import gc
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields
from importlib.util import find_spec
from typing import ClassVar

from typing_extensions import TypedDict

from loopx.errors import Unavailable, UsageError
from loopx.git import Repo
from loopx.kernel.context import Actor
from loopx.kernel.operation import option, request, runs, spelling
from loopx.model.values import Count
from loopx.session import Session
from loopx.text import Result, renders
from loopx.turns.heartbeat import Heartbeat, Summary, line
from loopx.turns.options import Running


@request
class Listening:
    port: Count | None = option("The port; 0 picks one. Unless given, 8765 if it is free.", default=None)
    allow_writes: bool = option("Accept writes, from the dashboard and the API.", default=False)
    heartbeat: bool = option("Also take turns, as `loopx run` does, with the options below.", default=False)


@request
class Serve(Running, Listening):
    # These two are about a run, and start none.
    check: ClassVar[bool] = False  # type: ignore[misc]
    stop: ClassVar[bool] = False  # type: ignore[misc]


class Served(TypedDict):
    port: int
    heartbeat: Summary | None


@runs("serve")
def serve(session: Session, request: Serve) -> Served:
    """Serve the dashboard and the HTTP API on 127.0.0.1, until Ctrl-C.

    The first line of output is the link to open. The second is a token for agents.
    """
    _require_sense(request)
    from loopx.server.access import Access
    from loopx.server.listener import listen, serving
    from loopx.server.projects import Projects

    beat = _heartbeat(session, request) if request.heartbeat else None
    call = session.call
    projects = Projects(session.repo if call.project else Repo.find())
    listener = listen(request.port)
    access = Access(
        port=listener.getsockname()[1],
        allow_writes=request.allow_writes,
        call=call,
        operator=Actor(agent_id=call.agent_id, host=session.host, as_operator=call.as_operator).operator,
    )
    ran = None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serving(listener, access, projects) as server:
        gc.freeze()
        gc.set_threshold(20_000)  # a command all but turns the collector off, and this one lives for days
        print(f"{access.link}\nAgent token: {access.agent_token}", flush=True)
        print(access.terms, "Ctrl-C stops it.", file=sys.stderr, flush=True)
        if beat:
            ran = beat.run()
            if ran["stopped_by"] == "interrupted":
                raise KeyboardInterrupt
            session.say(f"The heartbeat has ended; still serving. {beat.trouble}".rstrip())
        server.join()
    return {"port": access.port, "heartbeat": ran}


def _require_sense(request: Serve) -> None:
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise Unavailable(
            "missing_extra",
            "The server needs starlette and uvicorn, which are not installed.",
            "Add them beside loopx, as in `pipx inject loopx-git starlette uvicorn`, or with its pip.",
        )
    if request.port and request.port > 65535:
        raise UsageError("invalid_value", "--port: the highest is 65535.", "0 picks a free one.")
    for each in () if request.heartbeat else fields(Running):
        if getattr(request, each.name) != each.default:
            raise UsageError("invalid_usage", f"{spelling(each)} is for the heartbeat.", "Add --heartbeat.")


def _heartbeat(session: Session, request: Serve) -> Heartbeat:
    """Checked before the server listens, so that one which cannot run is an error and not a link."""
    beat = Heartbeat(session, request, on_event=lambda event: session.say(line(event)))
    if not beat.agents:
        raise UsageError(
            "agent_required", f"Goal {beat.goal_id} has no agent.", "Add one: loopx agent add NAME"
        )
    beat.check()
    return beat


@renders("serve")
def render_serve(result: Result) -> Iterator[str]:
    yield f"Stopped serving on port {result['port']}."
