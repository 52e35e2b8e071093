"""`work pr`: push the work branch, or one todo's own, and open its pull request."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, NotRequired

from typing_extensions import TypedDict

from loopx.attention.unwanted_code import next_step
from loopx.boundary.report import printable
from loopx.capabilities.forge_work import opening
from loopx.capabilities.forge_work.opening import Proposed
from loopx.commands.work import own_pr
from loopx.commands.work.reverting import serve_reverts
from loopx.commands.work.seen import Seen
from loopx.commands.work.show import Based, Landed, base_branch, squashed_up_to, waiting_commits
from loopx.errors import ConflictError, Refused, Unavailable, UsageError
from loopx.forge import kept_text, repositories
from loopx.forge.connecting import connect_to
from loopx.forge.interface import Forge
from loopx.forge.safe_text import safe_text, safe_title
from loopx.git import Repo, history, merges, remotes, transport
from loopx.kernel.operation import option, request, runs
from loopx.kernel.undone import undone
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.model.values import Line, Ref, clip, listing
from loopx.session import Session
from loopx.sharing import code_remote
from loopx.text import Result, count, paint, renders
from loopx.work import branch, publishing
from loopx.work.goal_code import GoalCode, OwnCode

LISTED_COMMITS = 200


@request
class Open(Seen, Based):
    todo_id: Ref | None = option("Open one for this todo alone.", default=None, flag="--todo")
    remote: Line | None = option(
        "Where to push; the code's remote, the only one or origin, unless given.", default=None
    )
    title: Line | None = option(
        "The title; the goal's objective, or the subject of the todo's commit, unless given.", default=None
    )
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


class Offer(NamedTuple):
    """Work that is ready for a pull request."""

    proposed: Proposed
    commit: str
    commit_count: int
    todo_id: str = ""  # empty for the goal's own


@runs("work pr")
def pull_request(session: Session, request: Open) -> Opened:
    """Push the work branch, or one todo's work, and open its pull request."""
    session.actor.require_operator("publish the work branch")
    repo = session.repo
    redact = session.redactor.redact
    goal = session.context().goal()
    remote = request.remote or _default_remote(repo)
    if request.todo_id:
        offer = _todo_offer(session, goal, request, request.todo_id, remote)
    else:
        offer = _goal_offer(session, goal, request, remote)
    if request.title:
        offer = offer._replace(proposed=offer.proposed._replace(title=safe_title(request.title, redact)))
    repository = repositories.of_remote(repo, remote)
    result: Opened = {
        "url": None,
        "created": False,
        "remote": remote,
        "repository": repository.name,
        "title": offer.proposed.title,
        "body": offer.proposed.body,
        "branch": offer.proposed.head,
        "base": offer.proposed.base,
        "commit_count": offer.commit_count,
    }
    if request.preview:
        publishing.require_clean(repo, offer.commit, remote)
        return {**result, "dry_run": True, "commits": _unpublished(session, offer.commit, remote)}
    with connect_to(repo, repository, redact) as forge:
        if offer.todo_id:
            _require_not_ended(session, forge, goal, offer, remote)
        _push(repo, offer, remote)
        pull, created = forge.open_pull_request(**offer.proposed._asdict())
        opening.follow_from_now(session, goal.goal_id, pull, remote, offer.todo_id)
        forge.refresh_body(pull, offer.proposed.body)
        if request.title and not created:
            forge.edit_pull_request(pull.number, title=request.title)
    return {**result, "url": pull.url, "created": created}


def _goal_offer(session: Session, goal: Goal, request: Open, remote: str) -> Offer:
    repo = session.repo
    redact = session.redactor.redact
    name = branch.name(goal.goal_id)
    base = base_branch(repo, goal, request.base)
    _require_no_unwanted_work(session, goal, request.preview)
    tip = branch.tip(repo, goal.goal_id)
    waiting_commits(session, goal, tip, base)  # refuse before the remote is asked
    assert tip
    request.require_current(tip)
    target = base.removeprefix(f"{remote}/")
    _require_mergeable(repo, tip, base)
    _require_forge(repo, remote)
    if not request.preview and not transport.fetch(repo, remote, f"refs/heads/{target}"):
        message = f"{remote} has no branch {target} to merge the work into."
        raise Refused("branch_not_found", message, f"Run `git push {remote} {target}`, or give --base.")
    landed = waiting_commits(session, goal, tip, base)  # the fetch may have brought a merge
    if repo.ref(transport.tracking_ref(remote, target)):
        _require_mergeable(repo, tip, f"{remote}/{target}")
    title = safe_title(clip(" ".join(goal.objective.split()), 100), redact)
    statuses = {todo.todo_id: todo.status for todo in undone(session.context().state, goal.goal_id)}
    body = safe_text(kept_text.marked(safe_text(_body(goal, landed, statuses), redact)), redact)
    return Offer(Proposed(target, name, title, body), tip, len(landed))


def _todo_offer(session: Session, goal: Goal, request: Open, named: str, remote: str) -> Offer:
    repo = session.repo
    if request.base:
        message = "A todo's own pull request goes into the base that it was validated on."
        raise UsageError("invalid_usage", message, "Leave --base out, or see `loopx goal configure --base`.")
    todo = session.context().todo(named, goal.goal_id)
    _require_forge(repo, remote)
    code = GoalCode(repo, goal.goal_id)
    submission = own_pr.ready(session, code, todo, request, request.preview)
    commit = str(submission.commit)
    own = OwnCode(code, session.context().todo(todo.todo_id, goal.goal_id))
    goal = code.with_base(goal)
    if not request.preview:
        transport.fetch(repo, remote, f"refs/heads/{opening.base_on(own, goal, remote)}")
        transport.fetch(repo, remote, own.branch.ref)
    if history.missing(repo, [commit]):
        hint = "Run this in the clone where the agent ran."
        raise Unavailable("work_elsewhere", f"This clone does not have commit {commit[:10]}.", hint)
    publishing.require_no_unpushed(repo, commit, remote)
    proposed = opening.describe(own, goal, todo, submission, remote, session.redactor.redact)
    commit_count = history.count(repo, "--no-merges", commit, f"^{own.base_commit(goal)}")
    return Offer(proposed, commit, commit_count, todo.todo_id)


def _require_forge(repo: Repo, remote: str) -> None:
    """Refuse before anything is fetched or changed, if the remote could get no pull request."""
    repositories.of_remote(repo, remote)
    publishing.require_declared_address(repo, remote)


def _require_not_ended(session: Session, forge: Forge, goal: Goal, offer: Offer, remote: str) -> None:
    """A todo's branch serves one pull request. What its end means for the todo is left to the next look."""
    found = forge.find_pull_request(offer.proposed.head)
    if found and found.state != "open":
        opening.follow_from_now(session, goal.goal_id, found, remote, offer.todo_id)
        message = f"Pull request #{found.number} of {offer.todo_id} is already {found.state}."
        raise Refused("pull_request_ended", message, "Record that with `loopx capability run pr_follow`.")


def _push(repo: Repo, offer: Offer, remote: str) -> None:
    name = offer.proposed.head
    ref = f"refs/heads/{name}"
    if publishing.push(repo, remote, offer.commit, ref):
        return
    theirs = transport.fetch(repo, remote, ref)
    if theirs and history.is_ancestor(repo, offer.commit, theirs):  # people have only added to it
        return
    hint = "Run `loopx work update` first."
    if offer.todo_id:
        hint = f"In a checkout of {remote}/{name}, run `git merge {offer.commit[:10]}` and push."
    message = f"{remote} did not take {name}: its copy has commits that this one lacks."
    raise Unavailable("push_failed", message, hint)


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
    return opening.sections({heading: "\n".join(lines) for heading, lines in sections.items()})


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
