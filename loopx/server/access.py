"""Who may talk to the server. Every request passes here first, whatever its path."""

import secrets
from dataclasses import dataclass, field
from typing import Literal

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from loopx.attention.page import page
from loopx.errors import Refused
from loopx.kernel.call import Call

ADDRESS = "127.0.0.1"
Role = Literal["operator", "agent"]
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def _token() -> str:
    return secrets.token_hex(24)


@dataclass(frozen=True, kw_only=True)
class Access:
    """What one server allows, and to whom. Its tokens last until it stops."""

    port: int
    allow_writes: bool
    call: Call  # what `serve` was started with
    operator: bool  # whether whoever started it has an operator's rights to hand on
    link_token: str = field(default_factory=_token)
    agent_token: str = field(default_factory=_token)

    @property
    def link(self) -> str:
        return f"http://{ADDRESS}:{self.port}/?token={self.link_token}"

    @property
    def terms(self) -> str:
        if not self.allow_writes:
            return "Read-only; --allow-writes lets you act from the dashboard."
        if not self.operator:
            return "Started as an agent, so the link cannot decide gates; a person can add --as-operator."
        return "Whoever has the link acts as you; give agents only their own token."

    def admit(self, request: Request) -> Role | Response:
        """Return the caller's role, or the response that turns the caller away."""
        # A page elsewhere can point a name of its own at loopback, but then sends that name.
        host = request.headers.get("host", "").lower()
        if host.partition(":")[0] not in (ADDRESS, "localhost"):
            return _turned_away(403, "wrong_host", "This server answers only to its loopback address.")
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return _turned_away(403, "wrong_origin", "Pages from other origins may not call this server.")
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            token = ""
            if request.scope["path"] == "/":  # a browser can open the page only by its address
                token = request.query_params.get("token", "")
        has_link = secrets.compare_digest(token.encode(), self.link_token.encode())
        if has_link and self.operator:
            return "operator"
        if has_link or secrets.compare_digest(token.encode(), self.agent_token.encode()):
            return "agent"
        if request.scope["path"] == "/" and "text/html" in request.headers.get("accept", ""):
            # The page holds no data. It uses the token that the browser has kept, or says how to get one.
            return HTMLResponse(page(), 401, {**HEADERS, "WWW-Authenticate": "Bearer"})
        return _turned_away(401, "unauthorized", "The token is missing, or is from an earlier run.")


def _turned_away(status: int, code: str, message: str) -> Response:
    hint = "Open the link that `loopx serve` printed, or send its token as `Authorization: Bearer`."
    headers = dict(HEADERS)
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    return JSONResponse(Refused(code, message, hint).payload(), status, headers)


def guarded(app: ASGIApp, access: Access) -> ASGIApp:
    """The app behind the checks. Its handlers find the caller's role in `request.state.role`."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        admitted = access.admit(request)
        if isinstance(admitted, Response):
            return await admitted(scope, receive, send)
        request.state.role = admitted
        return await app(scope, receive, send)

    return guard
