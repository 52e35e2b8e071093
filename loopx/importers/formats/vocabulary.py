"""The words that trackers and people use for statuses and priorities."""

import re

from loopx.importers.untyped import as_keyword, as_text

STARTED = "started"  # no status of a todo: the reader decides whether the work is free to take
_STATUS_WORDS = {
    "open": "open, todo, to do, new, backlog, pending, ready, planned, not started, unstarted, reopened, "
    "selected for development",
    STARTED: "in progress, doing, started, wip, active, review, in review",
    "blocked": "blocked, waiting, stuck",
    "deferred": "deferred, on hold, later, someday, postponed, icebox, triage, draft",
    "done": "done, closed, complete, completed, finished, resolved, fixed, shipped, merged",
    "cancelled": "cancelled, canceled, won't do, wont do, will not do, won't fix, wont fix, wontfix, "
    "not doing, not planned, out of scope, rejected, declined, duplicate, dropped, abandoned, obsolete",
}
STATUSES = {as_keyword(word): status for status, words in _STATUS_WORDS.items() for word in words.split(", ")}
PRIORITIES = {
    **dict.fromkeys(("highest", "urgent", "critical", "blocker"), "P0"),
    **dict.fromkeys(("high", "major"), "P1"),
    **dict.fromkeys(("medium", "normal", "none", "no_priority"), "P2"),
    **dict.fromkeys(("low", "minor"), "P3"),
    **dict.fromkeys(("lowest", "trivial"), "P4"),
}
_DECORATION = re.compile(r"\([^()]*\)|[^\w\s'’-]")
_NUMBERED_PRIORITY = re.compile(r"[Pp]?([0-4])(?:[.,]0+|\s*[-:(]\s*[A-Za-z]+\)?)?")


def status(value: object) -> str | None:
    """The status that a word means, ignoring emoji and remarks in brackets. None if it is unknown."""
    return STATUSES.get(_plain(value))


def priority(value: object) -> object:
    """`High`, `1.0` and `P1 - High` as `P1`. Any other value is returned for validation to judge."""
    numbered = _NUMBERED_PRIORITY.fullmatch(as_text(value).strip())
    if numbered:
        return f"P{numbered[1]}"
    return PRIORITIES.get(_plain(value), value)


def switch(value: object) -> bool | None:
    """What a tick box or a yes/no cell says. None if it says neither."""
    word = as_keyword(value)
    if word in ("true", "yes", "y", "1", "x", "✓", "✔", "✅", "done"):
        return True
    if word in ("false", "no", "n", "0"):
        return False
    return None


def _plain(value: object) -> str:
    return as_keyword(_DECORATION.sub(" ", as_text(value)))
