"""Write scopes: globs from the repository's root. `**` crosses folders; a folder includes its files."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache

WILD = "*?["


def _parts(glob: str) -> tuple[str, ...]:
    return tuple(part for part in glob.split("/") if part)


def contains(scopes: Sequence[str], path: str) -> bool:
    """Whether a path (or a narrower glob) lies inside the scopes. No scope is the whole repository."""
    return not scopes or any(_matches(_parts(scope), _parts(path)) for scope in scopes)


@cache
def _matches(glob: tuple[str, ...], path: tuple[str, ...]) -> bool:
    if not glob:
        return True
    if glob[0] == "**":
        return _matches(glob[1:], path) or (bool(path) and _matches(glob, path[1:]))
    return (
        bool(path) and (path[0] == glob[0] or fnmatchcase(path[0], glob[0])) and _matches(glob[1:], path[1:])
    )


def overlap(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    """Whether some file could be in both. In doubt it says yes."""
    return any(_meet(_parts(a), _parts(b)) for a in ours or ("**",) for b in theirs or ("**",))


@cache
def _meet(a: tuple[str, ...], b: tuple[str, ...], after_file: bool = False) -> bool:
    if not a or not b:
        # What is left of the longer one lies inside the shorter, unless that ended at a file.
        return not after_file or set(a + b) <= {"**"}
    if a[0] == "**" or b[0] == "**":
        star, other = (a, b) if a[0] == "**" else (b, a)
        return _meet(star[1:], other) or _meet(star, other[1:], _names_files(other))
    return _names_meet(a[0], b[0]) and _meet(a[1:], b[1:], _names_files(a) or _names_files(b))


def _names_files(parts: tuple[str, ...]) -> bool:
    """A last part such as `*.py` is taken for files, or every two `**` globs would overlap."""
    return len(parts) == 1 and parts[0].startswith("*.")


def _names_meet(a: str, b: str) -> bool:
    if not any(char in a for char in WILD):
        return fnmatchcase(a, b)
    if not any(char in b for char in WILD):
        return fnmatchcase(b, a)
    (a_start, a_end), (b_start, b_end) = _fixed_ends(a), _fixed_ends(b)
    starts = a_start.startswith(b_start) or b_start.startswith(a_start)
    return starts and (a_end.endswith(b_end) or b_end.endswith(a_end))


def _fixed_ends(glob: str) -> tuple[str, str]:
    wild = [index for index, char in enumerate(glob) if char in WILD + "]"]
    return glob[: wild[0]], glob[wild[-1] + 1 :]
