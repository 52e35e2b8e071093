"""`work show`: what waits on the work branch."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import islice, takewhile

from typing_extensions import TypedDict

from loopx.attention import unwanted_code
from loopx.attention.problem import Diagnostic, diagnostic_lines
from loopx.errors import Refused, Unavailable
from loopx.git import Repo, history, merges, objects, squashes
from loopx.git.checkouts import uncommitted_paths
from loopx.git.transport import tracking_ref
from loopx.kernel.context import Context
from loopx.kernel.decision import SEARCHED_RUNS
from loopx.kernel.eligibility import has_waiting_work
from loopx.kernel.operation import Counted, Listing, option, request, runs
from loopx.model import times
from loopx.model.goal import Goal
from loopx.model.values import Line, printable
from loopx.session import Session
from loopx.text import Result, ago, count, paint, renders, table
from loopx.work import branch, following, unwanted

SHOWN_FILES = 10
WAYS_TO_TAKE = "`loopx work merge`, or `loopx work pr`"
MERGED = "The work on {name} is merged on the remote."
PULL = "Bring {base} up to date: run `git pull` on it."


@request
class Based:
    base: Line | None = option("The branch that the work is for; the goal's base unless given.", default=None)


class Landed(TypedDict):
    commit: str
    time: str
    title: str
    todo_id: str | None
    agent_id: str | None
    flagged: list[str]


class Unfinished(TypedDict):
    todo_id: str
    status: str | None  # the todo's; no turn goes on with a closed one
    waiting: str | None  # its submission's status, if the work is finished and may still land
    commit: str
    ref: str


class Shown(Counted):
    revision: str | None
    branch: str
    tip: str | None
    deleted: bool  # with unmerged work, which `tip` still has
    base: str
    behind_count: int
    pull_first: bool  # the remote's copy of `base` has some of the work, and `base` does not have that yet
    update_first: bool  # `base` has a part of it as other commits, which a merge would clash with
    conflicts: list[str]  # files in which a merge into `base` would conflict
    commits: list[Landed]
    fetched_count: int  # commits that only the remote's copy has, as last fetched
    elsewhere_count: int  # commits that the state records, and this clone does not have
    uncommitted: list[str]  # files of the checkout that stand in the way of a merge
    unfinished: list[Unfinished]
    disagreements: list[Diagnostic]  # todos that are not done, although the branch has their work


@request
class Show(Based, Listing):
    pass


@runs("work show", "read")
def show(session: Session, request: Show) -> Shown:
    """Show what has landed on the goal's work branch and is not yet in its base branch."""
    context = session.context()
    repo = session.repo
    goal = context.goal()
    ref = branch.ref(goal.goal_id)
    tip = branch.tip(repo, goal.goal_id)
    base = base_branch(repo, goal, request.base)
    bases = with_copies(repo, base)
    landed = []
    behind_count = 0
    if tip:
        landed = landed_commits(session, goal, tip, bases)
        behind_count = history.count(repo, base, f"^{tip}")
    uncommitted = []
    conflicts = []
    if tip and landed:
        uncommitted = _uncommitted(repo, tip)
        if behind_count:
            conflicts = _conflicts(repo, tip, base)
    fetched = set()
    copy = repo.ref(tracking_ref(following.usual_remote(repo), ref))
    if copy:
        fetched = {commit["commit"] for commit in landed_commits(session, goal, copy, bases)}
    return {
        "revision": context.state.revision,
        "branch": branch.name(goal.goal_id),
        "tip": tip,
        "deleted": bool(tip and not repo.ref(ref)),
        "base": base,
        "behind_count": behind_count,
        "pull_first": _needs_pull(session, goal, bases, landed),
        "update_first": bool(tip and landed and squashed_up_to(repo, tip, base)),
        "conflicts": conflicts,
        "commits": list(request.cut(landed)),
        **request.counted(len(landed)),
        "fetched_count": len(fetched - {commit["commit"] for commit in landed}),
        "elsewhere_count": _count_elsewhere(repo, context, goal, bases),
        "uncommitted": uncommitted,
        "unfinished": list(_unfinished(repo, context, goal)),
        "disagreements": [found.diagnostic() for found in unwanted_code.of_goal(session, context, goal)],
    }


def base_branch(repo: Repo, goal: Goal, named: str | None) -> str:
    """The branch that the work is for: the named one, the goal's base, or else the main branch."""
    if named:
        candidates: list[str | None] = [named]
    elif goal.base and not objects.is_id(goal.base):
        candidates = [goal.base, f"{following.usual_remote(repo)}/{goal.base}"]
    else:
        candidates = [None]
    for candidate in candidates:
        name = branch.main(repo, candidate)
        if name:
            return name
    message = "There is no main branch."
    if candidates[0]:
        message = f"There is no branch {candidates[0]} of code."
    raise Refused("branch_not_found", message, "Name one with --base.")


def with_copies(repo: Repo, base: str) -> list[str]:
    """`base`, then its fetched copies that have more. Work that any of them has is merged."""
    return [base, *(copy for copy in unwanted.tips_of(repo, base) if not repo.is_ancestor(copy, base))]


def waiting_commits(session: Session, goal: Goal, tip: str | None, base: str) -> list[Landed]:
    """The work branch's commits that are not merged. It refuses if there are none."""
    bases = with_copies(session.repo, base)
    if tip:
        landed = landed_commits(session, goal, tip, bases)
        if landed:
            return landed
    raise nothing_to_merge(branch.name(goal.goal_id), base, _needs_pull(session, goal, bases, []))


def nothing_to_merge(name: str, base: str, pull_first: bool) -> Refused:
    if pull_first:
        return Refused("nothing_to_merge", MERGED.format(name=name), PULL.format(base=base))
    return Refused("nothing_to_merge", f"{name} has nothing that {base} lacks.", "See `loopx work show`.")


def _needs_pull(session: Session, goal: Goal, bases: Sequence[str], waiting: list[Landed]) -> bool:
    """Whether the base itself lacks more of the work branch than what waits to be merged."""
    base, *copies = bases
    tip = copies and branch.tip(session.repo, goal.goal_id)
    return bool(tip and len(landed_commits(session, goal, tip, [base])) > len(waiting))


def squashed_up_to(repo: Repo, tip: str, base: str) -> str | None:
    """The newest work that `base` has as other commits, unless a merge has told git of that since."""
    if repo.is_ancestor(base, tip):
        return None
    return squashes.merged_up_to(repo, tip, base)


def landed_commits(session: Session, goal: Goal, tip: str, bases: Sequence[str]) -> list[Landed]:
    """The commits that none of `bases` has, newest first."""
    context = session.context()
    merged = [*bases, *(squashes.merged_up_to(session.repo, tip, base) for base in bases)]
    commits = history.walk(session.repo, tip, *(f"^{commit}" for commit in merged if commit))
    commits = [commit for commit in commits if len(commit.parents) < 2 or commit.trailer(branch.TODO_TRAILER)]
    if session.call.at:
        commits = [commit for commit in commits if _had_landed(context, goal, commit)]
    else:
        commits = unwanted.without_reverted(commits)
    if not commits:
        return []
    oldest = times.from_seconds(min(commit.time for commit in commits))
    recent = takewhile(lambda run: run.created_at >= oldest, context.state.runs(goal.goal_id))
    flagged = {run.turn.get("commit"): run.turn.get("flagged", ()) for run in recent if run.turn}
    return [
        {
            "commit": commit.id,
            "time": times.from_seconds(commit.time),
            "title": session.redactor.redact(commit.subject),
            "todo_id": commit.trailer(branch.TODO_TRAILER),
            "agent_id": commit.trailer("Loopx-Agent"),
            "flagged": list(flagged.get(commit.id, ())),
        }
        for commit in commits
    ]


def _had_landed(context: Context, goal: Goal, commit: history.Commit) -> bool:
    """A turn's commit counts from when the state recorded it."""
    todo_id = commit.trailer(branch.TODO_TRAILER)
    if todo_id:
        return context.state.commit_of(goal.goal_id, todo_id) == commit.id
    return times.from_seconds(commit.time) <= context.time


def _count_elsewhere(repo: Repo, context: Context, goal: Goal, bases: Sequence[str]) -> int:
    """Recent turns' commits that are not in this clone, nor quoted by a squash on one of `bases`."""
    runs_by_commit = {}
    for run in islice(context.state.runs(goal.goal_id), SEARCHED_RUNS):
        if run.turn and run.turn.get("commit"):
            runs_by_commit[str(run.turn.get("commit"))] = run
    absent = history.missing(repo, list(runs_by_commit))
    if not absent:
        return 0
    since = times.moment(runs_by_commit[absent[-1]].created_at) - timedelta(days=1)  # clocks differ
    messages = "\n".join(
        commit.message for commit in history.walk(repo, f"--since={since.isoformat()}", *bases)
    )
    return sum(not branch.quotes(messages, commit, runs_by_commit[commit].todo_id) for commit in absent)


def _uncommitted(repo: Repo, tip: str) -> list[str]:
    fork = history.merge_base(repo, "HEAD", tip)
    if fork is None:
        return []
    dirty = set(uncommitted_paths(repo))
    return [printable(path) for path in history.changed_paths(repo, fork, tip) if path in dirty][:SHOWN_FILES]


def _conflicts(repo: Repo, tip: str, base: str) -> list[str]:
    try:
        merged = merges.merge(repo, repo.resolve(f"{base}^{{commit}}") or base, tip)
    except Unavailable:  # merging writes objects, and a read has to work in a read-only .git
        return []
    return [printable(path) for path in merged.conflicts[:SHOWN_FILES]]


def _waiting_status(context: Context, goal: Goal, todo_id: str) -> str | None:
    todo = context.state.todo(goal.goal_id, todo_id)
    submission = context.state.open_submission(goal.goal_id, todo_id)
    if todo and submission and not todo.closed and has_waiting_work(context, todo):
        return submission.status
    return None


def _unfinished(repo: Repo, context: Context, goal: Goal) -> Iterator[Unfinished]:
    prefix = branch.kept(goal.goal_id, "")
    for ref in repo.refs(prefix):
        todo_id = ref.removeprefix(prefix)
        commit = branch.unlanded(repo, goal.goal_id, todo_id)
        if commit:
            status = context.state.status_of(goal.goal_id, todo_id)
            waiting = _waiting_status(context, goal, todo_id)
            yield {"todo_id": todo_id, "status": status, "waiting": waiting, "commit": commit, "ref": ref}


@renders("work show")
def render_shown(result: Result) -> Iterator[str]:
    name = result["branch"]
    fetched = result["fetched_count"]
    elsewhere = result["elsewhere_count"]
    if result["pull_first"] and not result["matched_count"]:
        yield MERGED.format(name=paint(name, "bold"))
        yield PULL.format(base=result["base"])
    elif result["tip"]:
        yield from _commit_lines(result)
        yield from _next_steps(result)
    elif fetched or elsewhere:
        yield f"This clone has no {name}."
    elif result["unfinished"]:
        yield f"Nothing has landed on {name}."
    else:
        yield f"No work waits on {name}."
    yield from diagnostic_lines(result["disagreements"])
    if fetched:
        yield f"The remote's copy, as last fetched, has {count(fetched, 'commit')} more: loopx work update"
    if elsewhere:
        yield f"{count(elsewhere, 'commit')} landed in another clone. Push {name} there;"
        yield "then here: git fetch && loopx work update"
    for kept in result["unfinished"]:
        todo = paint(kept["todo_id"], "cyan")
        if kept["waiting"]:
            read = f"loopx work diff {kept['todo_id']}"
            yield f"The work on {todo} is {kept['waiting'].replace('_', ' ')}: {read}"
            continue
        yield f"Unfinished work on {todo}: git show {kept['commit'][:10]}"
        if kept["status"] not in ("open", "blocked", "deferred"):
            yield f"  The todo is {kept['status'] or 'gone'}, so no turn will land it."
            yield f"  To take it: git cherry-pick {kept['commit'][:10]}"
            yield f"  To discard it: loopx work drop {kept['todo_id']} --reason TEXT"


def _commit_lines(result: Result) -> Iterator[str]:
    waiting = "nothing"
    if result["matched_count"]:
        waiting = count(result["matched_count"], "commit")
    yield f"{paint(result['branch'], 'bold')} has {waiting} that {result['base']} lacks."
    rows = []
    for commit in result["commits"]:
        when = paint(ago(commit["time"]), "dim")
        rows.append((paint(commit["commit"][:10], "yellow"), commit["agent_id"], when, commit["title"]))
    yield from table(rows, "  ")
    flagged = dict.fromkeys(path for commit in result["commits"] for path in commit["flagged"])
    if flagged:
        yield f"{paint('Review:', 'yellow')} tests or build files were edited: {', '.join(flagged)}"


def _next_steps(result: Result) -> Iterator[str]:
    name = result["branch"]
    if result["pull_first"]:
        yield f"The rest of it is merged on the remote. {PULL.format(base=result['base'])}"
    if result["behind_count"] and not result["update_first"]:
        yield f"It lacks {count(result['behind_count'], 'commit')} of {result['base']}: loopx work update"
    if result["deleted"]:
        yield "The branch was deleted; `loopx work update` or the next turn brings it back."
        yield "To give its work up: loopx work drop --deleted-branch --reason TEXT"
    elif result["disagreements"]:
        yield "Settle what follows before you merge it."
    elif result["uncommitted"]:
        files = ", ".join(result["uncommitted"])
        yield f"Your checkout has changes to its files, as after --in-place. Commit {files} first."
        yield f"Then take any rest with `git merge {name}`."
    elif result["update_first"]:
        yield f"{result['base']} has its earlier work as other commits, so run `loopx work update` first."
        yield f"Then take it with {WAYS_TO_TAKE}."
    elif result["conflicts"]:
        yield f"Merging it into {result['base']} would conflict in {', '.join(result['conflicts'])}."
        yield "Run `loopx work update` first. It adds a todo for an agent to resolve that."
    elif result["matched_count"] and result["behind_count"]:
        yield f"Read it with `loopx work diff`. After that update, take it with {WAYS_TO_TAKE}."
    elif result["matched_count"]:
        yield f"Read it with `loopx work diff`. Take it with {WAYS_TO_TAKE}."
