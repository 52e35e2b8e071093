"""The listening socket, and uvicorn on a thread of its own."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from loopx.errors import Unavailable
from loopx.server import app
from loopx.server.access import ADDRESS, Access
from loopx.server.projects import Projects

USUAL_PORT = 8765
GRACE_SECONDS = 5


def listen(port: int | None) -> socket.socket:
    """Listen on the given port. With none, use the usual one, or any free one if that is taken."""
    wanted = port
    if wanted is None:
        wanted = USUAL_PORT
    try:
        listener = socket.create_server((ADDRESS, wanted))
    except OSError as error:
        if port is None:
            return listen(0)
        message = f"Cannot listen on port {port}: {str(error.strerror).partition(' (')[0]}."
        raise Unavailable("port_unavailable", message, "Choose another --port; 0 picks a free one.") from None
    # Connections inherit this. Asyncio sets it only on its own sockets, and without it a reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def serving(listener: socket.socket, access: Access, projects: Projects) -> Iterator[threading.Thread]:
    """Serve on another thread, which leaves the main one free for signals and for the heartbeat."""
    config = uvicorn.Config(
        app.build(access, projects, lambda: server.should_exit),
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_level="error",
        access_log=False,  # the page's address holds the token
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    server: uvicorn.Server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        server.should_exit = True
        thread.join()
