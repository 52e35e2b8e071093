"""Which commits of the state touched a record, and who made them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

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
    log = ["--literal-pathspecs", "log", "--topo-order", "--full-history", "--no-show-signature"]
    log += ["--no-follow", "-s", "--format=%H %P%n%(trailers:only,unfold)%x00", tip]
    if since:
        log.append(f"^{since}")
    for block in store.repo.git(*log, "--", *paths).split("\0"):
        if block.strip():
            ids, *trailer_lines = block.strip().split("\n")
            revision, *parents = ids.split()
            yield Commit(revision, parents, _author(trailer_lines))


def _author(trailer_lines: list[str]) -> Author | None:
    trailers = {}
    for line in trailer_lines:
        key, _, value = line.partition(": ")
        trailers[key] = value
    operation = trailers.get("Loopx-Operation")
    # A proposal's commit counts as having no author, since a squash on the forge would lose it.
    if not operation or "Loopx-Proposal" in trailers:
        return None
    return Author(operation, trailers.get("Loopx-Actor", ""), trailers.get("Loopx-Role") == "agent")
