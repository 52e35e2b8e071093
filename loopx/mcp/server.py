"""The MCP server: the tools and their schemas, served on stdio with the official SDK."""

import asyncio
import gc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import ServerMessageMetadata, SessionMessage

import loopx
from loopx.mcp import tools
from loopx.model.values import compact

SCHEMAS = "loopx://schema/"


def build(door: tools.Door) -> Server[Any]:
    """A server whose tool calls go through `door`."""
    # A thread, since a write may wait for a lock or a remote; only one, so that calls keep their order.
    worker = ThreadPoolExecutor(1)

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        listed = [types.Tool.model_validate(tools.listing(tool)) for tool in tools.COMMANDS]
        return types.ListToolsResult(tools=listed)

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        response = await asyncio.wrap_future(worker.submit(door.call, params.name, params.arguments or {}))
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=compact(response))],
            structured_content=response,
            is_error=not response["ok"],
        )

    async def list_resources(context: Any, params: Any) -> types.ListResourcesResult:
        resources = [types.Resource(name=tool, uri=SCHEMAS + tool) for tool in tools.COMMANDS]
        return types.ListResourcesResult(resources=resources)

    async def read_resource(
        context: Any, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        tool = params.uri.removeprefix(SCHEMAS)
        if tool not in tools.COMMANDS:
            raise MCPError(types.INVALID_PARAMS, f"There is no such resource; read {SCHEMAS}TOOL.")
        text = compact(tools.schemas(tool))
        contents = types.TextResourceContents(uri=params.uri, mime_type="application/json", text=text)
        return types.ReadResourceResult(contents=[contents])

    return Server(
        "loopx",
        version=loopx.__version__,
        instructions=tools.INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=list_resources,
        on_read_resource=read_resource,
    )


def serve(door: tools.Door) -> None:
    """Serve until stdin has closed and every request is answered."""
    server = build(door)
    gc.freeze()
    gc.set_threshold(20_000)  # a command all but turns the collector off, and this one lives for days
    asyncio.run(_run(server))


async def _run(server: Server[Any]) -> None:
    """Pass messages between stdio and the server, and hold back the end of input until all are answered.

    At the end of input the SDK abandons running calls, although their writes go on.
    """
    unanswered: set[object] = set()
    input_ended = False
    to_server, server_input = anyio.create_memory_object_stream[SessionMessage | Exception]()
    server_output, from_server = anyio.create_memory_object_stream[SessionMessage]()

    def close_if_done() -> None:
        if input_ended and not unanswered:
            to_server.close()

    async def mark_answered(request_id: object) -> None:
        unanswered.discard(request_id)
        close_if_done()

    async def pass_requests() -> None:
        nonlocal input_ended
        async for item in stdin:
            if isinstance(item, SessionMessage) and isinstance(item.message, types.JSONRPCRequest):
                unanswered.add(item.message.id)
                on_cancel = partial(mark_answered, item.message.id)
                item.metadata = ServerMessageMetadata(on_request_unanswered=on_cancel)
            await to_server.send(item)
        input_ended = True
        close_if_done()

    async def pass_replies() -> None:
        async with stdout:
            async for item in from_server:
                await stdout.send(item)
                await mark_answered(getattr(item.message, "id", None))

    async with stdio_server() as (stdin, stdout):
        serving = server.run(server_input, server_output, server.create_initialization_options())
        await asyncio.gather(serving, pass_requests(), pass_replies())
