"""Proposals, and differences between revisions."""

from collections.abc import Iterator

from loopx.model.values import clip
from loopx.text import Result, ago, count, paint, plain, renders, table

COLOURS = {"open": "yellow", "merged": "green", "rejected": "red"}
SIGNS = {"added": ("+", "green"), "changed": ("~", "yellow"), "removed": ("-", "red")}


def _heading(card: Result) -> str:
    status = "submitted" if card["status"] == "open" and card["submitted"] else card["status"]
    by = f"by {card['proposed_by']} {ago(card['updated_at'])}"
    return f"{paint(card['name'], 'cyan')}  {paint(status, COLOURS[card['status']])}  {paint(by, 'dim')}"


@renders("proposal list")
def listed(result: Result) -> Iterator[str]:
    cards = result["proposals"]
    for card in cards:
        yield from (_heading(card), f"  {card['summary']}")
    if any(card["status"] == "open" for card in cards):
        yield paint("Review with `loopx proposal diff NAME`, then `accept`, `reject` or `submit`.", "dim")
    elif not cards:
        yield "No proposal waits for review."
        if closed := result["closed_count"]:
            yield paint(f"--all shows {count(closed, 'proposal')} merged or rejected.", "dim")


@renders("diff")
def difference(result: Result) -> Iterator[str]:
    for entry in result["changes"]:
        yield f"{paint(*SIGNS[entry['action']])} {entry['summary']}"
        yield from _details(entry)
    if not result["changes"] and not result.get("conflicts"):
        yield "No difference."


def _details(entry: Result) -> Iterator[str]:
    """What the summary left out or cut short. A reviewer has to see a command whole."""
    if entry["kind"] == "document":
        from difflib import unified_diff

        for each in entry["fields"]:
            old, new = ((each[side] or "").splitlines() for side in ("before", "after"))
            lines = unified_diff(old, new, n=0)
            changed = (line for line in list(lines)[2:] if not line.startswith("@@"))
            yield from (paint(f"    {line}", "green" if line[0] == "+" else "red") for line in changed)
    elif entry["kind"] in ("project", "goal", "todo", "gate"):
        values = ((each["field"], each["after"]) for each in entry["fields"])
        rows = (
            (paint(name.replace("_", " "), "dim"), plain(value))
            for name, value in values
            if value and name not in ("status", "rulings", "notes")
            if any(plain(each) not in entry["summary"] for each in _each(value))
        )
        yield from table(rows, "    ")


def _each(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value]


@renders("proposal diff")
def shown(result: Result) -> Iterator[str]:
    card = result["proposal"]
    yield from (_heading(card), *difference(result), *clashes(result))
    if card["needs_review"] and card["status"] == "open":
        yield paint(f"Needs an operator's review: {', '.join(card['needs_review'])}.", "dim")


def clashes(result: Result) -> Iterator[str]:
    for each in result.get("conflicts", ()):
        cause = each["cause"] or "both sides changed it"
        yield f"{paint('!', 'red')} {each['field']} of {each['path']}: {cause}"
        sides = (("proposed", each["ours"]), ("in the state", each["theirs"]))
        yield from table(((paint(side, "dim"), clip(plain(value))) for side, value in sides), "    ")


@renders("proposal accept", "proposal reject")
def closed(result: Result) -> Iterator[str]:
    yield from (_heading(result["proposal"]), f"  {result['proposal']['summary']}")


@renders("proposal submit")
def submitted(result: Result) -> Iterator[str]:
    yield from closed(result)
    if result.get("dry_run"):
        yield from ("", paint(result["title"], "bold"), "", result["body"])
    elif result["url"]:
        yield f"Pull request: {result['url']}"
    else:
        card = result["proposal"]
        yield f"Pushed {card['branch']} to {result['remote']}, which is not on GitHub."
        yield f"Ask for a merge into loopx/state, or sync and run `loopx proposal accept {card['name']}`."
