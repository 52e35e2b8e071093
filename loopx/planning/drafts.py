"""A goal's draft plan, which is a proposal: reading it, replacing it, approving it and rejecting it."""

from typing import Any, NamedTuple

from loopx import local, trust
from loopx.errors import ConflictError, LoopxError, Refused
from loopx.kernel import plans
from loopx.kernel.changes import Change
from loopx.kernel.draft import Draft
from loopx.kernel.plans import Content
from loopx.model import layout
from loopx.model.goal import Goal, plan_proposal
from loopx.model.todo import Todo
from loopx.session import Session
from loopx.sharing import diff, proposal_actions, proposal_remote, proposals, remote
from loopx.sharing.link import Link
from loopx.sharing.merge_preview import MergePreview

OPERATION = "plan edit"


class PlanDraft(NamedTuple):
    """A plan as it would be if it were approved now."""

    name: str  # of its proposal
    tip: str
    goal: Goal
    todos: list[Todo]
    commands: list[str]  # all that it adds to the state, which are what approval trusts
    other_changes: list[str]  # to anything but its todos and `plans.SETTINGS`


def find(session: Session, goal: Goal) -> PlanDraft | None:
    store = session.store
    state = str(session.context().state.revision)
    listed = proposals.listed(store, state, plan_proposal(goal.goal_id))
    if not listed or listed[0].status != "open":
        return None
    merged = MergePreview(store.snapshot(state), listed[0].tip)
    todos = []
    others = []
    for change in merged.changes:
        if change.before is None and isinstance(change.after, Todo) and change.after.goal_id == goal.goal_id:
            todos.append(change.after)
        elif not _only_changes_settings(change, goal):
            others.append(change)
    todos.sort(key=lambda todo: todo.created_at or "")
    other_changes = [entry["summary"] for entry in diff.entries(others)]
    other_changes += [
        f"clashes with the state in {each.field} of {each.location}" for each in merged.conflicts
    ]
    planned_goal = merged.state.goal(goal.goal_id) or goal
    return PlanDraft(listed[0].name, listed[0].tip, planned_goal, todos, _commands(merged), other_changes)


def _only_changes_settings(change: Change, goal: Goal) -> bool:
    if change.path != layout.goal_path(goal.goal_id) or not isinstance(change.after, Goal):
        return False
    return change.fields().keys() <= {*plans.SETTINGS, "plan_status"}


def _reading_order(change: Change) -> tuple[bool, str]:
    """The goal comes first, and the todos in the plan's order."""
    return not isinstance(change.after, Goal), getattr(change.after, "created_at", None) or ""


def _commands(merged: MergePreview) -> list[str]:
    commands = []
    for _, before, after in sorted(merged.changes, key=_reading_order):
        if after:
            commands += [each for each in after.commands() if before is None or each not in before.commands()]
    return list(dict.fromkeys(commands))


def require(session: Session, goal: Goal) -> PlanDraft:
    """The goal's draft, which must be at the session's `--if-revision`, if it has one."""
    found = find(session, goal)
    if found is None:
        hint = 'Ask for one: loopx plan "what you want"'
        if goal.plan_status == "waiting" and local.declared_remote(session.repo):
            hint = "`loopx sync` brings in one that another clone drafted."
        raise Refused("plan_not_found", f"No plan of goal {goal.goal_id} waits in this clone.", hint)
    read = session.call.if_revision
    if read and session.store.revision(read) != found.tip:
        raise _changed()
    return found


def _changed() -> ConflictError:
    return ConflictError(
        "stale_revision", "The plan has changed since you read it.", "See `loopx plan show`."
    )


def save(session: Session, goal: Goal, content: Content, read: PlanDraft | None) -> dict[str, Any]:
    """Make this the goal's draft, in place of the one that was `read`. Returns the write's response."""
    session = session.child(goal_id=goal.goal_id, idempotency_key=None, if_revision=None)

    def decide(draft: Draft) -> dict[str, Any]:
        if _tip(find(session, goal)) != _tip(read):
            raise _changed()
        old_todo_ids = []
        if read:
            old_todo_ids = [todo.todo_id for todo in read.todos]
        plans.fill(draft, draft.goal(), old_todo_ids, content)
        return {}

    # This comes first, since only then can the proposal hold the end of the wait.
    _set_status(session, "waiting")
    try:
        written = session.child(propose=plan_proposal(goal.goal_id)).write(OPERATION, decide)
    except LoopxError:
        _set_status(session, goal.plan_status)
        raise
    return {**written, "warnings": [*written.get("warnings", ()), *_share(session, goal)]}


def _tip(found: PlanDraft | None) -> str | None:
    return found and found.tip


def _set_status(session: Session, status: str | None) -> None:
    def decide(draft: Draft) -> dict[str, Any]:
        goal = draft.update(draft.goal(), plan_status=status)
        draft.say(f"Mark the plan as {status or 'not drafted'}", goal.goal_id)
        return {}

    if session.context().goal().plan_status != status:
        session.write(OPERATION, decide, one_winner=True)


def _share(session: Session, goal: Goal) -> list[str]:
    """Push the draft to the declared remote, so that a person can read it in any clone. Returns warnings."""
    shared = remote.seen(session.repo).revision
    if session.call.dry_run or not local.declared_remote(session.repo) or shared is None:
        return []
    try:
        with Link(session.store, lambda: session.identity) as link:
            proposal_remote.publish(
                link, proposals.find(session.store, shared, plan_proposal(goal.goal_id)), shared
            )
    except LoopxError as error:
        return [f"The draft is only in this clone. {session.safe(error).message}"]
    return []


def rehearse_approval(session: Session, goal: Goal, read: PlanDraft) -> dict[str, Any]:
    """Raise if the approval would be refused. Returns the response of a dry run."""
    session.actor.require_operator("approve a plan")
    plans.require_no_planner(session.context(), goal)
    dry = session.child(goal_id=goal.goal_id, idempotency_key=None, if_revision=None, dry_run=True)
    return proposal_actions.accept(dry, read.name, read.tip)


def approve(session: Session, goal: Goal, read: PlanDraft) -> dict[str, Any]:
    """Trust the draft's commands, and put its todos in force."""
    rehearsed = rehearse_approval(session, goal, read)
    if session.call.dry_run:
        return rehearsed
    session = session.child(goal_id=goal.goal_id, idempotency_key=None, if_revision=None)
    # Before the todos are in force, or a live run would find that it may not start them.
    trust.accept(session.repo, read.commands)
    accepted = proposal_actions.accept(session, read.name, read.tip)

    def record(draft: Draft) -> dict[str, Any]:
        plans.record_approval(draft, draft.goal(), len(read.todos))
        return {}

    warnings = accepted["warnings"]
    if goal.plan_request:
        warnings.append("The changes that were asked for had not been drafted, and are dropped.")
    return {**session.child().transact(record), "warnings": warnings}


def reject(session: Session, goal: Goal, read: PlanDraft | None, reason: str | None) -> dict[str, Any]:
    """Close the draft. With none in this clone, only end the goal's wait for one."""
    session.actor.require_operator("reject a plan")
    plans.require_no_planner(session.context(), goal)
    session = session.child(goal_id=goal.goal_id, idempotency_key=None, if_revision=None)

    def record(draft: Draft) -> dict[str, Any]:
        plans.record_rejection(draft, draft.goal(), reason)
        return {}

    recorded = session.transact(record, publish=True)
    if read is None:
        return recorded
    return {**recorded, "warnings": proposal_actions.reject(session, read.name).get("warnings", [])}
