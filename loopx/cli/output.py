"""Printing a result or a failure. Stdout holds the result alone; everything else goes to stderr."""

import sys
from typing import Any

from loopx.errors import LoopxError, UsageError
from loopx.model.values import compact, map_text

SHOWN_WARNINGS = 10


class Printer:
    def __init__(self, command: str, format: str) -> None:
        self.command = command
        self.json = format == "json"
        self.format = format
        if not self.json and format != "text" and not self._renderer():
            raise UsageError("invalid_usage", f"--format: {command} has no such format.", "Use text or json.")

    def say(self, text: str) -> None:
        from loopx.text import harmless

        _clear_progress()
        print(harmless(text), file=sys.stdout if self.format == "text" else sys.stderr, flush=True)

    def success(self, result: dict[str, Any]) -> None:
        _clear_progress()
        if self.json:
            _print_json(result)
        else:
            self._render(result)
        _warn(result)

    def failure(self, error: LoopxError) -> int:
        _clear_progress()
        if not self.json and error.details and (renderer := self._renderer()) and renderer.on_failure:
            self._render(error.payload())
        _warn(error.details)
        return failure(error, self.json)

    def _renderer(self) -> Any:
        from loopx.text import RENDERERS

        return RENDERERS.get((self.command, self.format))

    def _render(self, result: dict[str, Any]) -> None:
        from loopx import text as style

        renderer = self._renderer()
        if self.format == "text" and not (renderer and renderer.verbatim):
            result = map_text(result, style.harmless)
        for line in renderer.render(result) if renderer else style.fields(result):
            print(line)
        if self.format == "text":
            for line in style.footer(result):
                print(line)


def failure(error: LoopxError, as_json: bool, usage: str | None = None) -> int:
    if usage:
        print(usage, end="\n\n", file=sys.stderr)
    if as_json:
        _print_json(error.payload())
    else:
        sys.stdout.flush()
        _say("error", error.message)
        _say("hint", error.hint)
    return error.exit_code


def _print_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(compact(value).encode(errors="replace") + b"\n")


def _warn(result: dict[str, Any]) -> None:
    warnings = result.get("warnings") or ()
    for warning in warnings[:SHOWN_WARNINGS]:
        _say("warning", str(warning))
    if len(warnings) > SHOWN_WARNINGS:
        _say("warning", f"{len(warnings) - SHOWN_WARNINGS} more; --format json lists them.")


def _say(kind: str, text: str) -> None:
    from loopx import text as style

    colour = {"error": "red", "warning": "yellow"}.get(kind, "dim")
    print(style.paint(f"{kind}:", colour, sys.stderr), style.harmless(text), file=sys.stderr)


def progress(text: str) -> None:
    """One line on a terminal, replaced by the next."""
    if sys.stderr.isatty():
        from loopx.text import harmless

        print(f"\r\033[K{harmless(' '.join(text.split()))[:78]}", end="", file=sys.stderr, flush=True)


def _clear_progress() -> None:
    if sys.stderr.isatty():
        print("\r\033[K", end="", file=sys.stderr, flush=True)
