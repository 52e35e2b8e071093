"""`work list` and `work approve`: each todo's submission."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from typing_extensions import TypedDict

from loopx.commands.work.seen import Seen, fork_point
from loopx.errors import Refused
from loopx.git import Repo, history
from loopx.kernel import costs, ledger
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import awaited_run
from loopx.kernel.operation import Counted, Listing, option, request, runs
from loopx.kernel.requests import TodoRef
from loopx.kernel.tree import Tree, records_in, subfolders_of
from loopx.model import layout
from loopx.model.submission import Submission
from loopx.model.todo import Todo
from loopx.model.values import WORD, clip
from loopx.session import Session
from loopx.text import Result, count, paint, renders, table
from loopx.work import queue_status

Status = Annotated[
    Literal["queued", "validating", "in_review", "held", "published", "returned", "landed", "dropped"], WORD
]
SHOWN_FILES = 10
COLOURS = {"landed": "green", "held": "yellow", "returned": "red", "dropped": "dim"}


class SubmissionSummary(TypedDict):
    todo_id: str
    title: str | None
    status: str
    agent_id: str
    commit: str | None
    validated_with: str | None  # the later commit that passed, if this one was not validated by itself
    files: list[str]
    file_count: int
    cost_usd: float
    estimated_usd: float  # the part of `cost_usd` that no host reported
    reason: str | None
    in_this_clone: bool
    pull_request: str | None  # the address or number of the todo's own, while that is open


@request
class List(Listing):
    status: Status | None = option("Only those with this status.", default=None)


class Listed(Counted):
    revision: str | None
    submissions: list[SubmissionSummary]


@runs("work list", "read")
def list_submissions(session: Session, request: List) -> Listed:
    """List each todo's submitted work: what waits first, then the rest, newest first."""
    context = session.context()
    goal_id = context.goal().goal_id
    validating = []
    if not session.call.at:
        validating = queue_status.validating(session.repo, goal_id)
    rows = list(context.state.tree.memo(layout.archived_submissions_folder(goal_id), _closed_rows))
    for found in context.state.submissions(goal_id).values():
        rows.append(
            (
                found.waiting or found.status == "published",
                found.submitted_at,
                found.todo_id,
                _status(context, found, validating),
            )
        )
    submitted = {todo_id for _, _, todo_id, _ in rows}
    landed = context.state.tree.memo(layout.archive_folder(goal_id), _landed_rows)
    rows += [row for row in landed if row[2] not in submitted]
    rows.sort(reverse=True)
    matched = [todo_id for _, _, todo_id, status in rows if request.status in (None, status)]
    shown = []
    for todo_id in request.cut(matched):
        submission = context.state.submission(goal_id, todo_id)
        todo = context.state.todo(goal_id, todo_id)
        if submission:
            shown.append(_summary(session.repo, context, submission, validating))
        elif todo:
            shown.append(_summary_of_landed(session.repo, context, todo))
    return {
        "revision": context.state.revision,
        "submissions": shown,
        **request.counted(len(matched)),
    }


def _closed_rows(tree: Tree, folder: str) -> list[tuple[bool, str, str, str]]:
    """What sorts and filters the archived submissions, so that only those shown have to be loaded."""
    rows = [
        (found.waiting, found.submitted_at, found.todo_id, str(found.status))
        for found in records_in(tree, folder, Submission)
        if found.closed
    ]
    for name in subfolders_of(tree, folder):
        rows += tree.memo(layout.join(folder, name), _closed_rows)
    return rows


def _landed_rows(tree: Tree, folder: str) -> list[tuple[bool, str, str, str]]:
    """The same for done todos that have a commit. Format 1 landed work without a submission."""
    rows = [
        (False, todo.closed_at or "", todo.todo_id, "landed")
        for todo in records_in(tree, folder, Todo)
        if todo.status == "done" and todo.commit
    ]
    for name in subfolders_of(tree, folder):
        rows += tree.memo(layout.join(folder, name), _landed_rows)
    return rows


def _status(context: Context, submission: Submission, validating: list[str]) -> str:
    """The stored status, and what the queue has not yet written."""
    if submission.closed:
        return submission.status
    if context.state.status_of(submission.goal_id, submission.todo_id) in ("done", "cancelled"):
        return "dropped"
    if submission.status == "queued" and submission.todo_id in validating:
        return "validating"
    return submission.status


def _summary(
    repo: Repo, context: Context, submission: Submission, validating: list[str]
) -> SubmissionSummary:
    todo = context.state.todo(submission.goal_id, submission.todo_id)
    title = None
    pull_request = None
    if todo:
        title = clip(todo.title, 120)
    files = list(submission.files) or _files_of_commit(repo, submission.commit)
    file_count = submission.file_count or len(files)
    if todo and todo.own_pr:
        pull_request = _pull_request(context, todo)
        if submission.rounds and submission.waiting:  # the record lists only this repair's
            files = _files_of_request(repo, context, todo, submission.commit) or files
            file_count = len(files)
    reason = submission.reason
    elsewhere = awaited_run(context, submission)
    if elsewhere:
        reason = f"It {elsewhere}."
    cost = costs.of_todo(context.state, submission.goal_id, submission.todo_id, context.now)
    return {
        "todo_id": submission.todo_id,
        "title": title,
        "status": _status(context, submission, validating),
        "agent_id": submission.agent_id,
        "commit": submission.commit,
        "validated_with": submission.validated_with,
        "files": files[:SHOWN_FILES],
        "file_count": file_count,
        "cost_usd": submission.cost_usd,
        "estimated_usd": min(cost["estimated_usd"], submission.cost_usd),
        "reason": reason,
        "in_this_clone": submission.clone == context.actor.clone,
        "pull_request": pull_request,
    }


def _summary_of_landed(repo: Repo, context: Context, todo: Todo) -> SubmissionSummary:
    files = _files_of_commit(repo, todo.commit)
    cost = costs.of_todo(context.state, todo.goal_id, todo.todo_id, context.now)
    return {
        "todo_id": todo.todo_id,
        "title": clip(todo.title, 120),
        "status": "landed",
        "agent_id": todo.claimed_by or "",
        "commit": todo.commit,
        "validated_with": None,
        "files": files[:SHOWN_FILES],
        "file_count": len(files),
        "cost_usd": cost["spent_usd"],
        "estimated_usd": cost["estimated_usd"],
        "reason": None,
        "in_this_clone": bool(files),
        "pull_request": None,
    }


def _pull_request(context: Context, todo: Todo) -> str | None:
    from loopx.kernel import followed

    pull = followed.pull_of(context.state, todo)
    if pull is None:
        return None
    return pull.url or f"#{pull.number}"


def _files_of_request(repo: Repo, context: Context, todo: Todo, commit: str | None) -> list[str]:
    fork = commit and fork_point(repo, context, todo, commit)
    if commit and fork:
        return history.changed_paths(repo, fork, commit)
    return []


def _files_of_commit(repo: Repo, commit: str | None) -> list[str]:
    """Format 1's records list no files. Only a clone that has the commit can tell."""
    if commit is None or history.missing(repo, [commit]):
        return []
    return history.changed_paths(repo, history.parents(repo, commit)[0], commit)


@renders("work list")
def render_list(result: Result) -> Iterator[str]:
    if not result["submissions"]:
        yield "No work has been submitted."
    rows = table(_row(submission) for submission in result["submissions"])
    for row, submission in zip(rows, result["submissions"], strict=True):
        yield row
        if submission["reason"]:
            yield paint(f"  {clip(submission['reason'], 300)}", "dim")
        if submission["pull_request"]:
            yield paint(f"  Pull request {submission['pull_request']}", "dim")


def _row(submission: Result) -> list[str]:
    files = count(submission["file_count"], "file")
    if not submission["file_count"] and submission["commit"] and not submission["in_this_clone"]:
        files = "files unknown"
    return [
        paint(submission["todo_id"], "cyan"),
        paint(submission["status"], COLOURS.get(submission["status"], "blue")),
        (submission["commit"] or "")[:10],
        files,
        ledger.describe_money(submission["cost_usd"], submission["estimated_usd"]),
        submission["title"] or "",
    ]


@request
class Approve(Seen, TodoRef):
    pass


@runs("work approve", "write", one_winner=True)
def approve(session: Session, request: Approve) -> dict[str, Any]:
    """Let work land that is held or in review. If it is in this clone, it lands now."""
    from loopx.kernel import acceptance, gates

    session.actor.require_operator("approve work")

    def decide(draft: Draft) -> dict[str, Any]:
        submission = _held(draft, request.todo_id)
        request.require_current(submission.commit)
        gate = draft.state.gate(submission.goal_id, submission.gate_id or "")
        if submission.waiting and gate and gate.status == "open":
            gates.decide(draft, gate, "approve")
        elif submission.status == "in_review":
            submission = acceptance.approve(draft, submission)
        return {"submission": _summary(session.repo, draft, submission, [])}

    approved = session.transact(decide)
    context = session.context()
    todo = context.todo(approved["submission"]["todo_id"])
    if approved["submission"]["in_this_clone"] and not session.call.dry_run and not session.confined:
        from loopx.work.goal_code import GoalCode
        from loopx.work.queue import Queue

        Queue(session, GoalCode(session.repo, todo.goal_id)).serve_todo(todo.todo_id)
        context = session.context()
        approved["revision"] = context.state.revision
    submission = context.state.submission(todo.goal_id, todo.todo_id)
    assert submission
    return {**approved, "submission": _summary(session.repo, context, submission, [])}


def _held(context: Context, todo_ref: str) -> Submission:
    """The todo's submission, if an approval means anything to it."""
    todo = context.todo(todo_ref)
    submission = context.state.submission(todo.goal_id, todo.todo_id)
    if submission is None:
        raise Refused("no_submission", f"No work was submitted for {todo.todo_id}.", "See `loopx work list`.")
    if submission.status in ("returned", "dropped"):
        message = f"The work on {todo.todo_id} was {submission.status}. {submission.reason or ''}".strip()
        raise Refused("not_held", message, "Only held work can be approved.")
    if submission.status == "published":
        message = f"The work on {todo.todo_id} waits for its pull request, which is approved on the forge."
        raise Refused(
            "not_held", message, f"To open it, or get its address: loopx work pr --todo {todo.todo_id}"
        )
    if submission.status == "held" and not submission.gate_id:
        message = (
            f"The work on {todo.todo_id} does not wait for an approval. {submission.reason or ''}".strip()
        )
        raise Refused("not_held", message, "It goes on by itself once that is settled.")
    return submission


@renders("work approve")
def render_approved(result: Result) -> Iterator[str]:
    submission = result["submission"]
    yield from table([_row(submission)])
    if submission["status"] in ("held", "queued") and not submission["in_this_clone"]:
        yield "Approved. It lands with the next run in the clone that has the work."
    elif submission["reason"] and not result.get("dry_run"):
        yield submission["reason"]
