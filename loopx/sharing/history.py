"""Which commits of the state touched a record, and who made them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from loopx.git.history import walk
from loopx.store.snapshot import Reader


class Author(NamedTuple):
    """What a commit's trailers say about who made it."""

    operation: str
    actor: str
    agent: bool


class Commit(NamedTuple):
    revision: str
    parents: list[str]
    author: Author | None  # None for a commit by plain git, or on a proposal


def history(store: Reader, since: str | None, tip: str, paths: Iterable[str]) -> Iterator[Commit]:
    """The commits after `since` and up to `tip` that touch these paths, newest first."""
    selection = ["--topo-order", "--full-history", tip]
    if since:
        selection.append(f"^{since}")
    for commit in walk(store.repo, *selection, paths=list(paths)):
        yield Commit(commit.id, commit.parents, _author(dict(commit.trailers)))


def _author(trailers: dict[str, str]) -> Author | None:
    operation = trailers.get("Loopx-Operation")
    # A proposal's commit counts as having no author, since a squash on the forge would lose it.
    if not operation or "Loopx-Proposal" in trailers:
        return None
    return Author(operation, trailers.get("Loopx-Actor", ""), trailers.get("Loopx-Role") == "agent")
