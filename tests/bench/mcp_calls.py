"""Median milliseconds for a call over MCP, through the SDK's client on stdio, printed as JSON.

    python tests/bench/mcp_calls.py REPOSITORY [--agent-id A] [--runs N]

It works on a copy, so the repository is left as it was.
"""

import argparse
import asyncio
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

from mcp import Client, StdioServerParameters


async def measure(project, agent, runs):
    words = ["-m", "loopx", "mcp", "--project", project]
    async with Client(
        StdioServerParameters(command=sys.executable, args=words, env=dict(os.environ))
    ) as client:
        times = {name: [] for name in ("list", "ready", "show", "add", "claim")}

        async def call(name, tool, **arguments):
            start = time.perf_counter()
            result = await client.call_tool(tool, arguments)
            times[name].append((time.perf_counter() - start) * 1000)
            assert not result.is_error, result.content
            return result.structured_content

        # In turn, so that each read follows a write, as it does for an agent.
        for run in range(runs + 1):
            await call("list", "todo_list")
            ready = (await call("ready", "todo_list", ready=True))["todos"][0]["todo_id"]
            await call("show", "todo_show", todo_id=ready)
            await call("add", "todo_add", title=f"Benchmark {run}", agent_id=agent)
            await call("claim", "todo_claim", todo_id=ready, agent_id=agent)
    return {name: round(statistics.median(each[1:]), 1) for name, each in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("repository")
    parser.add_argument("--agent-id", help="a registered agent; the goal's first unless given")
    parser.add_argument("--runs", type=int, default=21)
    given = parser.parse_args()
    listing = [sys.executable, "-m", "loopx", "agent", "list", "--format", "json"]
    agent = given.agent_id or json.loads(subprocess.check_output(listing, cwd=given.repository))["agents"][0]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        copy = shutil.copytree(given.repository, os.path.join(scratch, "project"), symlinks=True)
        os.sync()  # or the first writes would wait for the copy to reach the disk
        print(json.dumps(asyncio.run(measure(copy, agent, given.runs))))


if __name__ == "__main__":
    main()
