"""`conflict list`, `show` and `resolve`: what two clones disagree on."""

from collections.abc import Iterator
from os.path import commonprefix
from typing import Annotated, Any, Literal

from typing_extensions import TypedDict

from loopx.kernel import conflicts
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.operation import Listing, argument, option, reads, request, runs
from loopx.model import layout
from loopx.model.conflict import WHOLE_FILE
from loopx.model.todo import Lease
from loopx.model.values import WORD, Ref, clip
from loopx.session import Session
from loopx.text import Result, block, count, paint, plain, renders, table

BRIEF_LENGTH = 60
LONG_PREFIX = 40  # two values that share more than this are shown from near their first difference
PREFIX_KEPT = 30


class ConflictResult(TypedDict):
    conflict: conflicts.ConflictSummary


class Resolved(ConflictResult):
    taken: str
    remaining_count: int


@request
class ConflictRef:
    conflict_id: Ref = argument("The conflict, or a prefix of its id.", label="ID")


@request
class Resolve(ConflictRef):
    take: Annotated[Literal["ours", "theirs", "current"], WORD] = option(
        "Whose value to keep: `ours` is the clone that merged; `current` leaves the record as it is now."
    )


@reads("conflict list")
def list_conflicts(context: Context, request: Listing) -> conflicts.Conflicts:
    """List what two clones disagree on, with both values."""
    context.require_known_agent()
    return conflicts.listed(context.state, request, context.goal_id)


@renders("conflict list")
def render_list(result: Result) -> Iterator[str]:
    if not result["conflicts"]:
        yield "No conflicts."
        return
    for conflict in result["conflicts"]:
        yield from render_conflict(conflict)
        yield ""
    yield paint("Settle one, with ours or theirs for SIDE: loopx conflict resolve ID --take SIDE", "dim")


@reads("conflict show")
def show(context: Context, request: ConflictRef) -> ConflictResult:
    """Show both values of one conflict in full."""
    return {
        "conflict": conflicts.as_it_stands(context.state, conflicts.find(context.state, request.conflict_id))
    }


@renders("conflict show")
def render_show(result: Result) -> Iterator[str]:
    conflict = result["conflict"]
    yield from _heading(conflict)
    for side in ("ours", "theirs"):
        yield ""
        yield f"{paint(side, 'bold')}  {_origin(conflict, side)}".rstrip()
        yield from block(_in_full(conflict[side]))
    if "current" in conflict:
        yield ""
        yield f"{paint('current', 'bold')}  {paint('edited since, in effect', 'dim')}"
        yield from block(_in_full(conflict["current"]))


@runs("conflict resolve", "write")
def resolve(session: Session, request: Resolve) -> dict[str, Any]:
    """Settle a conflict by keeping one of its values."""
    from loopx.sharing import resolution

    def decide(draft: Draft) -> Resolved:
        conflict = resolution.resolve(session.store, draft, request.conflict_id, request.take)
        return {
            "conflict": conflicts.summary(conflict, conflicts.LISTED_TEXT),
            "taken": request.take,
            "remaining_count": len(draft.state.conflicts()),
        }

    return session.transact(decide)


@renders("conflict resolve")
def render_resolved(result: Result) -> Iterator[str]:
    conflict = result["conflict"]
    if result["taken"] == "current":
        outcome = "left as it is"
    else:
        outcome = f"now {_brief(conflict[result['taken']])}"
    yield f"Settled {conflict['conflict_id']}: the {_subject(conflict)} is {outcome}"
    if result["remaining_count"]:
        yield paint(f"{count(result['remaining_count'], 'conflict')} left.", "dim")
    else:
        yield paint("No conflict is left.", "dim")


def render_conflict(conflict: Result) -> Iterator[str]:
    """One conflict, with each side's value on a line."""
    yield from _heading(conflict)
    ours = _in_full(conflict["ours"])
    theirs = _in_full(conflict["theirs"])
    brief_ours, brief_theirs = _where_they_differ(ours, theirs)
    rows = [
        ("ours", brief_ours, _origin(conflict, "ours")),
        ("theirs", brief_theirs, _origin(conflict, "theirs")),
    ]
    if "current" in conflict:
        rows.append(("current", _brief(conflict["current"]), paint("edited since, in effect", "dim")))
    yield from table(rows, "  ")
    if brief_ours != ours or brief_theirs != theirs:
        yield paint(f"  In full: loopx conflict show {conflict['conflict_id']}", "dim")


def _where_they_differ(ours: str, theirs: str) -> tuple[str, str]:
    """Shorten both values. Two long ones often begin alike, and would look the same if cut at the end."""
    prefix = commonprefix([ours, theirs])  # noqa: RUF071  (text, not paths)
    if len(prefix) <= LONG_PREFIX:
        return _brief(ours), _brief(theirs)
    start = max(prefix.rfind("\n") + 1, len(prefix) - PREFIX_KEPT)
    return _brief("…" + ours[start:]), _brief("…" + theirs[start:])


def _heading(conflict: Result) -> Iterator[str]:
    heading = f"{paint(conflict['conflict_id'], 'yellow')}  {_subject(conflict)}"
    if "project" in conflict:
        heading += f" in {conflict['project']}"
    if conflict["holds_work"]:
        heading += paint("  holds work", "red")
    yield heading
    if conflict["cause"]:
        yield from block(conflict["cause"])


def _subject(conflict: Result) -> str:
    """What the conflict is about, such as "title of todo-1"."""
    field = conflict["field"]
    if field == WHOLE_FILE:
        field = "text"
    record = conflict["todo_id"] or conflict["path"]
    if layout.kind_of(conflict["path"]) is Lease:
        record = f"the lease on {record}"
    return f"{field} of {record}"


def _origin(conflict: Result, side: str) -> str:
    remarks = []
    author = conflict[f"{side}_by"]
    if author:
        remarks.append(f"by {author}")
    if conflict["stands"] == side and "current" not in conflict:
        remarks.append("in effect")
    return paint(", ".join(remarks), "dim")


def _in_full(value: Any) -> str:
    if value in (None, [], ""):
        return "(none)"
    return plain(value)


def _brief(value: Any) -> str:
    return clip(_in_full(value).replace("\n", " "), BRIEF_LENGTH)
