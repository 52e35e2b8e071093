"""`pr-review`: a walk through a repository's pull requests. It never comments, approves or merges."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated, Any, Literal

from loopx.attention.inbox_rows import boundary_facts
from loopx.boundary.engine import Scanner
from loopx.boundary.terms import load_terms
from loopx.errors import Refused, Unavailable
from loopx.forge import github
from loopx.forge import pull_requests as view
from loopx.git import Repo
from loopx.kernel.context import Context
from loopx.kernel.operation import Counted, Listing, option, request, runs
from loopx.model import times
from loopx.model.todo import Todo
from loopx.model.values import WORD, Form, Line, line, map_text
from loopx.session import Session
from loopx.text import Result, ago, count, paint, renders, table

# Asking a list for files or checks makes GitHub time out, so those are read for each one shown.
LISTED = (
    *("number", "title", "url", "state", "isDraft", "author", "baseRefName", "headRefOid"),
    *("updatedAt", "mergedAt", "additions", "deletions", "changedFiles"),
)
DETAILED = (*LISTED, "body", "files", "statusCheckRollup", "mergeable", "reviewDecision")
SEARCH_LIMIT = 1_000  # GitHub's; also as far as we count unless more are to be shown
EVERY = 1_000_000
PARALLEL_READS = 6
CHECK_COLOURS = {"passing": "green", "failing": "red"}


def _since(value: object) -> str:
    """Parse a time, or check a duration. A duration is resolved later, by the session's clock."""
    text = line(value)
    with suppress(ValueError):
        times.span(text)
        return text
    return times.stamp(times.moment(text))


@request
class ReviewRequest(Listing):
    repo: Line | None = option("OWNER/REPO; this project's unless given.", default=None)
    state: Annotated[Literal["all", "open", "merged"], WORD] = option("Which ones.", default="all")
    since: Annotated[str, Form(_since, "TIME|DURATION")] | None = option(
        "Of the merged ones, only those merged since.", default=None
    )


class Review(Counted):
    schema_version: str
    repository: str
    revision: str | None
    since: str | None
    pull_requests: list[view.PullRequest]
    review_groups: dict[str, list[int]]  # numbers of those returned
    group_counts: dict[str, int]
    counts_complete: bool
    boundary: dict[str, bool]
    warnings: list[str]


@runs("pr-review", "read")
def pr_review(session: Session, request: ReviewRequest) -> Review:
    """Walk the open and merged pull requests: why, scope, checks, risks, and their todos."""
    repo = Repo.find(session.folder)
    name, local = _repository(repo, request.repo)
    context = None
    if repo and session.store.tip().revision:
        context = session.context()
    since = request.since
    if since and not since.endswith("Z"):
        since = times.stamp(session.clock() - times.span(since))
    session.progress(f"Listing the pull requests of {name}")
    merged, all_merged = _list(name, "merged", since, request)
    unmerged, all_open = _list(name, "open", None, request)
    unmerged = {number: raw for number, raw in unmerged.items() if number not in merged}
    listed_rows = [
        *unmerged.values(),
        *sorted(merged.values(), key=lambda raw: raw["mergedAt"], reverse=True),
    ]
    warnings = []
    if not (all_open and all_merged):
        warnings.append("There are more than were counted. Narrow with --since, or count all with --limit 0.")
    session.progress("Reading their files and checks")
    with ThreadPoolExecutor(PARALLEL_READS) as pool:
        detailed = list(pool.map(lambda raw: _detail(name, raw, warnings.append), request.cut(listed_rows)))
    if context:
        revision = context.state.revision
        linked = view.mentions(_all_todos(context), name, local)
        redact = session.redactor.redact
    else:
        revision = None
        linked = {}
        redact = Scanner(load_terms(repo)).redact
    shown = [
        view.pull_request(map_text(raw, redact), name, linked.get(raw["number"], [])) for raw in detailed
    ]
    return {
        "schema_version": "pr_review_command_v0",
        "repository": name,
        "revision": revision,
        "since": since,
        "pull_requests": shown,
        "review_groups": {
            "unmerged": [pull["number"] for pull in shown if pull["state"] != "merged"],
            "merged": [pull["number"] for pull in shown if pull["state"] == "merged"],
        },
        "group_counts": {"unmerged": len(unmerged), "merged": len(merged)},
        "counts_complete": all_open and all_merged,
        **request.counted(len(listed_rows)),
        "boundary": boundary_facts(),
        "warnings": [*map(redact, warnings)],
    }


def _all_todos(context: Context) -> Iterator[Todo]:
    for goal_id in context.state.goal_ids():
        if context.goal_id in (None, goal_id):
            yield from context.state.todos(goal_id)
            yield from context.state.closed_todos(goal_id)


def _repository(repo: Repo | None, given: str | None) -> tuple[str, bool]:
    """Its name, and whether this project's todos mean it when they say `#12`."""
    own = None
    with suppress(Refused):
        own = repo and github.repository(repo)
    name = own
    if given:
        name = github.named(given)
    if name:
        return name, (own or name).lower() == name.lower()
    raise Refused("no_forge", "No remote here is on GitHub.", "Name the repository: --repo OWNER/REPO")


def _list(name: str, state: str, since: str | None, request: ReviewRequest) -> tuple[dict[int, Any], bool]:
    """Return the pull requests in one state by number, and whether that is all of them."""
    if request.state not in ("all", state):
        return {}, True
    most = EVERY
    if request.limit:
        most = max(request.limit, SEARCH_LIMIT)
    listed_rows = None
    start = since and f"{since[:19]}Z"
    if start:
        listed_rows = github.pull_requests(
            name, LISTED, "--state", state, f"--search=merged:>={start}", limit=SEARCH_LIMIT
        )
    whole = listed_rows is not None and len(listed_rows) < SEARCH_LIMIT
    if listed_rows is None or not (whole or most == SEARCH_LIMIT):
        listed_rows = github.pull_requests(name, LISTED, "--state", state, limit=most + 1)
        whole = len(listed_rows) <= most
    return {raw["number"]: raw for raw in listed_rows if not start or raw["mergedAt"] >= start}, whole


def _detail(name: str, listed: view.Raw, warn: Callable[[str], None]) -> view.Raw:
    """One that cannot be read in full is still shown, with what is known."""
    raw = dict(listed)
    try:
        raw.update(github.pull_request(name, raw["number"], DETAILED))
        if len(raw["files"] or ()) < raw["changedFiles"]:
            raw["files"] = _all_files(name, raw["number"])
    except Unavailable as error:
        warn(f"#{raw['number']} was not read in full: {error.message}")
    return raw


def _all_files(name: str, number: int) -> list[view.Raw]:
    """`pr view` gives the first 100. This gives up to 3,000."""
    *host, owner, repo = name.split("/")
    files: list[view.Raw] = []
    for page in range(1, 31):
        path = f"repos/{owner}/{repo}/pulls/{number}/files?per_page=100&page={page}"
        listed_rows = github.ask("api", path, *(f"--hostname={each}" for each in host))
        files += [
            {"path": f["filename"], "additions": f["additions"], "deletions": f["deletions"]}
            for f in listed_rows
        ]
        if len(listed_rows) != 100:
            break
    return files


@renders("pr-review")
def render_review(result: Result) -> Iterator[str]:
    totals = result["group_counts"]
    tally = f"{totals['unmerged']:,} open, {totals['merged']:,} merged"
    if result["since"]:
        tally += f" since {result['since'][:10]}"
    if not result["counts_complete"]:
        tally = f"at least {tally}"
    yield f"{paint(result['repository'], 'bold')}: {tally}"
    for pull in result["pull_requests"]:
        if pull["merged_at"]:
            state = f"merged {ago(pull['merged_at'])}"
        elif pull["draft"]:
            state = "draft"
        else:
            state = "open"
        about = paint(f"{state}, by {pull['author']}, at {pull['head_commit'][:8]}", "dim")
        number = f"#{pull['number']}"
        yield from ("", f"{paint(number, 'cyan')} {paint(pull['title'], 'bold')}  {about}")
        yield from table(((paint(name, "dim"), text) for name, text in _pull(pull) if text), "  ")
    if result["pull_requests"]:
        yield from (
            "",
            paint("For each, note: why, approach, concrete changes, risk to main, verdict.", "dim"),
        )


def _pull(pull: Result) -> Iterator[tuple[str, str]]:
    size, checks = pull["size"], pull["checks"]
    areas = ", ".join(f"{area} ({files})" for area, files in pull["areas"].items())
    yield "Why", pull["motivation"] or "It has no description."
    lines = f"+{size['additions']:,} -{size['deletions']:,}"
    yield "Scope", f"{lines} in {count(size['changed_files'], 'file')}  {areas}"
    yield "Files", ", ".join(pull["key_files"][:4])
    status = paint(checks["status"], CHECK_COLOURS.get(checks["status"], "yellow"))
    yield "Checks", f"{status}  {', '.join(checks['failing'])}"
    yield "Risks", " ".join(pull["risk_hints"])
    yield from (("Todo", f"{todo['todo_id']} {todo['title']} ({todo['status']})") for todo in pull["todos"])
    yield "Read", pull["evidence_commands"][0]
