"""Task bundles: todos that peers work on together, under a coordinator who gains no other right."""

from typing_extensions import TypedDict

from loopx.errors import ConflictError, Refused, UsageError
from loopx.kernel import ownership, runs
from loopx.kernel.context import Context, require_registered
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import Counted, Listing, argument, option, reads, request, writes
from loopx.kernel.tree import walk
from loopx.model.bundle import Bundle
from loopx.model.goal import Goal
from loopx.model.record import digest
from loopx.model.todo import CLOSED, Todo
from loopx.model.values import Line, Name, Names, Ref, Text, clip

MOST_TODOS = 50


class BundleCard(TypedDict):
    bundle_id: str
    goal_id: str
    title: str | None
    status: str  # open, finished (every todo is closed) or closed
    coordinator: str | None
    todos: list[str]
    closed_count: int
    summary: str | None


class BundleResult(TypedDict):
    bundle: BundleCard


def coordinator(goal: Goal, bundle: Bundle) -> str | None:
    """The one that was named, while registered; or else the same choice in every clone."""
    if bundle.closed_at or not goal.agents:
        return None
    named = (each for each in (bundle.coordinator, goal.coordinator) if each in goal.agents)
    return next(named, sorted(goal.agents)[int(digest(sorted(bundle.todos)), 16) % len(goal.agents)])


def _card(context: Context, goal: Goal, bundle: Bundle) -> BundleCard:
    closed = sum(context.state.status_of(goal.goal_id, each) in CLOSED for each in bundle.todos)
    return {
        "bundle_id": bundle.bundle_id,
        "goal_id": bundle.goal_id,
        "title": bundle.title,
        "status": "closed" if bundle.closed_at else "finished" if closed == len(bundle.todos) else "open",
        "coordinator": coordinator(goal, bundle),
        "todos": list(bundle.todos),
        "closed_count": closed,
        "summary": bundle.summary and clip(bundle.summary, 500),
    }


def _bundles(context: Context, goal: Goal) -> list[Bundle]:
    found = walk(context.state.tree, f"goals/{goal.goal_id}/bundles", Bundle)
    return sorted(found, key=lambda each: (each.created_at or "", each.bundle_id), reverse=True)


def _todos(context: Context, bundle: Bundle) -> list[Todo]:
    return [todo for each in bundle.todos if (todo := context.state.todo(bundle.goal_id, each))]


@request
class Create:
    todos: Names = argument("The todos to bundle.", label="ID...")
    title: Line | None = option("What they achieve together.", default=None)
    coordinator: Name | None = option(
        "The goal's, or one derived from the todos, unless given.", default=None
    )


@writes("bundle create", proposable=True)
def create(draft: Draft, request: Create) -> BundleResult:
    """Bundle todos for peers to work on together. Claims, gates and limits stay as they are."""
    if not 0 < len(request.todos) <= MOST_TODOS:
        raise UsageError("invalid_value", f"A bundle holds 1 to {MOST_TODOS} todos.", "Name that many.")
    goal = draft.goal(draft.todo(request.todos[0]).goal_id)
    require_registered(goal, request.coordinator)
    todos = {todo.todo_id: todo for todo in (draft.todo(each, goal.goal_id) for each in request.todos)}
    for other in _bundles(draft, goal):
        if not other.closed_at and (shared := {*other.todos} & {*todos}):
            same = request.coordinator in (None, other.coordinator) and request.title in (None, other.title)
            if same and {*other.todos} == {*todos}:
                return {"bundle": _card(draft, goal, other)}
            message = f"{min(shared)} is in {other.bundle_id} already."
            raise ConflictError(
                "already_bundled", message, f"Close that first: loopx bundle close {other.bundle_id}"
            )
    for todo in todos.values():
        ownership.require_not_closed(todo)
    bundle = Bundle(
        goal_id=goal.goal_id,
        bundle_id=draft.new_id("bundle"),
        title=request.title,
        todos=tuple(todos),
        coordinator=request.coordinator,
        created_at=draft.time,
    )
    draft.say(f"Bundle {len(todos)} todo(s) as {bundle.bundle_id}", goal.goal_id)
    return {"bundle": _card(draft, goal, draft.add(bundle))}


@request
class Which(Listing):
    all: bool = option("Closed bundles too.", default=False)


class Listed(Counted):
    bundles: list[BundleCard]


@reads("bundle list")
def list_bundles(context: Context, request: Which) -> Listed:
    """List the bundles, newest first."""
    found = [(g, b) for g in context.goals() for b in _bundles(context, g) if request.all or not b.closed_at]
    return {"bundles": [_card(context, *each) for each in request.cut(found)], **request.counted(len(found))}


@request
class BundleRef:
    bundle_id: Ref = argument("The bundle, or a prefix of its id.", label="ID")


def _find(context: Context, ref: str) -> tuple[Goal, Bundle]:
    found = [(g, b) for g in context.goals() for b in _bundles(context, g) if b.bundle_id.startswith(ref)]
    if len(found) > 1:
        raise Refused("ambiguous_id", f"{ref} could be any of {len(found)} bundles.", "Give more of the id.")
    if not found:
        raise Refused("bundle_not_found", f"There is no bundle {ref}.", "See `loopx bundle list --all`.")
    return found[0]


class Part(TypedDict):
    todo_id: str
    title: str
    status: str
    claimed_by: str | None
    hold: str | None
    evidence: str | None


class Wake(TypedDict):
    agent_id: str
    todo_id: str
    command: str


class Shown(BundleResult):
    schema_version: str
    parts: list[Part]
    eligible_lanes: list[Wake]


@reads("bundle show")
def show(context: Context, request: BundleRef) -> Shown:
    """Show each todo's progress and evidence, and which peers the coordinator could wake."""
    goal, bundle = _find(context, request.bundle_id)
    facts, todos = Eligibility(context, goal), _todos(context, bundle)
    parts: list[Part] = [
        {
            "todo_id": todo.todo_id,
            "title": clip(todo.title),
            "status": todo.status,
            "claimed_by": todo.claimed_by,
            "hold": hold.reason if not todo.closed and (hold := facts.hold(todo)) else None,
            "evidence": clip(todo.evidence, 300) if todo.status == "done" and todo.evidence else None,
        }
        for todo in todos
    ]
    return {
        "schema_version": "task_orchestration_contract_v1",
        "bundle": _card(context, goal, bundle),
        "parts": parts,
        "eligible_lanes": [] if bundle.closed_at else _lanes(facts, todos),
    }


def _lanes(facts: Eligibility, todos: list[Todo]) -> list[Wake]:
    """A different runnable todo for each peer. The command is the peer's to run, as the claim is its own."""
    taken: dict[str, str] = {}
    for todo in sorted(todos, key=lambda todo: (not todo.claimed_by, todo.order)):
        free = (
            each for each in sorted(facts.goal.agents) if each not in taken and not facts.hold(todo, each)
        )
        if agent := next(free, None):
            taken[agent] = todo.todo_id
    return [
        {"agent_id": agent, "todo_id": todo_id, "command": f"loopx todo claim {todo_id} --agent-id {agent}"}
        for agent, todo_id in taken.items()
    ]


@request
class Close(BundleRef):
    summary: Text | None = option("What came of it.", default=None)


@writes("bundle close")
def close(draft: Draft, request: Close) -> BundleResult:
    """End a bundle and its coordinator's role, and gather its evidence into one run. Its todos stay."""
    goal, bundle = _find(draft, request.bundle_id)
    if bundle.closed_at:
        return {"bundle": _card(draft, goal, bundle)}
    if draft.actor.agent_id is None or draft.actor.agent_id != coordinator(goal, bundle):
        draft.require_operator(f"close a bundle in place of its coordinator, {coordinator(goal, bundle)}")
    lines = [
        f"- {todo.todo_id} {todo.status}: {clip(' '.join((todo.evidence or todo.title).split()), 300)}"
        for todo in _todos(draft, bundle)
    ]
    bundle = draft.update(bundle, closed_at=draft.time, summary=request.summary)
    heading = request.summary or bundle.title or bundle.bundle_id
    runs.append(draft, goal, "bundle_closed", summary="\n".join([heading, "", *lines]))
    draft.say(f"Close {bundle.bundle_id}", goal.goal_id)
    return {"bundle": _card(draft, goal, bundle)}
