"""`notify`: where this clone sends what waits for a person."""

import re
import sys
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated

from typing_extensions import TypedDict

from loopx.capabilities.registry import CapabilityRegistry
from loopx.errors import LoopxError, Refused, UsageError
from loopx.kernel.draft import Draft
from loopx.kernel.operation import Counted, Listing, argument, option, request, runs
from loopx.model import times
from loopx.model.values import Form, Line, Lines, line
from loopx.notify import carriers, courier, destinations, links, notices
from loopx.notify.destinations import Destination
from loopx.session import Session
from loopx.text import Result, ago, count, paint, renders, table

Url = Annotated[str, Form(line, "URL")]
MOST_INPUT = 100_000


class Row(TypedDict):
    destination_id: str
    service: str
    url: str  # masked
    goal_id: str | None
    people: list[str]
    last_sent_at: str | None
    error: str | None


class Listed(Counted):
    destinations: list[Row]


class Changed(TypedDict):
    changed: bool
    destination: Row
    warnings: list[str]


def _row(session: Session, destination: Destination) -> Row:
    progress = destinations.progress(session.repo, destination)
    return {
        "destination_id": destination.destination_id,
        "service": destination.service,
        "url": destination.masked_url,
        "goal_id": destination.goal_id,
        "people": list(destination.people.values()),
        "last_sent_at": progress.last_sent_at,
        "error": progress.error,
    }


def _project(session: Session) -> Session:
    """A session for the whole project, once the caller is known to be the operator."""
    session.actor.require_operator("manage notifications")
    return courier.whole_project(session, session.repo)


@request
class Add:
    url: Url = argument("An Apprise URL, or a chat extension's. With -, it is read from stdin.", label="URL")
    people: Lines = option("In a chat, someone who may answer: SENDER_ID=NAME.", default=(), flag="--from")
    new_only: bool = option("Do not send what waits already.", default=False)


@runs("notify add")
def add(session: Session, request: Add) -> Changed:
    """Send each need to a phone or a chat. With --goal-id, only that goal's.

    The URL holds secrets, so it stays in this clone and is never shown again.
    """
    project = _project(session)
    repo = session.repo
    context = session.context()
    if session.call.goal_id:
        context.goal()
    url = _one_url(request.url)
    destination = Destination(
        url=url,
        service="",
        added_at=times.stamp(session.clock()),
        goal_id=session.call.goal_id,
        people=_people(request.people),
    )
    try:
        destination.service = carriers.service_of(repo, url)
    except LoopxError as error:
        if error.code.startswith("extension_"):
            error.message = destination.mask(error.message)
            error.hint = "Correct the URL; `loopx extension doctor` checks the extension."
        raise
    warnings = []
    if destination.people:
        if carriers.channel(repo, url) is None:
            message = f"Nobody can answer through {destination.service}."
            raise UsageError(
                "invalid_usage", message, "Drop --from, or use a chat's extension, such as lark."
            )
        warnings = _open_inboxes(session)
    with destinations.lock(repo, destination):
        earlier = next((each for each in destinations.listed(repo) if each.url == url), None)
        if earlier and earlier.people == destination.people:  # a new person's old messages must not act
            destination.added_at = earlier.added_at
        if request.new_only and not earlier:
            courier.skip_waiting(project, destination)
        destinations.save(repo, destination)
    changed = earlier is None or asdict(earlier) != asdict(destination)
    return {"changed": changed, "destination": _row(session, destination), "warnings": warnings}


def _one_url(given: str) -> str:
    url = given
    if given == "-":
        url = sys.stdin.read(MOST_INPUT).removeprefix("\ufeff").strip()
    if not re.fullmatch(r"[A-Za-z][\w+.-]{0,30}://\S*", url):
        hint = "Give one, such as ntfys://HOST/TOPIC, in quotes. Write a space in it as %20."
        raise UsageError("invalid_value", "That is not a URL.", hint)
    return url


def _people(given: tuple[str, ...]) -> dict[str, str]:
    people = {}
    for entry in given:
        sender, _, name = entry.partition("=")
        if not sender.strip() or not name.strip():
            hint = "Write the chat's id for the person, and the name to record, as in --from ou_123=Kim."
            raise UsageError("invalid_value", "--from takes SENDER_ID=NAME.", hint)
        people[sender.strip()] = name.strip()
    return people


def _open_inboxes(session: Session) -> list[str]:
    """Switch on the inbox that the chat's messages go to. Returns a note for each goal that lacked it."""
    known = CapabilityRegistry.of(session.repo)

    def decide(draft: Draft) -> dict[str, list[str]]:
        goal_ids = [goal.goal_id for goal in draft.goals() if "operator_inbox" not in goal.capabilities]
        for goal_id in goal_ids:
            known.enable(draft, draft.goal(goal_id), known.capability("operator_inbox"), {})
            draft.say(f"Enable operator_inbox for {goal_id}", goal_id)
        return {"goal_ids": goal_ids}

    goal_ids = session.write("capability enable", decide)["goal_ids"]
    return [f"operator_inbox is now on for {goal_id}, so its agents read the chat." for goal_id in goal_ids]


@renders("notify add")
def render_added(result: Result) -> Iterator[str]:
    yield from _table([result["destination"]])
    yield paint("`loopx run` and `loopx serve` send to it. Try it now: loopx notify test", "dim")


@runs("notify list")
def list_destinations(session: Session, request: Listing) -> Listed:
    """List the destinations, with their URLs masked, and how the last delivery went."""
    listed = destinations.listed(_project(session).repo)
    rows = [_row(session, destination) for destination in request.cut(listed)]
    return {"destinations": rows, **request.counted(len(listed))}


@renders("notify list")
def render_list(result: Result) -> Iterator[str]:
    if not result["destinations"]:
        yield "Nothing is sent anywhere. Add a destination: loopx notify add URL"
    yield from _table(result["destinations"])


def _table(rows: list[Result]) -> Iterator[str]:
    cells = []
    for row in rows:
        notes = []
        if row["goal_id"]:
            notes.append(f"goal {row['goal_id']} only")
        if row["people"]:
            notes.append(f"answers from {', '.join(row['people'])}")
        if row["last_sent_at"]:
            notes.append(f"last sent {ago(row['last_sent_at'])}")
        if row["error"]:
            notes.append(paint(f"failing: {row['error']}", "red"))
        cells.append((paint(row["destination_id"], "cyan"), row["service"], row["url"], "; ".join(notes)))
    return table(cells)


@request
class Choice:
    which: Line | None = argument("A destination's id or URL; all unless given.", default=None, label="ID")


@request
class Remove:
    which: Line | None = argument("Its id or URL. Not needed if there is one.", default=None, label="ID")


def _chosen(session: Session, which: str | None) -> list[Destination]:
    listed = destinations.listed(session.repo)
    if not listed:
        raise Refused("destination_not_found", "This clone has no destination.", "See `loopx notify add`.")
    chosen = [each for each in listed if which in (None, each.destination_id, each.url)]
    if not chosen:
        raise Refused("destination_not_found", "No destination has that id.", "See `loopx notify list`.")
    return chosen


@runs("notify remove")
def remove(session: Session, request: Remove) -> Changed:
    """Stop sending to a destination, and forget its URL."""
    destination, *others = _chosen(_project(session), request.which)
    if others:
        raise UsageError("invalid_usage", "Which destination?", "Give an id from `loopx notify list`.")
    row = _row(session, destination)
    destinations.remove(session.repo, destination)
    return {"changed": True, "destination": row, "warnings": []}


@renders("notify remove")
def render_removed(result: Result) -> Iterator[str]:
    yield f"Removed {result['destination']['destination_id']} ({result['destination']['service']})."


class Outcome(TypedDict):
    destination_id: str
    service: str
    sent_count: int
    read_count: int
    error: str | None


class Delivered(TypedDict):
    deliveries: list[Outcome]


def _delivered(deliveries: list[courier.Delivery]) -> Delivered:
    outcomes: list[Outcome] = [
        {
            "destination_id": delivery.destination.destination_id,
            "service": delivery.destination.service,
            "sent_count": delivery.sent_count,
            "read_count": delivery.read_count,
            "error": delivery.error,
        }
        for delivery in deliveries
    ]
    failed = [outcome["service"] for outcome in outcomes if outcome["error"]]
    if failed:
        message = f"Could not notify {', '.join(failed)}."
        raise Refused("delivery_failed", message, "Check the URL and the network.", deliveries=outcomes)
    return {"deliveries": outcomes}


@runs("notify test")
def test(session: Session, request: Choice) -> Delivered:
    """Send a test message now. Exits 1 if a destination does not take it."""
    project = _project(session)
    return _delivered([_test(project, destination) for destination in _chosen(project, request.which)])


def _test(session: Session, destination: Destination) -> courier.Delivery:
    text = "This is a test. What waits for you will arrive here."
    notice = notices.notice(session, times.stamp(session.clock()), None, text, links.dashboard(session))

    def try_it() -> None:
        list(carriers.send(session.repo, destination, [notice]))
        channel = carriers.channel(session.repo, destination.url)
        if channel and destination.people:  # reading takes another permission
            channel.receive(destination.url, times.stamp(session.clock()))

    error = courier.attempt(session, destination, try_it)
    return courier.Delivery(destination, sent_count=int(error is None), send_error=error)


@runs("notify send")
def send(session: Session, request: Choice) -> Delivered:
    """Send what is new and read the chats, once. `run` and `serve` do this by themselves."""
    project = _project(session)
    chosen = _chosen(project, request.which)
    deliveries = (courier.deliver(project, each, read=True, patience=120) for each in chosen)
    return _delivered(list(filter(None, deliveries)))


@renders("notify test", "notify send", on_failure=True)
def render_delivered(result: Result) -> Iterator[str]:
    rows = []
    for outcome in result.get("deliveries", ()):
        said = f"{count(outcome['sent_count'], 'message')} sent"
        if outcome["read_count"]:
            said += f", {outcome['read_count']} read"
        if outcome["error"]:
            said = paint(f"failed: {outcome['error']}", "red")
        rows.append((paint(outcome["destination_id"], "cyan"), outcome["service"], said))
    return table(rows)
