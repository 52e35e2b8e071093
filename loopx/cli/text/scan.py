"""The text and SARIF output of `scan`."""

import json
from collections.abc import Iterator

from loopx.boundary import report
from loopx.text import Result, count, paint, renders


@renders("scan", on_failure=True)
def scan(result: Result) -> Iterator[str]:
    summary = _summary(result)
    if result["findings"]:
        yield from report.lines(result["findings"])
        yield paint(f"Read {summary}.", "dim")
    else:
        yield f"{paint('Nothing private', 'green')} in {summary}."


def _summary(result: Result) -> str:
    """How much was read, and how many findings were excused."""
    size = count(result["byte_count"], "byte")
    if result["byte_count"] >= 100_000:
        size = f"{result['byte_count'] / 1e6:,.1f} MB"
    if result["commit_count"]:
        versions = count(result["file_count"], "file version")
        summary = f"{versions} ({size}) in {count(result['commit_count'], 'commit')}"
    else:
        summary = f"{count(result['file_count'], 'file')} ({size})"
    if result["excused_count"]:
        summary += f"; {count(result['excused_count'], 'finding')} excused"
    return summary


@renders("scan", format="sarif", on_failure=True)
def sarif(result: Result) -> Iterator[str]:
    yield json.dumps(report.sarif(result["findings"]), separators=(",", ":"))
