"""Markdown checklists."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from textwrap import dedent

from loopx.importers import files
from loopx.store.yamltext import MAX_DEPTH, BadText

MAX_LINES = 2_000_000
MARKS = {"": "open", "x": "done", "-": "deferred"}
_BULLET = re.compile(
    r"(?:[-*+]|\d{1,9}[.)])(?:\s+|(?=\[)|$)(?:\[(\s*|[^\w\s]|[xX]|\s*[xX]\s*)\](?!\()\s*)?(.*)"
)
_PRIORITY = re.compile(r"(?:^|(?<=\s))\[([Pp]\d+)\](?!\()\s*")
_FENCE = re.compile(r"`{3,}+(?!.*`)|~{3,}")


@dataclass
class Item:
    line: int
    indent: int
    mark: str  # what is in the box
    text: str
    heading: str
    parent: "Item | None" = None
    below: list[str] = field(default_factory=list)

    @property
    def body(self) -> str:
        """What is indented under the item, other than further items."""
        return dedent("\n".join(self.below)).strip("\n")


def split_priority(text: str) -> tuple[str | None, str]:
    """The `[P1]` in a title, and the title without it."""
    if match := _PRIORITY.search(text):
        return match[1], (text[: match.start()] + text[match.end() :]).strip()
    return None, text


def parse(text: str) -> tuple[list[Item], list[int]]:
    """The items with a box, and the lines of bullets that have none and belong to no item."""
    items: list[Item] = []
    loose: list[int] = []
    above: list[Item] = []
    heading = ""
    for number, line, literal in _lines(text):
        words = line.lstrip()
        indent = len(line[: len(line) - len(words)].expandtabs(4))
        while words and above and indent <= above[-1].indent:
            above.pop()
        bullet = None if literal else _BULLET.match(words)
        if bullet and bullet[1] is not None:
            # As in Markdown, one stray space does not nest an item.
            if above and indent < above[-1].indent + 2:
                above.pop()
            mark = bullet[1].strip().lower()
            items.append(Item(number, indent, mark, bullet[2], heading, above[-1] if above else None))
            above.append(items[-1])
            if len(above) > MAX_DEPTH:
                raise BadText(f"nested deeper than the limit of {MAX_DEPTH}", number)
            if len(items) > files.MAX_RECORDS:
                raise files.too_many()
        elif above:
            above[-1].below.append(line)
        elif bullet:
            loose.append(number)
        elif not literal and words.startswith("#"):
            heading = words.strip("# ")
    return items, loose


def _lines(text: str) -> Iterator[tuple[int, str, bool]]:
    """Each line, and whether it is in a code block or a comment, where a box is only an example."""
    if text.count("\n") > MAX_LINES:
        raise BadText(f"more than the limit of {MAX_LINES:,} lines")
    closer, opened = "", 0
    for number, line in enumerate(text.split("\n"), 1):
        words = line.strip()
        literal = bool(closer)
        if closer:
            closes = (
                closer in words if closer == "-->" else words.startswith(closer) and not words.strip(closer)
            )
            closer = "" if closes else closer
        elif fence := _FENCE.match(words):
            closer, opened = fence[0], number
        elif words.startswith("<!--") and "-->" not in words:
            closer, opened = "-->", number
        yield number, line.rstrip(), literal
    if closer:
        raise BadText(f"this block is never closed with {closer}", opened)
