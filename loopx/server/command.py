"""`serve`."""

import gc
import signal
import sys
from contextlib import suppress
from importlib.util import find_spec

from typing_extensions import TypedDict

from loopx.errors import Unavailable, UsageError
from loopx.git import Repo
from loopx.kernel.operation import option, request, runs
from loopx.kernel.scope import Actor
from loopx.model.values import Count
from loopx.session import Session


@request
class Serve:
    port: Count | None = option("The port; 0 picks one. Unless given, 8765 if it is free.", default=None)
    allow_writes: bool = option("Accept writes, from the dashboard and the API.", default=False)


class Served(TypedDict):
    port: int


@runs("serve")
def serve(session: Session, request: Serve) -> Served:
    """Serve the dashboard and the HTTP API on 127.0.0.1, until Ctrl-C.

    The first line of output is the link to open. The second is a token for agents.
    """
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise Unavailable(
            "missing_extra",
            "The server needs starlette and uvicorn, which are not installed.",
            "Install loopx-git with its `serve` extra: in its source folder, pip install '.[serve]'",
        )
    if request.port and request.port > 65535:
        raise UsageError("invalid_value", "--port: the highest is 65535.", "0 picks a free one.")
    from loopx.server.access import Access
    from loopx.server.listener import listen, serving
    from loopx.server.projects import Projects

    repo = session.repo if session.call.project else Repo.find()
    projects = Projects(repo)
    actor = Actor(agent_id=session.call.agent_id, host=session.host, as_operator=session.call.as_operator)
    listener = listen(request.port)
    access = Access(
        port=listener.getsockname()[1],
        allow_writes=request.allow_writes,
        call=session.call,
        operator=actor.operator,
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serving(listener, access, projects) as server:
        gc.freeze()
        gc.set_threshold(20_000)  # a command all but turns the collector off, and this one lives for days
        print(f"{access.link}\nAgent token: {access.agent_token}", flush=True)
        print(access.terms, "Ctrl-C stops it.", file=sys.stderr, flush=True)
        server.join()
    return {"port": access.port}
