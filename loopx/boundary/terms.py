"""The lists of private terms. They live outside every work tree, so no commit can carry them."""

from __future__ import annotations

import os

from loopx import local
from loopx.errors import Unavailable, UsageError
from loopx.git import Repo, read_text
from loopx.git.agent_clone import project_of

FILE = "private-terms"
LONGEST = 200


def load_terms(repo: Repo | None) -> list[str]:
    """The user's terms, then the clone's."""
    paths = [_path(None)]
    if repo:
        paths.append(_path(project_of(repo)))
    return list(dict.fromkeys(term for path in paths for term in _parse(read_text(path) or "", path)))


def add_term(repo: Repo | None, term: str) -> None:
    """Add to the clone's list, or without a repo to the user's. Adding twice changes nothing."""
    term = " ".join(term.split())
    if not 2 <= len(term) <= LONGEST or term.startswith("#") or not term.isprintable():
        raise UsageError(
            "invalid_term",
            f"A private term is 2 to {LONGEST} printable characters and does not start with '#'.",
            "Give the name or phrase itself, such as a customer or a code name.",
        )
    path = _path(repo and project_of(repo))

    def add(text: str) -> str:
        known = {line.casefold() for line in _parse(text, path)}
        if term.casefold() in known:
            return text
        return f"{text}\n{term}\n".lstrip()

    local.update(path, add)


def salt() -> bytes:
    """A secret of this user's that goes into the digest of a term, so a report cannot confirm a guess."""
    path = local.user_path("term-salt")
    try:
        return (read_text(path) or local.update(path, lambda found: found or os.urandom(16).hex())).encode()
    except OSError:
        # A read-only home still gets its findings; their fingerprints then differ from run to run.
        return os.urandom(16)


def _path(repo: Repo | None) -> str:
    if repo:
        return local.clone_path(repo, FILE)
    return local.user_path(FILE)


def _parse(text: str, path: str) -> list[str]:
    lines = (" ".join(line.split()) for line in text.removeprefix("\ufeff").splitlines())
    terms = [line for line in lines if line and not line.startswith("#")]
    # Bytes that are not UTF-8 were decoded to surrogates, and UTF-16 leaves zero bytes.
    if any(char == "\0" or "\udc80" <= char <= "\udcff" for term in terms for char in term):
        raise Unavailable("terms_unreadable", f"{path} is not UTF-8 text.", "Save it as UTF-8 and try again.")
    return terms
