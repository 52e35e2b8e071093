"""Laying a brief out within a size. Stored text is always quoted, and nothing is left out in silence."""

import json
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from loopx.model.values import clip
from loopx.text import harmless

MOST_BYTES = 12_000
MOST_APPENDIX_BYTES = 256_000
LONGEST_TITLE = 200
SHORTEST_EXCERPT = 120  # bytes; an item that would get fewer is left out
LONGEST_UNCUT = 500  # bytes; an item this short is shown whole if there is room for it at all
APPENDIX = "# Appendix\n\nThese did not fit in your brief. They count as much as the rest."
READ_THE_APPENDIX = "Before you start, read all of the appendix, the file `{path}`. It has what is cut below."
CUT = "\n(Cut short.)"


class Item(NamedTuple):
    """One piece of stored text. `source` is in our own words, so it holds no stored text but ids."""

    source: str
    text: str = ""
    title: str = ""  # a stored line that follows the source, such as a todo's title
    essential: bool = False  # if it does not fit, the agent is told to read it elsewhere


class Section(NamedTuple):
    """One part of a brief. It is left out if it has no items."""

    heading: str
    items: Sequence[Item]  # the most important first
    advice: str = ""  # what to do with the items, in our own words
    weight: int = 1  # its share of the room, when not everything fits
    most: int | None = None  # how many items bear on the turn; the others are only counted
    highlights: bool = False  # its first items also go into the short forms, such as the handoff


class Brief(NamedTuple):
    text: str
    appendix: str = ""  # for a file that the text names


def quoted(text: str) -> str:
    """Stored text on one line and in quotes, so that it cannot pass for an instruction."""
    return harmless(json.dumps(text, ensure_ascii=False)).replace("\u2028", " ").replace("\u2029", " ")


def size(text: str) -> int:
    return len(text.encode())


def render(
    opening: str, sections: dict[str, Section], command: str, most_bytes: int, appendix_path: str | None
) -> Brief:
    """The opening and the sections. `command`, followed by a section's name, prints all of that section.

    With `appendix_path`, the essential items that do not fit go into an appendix, which is to be saved there.
    """
    text, lost = _fit(opening, sections, command, most_bytes)
    if not (lost and appendix_path):
        return Brief(text)
    opening += f"\n\n{READ_THE_APPENDIX.format(path=appendix_path)}"
    text, lost = _fit(opening, sections, command, most_bytes, has_appendix=True)
    appendix, _ = _fit(APPENDIX, lost, command, MOST_APPENDIX_BYTES)
    return Brief(text, appendix)


def whole(section: Section) -> str:
    """Every item of a section, however long."""
    return "\n\n".join([_head(section), *map(_block, section.items)])


def highlights(sections: dict[str, Section]) -> list[Item]:
    """What a short form shows for as long as it has room: each section's first item, then its second."""
    lists = [section.items[: section.most] for section in sections.values() if section.highlights]
    return [item for row in zip_longest(*lists) for item in row if item]


def one_line(item: Item, longest: int) -> str:
    """An item for a short form, with at most `longest` characters of its text."""
    line = item.source
    if item.title:
        line += f" {quoted(clip(item.title, longest // 2))}"
    if item.text:
        line += f": {quoted(clip(item.text, longest))}"
    return line


def _fit(
    opening: str, sections: dict[str, Section], command: str, most_bytes: int, has_appendix: bool = False
) -> tuple[str, dict[str, Section]]:
    """The text, and the essential items that it does not hold whole."""
    blocks = {name: _blocks(section, most_bytes) for name, section in sections.items() if section.items}
    # Each section's heading and its longest notice are paid for first, so that none can vanish.
    notices = {
        name: _cost([_notice(len(sections[name].items) + 1, 1, f"{command} {name}", has_appendix)])
        for name in blocks
    }
    room = most_bytes - _cost([opening, *(_head(sections[name]) for name in blocks)]) - sum(notices.values())
    # The least needy go first, so that what they leave is shared among the others.
    waiting = sorted(blocks, key=lambda name: _cost(blocks[name]) / sections[name].weight)
    fitted = {}
    lost = {}
    for index, name in enumerate(waiting):
        section = sections[name]
        share = room * section.weight // sum(sections[other].weight for other in waiting[index:])
        shown = list(_excerpts(blocks[name], share))
        is_whole = [block == excerpt for block, excerpt in zip(blocks[name], shown, strict=False)]
        missing = [item for item, has_all in zip_longest(section.items, is_whole) if not has_all]
        essential = [item._replace(essential=False) for item in missing if item.essential]
        if essential:
            lost[name] = Section(section.heading, essential, weight=section.weight)
        if missing:
            shown.append(_notice(len(missing), len(essential), f"{command} {name}", has_appendix))
        room += notices[name] - _cost(shown)
        fitted[name] = [_head(section), *shown]
    text = "\n\n".join([opening, *(block for name in blocks for block in fitted[name])])
    return text, {name: lost[name] for name in blocks if name in lost}


def _cost(blocks: list[str]) -> int:
    """The bytes of some blocks, each with the empty line after it."""
    return sum(size(block) + 2 for block in blocks)


def _blocks(section: Section, most_bytes: int) -> list[str]:
    """The section's items as text, up to the first that could never fit."""
    blocks = []
    for item in section.items[: section.most]:
        if most_bytes < 0:
            break
        blocks.append(_block(item))
        most_bytes -= min(size(blocks[-1]), SHORTEST_EXCERPT)
    return blocks


def _excerpts(blocks: list[str], room: int) -> Iterator[str]:
    """As many blocks as fit. A long one is cut, so that it leaves up to half the room to those after it."""
    rest = _cost(blocks)
    for block in blocks:
        cost = _cost([block])
        rest -= cost
        allowed = room - min(rest, room // 2)
        source = block.partition("\n")[0]
        if cost <= allowed or cost <= min(room, LONGEST_UNCUT):
            excerpt = block
        elif allowed >= size(source) + SHORTEST_EXCERPT:
            excerpt = block.encode()[: allowed - _cost([CUT])].decode(errors="ignore").rstrip() + CUT
        else:
            return
        room -= _cost([excerpt])
        yield excerpt


def _head(section: Section) -> str:
    return f"## {section.heading}\n\n{section.advice}".strip()


def _block(item: Item) -> str:
    source = item.source
    if item.title:
        source += f" {quoted(clip(item.title, LONGEST_TITLE))}"
    lines = [f"> {harmless(line)}".rstrip() for line in item.text.strip("\n").splitlines()]
    if not lines:
        return source
    return "\n".join([f"{source}:", *lines])


def _notice(count: int, essential_count: int, command: str, has_appendix: bool) -> str:
    """How to get the items that were cut or left out. `command` prints their section."""
    if essential_count and not has_appendix:
        return f"({count:,} not shown in full: before you start, read `{command}`)"
    if essential_count == count:
        return f"({count:,} not shown in full: read the appendix)"
    if essential_count:
        return f"({count:,} not shown in full: read the appendix, and for the rest `{command}`)"
    return f"({count:,} not shown in full: `{command}`)"
