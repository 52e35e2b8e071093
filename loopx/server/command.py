"""`serve`: the dashboard and the HTTP API, and with --heartbeat a run beside them."""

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
from loopx.notify import courier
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
    # `run --check` and `run --stop` mean nothing to a server. As class variables they are not options.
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
    _require_libraries()
    _check_options(request)
    from loopx.server.access import Access
    from loopx.server.listener import listen, serving
    from loopx.server.projects import Projects

    heartbeat = None
    if request.heartbeat:
        heartbeat = _heartbeat(session, request)
    call = session.call
    if call.project:
        projects = Projects(session.repo)
    else:
        projects = Projects(Repo.find())  # outside a repository, it serves the registered projects
    listener = listen(request.port)
    access = Access(
        port=listener.getsockname()[1],
        allow_writes=request.allow_writes,
        call=call,
        operator=Actor(agent_id=call.agent_id, host=session.host, as_operator=call.as_operator).operator,
    )
    summary = None
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    def repos() -> list[Repo]:
        return [project.store.repo for project in projects.all().values() if project.store]

    sending = courier.sending(session, repos, access.port)
    with suppress(KeyboardInterrupt), sending, serving(listener, access, projects) as server:
        # `__main__` nearly turns garbage collection off, which suits a short command but not a server.
        gc.freeze()
        gc.set_threshold(20_000)
        print(f"{access.link}\nAgent token: {access.agent_token}", flush=True)
        print(access.terms, "Ctrl-C stops it.", file=sys.stderr, flush=True)
        if heartbeat:
            summary = heartbeat.run()
            if summary["stopped_by"] == "interrupted":
                raise KeyboardInterrupt
            session.say(f"The heartbeat has ended; still serving. {heartbeat.trouble}".rstrip())
        server.join()
    return {"port": access.port, "heartbeat": summary}


def _require_libraries() -> None:
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise Unavailable(
            "missing_extra",
            "The server needs starlette and uvicorn, which are not installed.",
            "Add them, and the graph's library: `pipx inject loopx-git starlette uvicorn pygraphviz`.",
        )


def _check_options(request: Serve) -> None:
    if request.port and request.port > 65535:
        raise UsageError("invalid_value", "--port: the highest is 65535.", "0 picks a free one.")
    if request.heartbeat:
        return
    for field in fields(Running):
        if getattr(request, field.name) != field.default:
            raise UsageError("invalid_usage", f"{spelling(field)} is for the heartbeat.", "Add --heartbeat.")


def _heartbeat(session: Session, request: Serve) -> Heartbeat:
    """Make the heartbeat, and refuse one that could not run. This comes before the link is printed."""
    heartbeat = Heartbeat(session, request, on_event=lambda event: session.say(line(event, request.all)))
    heartbeat.check()
    return heartbeat


@renders("serve")
def render_serve(result: Result) -> Iterator[str]:
    yield f"Stopped serving on port {result['port']}."
