"""The tools, on the official SDK."""

import asyncio
import gc
from typing import Any

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server

import loopx
from loopx.mcp import tools
from loopx.model.values import compact

SCHEMAS = "loopx://schema/"


def build(door: tools.Door) -> Server[Any]:
    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        listed = [types.Tool.model_validate(tools.listing(tool)) for tool in tools.COMMANDS]
        return types.ListToolsResult(tools=listed)

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        # In a thread, since a write may wait for a lock or a remote.
        response = await asyncio.to_thread(door.call, params.name, params.arguments or {})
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
    """Until stdin closes."""

    async def main() -> None:
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    server = build(door)
    gc.freeze()
    gc.set_threshold(20_000)  # a command all but turns the collector off, and this one lives for days
    asyncio.run(main())
