"""Files that are private by name."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


def private_by(path: str, globs: Sequence[str]) -> str | None:
    """The name of the rule that makes this path private, if any."""
    from fnmatch import fnmatch

    if any(fnmatch(path, glob) for glob in globs):
        return "private-glob"
    return "env-file" if path.rpartition("/")[2] == ".env" else None
