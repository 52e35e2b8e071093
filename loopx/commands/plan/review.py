"""`plan show`, `edit`, `approve` and `reject`."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, cast

from loopx import local, trust
from loopx.commands.edit import run_editor
from loopx.commands.plan.shown import Shown, render_commands, render_plan, shown
from loopx.errors import LoopxError, UsageError
from loopx.git import read_text
from loopx.importers import files
from loopx.kernel import plans
from loopx.kernel.draft import Draft
from loopx.kernel.operation import Nothing, option, request, runs
from loopx.model.goal import Goal
from loopx.model.values import FilePath, Text
from loopx.planning import drafts, plan_document
from loopx.planning.drafts import PlanDraft
from loopx.session import Session
from loopx.text import Result, count, paint, renders


@runs("plan show", "read")
def show(session: Session, request: Nothing) -> Shown:
    """Show the plan that waits for approval, and the commands that approval would trust."""
    context = session.context()
    goal = context.goal()
    return shown(context, goal, drafts.find(session, goal))


@request
class Edit:
    source: FilePath | None = option(
        "Take the document from a file, and open no editor; - is stdin.", default=None, flag="--from"
    )
    document: Text | None = option("Or the document itself, as YAML or JSON.", default=None)


@runs("plan edit", "write")
def edit(session: Session, request: Edit) -> Shown:
    """Change the plan as one document, in git's editor. With a document given, it can also start one."""
    if request.source and request.document:
        raise UsageError("invalid_usage", "Give --from or --document, and not both.", "Drop one.")
    if session.confined and request.document is None:
        raise UsageError("invalid_usage", "No editor opens through this door.", "Send `document`.")
    text = request.document
    if request.source:
        text = _read(session, request.source)

    def act(goal: Goal) -> Mapping[str, Any]:
        plans.require_no_planner(session.context(), goal)
        if text is None:
            return _edit_by_hand(session, goal, drafts.require(session, goal))
        if session.call.if_revision:
            drafts.require(session, goal)
        with files.located(request.source or "document"):
            return _replace(session, goal, drafts.find(session, goal), text)

    return once(session, act)


def once(session: Session, act: Callable[[Goal], Mapping[str, Any]]) -> Shown:
    """Act on the goal's plan, unless this is a repeat under an idempotency key. It takes several commits."""
    return cast(Shown, session.replay() or session.remember(dict(act(session.context().goal()))))


def _read(session: Session, path: str) -> str:
    reader = files.Reader(session)
    with files.located(path):
        text = reader.text(path, plan_document.MOST_BYTES)
    reader.seal()
    return text


def _edit_by_hand(session: Session, goal: Goal, draft: PlanDraft) -> Mapping[str, Any]:
    """Text that is refused stays in its file, which the next edit of the same draft opens."""
    session.actor.require_operator("open an editor; an agent gives --from FILE")
    path = local.clone_path(session.repo, "edits", f"{draft.name}-{draft.tip[:10]}.yaml")
    if not read_text(path):
        local.write(path, plan_document.write(draft))
    try:
        text = ""
        if run_editor(session, path).strip():
            text = _read(session, path)
        with files.located(path):
            result = _replace(session, goal, draft, text or plan_document.write(draft))
    except LoopxError as error:
        kept = os.path.relpath(path, session.repo.common_dir)
        error.hint += f" Your text is kept in .git/{kept}, and `loopx plan edit` opens it again."
        if error.code == "stale_revision":
            error.hint = f"See `loopx plan show`. To use your text anyway: loopx plan edit --from .git/{kept}"
        raise
    if not session.call.dry_run:
        os.remove(path)
    return result


def _replace(session: Session, goal: Goal, old: PlanDraft | None, text: str) -> Mapping[str, Any]:
    content = plan_document.read(text, old)
    if session.confined:
        _require_no_new_command(content, goal, old)
    written: Mapping[str, Any] = {"changed": False}
    if old is None or not plan_document.says_the_same(content, old):
        if session.actor.agent_id:  # it is the planner, in a host's session
            content = content._replace(asked=goal.plan_request)
        written = drafts.save(session, goal, content, old)
    if content.asked:
        session.as_driver().write(drafts.OPERATION, lambda draft: _answered(draft, goal))
    context = session.context()
    now = shown(context, context.goal(), drafts.find(session, goal))
    return {**{key: value for key, value in written.items() if key != "proposal"}, **now}


def _answered(draft: Draft, goal: Goal) -> dict[str, Any]:
    plans.answered(draft, goal, goal.plan_request)
    return {}


def _require_no_new_command(content: plans.Content, goal: Goal, old: PlanDraft | None) -> None:
    """A confined door may move or drop a draft's commands, and add none."""
    settings = content.settings
    given = [
        each
        for each in (*settings.get("validators", ()), settings.get("setup"))
        if each not in goal.commands()
    ]
    for todo in content.todos:
        given += [*todo.get("validators", ()), todo.get("probe")]
    for command in filter(None, given):
        if old is None or command not in old.commands:
            raise trust.no_command_in_a_plan(command)


renders("plan show", "plan edit")(render_plan)


@request
class Approve:
    no_check: bool = option("Do not try the plan's test and set-up commands first.", default=False)


@runs("plan approve", "write")
def approve(session: Session, request: Approve) -> Shown:
    """Put the plan's todos in force, and trust the commands that it shows.

    It first tries new test and set-up commands on the code as it is, and refuses a plan that they would stop.
    With --if-revision, it refuses a plan that has changed since you read it.
    """
    if session.confined and not session.call.if_revision:
        raise UsageError("invalid_usage", "Say which draft was read.", "Send its revision as if_revision.")

    def act(goal: Goal) -> Mapping[str, Any]:
        draft = drafts.require(session, goal)
        if not (request.no_check or session.confined or session.call.dry_run):
            from loopx.commands.plan import trial  # the other verbs run no validator

            drafts.rehearse_approval(session, goal, draft)
            trial.require_workable(session, goal, draft)
        approved = shown(session.context(), goal, draft)
        return {**approved, **drafts.approve(session, goal, draft)}

    return once(session, act)


@renders("plan approve")
def render_approved(result: Result) -> Iterator[str]:
    plan = result["plan"]
    yield from render_commands(plan, "Trusted in this clone:")
    yield f"The plan is approved: {count(len(result['todos']), 'todo')} for goal {plan['goal_id']}."
    step = f"loopx run{plan['goal_option']} --max-usd 20"
    if not plan["hosts"]:
        step = f"/loopx resume in your coding agent, or {step} --host claude"
    yield paint(f"Next: {step}", "dim")


@request
class Reject:
    reason: Text | None = option("Why. The next planning turn reads it.", default=None)


@runs("plan reject", "write")
def reject(session: Session, request: Reject) -> Shown:
    """Drop the plan. Its cost stays booked, and no run plans again until you ask with `loopx plan`."""

    def act(goal: Goal) -> Mapping[str, Any]:
        draft = drafts.find(session, goal)
        if draft or goal.plan_status != "waiting":
            draft = drafts.require(session, goal)
        rejected = shown(session.context(), goal, draft)
        return {**rejected, **drafts.reject(session, goal, draft, request.reason)}

    return once(session, act)


@renders("plan reject")
def render_rejected(result: Result) -> Iterator[str]:
    yield f"The plan for goal {result['goal_id']} is rejected."
    yield paint('For another: loopx plan "what you want"', "dim")
