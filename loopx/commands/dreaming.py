"""`dreaming`: suggested todos that wait for an operator."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NotRequired, cast

from typing_extensions import TypedDict

from loopx.commands import proposal as proposal_commands
from loopx.errors import Refused
from loopx.kernel.operation import Counted, Listing, argument, option, request, runs
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.model.values import Count, Line, Priority, Ref, Text, clip
from loopx.planning import dreaming
from loopx.planning.suggestions import Kind, Suggestion, derive
from loopx.session import Session
from loopx.sharing.proposals import Proposal
from loopx.text import Result, count, paint, renders, table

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
    todo_id: str
    status: str  # open, promoted or rejected
    kind: str | None
    title: str
    description: str | None
    priority: str
    evidence: list[str]


def _summary(name: str, status: str, todo: Todo) -> SuggestionSummary:
    if status == "merged":
        status = "promoted"
    return {
        "suggestion_id": name,
        "goal_id": todo.goal_id,
        "todo_id": todo.todo_id,
        "status": status,
        "kind": next(iter(todo.labels), None),
        "title": clip(todo.title, 300),
        "description": todo.description and clip(todo.description, 500),
        "priority": todo.priority,
        "evidence": [link.removeprefix("run:") for link in todo.links],
    }


def _not_a_suggestion(proposal: Proposal) -> Refused:
    hint = f"Review it with `loopx proposal diff {proposal.name}`."
    return Refused("not_a_suggestion", f"{proposal.name} does more than add one plain todo.", hint)


@request
class Add:
    title: Line = argument("The todo to suggest.")
    description: Text | None = option("Why, and what done means.", default=None)
    priority: Priority = option("Its rank in the queue, and its priority if promoted.", default="P2")
    kind: Kind = option("What sort of suggestion it is.", default="exploration_proposal")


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
        todo = dreaming.propose(session, goal, suggestion)
        result["suggestions"].append(_summary(dreaming.proposal_name(goal, suggestion), "open", todo))
    if dry_run:
        return {**result, "would_change": bool(new)}
    return cast(Added, session.remember(dict(result)))


@runs("dreaming add", "write")
def add(session: Session, request: Add) -> Added:
    """Suggest a todo. No agent is offered it until an operator promotes it."""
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
        todo = dreaming.suggested_todo(session, proposal)
        if todo is None:
            refusal = _not_a_suggestion(proposal)
            warnings.append(f"{refusal.message} {refusal.hint}")
        elif todo.goal_id in goal_ids:
            summaries.append(_summary(proposal.name, proposal.status, todo))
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
    return name, suggestion["priority"], status, suggestion["title"], evidence


@request
class SuggestionRef:
    suggestion_id: Ref = argument("The suggestion, or a prefix of its id.", label="ID")


def _find(session: Session, ref: str) -> tuple[Proposal, Todo]:
    proposal = dreaming.find(session, ref)
    todo = dreaming.suggested_todo(session, proposal)
    if todo is None:
        raise _not_a_suggestion(proposal)
    return proposal, todo


@runs("dreaming promote", "write")
def promote(session: Session, request: SuggestionRef) -> dict[str, Any]:
    """Make a suggestion a todo. From then on, should-run treats it as any other."""
    session.actor.require_operator("promote a suggestion")
    proposal, todo = _find(session, request.suggestion_id)
    result = session.child().run(
        proposal_commands.accept, proposal_commands.Accept(name=proposal.name, head=proposal.tip)
    )
    del result["proposal"]
    return {**result, "suggestion": _summary(proposal.name, "merged", todo)}


@runs("dreaming reject", "write")
def reject(session: Session, request: SuggestionRef) -> dict[str, Any]:
    """Drop a suggestion. This clone will not suggest it again."""
    proposal, todo = _find(session, request.suggestion_id)
    result = session.child().run(proposal_commands.reject, proposal_commands.Named(name=proposal.name))
    del result["proposal"]
    return {**result, "suggestion": _summary(proposal.name, "rejected", todo)}


@renders("dreaming promote", "dreaming reject")
def render_decided(result: Result) -> Iterator[str]:
    suggestion = result["suggestion"]
    outcome = "rejected"
    if suggestion["status"] == "promoted":
        outcome = f"promoted to {suggestion['todo_id']}"
    yield f"{paint(suggestion['suggestion_id'], 'cyan')}  {outcome}: {suggestion['title']}"
