"""Markdown checklists."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from textwrap import dedent

from loopx.importers import files
from loopx.model.values import MAX_LINE
from loopx.store.yamltext import MAX_DEPTH, BadText

MAX_LINES = 2_000_000
MARKS = {"": "open", "x": "done", "-": "deferred"}
HEADING = re.compile(r"(#{1,6})(?!\S)(.*)")
_ITEM = re.compile(
    r"\ufeff?(?:> ?)*+(?P<inset>\s*+)"
    r"(?:(?:[-*+•◦▪‣●○·–—]|\d{1,9}[.)])\s*+|(?=\[[ xX-]\]\s))"
    r"\[(?P<mark>\s*|[^\w\s]|\s*[xX]\s*)\](?!\()\s*(?P<text>.*)"
)
# Words that go on from the line above: no bullet, number, box or other markup starts them.
_WRAPPED = re.compile(r"(?!\d+[.)]\s|.*\[.?\])[\w(\"'`]")
_PRIORITY = re.compile(r"(?:^|(?<=\s))\[([Pp]\d+)\](?!\()\s*")
_FENCE = re.compile(r"`{3,}+(?!.*`)|~{3,}")


@dataclass
class Item:
    line: int
    indent: int
    mark: str  # what is in the box
    text: str
    parent: "Item | None" = None
    below: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # all that it takes up

    @property
    def body(self) -> str:
        """What is indented under the item, other than further items."""
        return dedent("\n".join(self.below)).strip("\n")


def split_priority(text: str) -> tuple[str | None, str]:
    """The `[P1]` in a title, and the title without it."""
    if match := _PRIORITY.search(text):
        return match[1], (text[: match.start()] + text[match.end() :]).strip()
    return None, text


def parse(text: str, tag: re.Pattern[str] | None = None) -> tuple[list[Item], dict[int, str]]:
    """The items with a box, and by its line each block that is part of none. Only blank lines are in neither.

    A block that starts with `tag` belongs to the item above it, however it is indented.
    """
    items: list[Item] = []
    outside: dict[int, str] = {}
    above: list[Item] = []
    flowing = False
    for number, block in _blocks(text):
        words = block.lstrip()
        boxed = _ITEM.match(words)
        indent = len((block[: len(block) - len(words)] + (boxed["inset"] if boxed else "")).expandtabs(4))
        prose = bool(words) and not _FENCE.match(words)
        wrapped = flowing and prose and above and indent <= above[0].indent and _WRAPPED.match(words)
        flowing = prose
        if words and not wrapped and not (tag and tag.match(words)):
            # As in Markdown, one stray space does not nest an item.
            while above and indent <= above[-1].indent + bool(boxed):
                above.pop()
        if boxed:
            mark = boxed["mark"].strip().lower()
            items.append(Item(number, indent, mark, boxed["text"], above[-1] if above else None))
            above.append(items[-1])
            if len(above) > MAX_DEPTH:
                raise BadText(f"nested deeper than the limit of {MAX_DEPTH}", number)
            if len(items) > files.MAX_RECORDS:
                raise files.too_many()
        elif wrapped and not above[-1].below and len(above[-1].text) < MAX_LINE:
            above[-1].text += f" {words}"
        elif above:
            above[-1].below.append(" " * (above[-1].indent + 2) + words if wrapped else block)
        elif words:
            outside[number] = words
        if above and words:
            above[-1].lines += range(number, number + block.count("\n") + 1)
    return items, outside


def _blocks(text: str) -> Iterator[tuple[int, str]]:
    """Each line, but a code block or a comment whole, since a box in one is only an example."""
    if text.count("\n") > MAX_LINES:
        raise BadText(f"more than the limit of {MAX_LINES:,} lines")
    closer = ""
    block: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        words = line.strip()
        block.append(line.rstrip())
        if closer:
            closes = (
                closer in words if closer == "-->" else words.startswith(closer) and not words.strip(closer)
            )
            closer = "" if closes else closer
        elif fence := _FENCE.match(words):
            closer = fence[0]
        elif words.startswith("<!--") and "-->" not in words:
            closer = "-->"
        if not closer:
            yield number + 1 - len(block), "\n".join(block)
            block = []
    if closer:
        raise BadText(f"this block is never closed with {closer}", number + 1 - len(block))
