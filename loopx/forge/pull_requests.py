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
    own_names = {"/".join(name.lower().split("/")[-2:])}
    if local:
        own_names.add("")
    linked: dict[int, list[Linked]] = {}
    for todo in todos:
        parts = todo.title, todo.description, todo.evidence, todo.resume_when, todo.reason, *todo.links
        text = "\n".join(filter(None, (*parts, *(note["text"] for note in todo.notes))))
        numbers = set()
        for short_name, short_number, url_name, url_number in _MENTION.findall(text):
            if (short_name or url_name).lower() in own_names:
                numbers.add(int(short_number or url_number))
        link = Linked(
            todo_id=todo.todo_id, goal_id=todo.goal_id, title=clip(todo.title, 100), status=todo.status
        )
        for number in numbers:
            linked.setdefault(number, []).append(link)
    return linked


def pull_request(raw: Raw, name: str, todos: list[Linked]) -> PullRequest:
    """Summarise a pull request. Redact `raw` first: once clipped, a secret would not be recognised."""
    files = sorted(raw.get("files") or (), key=lambda file: -file["additions"] - file["deletions"])
    paths = [file["path"] for file in files]
    checks = _checks(raw)
    number = raw["number"]
    body = re.sub(r"(?s)<!--.*?(?:-->|\Z)|(?m:^#+ [^\n]*)", "", raw.get("body") or "")
    areas = Counter(map(_top_folder, paths))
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


def _top_folder(path: str) -> str:
    if "/" not in path:
        return "."
    return path.partition("/")[0]


def _checks(raw: Raw) -> Checks:
    # A check run has a name and a conclusion. A commit status has a context and a state.
    outcomes = [
        (check.get("name") or check.get("context") or "", check.get("conclusion") or check.get("state"))
        for check in raw.get("statusCheckRollup") or ()
    ]
    failing = [clip(name, 60) for name, outcome in outcomes if outcome not in (*PASSING, *RUNNING)]
    if "statusCheckRollup" not in raw:
        status = "unknown"
    elif not outcomes:
        status = "none"
    elif failing:
        status = "failing"
    elif any(outcome in RUNNING for _, outcome in outcomes):
        status = "pending"
    else:
        status = "passing"
    return {"status": status, "count": len(outcomes), "failing": failing[:SHOWN]}


def _hints(raw: Raw, paths: list[str], checks: Checks) -> Iterator[str]:
    if checks["status"] == "failing" and raw["state"] == "MERGED":
        yield "Merged with failing checks."
    elif checks["status"] == "failing":
        yield "Checks fail."
    elif checks["status"] == "none":
        yield "No check ran, which is not a pass."
    if raw.get("mergeable") == "CONFLICTING":
        yield "It conflicts with its base."
    if raw.get("reviewDecision") == "CHANGES_REQUESTED":
        yield "A reviewer asked for changes."
    lines = raw["additions"] + raw["deletions"]
    if lines > LARGE_LINES:
        yield f"It is large: {lines:,} lines."
    touched = [what for what, pattern in SENSITIVE.items() if any(re.search(pattern, p) for p in paths)]
    if touched:
        yield f"It changes {', '.join(touched)}."
    if len(paths) < raw["changedFiles"]:
        yield f"Only {len(paths):,} of its {raw['changedFiles']:,} files could be listed."
