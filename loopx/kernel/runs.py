"""The rules for appending runs to a goal's history."""

from typing import Any

from loopx.errors import Refused
from loopx.kernel import parents, telling
from loopx.kernel.draft import Draft
from loopx.model import layout
from loopx.model.goal import Goal
from loopx.model.run import Run

REWARD_CLASSIFICATION = "human_reward"
GATE_CLASSIFICATION_PREFIX = "operator_gate_"


def append(draft: Draft, goal: Goal, classification: str, **values: Any) -> Run:
    """Add a run. Call it after the write's other changes, since the run stores a digest of the state."""
    parents.follow_children(draft)  # parents that close with their children belong in that digest
    run = Run(
        goal_id=goal.goal_id,
        run_id=draft.new_id("run"),
        created_at=draft.tick(),
        classification=classification,
        actor=draft.actor.name,
        agent_id=draft.actor.agent_id,
        state_digest=draft.state.digest(goal),
        **values,
    )
    return draft.add(run)


def report(draft: Draft, classification: str, todo_id: str | None = None, **values: Any) -> Run:
    """Add a run in which the actor tells what happened. It cannot pose as a gate's decision or a reward."""
    if classification.startswith(GATE_CLASSIFICATION_PREFIX) or classification == REWARD_CLASSIFICATION:
        message = f"{classification} is the record of an operator's act."
        raise Refused("reserved_classification", message, "Use `loopx operator-gate` or `loopx reward`.")
    goal, todo_id = draft.goal_of_todo(todo_id)
    if draft.actor.agent_id:
        telling.record_session_turn(draft, goal, draft.actor.agent_id, todo_id)
    run = append(draft, goal, classification, todo_id=todo_id, **values)
    subject = f"Record {run.classification}"
    if run.summary:
        subject += f": {run.summary}"
    draft.say(subject, goal.goal_id)
    return run


def add_reward(draft: Draft, reward: str, run_id: str | None = None, **details: str) -> Run:
    """Add the operator's rating of a run, named by a prefix of its id, or else of the newest run."""
    goal = draft.goal_holding(run_id, layout.RUNS)
    draft.require_operator("reward a run")
    rated = _run_to_rate(draft, goal, run_id)
    rating = {"run_id": rated.run_id, "reward": reward, "todo_id": rated.todo_id, **details}
    lesson = details.get("lesson_summary", "")
    if lesson.strip():
        from loopx.kernel import memory  # every write imports this module, and few keep a lesson

        kept = memory.remember(draft, goal, lesson, source="reward", todo_id=rated.todo_id)
        rating["lesson_id"] = kept.lesson_id
    run = append(draft, goal, REWARD_CLASSIFICATION, reward=rating, summary=details.get("reason_summary", ""))
    draft.say(f"Reward {rated.run_id}: {reward}", goal.goal_id)
    return run


def _run_to_rate(draft: Draft, goal: Goal, prefix: str | None) -> Run:
    for run in draft.state.runs(goal.goal_id):
        if not run.reward and run.run_id.startswith(prefix or ""):
            return run
    raise Refused("run_not_found", f"There is no run {prefix or 'yet'}.", "See `loopx history`.")
