"""Bundles: todos that peers work on together, under a coordinator who gains no other right.

Once they are all closed, the coordinator is given one more todo, which gathers their results and ends the
bundle.
"""

from collections.abc import Sequence

from loopx.errors import ConflictError, Refused, UsageError
from loopx.kernel import ownership, parents, runs, todos
from loopx.kernel.context import Context, require_registered
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility, has_waiting_work
from loopx.kernel.tree import walk
from loopx.model import layout
from loopx.model.bundle import Bundle
from loopx.model.goal import Goal
from loopx.model.record import digest
from loopx.model.todo import CLOSED, Todo
from loopx.model.values import clip

MAX_TODOS = 50
RESULTS_CHARACTERS = 6_000  # for all the results in a gathering todo
GATHERING = (
    "You coordinate this bundle, and all its todos are closed. Check that their results fit together, and "
    "mend what does not. Add a todo for anything larger that is missing. Your summary becomes the bundle's "
    "report, so say what was achieved and what is left. If all is well, change no file."
)


def coordinator(goal: Goal, bundle: Bundle) -> str | None:
    """The agent that coordinates an open bundle.

    It is the bundle's named coordinator, or else the goal's, while that agent takes todos.
    Otherwise the todos' ids decide, so that every clone makes the same choice.
    """
    workers = sorted(set(goal.agents).difference(goal.reviewers))
    if bundle.closed_at or not workers:
        return None
    for named in (bundle.coordinator, goal.coordinator):
        if named in workers:
            return named
    return workers[int(digest(sorted(bundle.todos)), 16) % len(workers)]


def of_goal(context: Context, goal: Goal) -> list[Bundle]:
    """A goal's bundles, newest first."""
    bundles = walk(context.state.view, layout.bundles_folder(goal.goal_id), Bundle)
    return sorted(bundles, key=lambda bundle: (bundle.created_at or "", bundle.bundle_id), reverse=True)


def in_context(context: Context) -> list[Bundle]:
    """The bundles of every goal that the command is about."""
    return [bundle for goal in context.goals() for bundle in of_goal(context, goal)]


def find(context: Context, prefix: str) -> Bundle:
    """The one bundle whose id starts with `prefix`."""
    matches = [bundle for bundle in in_context(context) if bundle.bundle_id.startswith(prefix)]
    if len(matches) > 1:
        message = f"{prefix} could be any of {len(matches)} bundles."
        raise Refused("ambiguous_id", message, "Give more of the id.")
    if not matches:
        raise Refused("bundle_not_found", f"There is no bundle {prefix}.", "See `loopx bundle list --all`.")
    return matches[0]


def goal_of(context: Context, bundle: Bundle) -> Goal:
    """The goal that a bundle belongs to."""
    return next(goal for goal in context.state.goals() if goal.goal_id == bundle.goal_id)


def todos_of(context: Context, bundle: Bundle) -> list[Todo]:
    """The bundle's todos that still exist."""
    parts = (context.state.todo(bundle.goal_id, todo_id) for todo_id in bundle.todos)
    return [todo for todo in parts if todo]


def create(draft: Draft, refs: Sequence[str], title: str | None, coordinator_id: str | None) -> Bundle:
    """Bundle these todos. Asking again for an open bundle returns it unchanged."""
    if not 0 < len(refs) <= MAX_TODOS:
        raise UsageError("invalid_value", f"A bundle holds 1 to {MAX_TODOS} todos.", "Name that many.")
    goal = draft.goal(draft.todo(refs[0]).goal_id)
    require_registered(goal, coordinator_id)
    parts = [draft.todo(ref, goal.goal_id) for ref in refs]
    todo_ids = tuple(dict.fromkeys(todo.todo_id for todo in parts))
    for other in of_goal(draft, goal):
        shared = set(other.todos).intersection(todo_ids)
        if other.closed_at or not shared:
            continue
        same_options = coordinator_id in (None, other.coordinator) and title in (None, other.title)
        if same_options and set(other.todos) == set(todo_ids):
            return other
        hint = f"Close that first: loopx bundle close {other.bundle_id}"
        raise ConflictError("already_bundled", f"{min(shared)} is in {other.bundle_id} already.", hint)
    for todo in parts:
        ownership.require_not_closed(todo)
    bundle = Bundle(
        goal_id=goal.goal_id,
        bundle_id=draft.new_id("bundle"),
        title=title,
        todos=todo_ids,
        coordinator=coordinator_id,
        created_at=draft.time,
    )
    draft.say(f"Bundle {len(todo_ids)} todo(s) as {bundle.bundle_id}", goal.goal_id)
    return draft.add(bundle)


def close(draft: Draft, bundle: Bundle, summary: str | None) -> Bundle:
    """Close a bundle, and gather its todos' evidence into one run. Its coordinator or an operator may."""
    if bundle.closed_at:
        return bundle
    goal = goal_of(draft, bundle)
    coordinator_id = coordinator(goal, bundle)
    if draft.actor.agent_id is None or draft.actor.agent_id != coordinator_id:
        draft.require_operator(f"close a bundle in place of its coordinator, {coordinator_id}")
    gathering = gathering_todo(draft, bundle)
    if gathering and not gathering.closed and not _is_under_way(draft, gathering):
        ownership.close(draft, gathering, "cancelled", reason=f"{bundle.bundle_id} was closed.")
    draft.say(f"Close {bundle.bundle_id}", goal.goal_id)
    return _end(draft, goal, bundle, summary)


def _is_under_way(context: Context, todo: Todo) -> bool:
    in_a_turn = any(turn.todo_id == todo.todo_id for turn in context.state.reservations(todo.goal_id))
    return in_a_turn or has_waiting_work(context, todo)


def _end(draft: Draft, goal: Goal, bundle: Bundle, summary: str | None) -> Bundle:
    lines = [summary or bundle.title or bundle.bundle_id, ""]
    for todo in todos_of(draft, bundle):
        lines.append(f"- {todo.todo_id} {todo.status}: {_one_line(todo.evidence or todo.title, 300)}")
    bundle = draft.update(bundle, closed_at=draft.time, summary=summary)
    runs.append(draft, goal, "bundle_closed", summary="\n".join(lines))
    return bundle


def _one_line(text: str, longest: int) -> str:
    return clip(" ".join(text.split()), longest)


def _gathering_id(bundle: Bundle) -> str:
    """The same in every clone, so that the results are gathered once."""
    return f"todo-{digest(bundle.goal_id, bundle.bundle_id, size=12)}"


def gathering_todo(context: Context, bundle: Bundle) -> Todo | None:
    if context.state.status_of(bundle.goal_id, _gathering_id(bundle)) is None:
        return None
    return context.state.todo(bundle.goal_id, _gathering_id(bundle))


def follow_todos(draft: Draft) -> None:
    """Move on the bundles of the goals in which the draft closes a todo."""
    if draft.proposing:
        return
    closed = [new for new in draft.changes.values() if isinstance(new, Todo) and new.closed]
    for goal_id in sorted({todo.goal_id for todo in closed}):
        goal = parents.readable_goal(draft.state, goal_id)
        if goal:
            catch_up(draft, goal)


def catch_up(draft: Draft, goal: Goal) -> None:
    """Ask for the results of each finished bundle, and close each whose results are gathered."""
    if goal.status in ("completed", "archived"):
        return
    for bundle in of_goal(draft, goal):
        if bundle.closed_at:
            continue
        gathering = gathering_todo(draft, bundle)
        statuses = {draft.state.status_of(goal.goal_id, todo_id) for todo_id in bundle.todos}
        subject = draft.subject
        if gathering and gathering.status == "done":
            _end(draft, goal, bundle, gathering.evidence)
            draft.say(subject or f"Close {bundle.bundle_id}", goal.goal_id)
        elif gathering is None and "done" in statuses and statuses.issubset(CLOSED):
            _add_gathering(draft, goal, bundle)
            draft.say(subject or draft.subject, goal.goal_id)


def _add_gathering(draft: Draft, goal: Goal, bundle: Bundle) -> None:
    parts = todos_of(draft, bundle)
    lines = [GATHERING, ""]
    for todo in parts:
        result = f"{clip(todo.title, 80)}: {todo.evidence or todo.reason or 'no report'}"
        lines.append(
            f"- {todo.todo_id}, {todo.status}. {_one_line(result, RESULTS_CHARACTERS // len(parts))}"
        )
    todos.create(
        draft,
        goal,
        todo_id=_gathering_id(bundle),
        title=f"Gather the results of {clip(bundle.title or bundle.bundle_id, 120)}",
        description="\n".join(lines),
        priority=min(todo.priority for todo in parts),
        depends_on=tuple(todo.todo_id for todo in parts if todo.status == "done"),
        claimed_by=coordinator(goal, bundle),
        gathers=bundle.bundle_id,
    )


def assign_peers(eligibility: Eligibility, parts: Sequence[Todo]) -> dict[str, str]:
    """The id of a different runnable todo for each agent that could start one. Claimed todos go first."""
    assigned: dict[str, str] = {}
    for todo in sorted(parts, key=lambda todo: (not todo.claimed_by, todo.order)):
        for agent in sorted(eligibility.goal.agents):
            if agent not in assigned and not eligibility.hold(todo, agent):
                assigned[agent] = todo.todo_id
                break
    return assigned
