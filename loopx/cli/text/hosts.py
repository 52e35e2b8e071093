"""Packets, installers and hooks for agent hosts."""

import json
from collections.abc import Iterator

from loopx.text import Result, paint, renders, table

COLOURS = {"created": "green", "updated": "green", "removed": "red", "current": "dim", "absent": "dim"}


@renders("start-goal", "heartbeat-prompt", "bootstrap-command-pack")
def packet(result: Result) -> Iterator[str]:
    yield result["packet"]


@renders("agent-onboard", "host activate")
def briefing(result: Result) -> Iterator[str]:
    yield result["briefing"]


@renders("host hook")
def hook(result: Result) -> Iterator[str]:
    """The host reads this."""
    if result["output"]:
        yield json.dumps(result["output"], ensure_ascii=False)


@renders("mcp")
def mcp(result: Result) -> Iterator[str]:
    """Stdout belongs to the protocol."""
    yield from ()


@renders("slash-commands", "workflow-skills")
def installed(result: Result) -> Iterator[str]:
    rows = result["files"]
    yield from table(
        (paint(row["status"], COLOURS.get(row["status"], "yellow")), row["path"]) for row in rows
    )
    if not rows:
        yield "No adapter is installed. Add one: loopx slash-commands --install --surface HOST"
    if result["next_step"] and not result["dry_run"]:
        yield f"\n{result['next_step']}"
