"""`authority`: the sources that define a goal, ranked for when they disagree."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx.kernel import roster
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.operation import Counted, Listing, argument, given, option, reads, request, writes
from loopx.model.goal import AuthoritySource, Boundary, Freshness
from loopx.model.values import Count, Line
from loopx.text import paint, plain, renders


class Sources(TypedDict):
    goal_id: str
    sources: list[AuthoritySource]


class SourceList(Sources, Counted):
    pass


@request
class SourceRef:
    source_id: Line = argument(
        "A short id, or a file of the repository such as docs/design.md.", label="SOURCE"
    )


@request
class Source(SourceRef):
    ref: Line | None = option("Where it is: a path in the repository, or a URL.", default=None)
    rank: Count | None = option("The lower rank wins a disagreement; last unless given.", default=None)
    source_kind: Line | None = option("Such as doc, issue or spec.", default=None)
    role: Line | None = option("Such as current_authority or background.", default=None)
    topic: Line | None = option("The subject that it decides.", default=None)
    boundary: Boundary | None = option("Unless public, only a hash of --ref is stored.", default=None)
    revision: Line | None = option("The outside document's revision.", default=None)
    mirror: Line | None = option("Its copy in the repository.", default=None)
    freshness: Freshness | None = option("Whether that copy is current.", default=None)
    conflict_rule: Line | None = option("What to do when sources disagree.", default=None)


@writes("authority add", proposable=True)
def add_source(draft: Draft, request: Source) -> Sources:
    """Name a source that defines the goal, or update one."""
    goal = roster.set_source(draft, draft.goal(), **given(request))
    return {"goal_id": goal.goal_id, "sources": roster.ranked(goal)}


@writes("authority remove", proposable=True)
def remove_source(draft: Draft, request: SourceRef) -> Sources:
    """Drop a source."""
    goal = roster.remove_source(draft, draft.goal(), request.source_id)
    return {"goal_id": goal.goal_id, "sources": roster.ranked(goal)}


@reads("authority list")
def list_sources(context: Context, request: Listing) -> SourceList:
    """List the goal's sources, the one that wins first."""
    goal = context.goal()
    sources = roster.ranked(goal)
    return {"goal_id": goal.goal_id, "sources": list(request.cut(sources)), **request.counted(len(sources))}


@renders("authority add", "authority remove", "authority list")
def render_sources(result: Sources) -> Iterator[str]:
    for place, source in enumerate(result["sources"], 1):
        details = {name: value for name, value in source.items() if name not in ("source_id", "rank")}
        yield f"{place}. {paint(source['source_id'], 'bold')}  {plain(details)}".rstrip()
    if not result["sources"]:
        yield "The goal has no authority source."
