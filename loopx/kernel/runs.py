"""Appending to a goal's history."""

from typing import Any, cast

from typing_extensions import TypedDict

from loopx.errors import Refused
from loopx.kernel import parents
from loopx.kernel.draft import Draft
from loopx.kernel.operation import given, option, request, writes
from loopx.kernel.summaries import RunSummary, run_summary
from loopx.model.goal import Goal
from loopx.model.run import Outcome, Reward, Run, Verdict
from loopx.model.values import Line, Name, Text


class RunResult(TypedDict):
    run: RunSummary


def append(draft: Draft, goal: Goal, classification: str, **values: Any) -> Run:
    """Add a run. Call it after the decision's other changes: it notes the state that it saw."""
    parents.follow_children(draft)  # the parents that close are among those changes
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


@request
class Refresh:
    classification: Line = option("What kind of turn this was.", default="state_refreshed")
    next_action: Text | None = option("The next step, in a sentence.", default=None)
    summary: Text | None = option("A short report.", default=None)
    todo_id: Name | None = option("The todo that it was about.", default=None)
    delivery_outcome: Outcome | None = option("Whether it moved the goal.", default=None)


@writes("refresh-state")
def refresh(draft: Draft, request: Refresh) -> RunResult:
    """Write back: append a run with what happened and what comes next."""
    values = given(request)
    if values["classification"].startswith("operator_gate_") or values["classification"] == "human_reward":
        message = f"{request.classification} is the record of an operator's act."
        raise Refused("reserved_classification", message, "Use `loopx operator-gate` or `loopx reward`.")
    todo = draft.todo(request.todo_id) if request.todo_id else None
    goal = draft.goal(todo.goal_id if todo else None)
    run = append(draft, goal, **{**values, "todo_id": todo and todo.todo_id})
    draft.say(f"Record {run.classification}" + (f": {run.summary}" if run.summary else ""), goal.goal_id)
    return {"run": run_summary(run)}


@request
class Judge:
    reward: Verdict = option("The verdict.", default="neutral")
    run_id: Name | None = option("The run, or a prefix of its id; the newest unless given.", default=None)
    decision: Line | None = option("A label for what you decided.", default=None)
    reason_summary: Text | None = option("Why.", default=None)
    follow_up: Text | None = option("What should happen next.", default=None)
    lesson_kind: Line | None = option("Such as route, priority or safety_boundary.", default=None)
    lesson_summary: Text | None = option("What to avoid and what to prefer.", default=None)


@writes("reward")
def reward(draft: Draft, request: Judge) -> RunResult:
    """Record a person's verdict on a run. The run itself is left alone."""
    goal = draft.goal_holding(request.run_id, "runs")
    draft.require_operator("reward a run")
    runs = (run for run in draft.state.runs(goal.goal_id) if not run.reward)
    judged = next((run for run in runs if run.run_id.startswith(request.run_id or "")), None)
    if judged is None:
        raise Refused("run_not_found", f"There is no run {request.run_id or 'yet'}.", "See `loopx history`.")
    overlay = cast(Reward, {**given(request), "run_id": judged.run_id})
    run = append(draft, goal, "human_reward", reward=overlay, summary=request.reason_summary or "")
    draft.say(f"Reward {judged.run_id}: {request.reward}", goal.goal_id)
    return {"run": run_summary(run)}
