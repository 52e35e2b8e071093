"""`work show`, `update` and `pr`: from the work branch to the user's own."""

import os
import re
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice, takewhile
from typing import NotRequired

from typing_extensions import TypedDict

from loopx import local
from loopx.boundary import sources
from loopx.boundary.objects import Objects
from loopx.boundary.report import printable
from loopx.errors import Refused, Unavailable
from loopx.git import Repo, squashes
from loopx.git.transport import tracking_ref
from loopx.kernel.decision import SEARCHED_RUNS
from loopx.kernel.operation import Counted, Listing, option, request, runs
from loopx.model import times
from loopx.model.goal import Goal
from loopx.model.values import Line, clip
from loopx.session import Session
from loopx.sharing import transport
from loopx.text import Result, ago, count, paint, renders, table
from loopx.work import branch as work
from loopx.work import publishing

SEARCHED_COMMITS = 200
SHOWN_FILES = 10


@request
class Based:
    base: Line | None = option("The branch that the work is for; the main branch unless given.", default=None)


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
    commit: str
    ref: str


class Shown(Counted):
    revision: str | None
    branch: str
    tip: str | None
    deleted: bool  # with unmerged work, which `tip` still has
    base: str
    behind_count: int
    update_first: bool  # `base` has a part of it as other commits, which a merge would clash with
    commits: list[Landed]
    fetched_count: int  # commits that only the remote's copy has, as last fetched
    elsewhere_count: int  # commits that the state records, and this clone does not have
    uncommitted: list[str]  # files of the checkout that stand in the way of a merge
    unfinished: list[Unfinished]


@request
class Show(Based, Listing):
    pass


@runs("work show", "read")
def show(session: Session, request: Show) -> Shown:
    """Show what has landed on the goal's work branch and is not yet in the main branch."""
    context, repo = session.context(), session.repo
    goal = context.goal()
    tip, base = work.tip(repo, goal.goal_id), _base(repo, goal, request)
    landed = _landed(session, goal, tip, base) if tip else []
    fetched = repo.ref(tracking_ref(_remote(repo), work.ref(goal.goal_id)))
    theirs = {each["commit"] for each in _landed(session, goal, fetched, base)} if fetched else set()
    prefix = work.kept(goal.goal_id, "")
    kept = {ref.removeprefix(prefix): ref for ref in repo.refs(prefix)}
    return {
        "revision": context.state.revision,
        "branch": work.name(goal.goal_id),
        "tip": tip,
        "deleted": bool(tip and not repo.ref(work.ref(goal.goal_id))),
        "base": base,
        "behind_count": int(repo.git("rev-list", "--count", base, f"^{tip}", "--")) if tip else 0,
        "update_first": bool(tip and landed and _squashed(repo, tip, base)),
        "commits": list(request.cut(landed)),
        **request.counted(len(landed)),
        "fetched_count": len(theirs - {each["commit"] for each in landed}),
        "elsewhere_count": _elsewhere(session, goal, base),
        "uncommitted": _uncommitted(repo, tip) if tip and landed else [],
        "unfinished": [
            {
                "todo_id": todo_id,
                "status": context.state.status_of(goal.goal_id, todo_id),
                "commit": oid,
                "ref": ref,
            }
            for todo_id, ref in kept.items()
            if (oid := work.unlanded(repo, goal.goal_id, todo_id))
        ],
    }


def _elsewhere(session: Session, goal: Goal, base: str) -> int:
    """Recent turns' commits that are not in this clone, nor quoted by a squash on `base`."""
    repo, recent = session.repo, islice(session.context().state.runs(goal.goal_id), SEARCHED_RUNS)
    made = {commit: run for run in recent if run.turn and (commit := run.turn.get("commit"))}
    known = repo.git("cat-file", "--batch-check", stdin="".join(f"{each}\n" for each in made).encode())
    if not (absent := re.findall(r"^(\S+) missing$", known, re.MULTILINE)):
        return 0
    since = times.moment(made[absent[-1]].created_at) - timedelta(days=1)  # clocks differ
    said = repo.git("rev-list", "--format=%B", f"--since={since.isoformat()}", base, "--")
    return sum(not work.quotes(said, each, made[each].todo_id) for each in absent)


def _uncommitted(repo: Repo, tip: str) -> list[str]:
    def paths(*command: str) -> list[str]:
        return os.fsdecode(repo.run("--no-optional-locks", *command, check=False).stdout).split("\0")[:-1]

    dirty = {row[3:] for row in paths("status", "--porcelain", "-z", "-uall", "--no-renames")}
    brought = paths("diff", "--name-only", "--no-renames", "-z", f"HEAD...{tip}", "--")
    return [printable(path) for path in brought if path in dirty][:SHOWN_FILES]


@request
class Open(Based):
    remote: Line | None = option("Where to push; origin, or the only remote, unless given.", default=None)
    title: Line | None = option("The title; the goal's objective unless given.", default=None)
    preview: bool = option(
        "Show all that would be published, and push nothing.", default=False, flag="--dry-run"
    )


class Published(TypedDict):
    commit: str
    author: str
    message: str
    files: list[str]


class Opened(TypedDict):
    url: str | None  # null in a dry run
    created: bool
    remote: str
    repository: str
    title: str
    body: str
    branch: str
    base: str
    commit_count: int
    dry_run: NotRequired[bool]
    commits: NotRequired[list[Published]]  # in a dry run, each that the push would carry


@runs("work pr")
def pull_request(session: Session, request: Open) -> Opened:
    """Push the work branch and open its pull request. A person merges it."""
    from loopx.forge import github

    session.actor.require_operator("publish the work branch")
    repo, goal = session.repo, session.context().goal()
    name, ref, base = work.name(goal.goal_id), work.ref(goal.goal_id), _base(repo, goal, request)
    if not (tip := work.tip(repo, goal.goal_id)) or not (landed := _landed(session, goal, tip, base)):
        raise Refused("nothing_to_merge", f"{name} has nothing that {base} lacks.", "See `loopx work show`.")
    if squashed := _squashed(repo, tip, base):
        message = f"{base} has the work up to {squashed[:10]} as other commits, so the diff would repeat it."
        raise Refused("update_first", message, "Run `loopx work update`, then this again.")
    remotes = repo.git("remote").split()
    remote = request.remote or (remotes[0] if len(remotes) == 1 else "origin")
    place = github.repository(repo, remote)
    publishing.require_clean(repo, tip, remote)
    target = base.removeprefix(f"{remote}/")
    title = session.redactor.redact(request.title or clip(" ".join(goal.objective.split()), 100))
    body = _body(goal, landed)
    result: Opened = {
        "url": None,
        "created": False,
        "remote": remote,
        "repository": place,
        "title": title,
        "body": body,
        "branch": name,
        "base": target,
        "commit_count": len(landed),
    }
    if request.preview:
        return {**result, "dry_run": True, "commits": _unpublished(session, tip, remote)}
    pushed = transport.push(repo, remote, tip, ref)
    if pushed.status != "accepted":
        hint = f"Check `git push {remote} {name}`."
        raise Unavailable("push_failed", f"{remote} did not take {name}: {pushed.said}", hint)
    opened = github.open_pull_request(place, base=target, head=name, title=title, body=body)
    return {**result, "url": opened.url, "created": opened.created}


def _unpublished(session: Session, tip: str, remote: str) -> list[Published]:
    """What the remote lacks, as last fetched. That includes the user's own commits under the work."""
    repo, redact = session.repo, session.redactor.redact
    shape = ("--reverse", "--no-commit-header", "--format=%H %an <%ae>")
    rows = repo.git("rev-list", *shape, tip, "--not", f"--remotes={remote}", "--").split("\n")
    authors = dict(row.split(" ", 1) for row in rows if row)
    with Objects(repo) as objects:
        commits = [each for batch in sources.commits(objects, list(authors)) for each in batch]
    return [
        {
            "commit": str(each.id),
            "author": redact(authors[str(each.id)]),
            "message": redact(each.message.strip()),
            "files": [redact(printable(change.path)) for change in each.changes],
        }
        for each in commits
    ]


def _remote(repo: Repo) -> str:
    return local.declared_remote(repo) or "origin"


def _base(repo: Repo, goal: Goal, request: Based) -> str:
    if name := work.main(repo, request.base or goal.base):
        return name
    message = f"There is no branch {request.base} of code." if request.base else "There is no main branch."
    raise Refused("branch_not_found", message, "Name one with --base.")


def _squashed(repo: Repo, tip: str, base: str) -> str | None:
    """The same as `_merged_up_to`, until `work update` has told git of it."""
    return None if repo.is_ancestor(base, tip) else squashes.merged_up_to(repo, tip, base)


def _landed(session: Session, goal: Goal, tip: str, base: str) -> list[Landed]:
    """Newest first."""
    repo, redact, context = session.repo, session.redactor.redact, session.context()
    trailers = "%x1f".join(
        f"%(trailers:key=Loopx-{key},valueonly,separator=%x20)" for key in ("Todo", "Agent")
    )
    merged = [f"^{each}" for each in (base, squashes.merged_up_to(repo, tip, base)) if each]
    walk = ("rev-list", "--no-merges", "--no-commit-header", f"--format=%H%x1f%ct%x1f{trailers}%x1f%s")
    rows = [row.split("\x1f", 4) for row in repo.git(*walk, tip, *merged, "--").split("\n") if row]
    if session.call.at:  # a turn's commit counts from when the state recorded it
        rows = [
            row
            for row in rows
            if (
                context.state.commit_of(goal.goal_id, row[2]) == row[0]
                if row[2]
                else times.from_seconds(row[1]) <= context.time
            )
        ]
    oldest = times.from_seconds(min(row[1] for row in rows)) if rows else "~"
    recent = takewhile(lambda run: run.created_at >= oldest, context.state.runs(goal.goal_id))
    flagged = {run.turn.get("commit"): run.turn.get("flagged", ()) for run in recent if run.turn}
    return [
        {
            "commit": commit,
            "time": times.from_seconds(seconds),
            "title": redact(title),
            "todo_id": todo_id or None,
            "agent_id": agent or None,
            "flagged": list(flagged.get(commit, ())),
        }
        for commit, seconds, todo_id, agent, title in rows
    ]


def _body(goal: Goal, landed: list[Landed]) -> str:
    """Stored text goes in a fence, where it mentions nobody, closes no issue and renders as nothing else."""
    rows = [f"{each['commit'][:10]}  {each['title']}" for each in reversed(landed[:SEARCHED_COMMITS])]
    sections = {
        "Goal": [clip(goal.objective, 2_000)],
        f"Commits ({len(landed)})": rows,
        "Validators": list(goal.validators),
        "Tests and build files that agents edited": sorted({p for each in landed for p in each["flagged"]}),
    }
    body = []
    for heading, lines in sections.items():
        if text := "\n".join(lines):
            fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
            body.append(f"### {heading}\n\n{fence}\n{text}\n{fence}\n")
    return "\n".join(body)


@renders("work show")
def render_shown(result: Result) -> Iterator[str]:
    branch, fetched, elsewhere = result["branch"], result["fetched_count"], result["elsewhere_count"]
    if result["tip"] is None:
        if fetched or elsewhere:
            yield f"This clone has no {branch}."
        else:
            yield (
                f"Nothing has landed on {branch}." if result["unfinished"] else f"No work waits on {branch}."
            )
    else:
        waiting = count(result["matched_count"], "commit") if result["matched_count"] else "nothing"
        yield f"{paint(result['branch'], 'bold')} has {waiting} that {result['base']} lacks."
        yield from table(
            (
                (
                    paint(each["commit"][:10], "yellow"),
                    each["agent_id"],
                    paint(ago(each["time"]), "dim"),
                    each["title"],
                )
                for each in result["commits"]
            ),
            "  ",
        )
        if flagged := [*dict.fromkeys(path for each in result["commits"] for path in each["flagged"])]:
            yield f"{paint('Review:', 'yellow')} tests or build files were edited: {', '.join(flagged)}"
        if result["behind_count"] and not result["update_first"]:
            yield f"It lacks {count(result['behind_count'], 'commit')} of {result['base']}: loopx work update"
        if result["deleted"]:
            yield "The branch was deleted; `loopx work update` or the next turn brings it back."
        elif result["uncommitted"]:
            files = ", ".join(result["uncommitted"])
            yield f"Your checkout has changes to its files, as after --in-place. Commit {files} first."
            yield f"Then take any rest with `git merge {branch}`."
        elif result["update_first"]:
            yield f"{result['base']} has its earlier work as other commits, so run `loopx work update` first."
            yield f"Then take it with `git merge {branch}`, or `loopx work pr`."
        elif result["matched_count"]:
            yield f"Take it with `git merge {branch}`, or `loopx work pr`."
    if fetched:
        yield f"The remote's copy, as last fetched, has {count(fetched, 'commit')} more: loopx work update"
    if elsewhere:
        yield f"{count(elsewhere, 'commit')} landed in another clone. Push {branch} there;"
        yield "then here: git fetch && loopx work update"
    for each in result["unfinished"]:
        yield f"Unfinished work on {paint(each['todo_id'], 'cyan')}: git show {each['commit'][:10]}"
        if each["status"] not in ("open", "blocked", "deferred"):
            yield f"  The todo is {each['status'] or 'gone'}, so no turn will land it."
            yield f"  To take it: git cherry-pick {each['commit'][:10]}"
            yield f"  To discard it: git update-ref -d {each['ref']}"


@renders("work pr")
def render_opened(result: Result) -> Iterator[str]:
    if not result.get("dry_run"):
        yield f"{'Opened' if result['created'] else 'Updated'} {result['url']}"
        return
    yield f"Would push {count(len(result['commits']), 'commit')} to {result['remote']} as {result['branch']}:"
    for each in result["commits"]:
        yield f"  {paint(each['commit'][:10], 'cyan')}  {each['author']}"
        yield from (f"    {line}" for line in each["message"].splitlines() if line)
        yield from (paint(f"      {path}", "dim") for path in each["files"])
    yield f"Would open this pull request into {result['base']} of {result['repository']}:"
    yield from ("", paint(result["title"], "bold"), "", result["body"])
