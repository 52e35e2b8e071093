"""The remote, syncing and conflicts."""

from collections.abc import Iterator
from os.path import commonprefix
from typing import Any

from loopx.cli.text.setup import hooks
from loopx.model.values import clip
from loopx.sharing.remote import standing
from loopx.text import Result, block, count, paint, plain, renders, table

FINDINGS_SHOWN = 20


@renders("remote show", "remote set", "remote unset", on_failure=True)
def remote(result: Result) -> Iterator[str]:
    if result.get("remote"):
        yield f"State goes to {paint(result['remote'], 'bold')} ({result['url']})."
        yield result["readers"]
        yield from hooks(result)
        yield standing(result)
        if result["ok"] and (result["ahead_count"] or not result["last_synced_at"]):
            yield paint("Next: loopx sync", "dim")
    elif "readers" in result:
        yield f"No remote is declared. {result['readers']}"
        yield paint("To share it: loopx remote set NAME", "dim")
    yield from _findings(result)


@renders("sync", on_failure=True)
def sync(result: Result) -> Iterator[str]:
    if "projects" in result:
        yield from table(
            (_which(row), " ".join([_moved(row), *_proposals(row)])) for row in result["projects"]
        )
        if not result["projects"]:
            yield "No project is listed. `loopx init` lists one."
    elif "remote" in result:
        if result.get("backup"):
            yield f"The old history is kept in this clone, as {result['backup']}."
        yield _moved(result)
        yield from _proposals(result)
    yield from _findings(result)
    for conflict in result.get("conflicts", ()):
        yield ""
        yield from _conflict(conflict)


def _which(row: Result) -> str:
    return paint(row["project"], "bold") + (f" ({row['clone']})" if row["clone"] else "")


def _proposals(result: Result) -> Iterator[str]:
    for name in result.get("redacted_proposals", ()):
        yield f"Proposal {name} was carried over without its old history."
    for name in result.get("fetched_proposals", ()):
        yield f"Proposal {name} came in for review."
    for name, status in result.get("closed_proposals", {}).items():
        yield f"Proposal {name} was {status}."


def _moved(result: Result) -> str:
    if "pulled_count" not in result:
        return "no declared remote" if result["ok"] else paint(result["error"]["message"], "red")
    name, pulled, pushed = result["remote"], result["pulled_count"], result["pushed_count"]
    if not pulled and not pushed:
        return f"Up to date with {name}."
    lead = f"To sync with {name}" if result.get("dry_run") else f"Synced with {name}"
    return f"{lead}: {count(pulled, 'commit')} in, {pushed:,} out."


def _findings(result: Result) -> Iterator[str]:
    if result.get("findings"):
        from loopx.boundary import report

        yield from report.lines(result["findings"], FINDINGS_SHOWN)


@renders("conflict list")
def conflicts(result: Result) -> Iterator[str]:
    for conflict in result["conflicts"]:
        yield from _conflict(conflict)
        yield ""
    settle = paint("Settle one, with ours or theirs for SIDE: loopx conflict resolve ID --take SIDE", "dim")
    yield settle if result["conflicts"] else "No conflicts."


@renders("conflict show")
def show(result: Result) -> Iterator[str]:
    conflict = result["conflict"]
    yield from _heading(conflict)
    for side in ("ours", "theirs"):
        yield ""
        yield f"{paint(side, 'bold')}  {_origin(conflict, side)}".rstrip()
        yield from block(_value(conflict[side]))


@renders("conflict resolve")
def resolve(result: Result) -> Iterator[str]:
    conflict, side, left = result["conflict"], result["taken"], result["remaining_count"]
    kept = "left as it is" if side == "current" else f"now {_brief(conflict[side])}"
    yield f"Settled {conflict['conflict_id']}: the {_what(conflict)} is {kept}"
    yield paint(f"{count(left, 'conflict')} left." if left else "No conflict is left.", "dim")


def _conflict(conflict: Result) -> Iterator[str]:
    yield from _heading(conflict)
    whole = {side: _value(conflict[side]) for side in ("ours", "theirs")}
    shown = dict(zip(whole, _where_they_differ(*whole.values()), strict=True))
    yield from table(((side, text, _origin(conflict, side)) for side, text in shown.items()), "  ")
    if shown != whole:
        yield paint(f"  In full: loopx conflict show {conflict['conflict_id']}", "dim")


def _where_they_differ(ours: str, theirs: str) -> list[str]:
    """Two long values often begin alike, and would look the same if cut from the start."""
    same = commonprefix([ours, theirs])  # noqa: RUF071  (text, not paths)
    start = max(same.rfind("\n") + 1, len(same) - 30) if len(same) > 40 else 0
    return [_brief(("…" if start else "") + each[start:]) for each in (ours, theirs)]


def _heading(conflict: Result) -> Iterator[str]:
    project = f" in {conflict['project']}" if "project" in conflict else ""
    held = paint("  holds work", "red") if conflict["holds_work"] else ""
    yield f"{paint(conflict['conflict_id'], 'yellow')}  {_what(conflict)}{project}{held}"
    if conflict["cause"]:
        yield from block(conflict["cause"])


def _what(conflict: Result) -> str:
    field = "text" if conflict["field"] == "file" else conflict["field"]
    lease = "the lease on " if conflict["path"].split("/")[2:3] == ["leases"] else ""
    return f"{field} of {lease}{conflict['todo_id'] or conflict['path']}"


def _origin(conflict: Result, side: str) -> str:
    by = conflict[f"{side}_by"]
    return paint(
        ", ".join(filter(None, [by and f"by {by}", conflict["stands"] == side and "in effect"])), "dim"
    )


def _value(value: Any) -> str:
    return "(none)" if value in (None, [], "") else plain(value)


def _brief(value: Any) -> str:
    return clip(" ".join(_value(value).split("\n")), 60)
