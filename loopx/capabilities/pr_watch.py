"""Pull requests that todos wait for or link to: merged or not, their checks and their review."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

from typing_extensions import TypedDict

from loopx.capabilities.api import Forget, Observe, Provider, Transition, View
from loopx.capabilities.builtin import BuiltIn, checked
from loopx.errors import Refused
from loopx.git import Repo
from loopx.model.todo import Todo

if TYPE_CHECKING:
    from loopx.forge.records import Standing
    from loopx.forge.repositories import Repository

MAX_PULL_REQUESTS = 100
_REFERENCE = re.compile(r"pr(?:_merged)?: ?(?:(\w[\w.-]*(?:/[\w.-]+)+)#|#?)(\d+)")
_TROUBLES = {
    "closed": "is closed; replan what waits for it",
    "not_found": "is not found; replan what waits for it",
    "unreadable": "is in a repository that this login may not read, or that does not exist",
}


class PullRequest(TypedDict):
    """What any provider of `pr_watch` says of one pull request."""

    state: Literal["draft", "open", "closed", "merged", "not_found", "unreadable"]
    checks: Literal["passing", "failing", "pending", "none"]
    review: Literal["approved", "changes_requested", "none"]


def references(todo: Todo) -> list[str]:
    """The pull requests that a todo names, as `#12` or `owner/repo#12`; its links come first."""
    matches = map(_REFERENCE.fullmatch, (*todo.links, todo.resume_when or ""))
    return [f"{match[1] or ''}#{match[2]}" for match in matches if match]


def watched(view: View) -> list[str]:
    """The pull requests to ask about. A merge is final, so merged ones are left out."""
    named = dict.fromkeys(ref for todo in view.todos for ref in references(todo))
    return [ref for ref in named if view.observations.get(f"pr:{ref}", {}).get("state") != "merged"]


def observe(view: View) -> dict[str, PullRequest]:
    """Ask the project's forge about the watched pull requests. One mistyped name does not hide the others."""
    from loopx.forge.connecting import connect_to

    refs = watched(view)
    if len(refs) > MAX_PULL_REQUESTS:
        message = f"Todos name {len(refs)} unmerged pull requests; the limit is {MAX_PULL_REQUESTS}."
        raise Refused("too_many_pull_requests", message, "Close the todos that no longer matter.")
    if not refs:
        return {}
    repo = Repo.require(view.root)
    home = _home(repo, refs)
    places = {ref: (ref.partition("#")[0] or home.path, int(ref.partition("#")[2])) for ref in refs}
    wanted: dict[str, list[int]] = {}
    for path, number in places.values():
        wanted.setdefault(path, []).append(number)
    with connect_to(repo, home) as forge:
        found = forge.standings_by_repository(wanted)
        if not found:
            raise forge.api.no_access(next(iter(wanted)))
    return {ref: _facts(found.get(path), number) for ref, (path, number) in places.items()}


def _home(repo: Repo, refs: list[str]) -> "Repository":
    """The project's own repository. In a project that has no forge, `owner/repo#12` is on GitHub."""
    from loopx.forge import repositories

    try:
        return repositories.of_remote(repo)
    except Refused as refusal:
        if isinstance(refusal, repositories.UnknownHost) or any(ref.startswith("#") for ref in refs):
            raise
    return repositories.named(repo, refs[0].partition("#")[0])


def _facts(standings: "dict[int, Standing] | None", number: int) -> PullRequest:
    if standings is None:
        return {"state": "unreadable", "checks": "none", "review": "none"}
    if number not in standings:
        return {"state": "not_found", "checks": "none", "review": "none"}
    standing = standings[number]
    facts = PullRequest(state=standing.pull.state, checks=standing.outcome, review=standing.review)
    if standing.pull.state == "open" and standing.pull.draft:
        facts["state"] = "draft"
    return facts


def decide(view: View, seen: object) -> Iterator[Transition]:
    """Record each watched pull request, and forget those that no todo names any more."""
    pulls = checked(dict[str, PullRequest], seen)
    for ref in watched(view):
        facts = pulls.get(ref)
        if not facts:
            continue
        guidance: tuple[str, ...] = ()
        waited_for = any(todo.resume_when == f"pr_merged:{ref}" for todo in view.todos)
        if waited_for and facts["state"] in _TROUBLES:
            guidance = (f"Pull request {ref} {_TROUBLES[facts['state']]}.",)
        yield Observe(f"pr:{ref}", facts, guidance)
        if facts["state"] == "merged":
            yield Observe(f"pr_merged:{ref}")
    named = {f"pr:{ref}" for todo in view.todos for ref in references(todo)}
    for subject in view.observations:
        if subject.startswith("pr:") and subject not in named:
            yield Forget(subject)


def report(view: View) -> dict[str, Any]:
    """Each pull request as last observed, with the todos that name it."""
    waiting: dict[str, list[str]] = {}
    for todo in view.todos:
        for ref in dict.fromkeys(references(todo)):
            waiting.setdefault(ref, []).append(todo.todo_id)
    unseen = {"state": "not_observed", "checks": None, "review": None}
    rows = [
        {"pull_request": ref, **unseen, **view.observations.get(f"pr:{ref}", {}), "todos": ids}
        for ref, ids in waiting.items()
    ]
    return {"pull_requests": rows}


CAPABILITY = BuiltIn(
    "pr_watch",
    "Watch pull requests; a merge releases the todos that wait for it.",
    decide,
    every=120,
    report=report,
    subjects=("pr", "pr_merged"),
)
PROVIDER = Provider("gh", "pr_watch", observe)
