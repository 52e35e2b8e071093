"""Findings."""

import json
from collections.abc import Iterator

from loopx.boundary import report
from loopx.cli.style import Result, count, paint, renders


@renders("scan", on_failure=True)
def scan(result: Result) -> Iterator[str]:
    size = result["byte_count"]
    read = count(result["file_count"], "file version" if result["commit_count"] else "file")
    read += f" ({size / 1e6:,.1f} MB)" if size >= 100_000 else f" ({count(size, 'byte')})"
    read += f" in {count(result['commit_count'], 'commit')}" if result["commit_count"] else ""
    excused = f"; {count(result['excused_count'], 'finding')} excused" if result["excused_count"] else ""
    if result["findings"]:
        yield from report.lines(result["findings"])
        yield paint(f"Read {read}{excused}.", "dim")
    else:
        yield f"{paint('Nothing private', 'green')} in {read}{excused}."


@renders("scan", format="sarif", on_failure=True)
def sarif(result: Result) -> Iterator[str]:
    yield json.dumps(report.sarif(result["findings"]), separators=(",", ":"))
