"""One thing that is wrong with the state, and the form in which commands report it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from typing_extensions import TypedDict

from loopx.model import layout
from loopx.model.values import clip
from loopx.text import Result, count, paint

LONGEST_MESSAGE = 400
COLOURS = {"error": "red", "warning": "yellow"}


class Diagnostic(TypedDict):
    code: str
    severity: str  # "error" or "warning"
    scope: str  # "goal" or "global"
    goal_ids: list[str]
    path: str | None
    line: int | None
    message: str
    hint: str


class Problem(NamedTuple):
    """A health problem. It has a `command` that repairs it, `advice` in words, or both."""

    code: str
    description: str
    path: str | None = None
    command: str | None = None
    advice: str | None = None  # if there is a command too, the advice quotes it
    line: int | None = None
    severity: str = "error"

    @property
    def message(self) -> str:
        return clip(self.description, LONGEST_MESSAGE)

    @property
    def is_error(self) -> bool:
        return self.severity == "error"

    @property
    def goal_id(self) -> str | None:
        return layout.goal_of(self.path or "")

    @property
    def goal_ids(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.goal_id]))

    def diagnostic(self) -> Diagnostic:
        scope = "global"
        if self.goal_id:
            scope = "goal"
        return {
            "code": self.code,
            "severity": self.severity,
            "scope": scope,
            "goal_ids": list(self.goal_ids),
            "path": self.path,
            "line": self.line,
            "message": self.message,
            "hint": self.advice or self.command or "",
        }


def diagnostic_lines(diagnostics: Iterable[Result]) -> Iterator[str]:
    """Render diagnostics as `status` and `check` print them."""
    for diagnostic in diagnostics:
        severity = diagnostic["severity"]
        yield f"  {paint(severity, COLOURS[severity])}  {diagnostic['message']}"
        yield paint(f"    {diagnostic['hint']}", "dim")


def tally(report: Result) -> str:
    return f"{count(report['error_count'], 'error')}, {count(report['warning_count'], 'warning')}"
