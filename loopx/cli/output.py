"""Printing a result or a failure. Stdout holds the result alone; everything else goes to stderr."""

import os
import sys
from typing import Any

from loopx import text
from loopx.errors import LoopxError, UsageError
from loopx.model.values import compact, map_text

SHOWN_WARNINGS = 10
LABEL_STYLES = {"error": "red", "warning": "yellow", "hint": "dim"}
CLEAR_LINE = "\r\033[K"
PROGRESS_WIDTH = 78


class Printer:
    """Prints one command's outcome in one format: text, JSON, or another that the command renders."""

    def __init__(self, command: str, format: str) -> None:
        self.command = command
        self.format = format
        self.json = format == "json"
        self.renderer = text.RENDERERS.get((command, format))
        if format not in ("text", "json") and not self.renderer:
            raise UsageError("invalid_usage", f"--format: {command} has no such format.", "Use text or json.")

    @property
    def on_terminal(self) -> bool:
        """Whether text goes to a terminal that can move its cursor."""
        return self.format == "text" and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"

    def say(self, line: str) -> None:
        """Print a line while the command runs. If a program reads stdout, it goes to stderr."""
        _clear_progress()
        stream = sys.stderr
        if self.format == "text":
            stream = sys.stdout
        print(text.harmless(line), file=stream, flush=True)

    def success(self, result: dict[str, Any]) -> None:
        _clear_progress()
        if self.json:
            _print_json(result)
        else:
            self._render(result)
        _print_warnings(result)

    def failure(self, error: LoopxError) -> int:
        """Print the error, after its details if the command renders them. Returns the exit code."""
        _clear_progress()
        if error.details and self.renderer and self.renderer.on_failure:
            self._render(error.payload())
        _print_warnings(error.details)
        return failure(error, self.json)

    def _render(self, result: dict[str, Any]) -> None:
        render: text.Render = text.fields
        verbatim = False
        if self.renderer:
            render = self.renderer.render
            verbatim = self.renderer.verbatim
        if self.format == "text" and not verbatim:
            result = map_text(result, text.harmless)
        for line in render(result):
            print(line)
        if self.format == "text":
            for line in text.footer(result):
                print(line)


def failure(error: LoopxError, as_json: bool, usage: str | None = None) -> int:
    """Print an error, after the command's help if there is any. Returns the exit code."""
    if usage:
        print(usage, end="\n\n", file=sys.stderr)
    if as_json:
        _print_json(error.payload())
    else:
        sys.stdout.flush()
        _print_labelled("error", error.message)
        _print_labelled("hint", error.hint)
    return error.exit_code


def _print_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(compact(value).encode(errors="replace") + b"\n")


def _print_warnings(result: dict[str, Any]) -> None:
    warnings = result.get("warnings") or ()
    for warning in warnings[:SHOWN_WARNINGS]:
        _print_labelled("warning", str(warning))
    if len(warnings) > SHOWN_WARNINGS:
        _print_labelled("warning", f"{len(warnings) - SHOWN_WARNINGS} more; --format json lists them.")


def _print_labelled(label: str, message: str) -> None:
    print(text.paint(f"{label}:", LABEL_STYLES[label], sys.stderr), text.harmless(message), file=sys.stderr)


def progress(status: str) -> None:
    """Show a status line on a terminal, in place of the last one."""
    if sys.stderr.isatty():
        line = text.harmless(" ".join(status.split()))
        print(CLEAR_LINE + line[:PROGRESS_WIDTH], end="", file=sys.stderr, flush=True)


def _clear_progress() -> None:
    if sys.stderr.isatty():
        print(CLEAR_LINE, end="", file=sys.stderr, flush=True)
