"""A pull request as a reviewer needs it, and the todos that name it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from typing_extensions import TypedDict

from loopx.forge import records
from loopx.forge.records import Changes, Standing
from loopx.forge.repositories import Repository
from loopx.model.todo import Todo
from loopx.model.values import clip

SHOWN = 8
LARGE_LINES = 1_000
PROMPTS = ("why", "approach", "concrete_changes", "risk_to_main", "verdict")
SENSITIVE = {
    "CI or release configuration": r"^\.github/|^\.gitlab-ci|^\.ci/|^\.circleci/|(^|/)Dockerfile",
    "dependencies": r"(^|/)(pyproject\.toml|package\.json|Cargo\.toml|go\.mod|requirements.*\.txt)$|[.-]lock",
    "migrations": r"(^|/)migrations?/",
    "authentication or secrets": r"(?i)(^|[/_.-])(auth|authn|authz|secrets?|security|permissions?)([/_.-]|$)",
}


class Reading(NamedTuple):
    """What is known of one pull request. A part is None if it could not be read."""

    pull: records.PullRequest
    standing: Standing | None
    changes: Changes | None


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
    files_truncated: bool  # the forge would not list them all, so areas and hints may miss some
    checks: Checks
    risk_hints: list[str]
    todos: list[Linked]
    evidence_commands: list[str]
    review_template: dict[str, str]


def _mention(repository: Repository, local: bool) -> re.Pattern[str]:
    """Matches a pull request's name or address, with the number as its one group."""
    path = re.escape(repository.path)
    name = path
    if local:
        name = f"(?:{path})?"
    short = rf"(?<![\w&/.-]){name}#"
    if repository.site.kind == "gitlab":  # where `#12` is an issue
        short = rf"(?<![\w&/.-])(?:{name}!|pr(?:_merged)?: ?{name}#)"
    return re.compile(rf"(?:{short}|/{path}/(?:pulls?|-/merge_requests)/)(\d{{1,9}})\b", re.IGNORECASE)


def mentions(todos: Iterable[Todo], repository: Repository, local: bool) -> dict[int, list[Linked]]:
    """By number, the todos that name one of its pull requests. A bare `#12` counts if it is `local`."""
    mention = _mention(repository, local)
    linked: dict[int, list[Linked]] = {}
    for todo in todos:
        parts = todo.title, todo.description, todo.evidence, todo.resume_when, todo.reason, *todo.links
        text = "\n".join(filter(None, (*parts, *(note["text"] for note in todo.notes))))
        link = Linked(
            todo_id=todo.todo_id, goal_id=todo.goal_id, title=clip(todo.title, 100), status=todo.status
        )
        for number in set(map(int, mention.findall(text))):
            linked.setdefault(number, []).append(link)
    return linked


def summary(
    reading: Reading, todos: list[Linked], commands: list[str], redact: Callable[[str], str]
) -> PullRequest:
    """Text is redacted first: once clipped, a secret would not be recognised."""
    pull = reading.pull
    changes = reading.changes or Changes(0, 0, 0, [])
    files = sorted(changes.files, key=lambda file: -file.additions - file.deletions)
    paths = [redact(file.path) for file in files]
    body = re.sub(r"(?s)<!--.*?(?:-->|\Z)|(?m:^#+ [^\n]*)", "", redact(pull.body))
    merged_at = None
    if pull.merged_at:
        merged_at = _stamp(pull.merged_at)
    return {
        "number": pull.number,
        "title": clip(redact(pull.title)),
        "url": redact(pull.url),
        "state": pull.state,
        "draft": pull.draft,
        "author": redact(pull.author) or None,
        "base": redact(pull.base),
        "head_commit": pull.head_commit,
        "updated_at": _stamp(pull.updated_at),
        "merged_at": merged_at,
        "motivation": clip(" ".join(body.split()), 300),
        "size": Size(
            additions=changes.additions, deletions=changes.deletions, changed_files=changes.changed_files
        ),
        "areas": dict(Counter(map(_top_folder, paths)).most_common(SHOWN)),
        "key_files": paths[:SHOWN],
        "files_truncated": reading.changes is None or len(paths) < changes.changed_files,
        "checks": _checks(reading.standing, redact),
        "risk_hints": [*_standing_hints(reading.standing), *_change_hints(changes)],
        "todos": todos[:SHOWN],
        "evidence_commands": commands,
        "review_template": dict.fromkeys(PROMPTS, ""),
    }


def _stamp(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def _top_folder(path: str) -> str:
    if "/" not in path:
        return "."
    return path.partition("/")[0]


def _checks(standing: Standing | None, redact: Callable[[str], str]) -> Checks:
    if standing is None:
        return {"status": "unknown", "count": 0, "failing": []}
    failing = [clip(redact(check.name), 60) for check in standing.checks if check.outcome == "failing"]
    return {"status": standing.outcome, "count": len(standing.checks), "failing": failing[:SHOWN]}


def _standing_hints(standing: Standing | None) -> Iterator[str]:
    if standing is None:
        return
    if standing.outcome == "failing" and standing.pull.state == "merged":
        yield "Merged with failing checks."
    elif standing.outcome == "failing":
        yield "Checks fail."
    elif standing.outcome == "none":
        yield "No check ran, which is not a pass."
    if standing.conflicts:
        yield "It conflicts with its base."
    if standing.review == "changes_requested":
        yield "A reviewer asked for changes."


def _change_hints(changes: Changes) -> Iterator[str]:
    paths = [file.path for file in changes.files]
    lines = changes.additions + changes.deletions
    if lines > LARGE_LINES:
        yield f"It is large: {lines:,} lines."
    touched = [what for what, pattern in SENSITIVE.items() if any(re.search(pattern, p) for p in paths)]
    if touched:
        yield f"It changes {', '.join(touched)}."
    if len(paths) < changes.changed_files:
        yield f"Only {len(paths):,} of its {changes.changed_files:,} files could be listed."
