"""Pull requests that todos wait for or link to: merged or not, their checks and their review."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from typing_extensions import TypedDict

from loopx.capabilities.api import Forget, Observe, Provider, Transition, View
from loopx.capabilities.builtin import BuiltIn, checked
from loopx.errors import Refused
from loopx.git import Repo
from loopx.model.todo import Todo

MAX_PULL_REQUESTS = 100
_REFERENCE = re.compile(r"pr(?:_merged)?: ?(?:(\w[\w.-]*/[\w.-]+)#|#?)(\d+)")
_PASSED = ("SUCCESS", "NEUTRAL", "SKIPPED")
_PENDING = ("PENDING", "EXPECTED", "")


class PullRequest(TypedDict):
    """What any provider of `pr_watch` says of one pull request."""

    state: Literal["draft", "open", "closed", "merged", "not_found"]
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


def observe(view: View) -> dict[str, dict[str, str]]:
    """Ask GitHub about each watched pull request."""
    from concurrent.futures import ThreadPoolExecutor

    from loopx.forge import github

    def look(ref: str) -> dict[str, str]:
        name, _, number = ref.partition("#")
        fields = "state", "isDraft", "reviewDecision", "statusCheckRollup"
        try:
            return _from_gh(github.pull_request(name or home, int(number), fields))
        except github.NotFound:
            # One mistyped number must not blind the watch to the others.
            return {"state": "not_found", "checks": "none", "review": "none"}

    refs = watched(view)
    if len(refs) > MAX_PULL_REQUESTS:
        message = f"Todos name {len(refs)} unmerged pull requests; the limit is {MAX_PULL_REQUESTS}."
        raise Refused("too_many_pull_requests", message, "Close the todos that no longer matter.")
    home = ""
    if any(ref.startswith("#") for ref in refs):
        home = github.repository(Repo.require(view.root))
    with ThreadPoolExecutor(4) as pool:
        return dict(zip(refs, pool.map(look, refs), strict=True))


def _from_gh(pull: Mapping[str, Any]) -> dict[str, str]:
    state = pull["state"].lower()
    if state == "open" and pull["isDraft"]:
        state = "draft"
    review = (pull["reviewDecision"] or "").lower()
    if review not in ("approved", "changes_requested"):
        review = "none"
    return {"state": state, "checks": _overall(pull["statusCheckRollup"] or ()), "review": review}


def _overall(checks: Sequence[Mapping[str, Any]]) -> str:
    """One word for all of a pull request's checks."""
    if not checks:
        return "none"
    # A check run has a conclusion, empty until it ends; a commit status has a state.
    results = {check.get("conclusion") or check.get("state") or "" for check in checks}
    if results.issubset(_PASSED):
        return "passing"
    if results.issubset(_PASSED + _PENDING):
        return "pending"
    return "failing"


def decide(view: View, seen: object) -> Iterator[Transition]:
    """Record each watched pull request, and forget those that no todo names any more."""
    pulls = checked(dict[str, PullRequest], seen)
    for ref in watched(view):
        facts = pulls.get(ref)
        if not facts:
            continue
        guidance: tuple[str, ...] = ()
        waited_for = any(todo.resume_when == f"pr_merged:{ref}" for todo in view.todos)
        if waited_for and facts["state"] in ("closed", "not_found"):
            guidance = (
                f"Pull request {ref} is {facts['state'].replace('_', ' ')}; replan what waits for it.",
            )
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
