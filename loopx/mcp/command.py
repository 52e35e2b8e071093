"""`mcp`: start the MCP server, if its SDK is installed."""

import os
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from loopx.errors import Unavailable
from loopx.hosts.surfaces import ADD_MCP
from loopx.kernel.operation import Nothing, runs
from loopx.session import Session
from loopx.text import Result, renders


@runs("mcp")
def mcp(session: Session, request: Nothing) -> dict[str, Any]:
    """Serve MCP on stdio, as an agent. --goal-id and --agent-id are the defaults of each call."""
    if not (find_spec("mcp") and find_spec("mcp_types")):  # the second came with version 2
        raise Unavailable(
            "missing_extra",
            "The MCP server needs version 2 of the MCP SDK, which is not installed.",
            ADD_MCP,
        )
    from loopx.mcp import server, tools

    call = session.call
    project = session.folder or os.environ.get("CLAUDE_PROJECT_DIR")
    server.serve(tools.Door(project=project, goal_id=call.goal_id, agent_id=call.agent_id))
    return {}


@renders("mcp")
def render_nothing(result: Result) -> Iterator[str]:
    """Stdout belongs to the protocol."""
    yield from ()
