"""`work pr`: push the work branch and open its pull request."""

import re
from collections.abc import Iterator, Mapping
from typing import NotRequired

from typing_extensions import TypedDict

from loopx.attention.unwanted_code import next_step
from loopx.boundary.report import printable
from loopx.commands.work.reverting import serve_reverts
from loopx.commands.work.seen import Seen
from loopx.commands.work.show import Based, Landed, base_branch, landed_commits, squashed_up_to
from loopx.errors import ConflictError, Refused, Unavailable
from loopx.git import Repo, history, merges, remotes, transport
from loopx.kernel.operation import option, request, runs
from loopx.kernel.undone import undone
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.model.values import Line, clip, listing
from loopx.session import Session
from loopx.sharing import code_remote
from loopx.text import Result, count, paint, renders
from loopx.work import branch

LISTED_COMMITS = 200


@request
class Open(Seen, Based):
    remote: Line | None = option(
        "Where to push; the code's remote, the only one or origin, unless given.", default=None
    )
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
    from loopx.work import publishing

    session.actor.require_operator("publish the work branch")
    repo = session.repo
    goal = session.context().goal()
    name = branch.name(goal.goal_id)
    base = base_branch(repo, goal, request.base)
    _require_no_unwanted_work(session, goal, request.preview)
    tip = branch.tip(repo, goal.goal_id)
    landed = []
    if tip:
        landed = landed_commits(session, goal, tip, base)
    if not tip or not landed:
        raise Refused("nothing_to_merge", f"{name} has nothing that {base} lacks.", "See `loopx work show`.")
    request.require_current(tip)
    remote = request.remote or _default_remote(repo)
    target = base.removeprefix(f"{remote}/")
    _require_mergeable(repo, tip, base)
    repository = github.repository(repo, remote)
    publishing.require_declared_address(repo, remote)
    if not request.preview:
        transport.fetch(repo, remote, f"refs/heads/{target}")
    if repo.ref(transport.tracking_ref(remote, target)):
        _require_mergeable(repo, tip, f"{remote}/{target}")
    title = session.redactor.redact(request.title or clip(" ".join(goal.objective.split()), 100))
    statuses = {todo.todo_id: todo.status for todo in undone(session.context().state, goal.goal_id)}
    body = _body(goal, landed, statuses)
    result: Opened = {
        "url": None,
        "created": False,
        "remote": remote,
        "repository": repository,
        "title": title,
        "body": body,
        "branch": name,
        "base": target,
        "commit_count": len(landed),
    }
    if request.preview:
        publishing.require_clean(repo, tip, remote)
        return {**result, "dry_run": True, "commits": _unpublished(session, tip, remote)}
    if not publishing.push(repo, remote, tip, branch.ref(goal.goal_id)):
        message = f"{remote} did not take {name}: its copy has commits that this one lacks."
        raise Unavailable("push_failed", message, f"Run `git fetch {remote}` and `loopx work update` first.")
    opened = github.open_pull_request(repository, base=target, head=name, title=title, body=body)
    return {**result, "url": opened.url, "created": opened.created}


def _require_no_unwanted_work(session: Session, goal: Goal, preview: bool) -> None:
    """Land the reverts that are owed, and refuse if any is left."""

    def owed() -> list[Todo]:
        return [todo for todo in undone(session.context().state, goal.goal_id) if todo.unwanted]

    if not preview:
        session.catch_up()
        if owed() and not session.confined:
            serve_reverts(session, goal.goal_id)
    for todo in owed():
        message = f"{branch.name(goal.goal_id)} still has the unwanted work of {todo.todo_id}."
        raise Refused("unwanted_work", message, next_step(session.context(), todo))


def _default_remote(repo: Repo) -> str:
    declared = code_remote.declared(repo)
    if declared:
        return declared.name
    names = remotes.names(repo)
    if len(names) == 1:
        return names[0]
    return "origin"


def _require_mergeable(repo: Repo, tip: str, base: str) -> None:
    hint = f"Run `loopx work update --base {base}`, then this again."
    squashed = squashed_up_to(repo, tip, base)
    if squashed:
        message = f"{base} has the work up to {squashed[:10]} as other commits, so the diff would repeat it."
        raise Refused("update_first", message, hint)
    conflicts = merges.merge(repo, str(repo.resolve(base)), tip).conflicts
    if conflicts:
        message = f"The work conflicts with {base} in {listing([printable(path) for path in conflicts])}."
        raise ConflictError("merge_conflict", message, hint, conflicts=conflicts)


def _unpublished(session: Session, tip: str, remote: str) -> list[Published]:
    """What the remote lacks, as last fetched. That includes the user's own commits under the work."""
    repo = session.repo
    redact = session.redactor.redact
    selection = ("--reverse", tip, "--not", f"--remotes={remote}")
    authors = history.authors(repo, *selection)
    return [
        {
            "commit": commit.id,
            "author": redact(authors[commit.id]),
            "message": redact(commit.message.strip()),
            "files": [
                redact(printable(path)) for path in sorted(history.touched_paths(repo, "-1", commit.id))
            ],
        }
        for commit in history.walk(repo, *selection)
    ]


def _body(goal: Goal, landed: list[Landed], undone: Mapping[str, str]) -> str:
    """Stored text goes in a fence, where it mentions nobody, closes no issue and renders as nothing else."""
    rows = [f"{commit['commit'][:10]}  {commit['title']}" for commit in reversed(landed[:LISTED_COMMITS])]
    flagged = sorted({path for commit in landed for path in commit["flagged"]})
    sections = {
        "Goal": [clip(goal.objective, 2_000)],
        f"Commits ({len(landed)})": rows,
        "Commits whose todo is no longer done": [
            f"{commit['commit'][:10]}  {undone[commit['todo_id']]}"
            for commit in landed
            if commit["todo_id"] and commit["todo_id"] in undone
        ],
        "Validators": list(goal.validators),
        "Tests and build files that agents edited": flagged,
    }
    body = []
    for heading, lines in sections.items():
        text = "\n".join(lines)
        if text:
            fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
            body.append(f"### {heading}\n\n{fence}\n{text}\n{fence}\n")
    return "\n".join(body)


@renders("work pr")
def render_opened(result: Result) -> Iterator[str]:
    if result.get("dry_run"):
        yield from _preview_lines(result)
    elif result["created"]:
        yield f"Opened {result['url']}"
    else:
        yield f"Updated {result['url']}"


def _preview_lines(result: Result) -> Iterator[str]:
    yield f"Would push {count(len(result['commits']), 'commit')} to {result['remote']} as {result['branch']}:"
    for commit in result["commits"]:
        yield f"  {paint(commit['commit'][:10], 'cyan')}  {commit['author']}"
        yield from (f"    {line}" for line in commit["message"].splitlines() if line)
        yield from (paint(f"      {path}", "dim") for path in commit["files"])
    yield f"Would open this pull request into {result['base']} of {result['repository']}:"
    yield from ("", paint(result["title"], "bold"), "", result["body"])
