"""A project's exceptions and additions to the rules: one tracked file, and one that stays in the clone.

The format is a directive a line, so parallel branches merge and a hook needs no YAML parser.
"""

from __future__ import annotations

import os
import re

from loopx import local
from loopx.boundary.engine import MARKERS, RULES, fingerprint
from loopx.boundary.rules.files import matches_glob
from loopx.errors import Unavailable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopx.boundary.engine import Match
    from loopx.git import Repo

FILE = ".loopx-boundary"
MARKER = b"loopx:allow"
HEADER = "# Exceptions for `loopx scan` and the git hooks, one a line.\n"
FORMS = "`allow FINGERPRINT REASON`, `relax CATEGORY|RULE [GLOB]`, `skip GLOB` or `private GLOB`"


class Policy:
    """The directives in force. They add to the built-in rules, or turn one off by name."""

    def __init__(self) -> None:
        self.allowed: set[str] = set()
        self.relaxed: list[tuple[str, str]] = []
        self.skipped: list[str] = []
        self.private: list[str] = []

    @classmethod
    def load(cls, repo: Repo | None) -> Policy:
        """The work tree's policy and the clone's own."""
        policy = cls()
        if repo:
            policy.read(_read_or_empty(tracked_path(repo)), FILE)
            policy.read(_read_or_empty(local_path(repo)), "loopx/boundary in the git folder", shared=False)
        return policy

    def read(self, data: bytes, name: str, shared: bool = True) -> None:
        """Add a policy file's directives. A `shared` file is one that other people can read."""
        for number, line in enumerate(_decode(data, name).splitlines(), 1):
            words = line.split(None, 1)
            if words and not words[0].startswith("#"):
                problem = self._add(words[0].lower(), "".join(words[1:]).strip(), shared)
                if problem:
                    message = f"{name}, line {number}: {problem}."
                    raise Unavailable("invalid_policy", message, f"Write {FORMS}.")

    def _add(self, directive: str, rest: str, shared: bool) -> str | None:
        """Add one directive. Returns what is wrong with it, if anything."""
        if directive not in ("allow", "relax", "skip", "private"):
            return "unknown directive"
        if not rest or rest.startswith("#"):
            return f"`{directive}` needs a value"
        first, *more = rest.split(None, 1)
        glob: str | None = ""
        if directive == "relax":
            glob = _parse_glob("".join(more))
        elif directive != "allow":
            glob = _parse_glob(rest)
        if glob is None:
            return "write one glob a line, with forward slashes, and in quotes if it has a space or a comma"
        if directive == "skip":
            self.skipped.append(glob)
        elif directive == "private":
            self.private.append(glob)
        elif shared and (first == "private_term" or first.startswith("term-")):
            return "exceptions for private terms stay in the clone; use `loopx boundary allow`"
        elif directive == "allow":
            if not is_fingerprint(first):
                return "that is not a fingerprint"
            self.allowed.add(first)
        elif first in (*MARKERS, "private_file") or any(rule.name == first for rule in RULES):
            self.relaxed.append((first, glob))
        else:
            return f"no such rule, and the categories are {', '.join(MARKERS)} and private_file"
        return None

    def skips(self, path: str) -> bool:
        return any(matches_glob(path, glob) for glob in self.skipped)

    def allows(self, match: Match, path: str) -> bool:
        return fingerprint(match, path) in self.allowed or any(
            name in (match.category, match.rule) and (not glob or matches_glob(path, glob))
            for name, glob in self.relaxed
        )


def _parse_glob(text: str) -> str | None:
    """The glob without its quotes or comment. None if it is malformed, and so would match nothing."""
    found = re.fullmatch(r"""(?:(["'])([^\\]+?)\1|([^\s"'\\,#][^\s\\,]*))?(?:(?:^|\s+)#.*)?""", text)
    if found is None:
        return None
    return found[2] or found[3] or ""


def is_fingerprint(text: str) -> bool:
    kind, _, digits = text.rpartition("-")
    return kind in ("", "state", "term") and len(digits) == 16 and not digits.strip("0123456789abcdef")


def tracked_path(repo: Repo) -> str:
    return os.path.join(repo.root, FILE)


def local_path(repo: Repo) -> str:
    return local.clone_path(repo, "boundary")


def allow(repo: Repo, key: str, reason: str, dry_run: bool = False) -> bool:
    """Record an exception, in the clone if it is for a private term. False if it was there already."""
    if key.startswith("term-"):
        path, mode = local_path(repo), 0o600
    else:
        path, mode = tracked_path(repo), 0o644
    with local.Lock(local.clone_path(repo, "boundary.lock")):
        if key in Policy.load(repo).allowed:
            return False
        text = _decode(_read_or_empty(path), FILE) or HEADER
        lines = text.splitlines()
        entry = f"allow {key} {' '.join(reason.split())}"
        # In sorted order, two branches seldom add at the same place.
        later = (at for at, line in enumerate(lines) if line.startswith("allow ") and line > entry)
        lines.insert(next(later, len(lines)), entry)
        if not dry_run:
            newline = "\n"
            if "\r\n" in text:
                newline = "\r\n"
            local.write(path, newline.join(lines) + newline, mode)
    return True


def _read_or_empty(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return b""


def _decode(data: bytes, name: str) -> str:
    try:
        return data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Unavailable("invalid_policy", f"{name}, line {line}: not UTF-8.", "Save it as UTF-8.") from None
