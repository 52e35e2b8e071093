"""The rules for creating a goal and for changing its status."""

from typing import Any

from loopx.errors import ConflictError, Refused
from loopx.kernel import gates, plans
from loopx.kernel.context import require_registered
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.roster import require_distinct
from loopx.model import layout
from loopx.model.goal import Goal
from loopx.model.record import Document

STATUS_BY_VERB = {"pause": "paused", "resume": "active", "complete": "completed", "archive": "archived"}


def create(draft: Draft, goal_id: str, template: str, **values: Any) -> Goal:
    """Add a goal with these field values, and its `STATE.md`. Repeating the same request changes nothing."""
    for existing_id in draft.state.goal_ids():
        # Some file systems cannot hold two folders whose names differ only in case.
        if existing_id.lower() == goal_id.lower():
            return _require_same(draft.goal(existing_id), goal_id, values)
    require_distinct(values.get("agents") or ())
    goal = draft.add(Goal(goal_id=goal_id, created_at=draft.time, **values))
    require_registered(goal, draft.actor.agent_id)
    draft.add(Document(location=layout.state_document_path(goal_id), text=first_document(goal, template)))
    draft.say(f"Start goal {goal_id}: {goal.objective}", goal_id)
    return goal


def _require_same(existing: Goal, goal_id: str, values: dict[str, Any]) -> Goal:
    same_values = all(getattr(existing, field) == value for field, value in values.items() if value)
    if existing.goal_id != goal_id or not same_values:
        hint = "Change it with `loopx goal configure`, or choose another id."
        raise ConflictError("goal_exists", f"Goal {existing.goal_id} already exists.", hint)
    return existing


def first_document(goal: Goal, template: str) -> str:
    """The text of a new goal's `STATE.md`."""
    return template.replace("$goal_id", goal.goal_id).replace("$objective", goal.objective)


def change_status(draft: Draft, goal: Goal, verb: str, reason: str | None = None) -> Goal:
    """Pause, resume, complete or archive a goal. Completing one that has work left needs a reason."""
    draft.require_operator(f"{verb} a goal")
    status = STATUS_BY_VERB[verb]
    if status == "completed" and not reason:
        _require_no_work_left(draft, goal)
    if status in ("completed", "archived"):  # which answers any question of what to do next
        for gate in plans.questions(draft, goal):
            gates.withdraw(draft, goal.goal_id, gate.gate_id)
    draft.say(f"{verb.capitalize()} goal {goal.goal_id}", goal.goal_id)
    if goal.status == status and not reason:
        return goal  # a repeat keeps the earlier reason
    return draft.update(goal, status=status, reason=reason)


def _require_no_work_left(draft: Draft, goal: Goal) -> None:
    facts = Eligibility(draft, goal)
    left = len(facts.unordered) - len(facts.unasked)
    if left:
        hint = "Finish or cancel them, or give --reason to complete the goal anyway."
        raise Refused("work_remains", f"The goal still has {left} todo(s) that are not closed.", hint)
