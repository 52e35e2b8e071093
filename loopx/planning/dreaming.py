"""The queue of suggestions. Each is a proposal that adds one todo or one lesson, so it is not yet state."""

from collections.abc import Iterable

from loopx.errors import Refused
from loopx.kernel import memory, todos
from loopx.kernel.draft import Draft
from loopx.model.goal import Goal
from loopx.model.lesson import Lesson
from loopx.model.record import digest
from loopx.model.todo import Todo
from loopx.model.values import clip
from loopx.planning.suggestions import LESSON, Suggestion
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


def _lesson_id(goal: Goal, suggestion: Suggestion) -> str:
    return f"lesson-{_key(goal, suggestion)}"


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
    lesson_ids = {lesson.lesson_id for lesson in memory.lessons(state, goal.goal_id)}
    new = []
    for suggestion in suggestions:
        if proposal_name(goal, suggestion) in queued or _lesson_id(goal, suggestion) in lesson_ids:
            continue
        if not state.status_of(goal.goal_id, _todo_id(goal, suggestion)):
            new.append(suggestion)
    return new


def propose(session: Session, goal: Goal, suggestion: Suggestion) -> Todo | Lesson:
    """Put a suggestion in the queue, and return the record that promoting it would add."""
    add = _add_todo
    if suggestion.kind == LESSON:
        add = _add_lesson
    # The caller keeps the key's receipt on the state, where it outlasts a rejected suggestion.
    proposing = session.child(propose=proposal_name(goal, suggestion), idempotency_key=None)
    if suggestion.agent_id:
        proposing = proposing.child(agent_id=suggestion.agent_id, as_operator=False)
    written = proposing.transact(lambda draft: {"added": add(draft, draft.goal(goal.goal_id), suggestion)})
    added: Todo | Lesson = written["added"]
    return added


def _add_todo(draft: Draft, goal: Goal, suggestion: Suggestion) -> Todo | Lesson:
    return todos.create(
        draft,
        goal,
        todo_id=_todo_id(goal, suggestion),
        title=suggestion.title,
        description=suggestion.description,
        priority=suggestion.priority,
        labels=(f"dreaming_{suggestion.kind}",),
        links=tuple(f"run:{run_id}" for run_id in suggestion.evidence[:MAX_EVIDENCE]),
    )


def _add_lesson(draft: Draft, goal: Goal, suggestion: Suggestion) -> Todo | Lesson:
    """An agent's words stay marked as its own once they are promoted."""
    agent_id = None
    if not draft.actor.operator:
        agent_id = draft.actor.name
    text = "\n".join(filter(None, (suggestion.title, suggestion.description)))
    draft.say(f"Remember: {clip(suggestion.title, 60)}", goal.goal_id)
    return draft.add(
        Lesson(
            goal_id=goal.goal_id,
            lesson_id=_lesson_id(goal, suggestion),
            text=clip(text, memory.LONGEST_TEXT),
            agent_id=agent_id,
            by=draft.actor.name,
            source="dreaming",
            created_at=draft.tick(),
        )
    )


def suggested(session: Session, proposal: Proposal) -> Todo | Lesson | None:
    """What a proposal adds, or None if it does anything more than add a plain todo or a lesson."""
    changes = proposal_summary.preview(session.store, proposal, str(session.context().state.revision)).changes
    if len(changes) != 1 or changes[0].before:
        return None
    added = changes[0].after
    if isinstance(added, Todo) and added.status == "open" and set(added.given()) <= ALLOWED_FIELDS:
        return added
    if isinstance(added, Lesson) and added.status == "active":
        return added
    return None
