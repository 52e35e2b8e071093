"""A goal's agents and its authority sources."""

from typing import Any

from typing_extensions import TypedDict

from loopx.errors import Refused
from loopx.kernel import ownership
from loopx.kernel.context import Context, require_registered
from loopx.kernel.draft import Draft
from loopx.kernel.operation import Counted, Listing, argument, given, option, reads, request, writes
from loopx.model.goal import AuthoritySource, Boundary, Freshness, Goal
from loopx.model.values import Count, Line, Names


class Agents(TypedDict):
    goal_id: str
    agents: list[str]


class AgentList(Agents, Counted):
    pass


@request
class Roster:
    agents: Names = argument("Agent ids.", label="AGENT")


@writes("agent add", proposable=True)
def add_agents(draft: Draft, request: Roster) -> Agents:
    """Register agents with the goal. All are peers."""
    goal = draft.goal()
    goal = draft.update(goal, agents=tuple(dict.fromkeys((*goal.agents, *request.agents))))
    draft.say(f"Register {', '.join(request.agents)}", goal.goal_id)
    return {"goal_id": goal.goal_id, "agents": list(goal.agents)}


@writes("agent remove", proposable=True)
def remove_agents(draft: Draft, request: Roster) -> Agents:
    """Remove agents, and release what they had claimed."""
    goal = draft.goal()
    require_registered(goal, *request.agents)
    for todo in draft.state.todos(goal.goal_id):
        if todo.claimed_by in request.agents:
            ownership.assign(draft, todo, None)
    kept = tuple(agent for agent in goal.agents if agent not in request.agents)
    goal = draft.update(goal, agents=kept, coordinator=goal.coordinator if goal.coordinator in kept else None)
    draft.say(f"Remove {', '.join(request.agents)}", goal.goal_id)
    return {"goal_id": goal.goal_id, "agents": list(goal.agents)}


@reads("agent list")
def list_agents(context: Context, request: Listing) -> AgentList:
    """List the goal's agents."""
    goal = context.goal()
    return {
        "goal_id": goal.goal_id,
        "agents": list(request.cut(goal.agents)),
        **request.counted(len(goal.agents)),
    }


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


def ranked(goal: Goal) -> list[AuthoritySource]:
    """The source that wins comes first."""
    return sorted(goal.authority, key=lambda source: source.get("rank", 1 << 60))


@writes("authority add", proposable=True)
def add_source(draft: Draft, request: Source) -> Sources:
    """Name a source that defines the goal, or update one."""
    import hashlib

    goal = draft.goal()
    old = next((each for each in goal.authority if each["source_id"] == request.source_id), None)
    last = max((each.get("rank", 0) for each in goal.authority), default=0)
    new: Any = {"rank": last + 1, **(old or {}), **given(request)}
    if request.ref:
        new.pop("ref_sha256", None)
    if "ref" in new and new.get("boundary", "public") != "public":
        new["ref_sha256"] = hashlib.sha256(new.pop("ref").encode()).hexdigest()
    sources = [new if each is old else each for each in goal.authority] if old else [*goal.authority, new]
    draft.say(f"Set authority source {request.source_id}", goal.goal_id)
    return {"goal_id": goal.goal_id, "sources": ranked(draft.update(goal, authority=tuple(sources)))}


@writes("authority remove", proposable=True)
def remove_source(draft: Draft, request: SourceRef) -> Sources:
    """Drop a source."""
    goal = draft.goal()
    kept = tuple(each for each in goal.authority if each["source_id"] != request.source_id)
    if kept == goal.authority:
        raise Refused("not_found", f"There is no source {request.source_id}.", "See `loopx authority list`.")
    draft.say(f"Remove authority source {request.source_id}", goal.goal_id)
    return {"goal_id": goal.goal_id, "sources": ranked(draft.update(goal, authority=kept))}


@reads("authority list")
def list_sources(context: Context, request: Listing) -> SourceList:
    """List the goal's sources, the one that wins first."""
    goal = context.goal()
    sources = ranked(goal)
    return {"goal_id": goal.goal_id, "sources": list(request.cut(sources)), **request.counted(len(sources))}
