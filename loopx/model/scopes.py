"""Write scopes: globs from the repository's root. `**` crosses folders; a folder includes its files.

`!GLOB` excludes, wherever it stands in the list. A list that includes nothing starts from the whole
repository.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache

WILDCARDS = "*?["


def _parts(glob: str) -> tuple[str, ...]:
    return tuple(part for part in glob.split("/") if part not in ("", "."))


def included(scopes: Sequence[str]) -> tuple[str, ...]:
    """The globs that are not exclusions."""
    return tuple(scope for scope in scopes if not scope.startswith("!"))


def excluded(scopes: Sequence[str]) -> tuple[str, ...]:
    """The globs of the exclusions, without their `!`."""
    return tuple(scope[1:].lstrip() for scope in scopes if scope.startswith("!"))


def narrowed(outer: Sequence[str], inner: Sequence[str]) -> tuple[str, ...]:
    """What may be written under a scope that lies within another, such as a todo's within its goal's."""
    exclusions = (f"!{glob}" for glob in (*excluded(outer), *excluded(inner)))
    return tuple(dict.fromkeys((*(included(inner) or included(outer)), *exclusions)))


def contains(scopes: Sequence[str], path: str) -> bool:
    """Whether the scopes allow a file."""
    parts = _parts(path)
    if any(_matches(_parts(glob), parts) for glob in excluded(scopes)):
        return False
    return any(_matches(_parts(glob), parts) for glob in included(scopes) or ("**",))


def outside(outer: Sequence[str], inner: Sequence[str]) -> str | None:
    """The first glob of `inner` that reaches beyond `outer`, or that `outer` wholly excludes."""
    for glob in included(inner):
        if not _covered(glob, included(outer) or ("**",)) or _covered(glob, excluded(outer)):
            return glob
    return None


def widens(old: Sequence[str], new: Sequence[str]) -> bool:
    """Whether `new` could allow a file that `old` does not. In doubt it says yes."""
    globs = included(new) or ("**",)
    if not all(_covered(glob, included(old) or ("**",)) for glob in globs):
        return True
    lifted = [glob for glob in excluded(old) if not _covered(glob, excluded(new))]
    return any(_meet(_parts(glob), _parts(exclusion)) for glob in globs for exclusion in lifted)


def _covered(glob: str, by: Sequence[str]) -> bool:
    """Whether one of the globs `by` matches everything that `glob` does."""
    parts = _parts(glob)
    if parts[-2:] == ("*", "**"):  # this also matches the files that `*` names
        parts = parts[:-1]
    return any(_matches(_parts(wider), parts, path_is_glob=True) for wider in by)


@cache
def _matches(glob: tuple[str, ...], path: tuple[str, ...], path_is_glob: bool = False) -> bool:
    """Whether a glob matches a path or a folder above it. Both are split into their parts."""
    if not glob:
        return True
    if glob[0] == "**":
        if _matches(glob[1:], path, path_is_glob):
            return True
        return bool(path) and _matches(glob, path[1:], path_is_glob)
    if not path:
        return False
    if path_is_glob and path[0] == "**":  # any number of folders, which one name cannot stand for
        return glob in (("*",), ("*", "**"))
    same_name = path[0] == glob[0] or fnmatchcase(path[0], glob[0])
    return same_name and _matches(glob[1:], path[1:], path_is_glob)


def overlap(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    """Whether some file could be in both. In doubt it says yes."""
    exclusions = (*excluded(ours), *excluded(theirs))

    def not_excluded(scopes: Sequence[str]) -> list[tuple[str, ...]]:
        return [_parts(glob) for glob in included(scopes) or ("**",) if not _covered(glob, exclusions)]

    their_globs = not_excluded(theirs)
    return any(_meet(our_glob, their_glob) for our_glob in not_excluded(ours) for their_glob in their_globs)


@cache
def _meet(a: tuple[str, ...], b: tuple[str, ...], after_file: bool = False) -> bool:
    """Whether some path could match both globs. `after_file` says that the previous part named a file."""
    if not a or not b:
        # What is left of the longer one lies inside the shorter, unless that ended at a file.
        return not after_file or set(a + b) <= {"**"}
    if a[0] == "**":  # it stands for no folder, or for at least the first part of `b`
        return _meet(a[1:], b) or _meet(a, b[1:], _names_files(b))
    if b[0] == "**":
        return _meet(b, a)
    return _names_meet(a[0], b[0]) and _meet(a[1:], b[1:], _names_files(a) or _names_files(b))


def _names_files(parts: tuple[str, ...]) -> bool:
    """Whether this is a last part such as `*.py`. If it could be a folder, all `**` globs would overlap."""
    return len(parts) == 1 and parts[0].startswith("*.")


def _names_meet(a: str, b: str) -> bool:
    """Whether one name could match both patterns. Two with wildcards are compared by their ends alone."""
    if not any(char in a for char in WILDCARDS):
        return fnmatchcase(a, b)
    if not any(char in b for char in WILDCARDS):
        return fnmatchcase(b, a)
    a_start, a_end = _fixed_ends(a)
    b_start, b_end = _fixed_ends(b)
    starts = a_start.startswith(b_start) or b_start.startswith(a_start)
    return starts and (a_end.endswith(b_end) or b_end.endswith(a_end))


def _fixed_ends(glob: str) -> tuple[str, str]:
    """The text before the first wildcard, and the text after the last."""
    wild = [index for index, char in enumerate(glob) if char in WILDCARDS + "]"]
    return glob[: wild[0]], glob[wild[-1] + 1 :]
