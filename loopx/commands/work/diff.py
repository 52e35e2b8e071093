"""`work diff`: read one todo's work, or all that the work branch would bring."""

from collections.abc import Iterator
from shlex import quote

from typing_extensions import TypedDict

from loopx.attention import diffs
from loopx.commands.work.seen import fork_point, latest_commit
from loopx.errors import Refused, Unavailable
from loopx.git import Repo, history, patches, transport
from loopx.kernel import costs, ledger, ownership
from loopx.kernel.context import Context
from loopx.kernel.followed import Pull
from loopx.kernel.operation import argument, option, request, runs
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.model.values import Count, Line, Lines, Ref, clip, printable
from loopx.session import Session
from loopx.sharing import code_remote
from loopx.text import Result, count, paint, renders, table
from loopx.work import branch

LISTED_FILES = 200
LONGEST_LINE = 2_000
LINE_COLOURS = {"+": "green", "-": "red", "@": "cyan", "d": "bold"}


@request
class Diff:
    todo_id: Ref | None = argument("The todo; the whole work branch unless given.", default=None, label="ID")
    paths: Lines = option("Only this file or folder, from the repository's root.", default=(), flag="--path")
    base: Line | None = option("What to compare the whole branch with; its base unless given.", default=None)
    limit: Count = option("How many lines of the patch to return; 0 for all.", default=1_000)


class CheckResult(TypedDict):
    command: str
    passed: bool  # on the work as it landed


class Work(TypedDict):
    todo_id: str
    title: str
    status: str  # the submission's; without one, `kept` or `landed`
    agent_id: str | None
    summary: str | None
    acceptance: list[str]
    checks: list[CheckResult]
    flagged: list[str]  # the tests and build files that it edited
    cost_usd: float  # of every turn on the todo
    estimated_usd: float  # the part of that which no host reported
    reason: str | None


class FileChange(TypedDict):
    path: str
    added: int | None  # lines; null for a binary file
    removed: int | None


class Difference(TypedDict):
    revision: str | None
    work: Work | None  # null for the whole branch
    commit: str | None
    files: list[str]
    changes: list[FileChange]
    file_count: int
    patch: str
    truncated: bool
    rest: str | None  # the command that shows all of it


@runs("work diff", "read")
def diff(session: Session, request: Diff) -> Difference:
    """Show a todo's work with its summary, checks and cost, or the whole work branch's."""
    context = session.context()
    work = todo = None
    if request.todo_id:
        todo = context.todo(request.todo_id)
        work = describe(context, todo)
        revisions = _revisions_of(session, context, todo)
    else:
        revisions = _branch_revisions(session, context, request.base)
    try:
        files, patch = _compare(session, revisions, request.paths)
    except Unavailable:
        if todo is None or not history.missing(session.repo, revisions):
            raise
        _fetch_or_refuse(session.repo, context, todo, revisions[-1])
        revisions = _revisions_of(session, context, todo)
        files, patch = _compare(session, revisions, request.paths)
    if work and len(revisions) > 1:  # a whole pull request, whose submission knows only the last repair
        from loopx.work import inspection

        edited = history.changed_paths(session.repo, revisions[0], revisions[1])
        work["flagged"] = inspection.flagged(edited, [check["command"] for check in work["checks"]])
    if session.confined:
        patch = diffs.redacted(patch, session.redactor.redact)
    listed = files
    shown = patch
    if request.limit:
        listed = files[:LISTED_FILES]
        shown = _shorten(patch, request.limit)
    rest = None
    if shown != patch or listed != files:
        rest = _command_for_all(context, request)
    return {
        "revision": context.state.revision,
        "work": work,
        "commit": next(reversed(revisions), None),
        "files": [printable(file.path) for file in listed],
        "changes": [
            {"path": printable(file.path), "added": file.added, "removed": file.removed} for file in listed
        ],
        "file_count": len(files),
        "patch": shown,
        "truncated": rest is not None,
        "rest": rest,
    }


def _revisions_of(session: Session, context: Context, todo: Todo) -> list[str]:
    """The commit with the todo's latest work, or nothing if that changed no file."""
    commit = latest_commit(session, context, todo)
    if commit:
        return list(filter(None, (fork_point(session.repo, context, todo, commit), commit)))
    if context.state.submission(todo.goal_id, todo.todo_id) is None:
        raise Refused("no_submission", f"This clone has no work on {todo.todo_id}.", "See `loopx work list`.")
    return []


def _fetch_or_refuse(repo: Repo, context: Context, todo: Todo, commit: str) -> None:
    """Fetch another clone's work, or say how to reach it."""
    submission = context.state.submission(todo.goal_id, todo.todo_id)
    hint = "Run this in the clone where the agent ran."
    if submission and submission.person:
        hint = f"Run this in {submission.person}'s clone, where the agent ran."
    # Work that still waits to land has not been pushed, so a fetch would not bring it.
    if not (submission and submission.waiting):
        ref = branch.ref(todo.goal_id)
        if todo.own_pr:
            ref = f"refs/heads/{todo.own_branch}"
        _fetch(repo, context.goal(todo.goal_id), ref)
        if not code_remote.declared(repo):
            hint = f"Run `git fetch`, then this again. Was the work never pushed? {hint}"
    if history.missing(repo, [commit]):
        raise Refused("work_elsewhere", f"This clone does not have commit {commit[:10]}.", hint)


def _fetch(repo: Repo, goal: Goal, ref: str) -> str | None:
    """Fetch a branch and the base, if code is shared. Only remote-tracking branches move."""
    from loopx.work import following

    remote = code_remote.declared(repo)
    if remote is None:
        return None
    code_remote.require_same_address(repo, remote.name)
    if goal.base:
        transport.fetch(repo, remote.name, following.upstream(repo, goal.base, remote.name))
    return transport.fetch(repo, remote.name, ref)


def _branch_revisions(session: Session, context: Context, named_base: str | None) -> list[str]:
    from loopx.commands.work.show import base_branch, squashed_up_to, with_copies

    repo = session.repo
    goal = context.goal()
    tip = branch.tip(repo, goal.goal_id)
    if tip is None and Pull.load(context.state, goal.goal_id, branch.name(goal.goal_id)):
        tip = _fetch(repo, goal, branch.ref(goal.goal_id))  # another clone has opened its pull request
    if tip is None:
        return []
    base = base_branch(repo, goal, named_base)
    forks = (
        squashed_up_to(repo, tip, each) or history.merge_base(repo, each, tip)
        for each in with_copies(repo, base)
    )
    fork = min(filter(None, forks), key=lambda each: history.count(repo, tip, f"^{each}"), default=None)
    if fork is None:
        message = f"{base} shares no history with {branch.name(goal.goal_id)}."
        raise Refused("unrelated_history", message, "Name another branch with --base.")
    return [fork, tip]


def _compare(session: Session, revisions: list[str], paths: Lines) -> tuple[list[patches.ChangedFile], str]:
    if not revisions:
        return [], ""
    return patches.between(session.repo, revisions, paths)


def _shorten(patch: str, limit: int) -> str:
    lines = patch.split("\n", limit)
    if len(lines) > limit:
        lines[limit] = ""
    return "\n".join(line[:LONGEST_LINE] for line in lines)


def _command_for_all(context: Context, request: Diff) -> str:
    words = ["loopx", "work", "diff"]
    if request.todo_id:
        words.append(request.todo_id)
    if context.goal_id:
        words += ["--goal-id", context.goal_id]
    if request.base:
        words += ["--base", request.base]
    for path in request.paths:
        words += ["--path", path]
    return " ".join(map(quote, [*words, "--limit", "0"]))


def describe(context: Context, todo: Todo) -> Work:
    cost = costs.of_todo(context.state, todo.goal_id, todo.todo_id, context.now)
    work: Work = {
        "todo_id": todo.todo_id,
        "title": todo.title,
        "status": "kept",
        "agent_id": todo.claimed_by,
        "summary": todo.evidence,
        "acceptance": list(todo.acceptance),
        "checks": [],
        "flagged": [],
        "cost_usd": cost["spent_usd"],
        "estimated_usd": cost["estimated_usd"],
        "reason": None,
    }
    submission = context.state.submission(todo.goal_id, todo.todo_id)
    if submission is None:
        if todo.commit:
            work["status"] = "landed"
        return work
    work["status"] = submission.status
    if todo.closed and not submission.closed:  # which the queue has yet to write
        work["status"] = "dropped"
    goal = context.goal(todo.goal_id)
    commands = ownership.validators(goal, todo, submission.files)
    if submission.rounds and submission.passed:  # a repair runs the path validators of its own files only
        commands = tuple(dict.fromkeys((*ownership.validators(goal, todo), *submission.passed)))
    work["checks"] = [{"command": command, "passed": command in submission.passed} for command in commands]
    work["flagged"] = list(submission.turn.get("flagged", ()))
    work["agent_id"] = submission.agent_id
    work["summary"] = submission.summary
    work["reason"] = submission.reason
    return work


@renders("work diff")
def render_diff(result: Result) -> Iterator[str]:
    if result["work"]:
        yield from _work_lines(result["work"])
    if not result["files"]:
        yield "No file changed."
        return
    yield f"{count(result['file_count'], 'file')}:"
    yield from table(([change["path"], _size(change)] for change in result["changes"]), "  ")
    yield ""
    for line in result["patch"].removesuffix("\n").split("\n"):
        # An agent wrote these lines, and they may hold terminal escapes.
        safe = "\t".join(map(printable, line.removesuffix("\r").split("\t")))
        if line[:1] in LINE_COLOURS:
            safe = paint(safe, LINE_COLOURS[line[0]])
        yield safe
    if result["rest"]:
        yield f"There is more. Choose files with --path, or see it all: {result['rest']}"


def _size(change: Result) -> str:
    if change["added"] is None:
        return "binary"
    return f"+{change['added']} -{change['removed']}"


def _work_lines(work: Result) -> Iterator[str]:
    yield f"{paint(work['todo_id'], 'cyan')}  {work['status']}  {paint(work['title'], 'bold')}"
    rows = []
    if work["reason"]:
        rows.append(["Reason", clip(work["reason"], 1_000)])
    if work["summary"]:
        rows.append(["Summary", clip(work["summary"], 1_000)])
    rows += [["Acceptance", sentence] for sentence in work["acceptance"]]
    for check in work["checks"]:
        outcome = "has not passed"
        if check["passed"]:
            outcome = "passed"
        rows.append(["Check", f"{clip(check['command'])}: {outcome}"])
    if work["flagged"]:
        edited = clip(", ".join(work["flagged"]), 1_000)
        rows.append(["Review", paint(f"It edited tests or build files: {edited}", "yellow")])
    if work["agent_id"]:
        rows.append(["Agent", work["agent_id"]])
    rows.append(["Cost", ledger.describe_money(work["cost_usd"], work["estimated_usd"])])
    yield from table(rows, "  ")
