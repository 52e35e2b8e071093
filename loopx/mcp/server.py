"""The tools, on the official SDK."""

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
        found = [types.Resource(name=tool, uri=SCHEMAS + tool) for tool in tools.COMMANDS]
        return types.ListResourcesResult(resources=found)

    async def read_resource(
        context: Any, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        tool = params.uri.removeprefix(SCHEMAS)
        if tool not in tools.COMMANDS:
            raise MCPError(types.INVALID_PARAMS, f"There is no such resource; read {SCHEMAS}TOOL.")
        text = compact(tools.schemas(tool))
        found = types.TextResourceContents(uri=params.uri, mime_type="application/json", text=text)
        return types.ReadResourceResult(contents=[found])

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
    """Until stdin closes, and what came before that is answered."""
    server = build(door)
    gc.freeze()
    gc.set_threshold(20_000)  # a command all but turns the collector off, and this one lives for days
    asyncio.run(_run(server))


async def _run(server: Server[Any]) -> None:
    """The SDK abandons running calls at the end of input, though their writes go on. So the end waits."""
    owed: set[object] = set()
    ended = False
    asking, asked = anyio.create_memory_object_stream[SessionMessage | Exception]()
    telling, told = anyio.create_memory_object_stream[SessionMessage]()

    async def settle(request_id: object) -> None:
        owed.discard(request_id)
        if ended and not owed:
            asking.close()

    async def relay_requests() -> None:
        nonlocal ended
        async for item in reading:
            if isinstance(item, SessionMessage) and isinstance(item.message, types.JSONRPCRequest):
                owed.add(item.message.id)
                item.metadata = ServerMessageMetadata(on_request_unanswered=partial(settle, item.message.id))
            await asking.send(item)
        ended = True
        await settle(None)

    async def relay_replies() -> None:
        async with writing:
            async for item in told:
                await writing.send(item)
                await settle(getattr(item.message, "id", None))

    async with stdio_server() as (reading, writing):
        serving = server.run(asked, telling, server.create_initialization_options())
        await asyncio.gather(serving, relay_requests(), relay_replies())
