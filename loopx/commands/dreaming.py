"""`dreaming`: suggested todos and lessons that wait for an operator."""

from collections.abc import Iterator
from dataclasses import fields
from itertools import islice
from typing import Any, ClassVar, NotRequired, cast

from typing_extensions import TypedDict

from loopx.commands import proposal as proposal_commands
from loopx.errors import Refused, UsageError
from loopx.kernel.ledger import describe_money
from loopx.kernel.operation import Counted, Listing, argument, option, request, runs
from loopx.model.goal import Goal
from loopx.model.lesson import Lesson
from loopx.model.todo import Todo
from loopx.model.values import Amount, Count, Line, Priority, Ref, Text, clip
from loopx.planning import dreaming
from loopx.planning.suggestions import LESSON, Kind, Suggestion, derive, of_study
from loopx.session import Session
from loopx.sharing.proposals import Proposal
from loopx.text import Result, count, paint, renders, table
from loopx.turns.options import Hosting, Once

MAX_PER_PASS = 10
CONTRACT = {
    "schema_version": "server_managed_planning_contract_v0",
    "authority": "proposal_only_until_promoted",
    "may_rank_candidate_todos": True,
    "may_suggest_evidence_probes": True,
    "promotion_required": True,
    "may_execute_protected_actions": False,
    "may_read_private_material": False,
    "may_mutate_active_state": False,
    "may_spend_delivery_quota": False,
}


class SuggestionSummary(TypedDict):
    suggestion_id: str  # also the proposal's name
    goal_id: str
    todo_id: str | None  # what promoting it adds: a todo, or else a lesson
    lesson_id: str | None
    status: str  # open, promoted or rejected
    kind: str | None
    title: str
    description: str | None
    priority: str
    evidence: list[str]


def _summary(name: str, status: str, added: Todo | Lesson) -> SuggestionSummary:
    if status == "merged":
        status = "promoted"
    if isinstance(added, Lesson):
        return {
            "suggestion_id": name,
            "goal_id": added.goal_id,
            "todo_id": None,
            "lesson_id": added.lesson_id,
            "status": status,
            "kind": f"dreaming_{LESSON}",
            "title": added.text,
            "description": None,
            "priority": "P2",
            "evidence": [],
        }
    return {
        "suggestion_id": name,
        "goal_id": added.goal_id,
        "todo_id": added.todo_id,
        "lesson_id": None,
        "status": status,
        "kind": next(iter(added.labels), None),
        "title": clip(added.title, 300),
        "description": added.description and clip(added.description, 500),
        "priority": added.priority,
        "evidence": [link.removeprefix("run:") for link in added.links],
    }


def _not_a_suggestion(proposal: Proposal) -> Refused:
    hint = f"Review it with `loopx proposal diff {proposal.name}`."
    return Refused("not_a_suggestion", f"{proposal.name} does more than add a plain todo or a lesson.", hint)


@request
class Add:
    title: Line = argument("The todo or the lesson to suggest.")
    description: Text | None = option("Why, and what done means.", default=None)
    priority: Priority = option("Its rank in the queue, and its priority if promoted.", default="P2")
    kind: Kind = option(f"What sort it is; {LESSON} is a lesson.", default="exploration_proposal")


class Added(TypedDict):
    changed: bool
    revision: str | None
    dry_run: bool
    would_change: NotRequired[bool]
    contract: dict[str, Any]
    suggestions: list[SuggestionSummary]
    warnings: list[str]


def _enqueue(session: Session, goal: Goal, new: list[Suggestion], warnings: list[str]) -> Added:
    """Queue the new suggestions, and build the result."""
    dry_run = session.call.dry_run
    result: Added = {
        "changed": bool(new) and not dry_run,
        "revision": session.context().state.revision,
        "dry_run": dry_run,
        "contract": CONTRACT,
        "suggestions": [],
        "warnings": warnings,
    }
    for suggestion in new:
        added = dreaming.propose(session, goal, suggestion)
        result["suggestions"].append(_summary(dreaming.proposal_name(goal, suggestion), "open", added))
    if dry_run:
        return {**result, "would_change": bool(new)}
    return cast(Added, session.remember(dict(result)))


@runs("dreaming add", "write")
def add(session: Session, request: Add) -> Added:
    """Suggest a todo or a lesson. No agent is given it until an operator promotes it."""
    replayed = session.replay()
    if replayed:
        return cast(Added, replayed)
    goal = session.context().goal()
    asked = Suggestion(
        request.kind, request.title.lower(), request.title, request.priority, (), request.description
    )
    new = dreaming.only_new(session, goal, [asked])
    warnings = []
    if not new:
        warnings.append(f"That was suggested before, as {dreaming.proposal_name(goal, asked)}.")
    return _enqueue(session, goal, new, warnings)


@request
class Dream:
    runs: Count = option("How many of the latest runs to read; 0 for all.", default=20)


@runs("dreaming run", "write")
def run(session: Session, request: Dream) -> Added:
    """Derive ranked suggestions from the goal's run history. It starts no host and spends no quota."""
    replayed = session.replay()
    if replayed:
        return cast(Added, replayed)
    context = session.context()
    goal = context.goal()
    recent = list(islice(context.state.runs(goal.goal_id), request.runs or None))
    new = dreaming.only_new(session, goal, derive(context.state, goal.goal_id, recent))
    warnings = []
    if len(new) > MAX_PER_PASS:
        warnings.append(f"{len(new) - MAX_PER_PASS} more were left for the next `loopx dreaming run`.")
    return _enqueue(session, goal, new[:MAX_PER_PASS], warnings)


@request
class Study(Hosting):
    max_usd: Amount = option("The study's own budget, in US dollars.", default=0.5)
    # A study changes no file, and --max-usd is its cap. As class variables these are not options.
    turn_usd: ClassVar[None] = None  # type: ignore[misc]
    in_place: ClassVar[bool] = False  # type: ignore[misc]
    share_work: ClassVar[bool] = False  # type: ignore[misc]


class Studied(Added):
    agent_id: str
    summary: str
    cost_usd: float
    estimated_usd: float


@runs("dreaming study")
def study(session: Session, request: Study) -> Studied:
    """Have an agent study the goal's history, and suggest todos and lessons. It takes no slot."""
    from loopx.turns import starting
    from loopx.turns import study as studying

    goal = starting.runnable_goal(session)
    request.require_sense()
    if not request.max_usd:
        raise UsageError("invalid_value", "--max-usd must be above 0.", "`loopx dreaming run` is free.")
    if session.context().state.latest_run(goal.goal_id) is None:
        raise Refused("no_history", f"Goal {goal.goal_id} has no history to study.", "Nothing was spent.")
    options = Once(**{declared.name: getattr(request, declared.name) for declared in fields(Hosting)})
    with starting.interruptible():
        agent, answer, cost_usd, estimated_usd = studying.study(session, goal, options, request.max_usd)
    found = of_study(session.context().state, goal.goal_id, agent, answer.todos, answer.lessons)
    new = dreaming.only_new(session, goal, found)
    added = cast(Added, session.perform("dreaming study", lambda writing: _enqueue(writing, goal, new, [])))
    return {
        **added,
        "changed": True,
        "agent_id": agent,
        "summary": answer.summary,
        "cost_usd": cost_usd,
        "estimated_usd": estimated_usd,
    }


@renders("dreaming study")
def render_study(result: Result) -> Iterator[str]:
    cost = describe_money(result["cost_usd"], result["estimated_usd"])
    yield f"{result['agent_id']} studied the history, for {cost}: {result['summary']}"
    yield from render_suggestions(result)


@request
class ListSuggestions(Listing):
    all: bool = option("The promoted and the rejected too.", default=False)


class Listed(Counted):
    revision: str | None
    contract: dict[str, Any]
    suggestions: list[SuggestionSummary]
    warnings: list[str]


@runs("dreaming list", "read")
def list_suggestions(session: Session, request: ListSuggestions) -> Listed:
    """List the suggestions that wait for an operator, best first."""
    context = session.context()
    goal_ids = {goal.goal_id for goal in context.goals()}
    summaries = []
    warnings = []
    for proposal in dreaming.queue(session):
        if proposal.status != "open" and not request.all:
            continue
        added = dreaming.suggested(session, proposal)
        if added is None:
            refusal = _not_a_suggestion(proposal)
            warnings.append(f"{refusal.message} {refusal.hint}")
        elif added.goal_id in goal_ids:
            summaries.append(_summary(proposal.name, proposal.status, added))
    summaries.sort(key=_rank)
    return {
        "revision": context.state.revision,
        "contract": CONTRACT,
        "suggestions": list(request.cut(summaries)),
        **request.counted(len(summaries)),
        "warnings": warnings,
    }


def _rank(summary: SuggestionSummary) -> tuple[bool, str, int, str]:
    return summary["status"] != "open", summary["priority"], -len(summary["evidence"]), summary["title"]


@renders("dreaming add", "dreaming run", "dreaming list")
def render_suggestions(result: Result) -> Iterator[str]:
    suggestions = result["suggestions"]
    if suggestions:
        yield from table(map(_row, suggestions))
        if suggestions[0]["status"] == "open" and not result.get("dry_run"):
            yield paint("An operator decides: `loopx dreaming promote ID`, or `reject`.", "dim")
    elif "changed" in result:
        yield "Nothing new to suggest."
    else:
        yield "No suggestion waits. Try: loopx dreaming run"


def _row(suggestion: Result) -> tuple[str, ...]:
    status = ""
    if suggestion["status"] != "open":
        status = suggestion["status"]
    evidence = ""
    if suggestion["evidence"]:
        evidence = paint(f"({count(len(suggestion['evidence']), 'run')})", "dim")
    name = paint(suggestion["suggestion_id"], "cyan")
    rank = suggestion["priority"]
    if suggestion["lesson_id"]:
        rank = "lesson"
    return name, rank, status, suggestion["title"], evidence


@request
class SuggestionRef:
    suggestion_id: Ref = argument("The suggestion, or a prefix of its id.", label="ID")


def _find(session: Session, ref: str) -> tuple[Proposal, Todo | Lesson]:
    proposal = dreaming.find(session, ref)
    added = dreaming.suggested(session, proposal)
    if added is None:
        raise _not_a_suggestion(proposal)
    return proposal, added


@runs("dreaming promote", "write")
def promote(session: Session, request: SuggestionRef) -> dict[str, Any]:
    """Make a suggestion a todo, or store it as a lesson. Later turns are then given it."""
    session.actor.require_operator("promote a suggestion")
    proposal, added = _find(session, request.suggestion_id)
    result = session.child().run(
        proposal_commands.accept, proposal_commands.Accept(name=proposal.name, head=proposal.tip)
    )
    del result["proposal"]
    return {**result, "suggestion": _summary(proposal.name, "merged", added)}


@runs("dreaming reject", "write")
def reject(session: Session, request: SuggestionRef) -> dict[str, Any]:
    """Drop a suggestion. This clone will not suggest it again."""
    proposal, added = _find(session, request.suggestion_id)
    result = session.child().run(proposal_commands.reject, proposal_commands.Named(name=proposal.name))
    del result["proposal"]
    return {**result, "suggestion": _summary(proposal.name, "rejected", added)}


@renders("dreaming promote", "dreaming reject")
def render_decided(result: Result) -> Iterator[str]:
    suggestion = result["suggestion"]
    outcome = "rejected"
    if suggestion["status"] == "promoted":
        outcome = f"promoted to {suggestion['todo_id'] or suggestion['lesson_id']}"
    yield f"{paint(suggestion['suggestion_id'], 'cyan')}  {outcome}: {suggestion['title']}"
