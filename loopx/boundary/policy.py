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
    """It only ever adds to the built-in rules or turns one off by name."""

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
            policy.read(_bytes(tracked_path(repo)), FILE)
            policy.read(_bytes(local_path(repo)), "loopx/boundary in the git folder", shared=False)
        return policy

    def read(self, data: bytes, name: str, shared: bool = True) -> None:
        for number, line in enumerate(_text(data, name).splitlines(), 1):
            words = line.split(None, 1)
            if words and not words[0].startswith("#"):
                problem = self._add(words[0].lower(), "".join(words[1:]).strip(), shared)
                if problem:
                    message = f"{name}, line {number}: {problem}."
                    raise Unavailable("invalid_policy", message, f"Write {FORMS}.")

    def _add(self, directive: str, rest: str, shared: bool) -> str | None:
        """Take in one line, or say what is wrong with it."""
        if directive not in ("allow", "relax", "skip", "private"):
            return "unknown directive"
        if not rest or rest.startswith("#"):
            return f"`{directive}` needs a value"
        first, *more = rest.split(None, 1)
        glob = "" if directive == "allow" else _glob("".join(more) if directive == "relax" else rest)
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

    def excuses(self, match: Match, path: str) -> bool:
        return fingerprint(match, path) in self.allowed or any(
            name in (match.category, match.rule) and (not glob or matches_glob(path, glob))
            for name, glob in self.relaxed
        )


def _glob(text: str) -> str | None:
    """Without its quotes or comment. What would match nothing is None: a guard must not fail open."""
    found = re.fullmatch(r"""(?:(["'])([^\\]+?)\1|([^\s"'\\,#][^\s\\,]*))?(?:(?:^|\s+)#.*)?""", text)
    return found and (found[2] or found[3] or "")


def is_fingerprint(text: str) -> bool:
    kind, _, digits = text.rpartition("-")
    return kind in ("", "state", "term") and len(digits) == 16 and not digits.strip("0123456789abcdef")


def tracked_path(repo: Repo) -> str:
    return os.path.join(repo.root, FILE)


def local_path(repo: Repo) -> str:
    return local.clone_path(repo, "boundary")


def allow(repo: Repo, key: str, reason: str, dry_run: bool = False) -> bool:
    """Record an exception, in the clone if it is for a private term. False if it was there already."""
    private = key.startswith("term-")
    path = local_path(repo) if private else tracked_path(repo)
    with local.Lock(local.clone_path(repo, "boundary.lock")):
        if key in Policy.load(repo).allowed:
            return False
        text = _text(_bytes(path), FILE) or HEADER
        lines = text.splitlines()
        entry = f"allow {key} {' '.join(reason.split())}"
        # In sorted order, two branches seldom add at the same place.
        later = (at for at, line in enumerate(lines) if line.startswith("allow ") and line > entry)
        lines.insert(next(later, len(lines)), entry)
        if not dry_run:
            newline = "\r\n" if "\r\n" in text else "\n"
            local.write(path, newline.join(lines) + newline, 0o600 if private else 0o644)
    return True


def _bytes(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return b""


def _text(data: bytes, name: str) -> str:
    try:
        return data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Unavailable("invalid_policy", f"{name}, line {line}: not UTF-8.", "Save it as UTF-8.") from None
