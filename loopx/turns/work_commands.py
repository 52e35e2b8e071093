"""`work show`, `update` and `pr`: from the work branch to the user's own."""

import re
from itertools import takewhile

from typing_extensions import TypedDict

from loopx import local
from loopx.boundary import sources
from loopx.boundary.objects import Objects
from loopx.errors import Refused, Unavailable
from loopx.git import STATE_BRANCH, Repo
from loopx.kernel.operation import Counted, Listing, option, request, runs
from loopx.model import times
from loopx.model.goal import Goal
from loopx.model.values import Line, clip
from loopx.session import Session
from loopx.store import transport, work
from loopx.turns import landing
from loopx.turns.landing import WorkBranch

SEARCHED_COMMITS = 200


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
    commit: str


class Shown(Counted):
    revision: str | None
    branch: str
    tip: str | None
    base: str
    behind_count: int
    commits: list[Landed]
    unfinished: list[Unfinished]


@request
class Show(Based, Listing):
    pass


@runs("work show")
def show(session: Session, request: Show) -> Shown:
    """Show what has landed on the goal's work branch and is not yet in the main branch."""
    scope, repo = session.scope(), session.repo
    goal = scope.goal()
    tip, base = repo.ref(work.ref(goal.goal_id)), _base(repo, request)
    landed = _landed(session, goal, tip, base) if tip else []
    prefix = work.kept(goal.goal_id, "")
    kept = ((ref.removeprefix(prefix), oid) for ref, oid in repo.refs(prefix).items())
    return {
        "revision": scope.state.revision,
        "branch": work.branch(goal.goal_id),
        "tip": tip,
        "base": base,
        "behind_count": int(repo.git("rev-list", "--count", base, f"^{tip}", "--")) if tip else 0,
        "commits": list(request.cut(landed)),
        **request.counted(len(landed)),
        "unfinished": [
            {"todo_id": todo_id, "commit": oid}
            for todo_id, oid in kept
            if scope.state.status_of(goal.goal_id, todo_id) in ("open", "blocked", "deferred")
        ],
    }


@request
class Update(Based):
    share_work: bool = option("Fetch and push the work branch through the declared remote.", default=False)


class Updated(TypedDict):
    branch: str
    base: str
    tip: str | None
    changed: bool


@runs("work update")
def update(session: Session, request: Update) -> Updated:
    """Bring the main branch, and a fetched copy, into the work branch, also after a squash merge."""
    repo, goal = session.repo, session.scope().goal()
    branch, base = WorkBranch(session, goal.goal_id, request.share_work), _base(repo, request)
    theirs, before, name = str(repo.resolve(base)), branch.tip, work.branch(goal.goal_id)
    remote = local.declared_remote(repo) or "origin"
    fetched = repo.ref(transport.tracking_ref(remote, branch.ref))
    if fetched and not repo.is_ancestor(fetched, base) and _merged_up_to(repo, fetched, base) != fetched:
        branch.join(fetched, remote)

    def build(tip: str | None) -> str:
        if tip is None or repo.is_ancestor(tip, theirs):
            return theirs
        if repo.is_ancestor(theirs, tip):
            return tip
        # After a squash, git would take the work that both sides have for two clashing edits.
        merged = work.merge(repo, tip, theirs, base=_merged_up_to(repo, tip, base))
        if merged.conflicts:
            raise landing.conflict(merged, base, name)
        return branch.commit(merged.tree, f"Merge {base} into {name}\n", tip, theirs)

    tip = branch.advance(build)
    return {"branch": name, "base": base, "tip": tip, "changed": tip != before}


@request
class Open(Based):
    remote: Line | None = option("Where to push; origin, or the only remote, unless given.", default=None)
    title: Line | None = option("The title; the goal's objective unless given.", default=None)


class Opened(TypedDict):
    url: str
    created: bool
    branch: str
    base: str
    commit_count: int


@runs("work pr")
def pull_request(session: Session, request: Open) -> Opened:
    """Push the work branch and open its pull request. A person merges it."""
    from loopx import forge

    session.actor.require_operator("publish the work branch")
    repo, goal = session.repo, session.scope().goal()
    name, ref, base = work.branch(goal.goal_id), work.ref(goal.goal_id), _base(repo, request)
    if not (tip := repo.ref(ref)) or not (landed := _landed(session, goal, tip, base)):
        raise Refused("nothing_to_merge", f"{name} has nothing that {base} lacks.", "See `loopx work show`.")
    if (squashed := _merged_up_to(repo, tip, base)) and not repo.is_ancestor(base, tip):
        message = f"{base} has the work up to {squashed[:10]} as other commits, so the diff would repeat it."
        raise Refused("update_first", message, "Run `loopx work update`, then this again.")
    remotes = repo.git("remote").split()
    remote = request.remote or (remotes[0] if len(remotes) == 1 else "origin")
    place = forge.repository(repo, remote)
    landing.require_clean(session, tip, remote)
    if (pushed := transport.push(repo, remote, tip, ref)).status != "accepted":
        hint = f"Check `git push {remote} {name}`."
        raise Unavailable("push_failed", f"{remote} did not take {name}: {pushed.said}", hint)
    target = base.removeprefix(f"{remote}/")
    title = session.screen.redact(request.title or clip(" ".join(goal.objective.split()), 100))
    opened = forge.open_pull_request(place, base=target, head=name, title=title, body=_body(goal, landed))
    return {
        "url": opened.url,
        "created": opened.created,
        "branch": name,
        "base": target,
        "commit_count": len(landed),
    }


def _base(repo: Repo, request: Based) -> str:
    """The branch that was named; else the remote's default, main, master, or the one that is checked out."""

    def short(name: str) -> str:
        return repo.run("symbolic-ref", "-q", "--short", name, check=False).stdout.decode().strip()

    if request.base:
        names = [request.base]
    else:
        default = short("refs/remotes/origin/HEAD")
        names = [default.removeprefix("origin/"), default, "main", "master", short("HEAD")]
    for name in names:
        ours = name.endswith(STATE_BRANCH) or name.startswith("loopx-work/")
        if name and not ours and not name.startswith("-") and repo.resolve(f"{name}^{{commit}}"):
            return name
    message = f"There is no branch {request.base} of code." if request.base else "There is no main branch."
    raise Refused("branch_not_found", message, "Name one with --base.")


def _merged_up_to(repo: Repo, tip: str, base: str) -> str | None:
    """The newest commit of the work that `base` has as other commits, through a squash or a rebase."""
    own = repo.git("rev-list", "--first-parent", "--no-merges", f"-{SEARCHED_COMMITS}", tip, f"^{base}", "--")
    if not own:
        return None
    theirs = repo.git("rev-list", base, f"^{own.split()[-1]}", "--")
    with Objects(repo) as objects:
        mine, others = (
            [c for batch in sources.commits(objects, ids.split()) for c in batch] for ids in (own, theirs)
        )
    touched = {change.path for commit in others for change in commit.changes}
    likely = (str(commit.id) for commit in mine if any(change.path in touched for change in commit.changes))
    return next((commit for commit in likely if work.holds(repo, base, commit)), None)


def _landed(session: Session, goal: Goal, tip: str, base: str) -> list[Landed]:
    """Newest first."""
    repo, redact = session.repo, session.screen.redact
    trailers = "%x1f".join(
        f"%(trailers:key=Loopx-{key},valueonly,separator=%x20)" for key in ("Todo", "Agent")
    )
    merged = [f"^{each}" for each in (base, _merged_up_to(repo, tip, base)) if each]
    walk = ("rev-list", "--no-merges", "--no-commit-header", f"--format=%H%x1f%ct%x1f{trailers}%x1f%s")
    rows = [row.split("\x1f", 4) for row in repo.git(*walk, tip, *merged, "--").split("\n") if row]
    oldest = times.from_seconds(min(row[1] for row in rows)) if rows else "~"
    recent = takewhile(lambda run: run.created_at >= oldest, session.scope().state.runs(goal.goal_id))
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
