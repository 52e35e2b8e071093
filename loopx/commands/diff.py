"""`diff`: what changed between two revisions of the state."""

from collections.abc import Iterator

from loopx.kernel.changes import changes_between
from loopx.kernel.operation import Counted, Listing, argument, request, runs
from loopx.model import layout
from loopx.model.values import Line
from loopx.session import Session
from loopx.sharing.diff import Entry, entries, summary
from loopx.text import Result, paint, plain, renders, table

SIGNS = {"added": ("+", "green"), "changed": ("~", "yellow"), "removed": ("-", "red")}


class Difference(Counted):
    revision: str
    summary: str
    changes: list[Entry]


@request
class Between(Listing):
    old: Line = argument("A revision, a time, or a duration ago.", label="A")
    new: Line | None = argument("The same; the state as it is now unless given.", default=None, label="B")


@runs("diff", "read")
def diff(session: Session, request: Between) -> Difference:
    """Say what changed between two revisions of the state, by goal, todo and gate."""
    old, _ = session.store.at(request.old)
    current = revision_to_read(session)
    new, _ = session.store.at(request.new or current)
    changes = [
        change
        for change in changes_between(old.tree, new.tree)
        if (change.before or change.after) and session.call.goal_id in (None, layout.goal_of(change.path))
    ]
    return difference(str(new.revision), entries(changes), request)


def revision_to_read(session: Session) -> str:
    """The tip, or the revision of `--at`. An agent that is not registered is refused."""
    context = session.context()
    context.require_known_agent()
    return str(context.state.revision)


def difference(revision: str, changes: list[Entry], request: Listing) -> Difference:
    return {
        "revision": revision,
        "summary": summary(changes),
        "changes": list(request.cut(changes)),
        **request.counted(len(changes)),
    }


@renders("diff")
def render_difference(result: Result) -> Iterator[str]:
    for entry in result["changes"]:
        yield f"{paint(*SIGNS[entry['action']])} {entry['summary']}"
        if entry["kind"] == "document":
            yield from _changed_lines(entry)
        elif entry["kind"] in ("project", "goal", "todo", "gate"):
            yield from table(_fields_beyond_summary(entry), "    ")
    if not result["changes"] and not result.get("conflicts"):
        yield "No difference."


def _changed_lines(entry: Result) -> Iterator[str]:
    from difflib import unified_diff

    for field in entry["fields"]:
        before = (field["before"] or "").splitlines()
        after = (field["after"] or "").splitlines()
        without_header = list(unified_diff(before, after, n=0))[2:]
        for line in without_header:
            if line.startswith("+"):
                yield paint(f"    {line}", "green")
            elif line.startswith("-"):
                yield paint(f"    {line}", "red")


def _fields_beyond_summary(entry: Result) -> Iterator[tuple[str, str]]:
    """The new values that the summary left out or cut short. A reviewer has to see a command whole."""
    for field in entry["fields"]:
        name = field["field"]
        value = field["after"]
        if not value or name in ("status", "rulings", "notes"):
            continue
        items = [value]
        if isinstance(value, list | tuple):
            items = list(value)
        if any(plain(item) not in entry["summary"] for item in items):
            yield paint(name.replace("_", " "), "dim"), plain(value)
