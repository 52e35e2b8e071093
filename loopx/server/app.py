"""Routes: from a request to an operation's arguments, and from its outcome to a response."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp

import loopx
from loopx import wire
from loopx.attention.page import page
from loopx.errors import LoopxError, Refused, Unavailable, UsageError
from loopx.server import offered, stream
from loopx.server.access import HEADERS, Access, guarded
from loopx.server.offered import AnyOperation
from loopx.server.pasting import command_line
from loopx.server.projects import Projects, encode

MAX_BODY = 1 << 20
STATUS_BY_EXIT = {1: 422, 2: 400, 3: 409, 4: 503}
STATUS_BY_CODE = {
    "operator_only": 403,
    "writes_disabled": 403,
    "wrong_method": 405,
    "request_too_large": 413,
    "internal_error": 500,
}


def build(access: Access, projects: Projects, stopping: Callable[[], bool]) -> ASGIApp:
    """Build the application. Its event streams end once `stopping` returns true."""

    def home(_: Request) -> Response:
        return HTMLResponse(page(), headers=HEADERS)

    def server(request: Request) -> Response:
        rights = {"allow_writes": access.allow_writes, "operator": request.state.role == "operator"}
        return _json({"ok": True, "version": loopx.__version__, **rights})

    def names(_: Request) -> Response:
        listed = [
            {
                "name": name,
                "own": project is projects.own,
                "listed_as": projects.listed_name(name),
                "beside": projects.beside.get(project, []),
            }
            for name, project in projects.all().items()
        ]
        return _json({"ok": True, "projects": listed, "warnings": projects.warnings})

    def events(_: Request) -> Response:
        lines = stream.events(projects, stopping)
        return StreamingResponse(lines, media_type="text/event-stream", headers=HEADERS)

    routes = [
        Route("/", home),
        Route("/api/server", server),
        Route("/api/projects", names),
        Route("/api/events", events),
        Route("/api/openapi.json", lambda _: _json(offered.openapi())),
    ]
    for operation in offered.offered():
        methods = {offered.method(operation), "POST"}  # a read also takes its arguments as a body
        routes.append(
            Route(offered.path(operation), partial(_call, access, projects, operation), methods=methods)
        )
    handlers = dict.fromkeys((LoopxError, HTTPException, Exception), _failure)
    return guarded(Starlette(routes=routes, exception_handlers=handlers), access)


async def _call(access: Access, projects: Projects, operation: AnyOperation, request: Request) -> Response:
    posted = request.method == "POST"
    if posted and request.query_params:  # a dry run that was put there must not be taken for a real one
        raise UsageError("invalid_usage", "A POST takes no query string.", "Put its arguments in the body.")
    if posted:
        arguments = await _body(request)
    else:
        arguments = _query(operation, request.query_params)
    for_the_page = "loopx-page" in request.headers  # which also gets titles for ids, and commands to paste
    key = request.headers.get("idempotency-key")
    if key and "idempotency_key" in wire.parameters(operation):
        arguments.setdefault("idempotency_key", key)

    def run() -> bytes:
        name = arguments.pop("project", None)
        project = projects.named(name)
        try:
            if offered.method(operation) == "POST" and not access.allow_writes:
                raise Refused("writes_disabled", "This server is read-only.", "Start it with --allow-writes.")
            return project.run(
                operation, arguments, access.call, request.state.role, name is not None, for_the_page
            )
        except LoopxError as error:
            if for_the_page and error.code in ("writes_disabled", "operator_only"):
                error.details["command"] = command_line(operation, arguments, projects.listed_name(name))
            raise

    return Response(await run_in_threadpool(run), headers=HEADERS, media_type="application/json")


def _query(operation: AnyOperation, query: QueryParams) -> dict[str, Any]:
    """Read arguments from a query string. A list repeats its name; numbers and booleans are JSON."""
    known = offered.arguments(operation)["properties"]
    arguments: dict[str, Any] = {}
    for name, text in query.items():
        kind = known.get(name, {}).get("type", "string")
        if kind != "array" and len(set(query.getlist(name))) > 1:
            raise UsageError("invalid_usage", f"{name} takes one value.", "Give it once.")
        if kind == "string":
            arguments[name] = text
        elif kind == "array":
            arguments[name] = query.getlist(name)
        else:
            try:
                arguments[name] = json.loads(text)
            except (ValueError, RecursionError):
                raise UsageError("invalid_value", f"{name}: expected a JSON {kind}.", "Correct it.") from None
    return arguments


async def _body(request: Request) -> dict[str, Any]:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY:
            message = f"The request is larger than the limit of {MAX_BODY >> 20} MB."
            raise Refused("request_too_large", message, "Keep long text in the repository, and refer to it.")
    hint = 'Send one JSON object, such as {"title": "Fix it"}.'
    try:
        arguments = json.loads(body or b"{}")
    except (ValueError, RecursionError) as error:
        raise UsageError("invalid_usage", f"The body is not JSON: {error}.", hint) from None
    if not isinstance(arguments, dict):
        raise UsageError("invalid_usage", "The body is not a JSON object.", hint)
    return arguments


def _failure(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        code = "route_not_found"
        if error.status_code == 405:
            code = "wrong_method"
        error = Refused(code, f"{error.detail}.", "Writes take POST. /api/openapi.json lists the routes.")
    elif not isinstance(error, LoopxError):
        hint = "This is a bug in loopx. Please report it; the server's output shows where it is."
        error = Unavailable("internal_error", type(error).__name__, hint)
    status = STATUS_BY_EXIT[error.exit_code]
    if error.code.endswith("not_found"):
        status = 404
    return _json(error.payload(), STATUS_BY_CODE.get(error.code, status))


def _json(value: object, status: int = 200) -> Response:
    return Response(encode(value), status, HEADERS, "application/json")
