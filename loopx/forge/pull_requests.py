"""A pull request as a reviewer needs it, and the todos that name it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from typing_extensions import TypedDict

from loopx.model.todo import Todo
from loopx.model.values import clip

Raw = Mapping[str, Any]  # as gh prints it
SHOWN = 8
LARGE_LINES = 1_000
PROMPTS = ("why", "approach", "concrete_changes", "risk_to_main", "verdict")
PASSING = ("SUCCESS", "NEUTRAL", "SKIPPED")
RUNNING = (None, "", "PENDING", "EXPECTED")
SENSITIVE = {
    "CI or release configuration": r"^\.github/|^\.gitlab-ci|^\.ci/|^\.circleci/|(^|/)Dockerfile",
    "dependencies": r"(^|/)(pyproject\.toml|package\.json|Cargo\.toml|go\.mod|requirements.*\.txt)$|[.-]lock",
    "migrations": r"(^|/)migrations?/",
    "authentication or secrets": r"(?i)(^|[/_.-])(auth|authn|authz|secrets?|security|permissions?)([/_.-]|$)",
}
_MENTION = re.compile(r"(?<![\w&/.-])([\w.-]+/[\w.-]+)?#(\d{1,9})\b|/([\w.-]+/[\w.-]+)/pull/(\d{1,9})\b")


class Linked(TypedDict):
    todo_id: str
    goal_id: str
    title: str
    status: str


class Checks(TypedDict):
    status: str  # passing, failing, pending, none or unknown
    count: int
    failing: list[str]


class Size(TypedDict):
    additions: int
    deletions: int
    changed_files: int


class PullRequest(TypedDict):
    number: int
    title: str
    url: str
    state: str
    draft: bool
    author: str | None
    base: str
    head_commit: str
    updated_at: str
    merged_at: str | None
    motivation: str
    size: Size
    areas: dict[str, int]  # files by top folder
    key_files: list[str]
    files_truncated: bool  # GitHub would not list them all, so areas and hints may miss some
    checks: Checks
    risk_hints: list[str]
    todos: list[Linked]
    evidence_commands: list[str]
    review_template: dict[str, str]


def mentions(todos: Iterable[Todo], name: str, local: bool) -> dict[int, list[Linked]]:
    """By number, the todos that name a pull request of `name`. A bare `#12` counts if it is `local`."""
    own = {"/".join(name.lower().split("/")[-2:]), *([""] if local else [])}
    found: dict[int, list[Linked]] = {}
    for todo in todos:
        parts = todo.title, todo.description, todo.evidence, todo.resume_when, todo.reason, *todo.links
        text = "\n".join(filter(None, (*parts, *(note["text"] for note in todo.notes))))
        named = {int(m[1] or m[3]) for m in _MENTION.findall(text) if (m[0] or m[2]).lower() in own}
        link = Linked(
            todo_id=todo.todo_id, goal_id=todo.goal_id, title=clip(todo.title, 100), status=todo.status
        )
        for number in named:
            found.setdefault(number, []).append(link)
    return found


def pull_request(raw: Raw, name: str, todos: list[Linked]) -> PullRequest:
    """The texts in `raw` are redacted already, as cutting a secret would hide it from the scan."""
    files = sorted(raw.get("files") or (), key=lambda file: -file["additions"] - file["deletions"])
    paths = [file["path"] for file in files]
    checks, number = _checks(raw), raw["number"]
    body = re.sub(r"(?s)<!--.*?(?:-->|\Z)|(?m:^#+ [^\n]*)", "", raw.get("body") or "")
    areas = Counter(path.partition("/")[0] if "/" in path else "." for path in paths)
    return {
        "number": number,
        "title": clip(raw["title"]),
        "url": raw["url"],
        "state": raw["state"].lower(),
        "draft": raw["isDraft"],
        "author": (raw.get("author") or {}).get("login"),
        "base": raw["baseRefName"],
        "head_commit": raw["headRefOid"],
        "updated_at": raw["updatedAt"],
        "merged_at": raw["mergedAt"],
        "motivation": clip(" ".join(body.split()), 300),
        "size": Size(
            additions=raw["additions"], deletions=raw["deletions"], changed_files=raw["changedFiles"]
        ),
        "areas": dict(areas.most_common(SHOWN)),
        "key_files": paths[:SHOWN],
        "files_truncated": len(paths) < raw["changedFiles"],
        "checks": checks,
        "risk_hints": list(_hints(raw, paths, checks)),
        "todos": todos[:SHOWN],
        "evidence_commands": [f"gh pr {verb} {number} -R {name}" for verb in ("diff", "checks")],
        "review_template": dict.fromkeys(PROMPTS, ""),
    }


def _checks(raw: Raw) -> Checks:
    ends = [
        (each.get("name") or each.get("context") or "", each.get("conclusion") or each.get("state"))
        for each in raw.get("statusCheckRollup") or ()
    ]
    failing = [clip(name, 60) for name, end in ends if end not in (*PASSING, *RUNNING)]
    if ends:
        status = "failing" if failing else "pending" if any(end in RUNNING for _, end in ends) else "passing"
    else:
        status = "none" if "statusCheckRollup" in raw else "unknown"
    return {"status": status, "count": len(ends), "failing": failing[:SHOWN]}


def _hints(raw: Raw, paths: list[str], checks: Checks) -> Iterator[str]:
    if checks["status"] == "failing":
        yield "Merged with failing checks." if raw["state"] == "MERGED" else "Checks fail."
    elif checks["status"] == "none":
        yield "No check ran, which is not a pass."
    if raw.get("mergeable") == "CONFLICTING":
        yield "It conflicts with its base."
    if raw.get("reviewDecision") == "CHANGES_REQUESTED":
        yield "A reviewer asked for changes."
    if (lines := raw["additions"] + raw["deletions"]) > LARGE_LINES:
        yield f"It is large: {lines:,} lines."
    if touched := [what for what, pattern in SENSITIVE.items() if any(re.search(pattern, p) for p in paths)]:
        yield f"It changes {', '.join(touched)}."
    if len(paths) < raw["changedFiles"]:
        yield f"Only {len(paths):,} of its {raw['changedFiles']:,} files could be listed."
