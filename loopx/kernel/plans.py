"""A plan that waits for approval. Its todos and settings are a proposal, and the goal says that one waits."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

from loopx.errors import ConflictError
from loopx.kernel import additions, gates, planned, reservations, runs
from loopx.kernel.context import Context
from loopx.kernel.decision import SEARCHED_RUNS
from loopx.kernel.draft import Draft
from loopx.kernel.planned import Planned
from loopx.kernel.stopping import PLAN_SCOPE
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.run import Turn

SETTINGS = ("objective", "validators", "setup", "approve_plans")  # the goal's fields that a plan may set
APPROVED = "plan_approved"
REJECTED = "plan_rejected"
ASKED_HEADING = "## Asked for"


class Content(NamedTuple):
    """What a draft is to hold."""

    settings: dict[str, Any]  # one that is left out stays as it is
    todos: list[Planned]
    kept_ids: Sequence[str | None] = ()  # see `planned.add`
    asked: str | None = None  # the person's words that it answers


def is_first(context: Context, goal: Goal) -> bool:
    """Whether the goal has never had a todo."""
    return "added" not in context.state.folder_stats(goal.goal_id)["latest"]


def questions(context: Context, goal: Goal) -> list[Gate]:
    """What planning turns have asked, and nobody has answered."""
    holding = context.state.gates(goal.goal_id)
    return [gate for gate in holding if gate.status == "open" and PLAN_SCOPE in gate.decision_scopes]


def is_under_way(context: Context, goal: Goal) -> bool:
    """Whether a person's words are about a plan that has begun, and not the start of another."""
    return goal.plan_status == "waiting" or bool(questions(context, goal))


def is_all_that_waits(context: Context, goal: Goal) -> bool:
    """Whether the goal has no work until a person approves some, asks for a plan or answers its planner."""
    if context.state.todos(goal.goal_id):
        return additions.hold_all_work(context, goal)
    return goal.holds_planning or bool(goal.approve_plans and questions(context, goal))


def ask(draft: Draft, goal: Goal, words: str) -> Goal:
    """Leave a person's words for the next planning turn. They answer whatever the last one asked."""
    draft.actor.require_operator("ask for a plan")
    parts = []
    if goal.plan_request and goal.plan_request != words and is_under_way(draft, goal):
        parts.append(goal.plan_request)
    for gate in questions(draft, goal):
        parts.append(f"In answer to: {gate.question}")
        gates.withdraw(draft, goal.goal_id, gate.gate_id)
    draft.say(f"Ask for a plan: {words}", goal.goal_id)
    return draft.update(goal, plan_request="\n\n".join([*parts, words]))


def require_no_planner(context: Context, goal: Goal) -> None:
    """Refuse to act on a draft that a running turn is about to replace."""
    planner = reservations.planner(context, goal)
    if planner:
        hint = f"Wait for it, or end it with `loopx turn stop {planner}`."
        raise ConflictError("plan_in_progress", f"{planner} is drafting the plan again.", hint)


def fill(draft: Draft, goal: Goal, old_todo_ids: Sequence[str], content: Content) -> None:
    """Make a proposal hold this plan in place of its last. Accepting it ends the goal's wait."""
    settings = dict(content.settings)
    for todo_id in old_todo_ids:
        draft.remove(draft.todo(todo_id, goal.goal_id))
    if goal.approve_plans is None and is_first(draft, goal):
        settings.setdefault("approve_plans", True)
    goal = draft.update(goal, plan_status=None, **settings)
    added = planned.add(draft, goal, content.todos, content.kept_ids)
    if content.asked:
        _keep_words(draft, goal, content.asked)
    draft.say(f"Draft a plan of {len(added)} todo(s)", goal.goal_id)


def _keep_words(draft: Draft, goal: Goal, words: str) -> None:
    """Put them in STATE.md, so that the agents who do the todos read them too."""
    document = draft.state.document(goal.goal_id)
    if document is None or words == goal.objective or f"{ASKED_HEADING}\n\n{words}\n" in document.text:
        return
    draft.update(document, text=f"{document.text.rstrip()}\n\n{ASKED_HEADING}\n\n{words}\n")


def answered(draft: Draft, goal: Goal, words: str | None) -> None:
    """A draft has answered these words. Any that came since are left for the next."""
    stored = draft.goal(goal.goal_id)
    if stored.plan_request == words:
        draft.update(stored, plan_request=None)


def record_approval(draft: Draft, goal: Goal, todo_count: int) -> None:
    goal = draft.update(goal, plan_status=None, plan_request=None)
    runs.append(draft, goal, APPROVED, summary=f"A plan of {todo_count} todo(s) was approved.")
    draft.say("Record the plan's approval", goal.goal_id)


def record_rejection(draft: Draft, goal: Goal, reason: str | None) -> None:
    """The next planning turn reads the reason among the goal's runs."""
    goal = draft.update(goal, plan_status="rejected", plan_request=None)
    runs.append(draft, goal, REJECTED, summary=f"The plan was rejected. {reason or ''}".strip())
    draft.say("Reject the plan", goal.goal_id)


def turns_spent(context: Context, goal: Goal) -> list[Turn]:
    """The planning turns since a plan was last approved or rejected."""
    turns = []
    for run in islice(context.state.runs(goal.goal_id), SEARCHED_RUNS):
        if run.classification in (APPROVED, REJECTED):
            break
        if run.turn and run.todo_id is None:
            turns.append(run.turn)
    return turns
