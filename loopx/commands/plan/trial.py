"""Trying a plan's test and set-up commands, once a person has said that they may run."""

from loopx import trust
from loopx.errors import Refused
from loopx.model.goal import Goal
from loopx.planning.drafts import PlanDraft
from loopx.session import Session
from loopx.turns.starting import interruptible
from loopx.work.goal_code import GoalCode
from loopx.work.setup import SetupError

NOT_APPROVED = "The plan is not approved. Correct its commands with `loopx plan edit`"
ANYWAY = "To approve it as it is, add --no-check."


def require_workable(session: Session, stored: Goal, draft: PlanDraft) -> None:
    """Refuse a plan whose new commands no todo could get past. A pass is remembered for the run."""
    if (draft.goal.validators, draft.goal.setup) == (stored.validators, stored.setup):
        return
    code = GoalCode(session.repo, stored.goal_id)
    goal = code.with_base(draft.goal)
    tip = code.starting_point(goal)
    commands = [command for command in (*goal.validators, goal.setup) if command]
    trust.accept(session.repo, [command for command in commands if command in draft.commands])
    if tip is None or trust.untrusted(session.repo, commands):
        return  # a run refuses either, before it spends anything
    session.progress("Trying the plan's commands on the code as it is")
    validation = code.validation(goal)
    try:
        with interruptible():
            if goal.setup and not goal.validators:
                validation.set_up_anew(tip, code.interrupt)
            red = code.base.check(goal, tip, validation, code.interrupt)
    except SetupError as error:
        error.hint = f"{NOT_APPROVED}. {ANYWAY}"
        raise
    if red and not _may_repair(session, goal, draft):
        raise Refused(
            "base_red",
            f"No todo could land, since the tests fail already. {red.reason} Its output ended:\n{red.output}",
            f"{NOT_APPROVED}, or give `repairs_base: true` to the todo that gets them to pass. {ANYWAY}",
        )


def _may_repair(session: Session, goal: Goal, draft: PlanDraft) -> bool:
    """As in a run, a goal's only todo needs no mark."""
    todos = [*session.context().state.todos(goal.goal_id), *draft.todos]
    return len(todos) == 1 or any(todo.repairs_base for todo in todos)
