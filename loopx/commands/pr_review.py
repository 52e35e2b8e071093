"""`pr-review`: a walk through a repository's pull requests. It never comments, approves or merges."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import Annotated, Literal

from loopx.attention.inbox_rows import boundary_facts
from loopx.errors import Refused, Unavailable
from loopx.forge import repositories, summaries
from loopx.forge.connecting import connect_to
from loopx.forge.interface import Forge
from loopx.forge.records import PullRequest
from loopx.forge.repositories import Repository
from loopx.forge.summaries import Reading
from loopx.git import Repo
from loopx.kernel.context import Context
from loopx.kernel.operation import Counted, Listing, option, request, runs
from loopx.model import times
from loopx.model.todo import Todo
from loopx.model.values import WORD, Form, Line, line
from loopx.session import Session
from loopx.text import Result, ago, count, paint, renders, table

MOST_COUNTED = 1_000  # of each state, unless more are to be shown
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
    repo: Line | None = option("OWNER/REPO, or an address; this project's unless given.", default=None)
    state: Annotated[Literal["all", "open", "merged"], WORD] = option("Which ones.", default="all")
    since: Annotated[str, Form(_since, "TIME|DURATION")] | None = option(
        "Of the merged ones, only those merged since.", default=None
    )


class Review(Counted):
    schema_version: str
    repository: str
    revision: str | None
    since: str | None
    pull_requests: list[summaries.PullRequest]
    review_groups: dict[str, list[int]]  # numbers of those returned
    group_counts: dict[str, int]
    counts_complete: bool
    boundary: dict[str, bool]
    warnings: list[str]


@runs("pr-review", "read")
def pr_review(session: Session, request: ReviewRequest) -> Review:
    """Walk the open and merged pull requests: why, scope, checks, risks, and their todos."""
    repo = Repo.find(session.folder)
    repository, local = _repository(repo, request.repo)
    revision = None
    linked = {}
    redact = None
    if repo and session.store.tip().revision:
        context = session.context()
        revision = context.state.revision
        linked = summaries.mentions(_all_todos(context), repository, local)
        redact = session.redactor.redact
    since = request.since
    if since and not since.endswith("Z"):
        since = times.stamp(session.clock() - times.span(since))
    warnings = []
    with connect_to(repo, repository, redact) as forge:
        session.progress(f"Listing the pull requests of {repository.name}")
        start = None
        if since:
            start = times.moment(since).replace(microsecond=0)  # as forges keep their times
        merged, all_merged = _count("merged", lambda: forge.merged_pull_requests(start), request)
        unmerged, all_open = _count("open", forge.open_pull_requests, request)
        unmerged = {number: pull for number, pull in unmerged.items() if number not in merged}
        newest_first = sorted(
            merged.values(), key=lambda pull: pull.merged_at or pull.updated_at, reverse=True
        )
        listed_rows = [*unmerged.values(), *newest_first]
        if not (all_open and all_merged):
            warnings.append(
                "There are more than were counted. Narrow with --since, or count all with --limit 0."
            )
        session.progress("Reading their files and checks")
        with ThreadPoolExecutor(PARALLEL_READS) as pool:
            readings = list(
                pool.map(lambda pull: _read(forge, pull, warnings.append), request.cut(listed_rows))
            )
    shown = []
    for reading in readings:
        number = reading.pull.number
        shown.append(
            summaries.summary(reading, linked.get(number, []), forge.reading_commands(number), forge.redact)
        )
    return {
        "schema_version": "pr_review_command_v0",
        "repository": repository.name,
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
        "warnings": [*map(forge.redact, warnings)],
    }


def _all_todos(context: Context) -> Iterator[Todo]:
    for goal_id in context.state.goal_ids():
        if context.goal_id in (None, goal_id):
            yield from context.state.todos(goal_id)
            yield from context.state.closed_todos(goal_id)


def _repository(repo: Repo | None, given: str | None) -> tuple[Repository, bool]:
    """The repository, and whether this project's todos mean it when they say `#12`."""
    own = None
    try:
        own = repo and repositories.of_remote(repo)
    except Refused as refusal:
        if isinstance(refusal, repositories.UnknownHost) and not given:
            raise
    if own and given:
        named = repositories.named(repo, given, own.site)
        return named, named.url.lower() == own.url.lower()
    if given:
        return repositories.named(repo, given), True
    if own:
        return own, True
    raise Refused("no_forge", "No remote here is on a forge.", "Name the repository: --repo OWNER/REPO")


def _count(
    state: str, listing: Callable[[], Iterator[PullRequest]], request: ReviewRequest
) -> tuple[dict[int, PullRequest], bool]:
    """Return the pull requests in one state by number, and whether that is all of them."""
    if request.state not in ("all", state):
        return {}, True
    most = None
    if request.limit:
        most = max(request.limit, MOST_COUNTED)
    pulls = listing()
    counted = {pull.number: pull for pull in islice(pulls, most)}
    return counted, next(pulls, None) is None


def _read(forge: Forge, listed: PullRequest, warn: Callable[[str], None]) -> Reading:
    """One that cannot be read in full is still shown, with what is known."""
    reading = Reading(listed, None, None)
    try:
        reading = reading._replace(changes=forge.changes(listed.number))
        standing = forge.standing(listed.number)
        return reading._replace(pull=standing.pull, standing=standing)
    except Unavailable as error:
        warn(f"#{listed.number} was not read in full: {error.message}")
    return reading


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
