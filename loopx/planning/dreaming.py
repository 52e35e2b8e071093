"""The queue of suggestions. Each is a proposal that adds one todo, so it is not state until promoted."""

from collections.abc import Iterable

from loopx.errors import Refused
from loopx.kernel import todos
from loopx.kernel.draft import Draft
from loopx.model.goal import Goal
from loopx.model.record import digest
from loopx.model.todo import Todo
from loopx.planning.suggestions import Suggestion
from loopx.session import Session
from loopx.sharing import proposal_summary, proposals
from loopx.sharing.proposals import Proposal

PREFIX = "dream-"
MAX_EVIDENCE = 20
# A todo that sets any other field has to be reviewed as an ordinary proposal.
ALLOWED_FIELDS = {
    "goal_id",
    "todo_id",
    "title",
    "status",
    "priority",
    "description",
    "labels",
    "links",
    "created_by",
    "created_at",
}


def _key(goal: Goal, suggestion: Suggestion) -> str:
    """An id that is the same in every pass and clone, so that nothing is suggested twice."""
    return digest(goal.goal_id, suggestion.kind, suggestion.about, size=12)


def proposal_name(goal: Goal, suggestion: Suggestion) -> str:
    return PREFIX + _key(goal, suggestion)


def _todo_id(goal: Goal, suggestion: Suggestion) -> str:
    return f"todo-{_key(goal, suggestion)}"


def queue(session: Session) -> list[Proposal]:
    """The proposals that are suggestions, whether open or decided."""
    listed = proposals.listed(session.store, str(session.context().state.revision))
    return [proposal for proposal in listed if proposal.name.startswith(PREFIX)]


def find(session: Session, ref: str) -> Proposal:
    """The one suggestion whose id starts with `ref`, which may leave out the prefix."""
    start = PREFIX + ref.removeprefix(PREFIX)
    matches = [proposal for proposal in queue(session) if proposal.name.startswith(start)]
    if len(matches) > 1:
        raise Refused("ambiguous_id", f"{ref} could be any of {len(matches)}.", "Give more of the id.")
    if not matches:
        raise Refused("suggestion_not_found", f"There is no suggestion {ref}.", "See `loopx dreaming list`.")
    return matches[0]


def only_new(session: Session, goal: Goal, suggestions: Iterable[Suggestion]) -> list[Suggestion]:
    """The suggestions that are not waiting, promoted or rejected already."""
    queued = {proposal.name for proposal in queue(session)}
    state = session.context().state
    new = []
    for suggestion in suggestions:
        if proposal_name(goal, suggestion) in queued:
            continue
        if not state.status_of(goal.goal_id, _todo_id(goal, suggestion)):
            new.append(suggestion)
    return new


def propose(session: Session, goal: Goal, suggestion: Suggestion) -> Todo:
    """Put a suggestion in the queue, and return the todo that promoting it would add."""

    def decide(draft: Draft) -> dict[str, Todo]:
        todo = todos.create(
            draft,
            draft.goal(goal.goal_id),
            todo_id=_todo_id(goal, suggestion),
            title=suggestion.title,
            description=suggestion.description,
            priority=suggestion.priority,
            labels=(f"dreaming_{suggestion.kind}",),
            links=tuple(f"run:{run_id}" for run_id in suggestion.evidence[:MAX_EVIDENCE]),
        )
        return {"todo": todo}

    # The caller keeps the key's receipt on the state, where it outlasts a rejected suggestion.
    proposing = session.child(propose=proposal_name(goal, suggestion), idempotency_key=None)
    todo: Todo = proposing.transact(decide)["todo"]
    return todo


def suggested_todo(session: Session, proposal: Proposal) -> Todo | None:
    """The todo that a proposal adds, or None if the proposal does anything more than add a plain todo."""
    changes = proposal_summary.preview(session.store, proposal, str(session.context().state.revision)).changes
    if len(changes) != 1 or changes[0].before:
        return None
    todo = changes[0].after
    if isinstance(todo, Todo) and todo.status == "open" and set(todo.given()) <= ALLOWED_FIELDS:
        return todo
    return None
