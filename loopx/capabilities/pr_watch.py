"""Pull requests that todos wait for or link to: merged or not, their checks and their review."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from typing_extensions import TypedDict

from loopx.capabilities.api import Forget, Observe, Provider, Transition, View
from loopx.capabilities.builtin import BuiltIn, checked
from loopx.errors import Refused, Unavailable
from loopx.git import Repo
from loopx.model.todo import Todo

MOST_PULL_REQUESTS = 100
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
    found = map(_REFERENCE.fullmatch, (*todo.links, todo.resume_when or ""))
    return [f"{each[1] or ''}#{each[2]}" for each in found if each]


def watched(view: View) -> list[str]:
    """A merge is final, so what has merged is not asked about again."""
    named = dict.fromkeys(ref for todo in view.todos for ref in references(todo))
    return [ref for ref in named if view.observations.get(f"pr:{ref}", {}).get("state") != "merged"]


def observe(view: View) -> dict[str, dict[str, str]]:
    from concurrent.futures import ThreadPoolExecutor

    from loopx.forge import github

    def look(ref: str) -> dict[str, str]:
        name, _, number = ref.partition("#")
        fields = "state", "isDraft", "reviewDecision", "statusCheckRollup"
        try:
            return _from_gh(github.pull_request(name or home, int(number), fields))
        except Unavailable as error:
            # One mistyped number must not blind the watch to the others.
            if "Could not resolve to a" not in error.message:
                raise
            return {"state": "not_found", "checks": "none", "review": "none"}

    refs = watched(view)
    if len(refs) > MOST_PULL_REQUESTS:
        message = f"Todos name {len(refs)} unmerged pull requests; the limit is {MOST_PULL_REQUESTS}."
        raise Refused("too_many_pull_requests", message, "Close the todos that no longer matter.")
    home = github.repository(Repo.require(view.root)) if any(ref[0] == "#" for ref in refs) else ""
    with ThreadPoolExecutor(4) as pool:
        return dict(zip(refs, pool.map(look, refs), strict=True))


def _from_gh(found: Mapping[str, Any]) -> dict[str, str]:
    # A check run has a conclusion, empty until it ends; a commit status has a state.
    results = {each.get("conclusion") or each.get("state") or "" for each in found["statusCheckRollup"] or ()}
    unsettled = results - {*_PASSED}
    checks = "failing" if unsettled - {*_PENDING} else "pending" if unsettled else "passing"
    state, review = found["state"].lower(), (found["reviewDecision"] or "").lower()
    return {
        "state": "draft" if state == "open" and found["isDraft"] else state,
        "checks": checks if results else "none",
        "review": review if review in ("approved", "changes_requested") else "none",
    }


def decide(view: View, seen: object) -> Iterator[Transition]:
    found = checked(dict[str, PullRequest], seen)
    for ref in watched(view):
        if facts := found.get(ref):
            stuck = facts["state"] in ("closed", "not_found")
            advice = f"Pull request {ref} is {facts['state'].replace('_', ' ')}; replan what waits for it."
            waited_for = any(todo.resume_when == f"pr_merged:{ref}" for todo in view.todos)
            yield Observe(f"pr:{ref}", facts, (advice,) if stuck and waited_for else ())
            if facts["state"] == "merged":
                yield Observe(f"pr_merged:{ref}")
    named = {f"pr:{ref}" for todo in view.todos for ref in references(todo)}
    yield from (Forget(each) for each in view.observations if each.startswith("pr:") and each not in named)


def report(view: View) -> dict[str, Any]:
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
