"""The planning queue. Each suggestion is a proposal that adds one todo, so it is not state until promoted."""

from itertools import islice
from typing import Any, NotRequired, cast

from typing_extensions import TypedDict

from loopx.commands import proposal as review
from loopx.errors import Refused
from loopx.kernel import todos
from loopx.kernel.draft import Draft
from loopx.kernel.operation import Counted, Listing, argument, option, request, runs
from loopx.model.goal import Goal
from loopx.model.record import digest
from loopx.model.todo import Todo
from loopx.model.values import Count, Line, Priority, Ref, Text, clip
from loopx.planning.suggestions import Kind, Suggestion, derive
from loopx.session import Session
from loopx.sharing import proposal_cards, proposals
from loopx.sharing.proposals import Proposal

PREFIX = "dream-"
MOST_PER_PASS = 10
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
# All that a suggestion's todo may say. Anything more has to be reviewed as a proposal.
SUGGESTED = {"goal_id", "todo_id", "title", "status", "priority", "description", "labels", "links"}
STAMPS = {"created_by", "created_at"}


class SuggestionCard(TypedDict):
    suggestion_id: str  # also the proposal's name
    goal_id: str
    todo_id: str
    status: str  # open, promoted or rejected
    kind: str | None
    title: str
    description: str | None
    priority: str
    evidence: list[str]


def _card(name: str, status: str, todo: Todo) -> SuggestionCard:
    return {
        "suggestion_id": name,
        "goal_id": todo.goal_id,
        "todo_id": todo.todo_id,
        "status": "promoted" if status == "merged" else status,
        "kind": next(iter(todo.labels), None),
        "title": clip(todo.title, 300),
        "description": todo.description and clip(todo.description, 500),
        "priority": todo.priority,
        "evidence": [link.removeprefix("run:") for link in todo.links],
    }


def _queue(session: Session) -> list[Proposal]:
    every = proposals.listed(session.store, str(session.context().state.revision))
    return [each for each in every if each.name.startswith(PREFIX)]


def _suggested(session: Session, found: Proposal) -> Todo | None:
    """The todo that a proposal adds, unless someone has since put more on its branch."""
    changes = proposal_cards.preview(session.store, found, str(session.context().state.revision)).changes
    if len(changes) != 1 or changes[0].before or not isinstance(todo := changes[0].after, Todo):
        return None
    return todo if {*todo.given()} <= SUGGESTED | STAMPS and todo.status == "open" else None


def _key(goal: Goal, suggestion: Suggestion) -> str:
    """The same in every pass and clone, so nothing is suggested twice."""
    return digest(goal.goal_id, suggestion.kind, suggestion.about, size=12)


def _propose(session: Session, goal: Goal, suggestion: Suggestion) -> SuggestionCard:
    key = _key(goal, suggestion)

    def decide(draft: Draft) -> dict[str, SuggestionCard]:
        todo = todos.create(
            draft,
            draft.goal(goal.goal_id),
            todo_id=f"todo-{key}",
            title=suggestion.title,
            description=suggestion.description,
            priority=suggestion.priority,
            labels=(f"dreaming_{suggestion.kind}",),
            links=tuple(f"run:{run_id}" for run_id in suggestion.evidence[:20]),
        )
        return {"suggestion": _card(PREFIX + key, "open", todo)}

    # The receipt goes on the state, where it outlasts a suggestion that is rejected.
    child = session.child(propose=PREFIX + key, idempotency_key=None)
    card: SuggestionCard = child.transact(decide)["suggestion"]
    return card


def _unheard(session: Session, goal: Goal, suggestions: list[Suggestion]) -> list[Suggestion]:
    """Those that are not waiting, promoted or rejected already."""
    known, state = {each.name for each in _queue(session)}, session.context().state
    keyed = ((_key(goal, each), each) for each in suggestions)
    return [
        s
        for key, s in keyed
        if PREFIX + key not in known and not state.status_of(goal.goal_id, f"todo-{key}")
    ]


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
    suggestions: list[SuggestionCard]
    warnings: list[str]


def _added(session: Session, goal: Goal, new: list[Suggestion], warnings: list[str]) -> Added:
    dry_run = session.call.dry_run
    result: Added = {
        "changed": bool(new) and not dry_run,
        "revision": session.context().state.revision,
        "dry_run": dry_run,
        "contract": CONTRACT,
        "suggestions": [_propose(session, goal, each) for each in new],
        "warnings": warnings,
    }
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
    new = _unheard(session, goal, [asked])
    warnings = [] if new else [f"That was suggested before, as {PREFIX}{_key(goal, asked)}."]
    return _added(session, goal, new, warnings)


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
    new = _unheard(session, goal, derive(context.state, goal.goal_id, recent))
    left = len(new[MOST_PER_PASS:])
    warnings = [f"{left} more were left for the next `loopx dreaming run`."] if left else []
    return _added(session, goal, new[:MOST_PER_PASS], warnings)


@request
class Which(Listing):
    all: bool = option("The promoted and the rejected too.", default=False)


class Listed(Counted):
    revision: str | None
    contract: dict[str, Any]
    suggestions: list[SuggestionCard]
    warnings: list[str]


@runs("dreaming list", "read")
def list_suggestions(session: Session, request: Which) -> Listed:
    """List the suggestions that wait for an operator, best first."""
    context = session.context()
    goal_ids = {goal.goal_id for goal in context.goals()}
    found = {
        each: _suggested(session, each) for each in _queue(session) if request.all or each.status == "open"
    }
    cards = [_card(p.name, p.status, todo) for p, todo in found.items() if todo and todo.goal_id in goal_ids]
    cards.sort(key=lambda c: (c["status"] != "open", c["priority"], -len(c["evidence"]), c["title"]))
    return {
        "revision": context.state.revision,
        "contract": CONTRACT,
        "suggestions": list(request.cut(cards)),
        **request.counted(len(cards)),
        "warnings": [f"{(e := _more(each)).message} {e.hint}" for each, todo in found.items() if not todo],
    }


def _more(found: Proposal) -> Refused:
    hint = f"Review it with `loopx proposal diff {found.name}`."
    return Refused("not_a_suggestion", f"{found.name} does more than add one plain todo.", hint)


@request
class SuggestionRef:
    suggestion_id: Ref = argument("The suggestion, or a prefix of its id.", label="ID")


def _find(session: Session, ref: str) -> tuple[Proposal, Todo]:
    matches = [each for each in _queue(session) if each.name.startswith(PREFIX + ref.removeprefix(PREFIX))]
    if len(matches) > 1:
        raise Refused("ambiguous_id", f"{ref} could be any of {len(matches)}.", "Give more of the id.")
    if not matches:
        raise Refused("suggestion_not_found", f"There is no suggestion {ref}.", "See `loopx dreaming list`.")
    if todo := _suggested(session, matches[0]):
        return matches[0], todo
    raise _more(matches[0])


@runs("dreaming promote", "write")
def promote(session: Session, request: SuggestionRef) -> dict[str, Any]:
    """Make a suggestion a todo. From then on, should-run treats it as any other."""
    session.actor.require_operator("promote a suggestion")
    found, todo = _find(session, request.suggestion_id)
    result = session.child().run(review.accept, review.Accept(name=found.name, head=found.tip))
    del result["proposal"]
    return {**result, "suggestion": _card(found.name, "merged", todo)}


@runs("dreaming reject", "write")
def reject(session: Session, request: SuggestionRef) -> dict[str, Any]:
    """Drop a suggestion. This clone will not suggest it again."""
    found, todo = _find(session, request.suggestion_id)
    result = session.child().run(review.reject, review.Named(name=found.name))
    del result["proposal"]
    return {**result, "suggestion": _card(found.name, "rejected", todo)}
