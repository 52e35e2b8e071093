"""The list items and headings of a Markdown text, with the lines that each takes up."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, html_block
from markdown_it.token import Token

from loopx.importers import files
from loopx.store.yamltext import BadText

MAX_LINES = 2_000_000
MARKS = {"": "open", "x": "done", "-": "deferred"}
LABEL_LEVEL = 7  # of a line such as `Done:`, which acts as a heading below all real ones
_BOX = r"\\?\[(?P<mark>\s*|[^\w\s\\]|\s*[xX]\s*)\\?\](?!\()"
_BOXED = re.compile(rf"(?:{_BOX}|(?P<sign>[☐☑☒✅]))(?P<star>\\?\*(?=\s))?\s*(?P<text>.*)")
_SIGNS = {"☐": "", "☑": "x", "☒": "x", "✅": "x"}
# People start an item in more ways than Markdown knows: `•`, `a.`, `-[ ]`, or a box with no bullet.
_BULLET = re.compile(
    r"\ufeff?(?P<quote>(?>(?:> ?)*))(?P<indent>[ \t\xa0\u3000]*+)"
    rf"(?:(?:[-*+•◦▪‣●○·–—]|\d{{1,9}}[.)]|[a-z][.)])\s*+(?={_BOX})"
    r"|(?:[-*+•◦▪‣●○·–—]|\d{1,9}[.)])\s++(?![-*\s]*$)"
    r"|(?=\[[ xX/-]\]\s|[☐☑☒]))"
)
_LABEL = re.compile(r"\*\*[^*]{1,80}\*\*:?|\w[\w'’-]*(?: [\w'’-]+){0,2}:")
_WORDS = re.compile(r"[\w(\"'`]")
_MARGIN = re.compile(r"(?>(?:> ?)*)([ \t]*)")
_PRIORITY = re.compile(r"(?:^|(?<=\s))\[([Pp]\d+)\](?!\()\s*")


@dataclass(eq=False)
class Item:
    line: int
    text: str
    mark: str = ""  # what is in its box
    optional: bool = False  # written `- [ ]*`
    parent: "Item | None" = None
    body: str = ""  # what is indented under it, other than further items
    lines: list[int] = field(default_factory=list)  # those that are not blank


class Heading(NamedTuple):
    level: int
    text: str


@dataclass
class Outline:
    items: list[Item] = field(default_factory=list)
    headings: dict[int, Heading] = field(default_factory=dict)  # by line
    # Every line that is in no item and not blank. A code block or a comment is one entry.
    outside: dict[int, str] = field(default_factory=dict)
    rules: set[int] = field(default_factory=set)  # the lines that only draw a rule or underline a heading


def split_priority(text: str) -> tuple[str | None, str]:
    """The `[P1]` in a title, and the title without it."""
    match = _PRIORITY.search(text)
    if not match:
        return None, text
    return match[1], (text[: match.start()] + text[match.end() :]).strip()


def parse(text: str, plain_bullets: bool = False) -> Outline:
    """Find the items that have a box. With `plain_bullets`, if none has, every bullet is an item."""
    if text.count("\n") > MAX_LINES:
        raise BadText(f"more than the limit of {MAX_LINES:,} lines")
    lines = text.replace("\xa0", " ").split("\n")  # text copied from a web page has no-break spaces
    tokens = _tokens(lines)
    items = _items(tokens, boxed=True)
    if plain_bullets and not items:
        items = _items(tokens, boxed=False)
    if len(items) > files.MAX_RECORDS:
        raise files.too_many()
    owners = _nest(tokens, items)
    owned: dict[Item, list[str]] = {}
    outline = Outline(list(items.values()))
    for index, line in enumerate(lines):
        owner = owners.get(index)
        if owner:
            owned.setdefault(owner, []).append(line.rstrip())
            if line.strip():
                owner.lines.append(index + 1)
        elif line.strip():
            outline.outside[index + 1] = line.strip()
    for item, own_lines in owned.items():
        _read_body(item, own_lines)
    _read_outside(tokens, lines, outline)
    return outline


def statements(text: str) -> list[str]:
    """Each list item of a text, without its bullet and box, and each line that is in no list."""
    found = []
    for token in _tokens(text.split("\n")):
        if token.type == "inline" and token.level > 1:
            content = " ".join(token.content.split())
            boxed = _BOXED.match(content)
            if boxed:
                content = boxed["text"]
            found.append(content)
        elif token.type in ("inline", "fence"):
            found += token.content.split("\n")
    return [each.strip() for each in found if each.strip()]


@cache
def _parser() -> MarkdownIt:
    """A parser of blocks only. Without indented code, an item that is indented too far is still an item."""
    parser = MarkdownIt("commonmark", {"maxNesting": 4 * files.MAX_DEPTH})
    parser.disable(["code", "reference", "inline", "text_join"])
    parser.block.ruler.at("html_block", _comment_block, {"alt": ["paragraph", "blockquote"]})
    return parser


def _comment_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Only a comment hides the items in it. A tag such as `<details>` does not."""
    is_comment = state.src.startswith("<!--", state.bMarks[start] + state.tShift[start])
    return is_comment and html_block(state, start, end, silent)


def _tokens(lines: list[str]) -> list[Token]:
    return _parser().parse("\n".join(_standard_lines(lines)))


def _standard_lines(lines: list[str]) -> Iterator[str]:
    """Write any bullet as `-`, and a label as a heading, so that the parser sees what the writer meant.

    Markdown takes a bullet that is indented too far for text, so each step of indent is capped.
    """
    enclosing = [(-2, -2)]  # the indent of each open bullet, as written and as capped
    for line in lines:
        bullet = _BULLET.match(line)
        if bullet:
            indent = len(bullet["indent"].replace("\u3000", "  ").expandtabs(4))
            while indent < enclosing[-1][0] + 2:
                enclosing.pop()
            written, capped = enclosing[-1]
            capped += min(indent - written, 5)
            enclosing.append((indent, capped))
            yield f"{bullet['quote']}{' ' * capped}- {line[bullet.end() :]}"
        elif _LABEL.fullmatch(line.rstrip()):
            yield f"# {line}"
        else:
            yield line


def _items(tokens: list[Token], boxed: bool) -> dict[int, Item]:
    """The items, by the index of the token that opens each."""
    items = {}
    for index, token in enumerate(tokens[:-2]):
        first = tokens[index + 2]
        if token.type != "list_item_open" or first.type != "inline" or not first.map:
            continue
        line, text = first.map[0] + 1, first.content.partition("\n")[0].strip()
        box = _BOXED.match(text)
        if box:
            mark = _SIGNS.get(box["sign"], box["mark"]).strip().lower()
            items[index] = Item(line, box["text"], mark, optional=bool(box["star"]))
        elif not boxed:
            items[index] = Item(line, text)
    return items


def _nest(tokens: list[Token], items: dict[int, Item]) -> dict[int, Item]:
    """Set each item's parent. Returns the innermost item of each line, counted from 0."""
    owners: dict[int, Item] = {}
    depths: dict[Item | None, int] = {None: 0}
    for index, item in items.items():
        start, end = tokens[index].map or (0, 0)
        item.parent = owners.get(start)
        depths[item] = depths[item.parent] + 1
        if depths[item] > files.MAX_DEPTH:
            raise files.too_deep(item.line)
        owners.update(dict.fromkeys(range(start, end), item))
    return owners


def _split_margin(line: str) -> tuple[int, str]:
    """How far a line is indented, inside any quote marks, and its text."""
    margin = _MARGIN.match(line)
    assert margin
    return len(margin[1].expandtabs(4)), line[margin.end() :]


def _read_body(item: Item, lines: list[str]) -> None:
    """Unindented lines directly below an item continue its title. The rest is its body."""
    own_indent = _split_margin(lines[0])[0]
    below = [_split_margin(line) for line in lines[1:]]
    wrapped = []
    for indent, text in below:
        if indent > own_indent or not _WORDS.match(text):
            break
        wrapped.append(text)
    item.text = " ".join([item.text, *wrapped])
    below = below[len(wrapped) :]
    margin = min((indent for indent, text in below if text and indent > own_indent), default=0)
    item.body = "\n".join(" " * (indent - margin) + text for indent, text in below).strip("\n")


def _read_outside(tokens: list[Token], lines: list[str], outline: Outline) -> None:
    """Tell apart the headings, rules, code blocks and comments among the lines that are in no item."""
    for index, token in enumerate(tokens):
        if not token.map or token.map[0] + 1 not in outline.outside:
            continue
        start, end = token.map
        if token.type == "hr":
            outline.rules.add(end)
        elif token.type == "heading_open":
            level = int(token.tag[1])
            if token.markup[0] != "#":
                outline.rules.add(end)
            elif _LABEL.fullmatch(lines[start].rstrip()):
                level = LABEL_LEVEL
            if end - start <= 2:  # several lines above a rule are a paragraph to their writer
                outline.headings[start + 1] = Heading(level, tokens[index + 1].content)
        elif token.type in ("fence", "html_block"):
            _require_closed(token, lines[start:end])
            for line in range(start + 1, end + 1):
                outline.outside.pop(line, None)
            outline.outside[start + 1] = "\n".join(lines[start:end]).strip()
    outline.outside = dict(sorted(outline.outside.items()))


def _require_closed(token: Token, lines: list[str]) -> None:
    """Markdown lets an unclosed block run to the end, which would hide every item after it."""
    closer = token.markup or "-->"
    if token.type == "fence":
        lines = lines[1:]
    if token.map and not any(closer in line for line in lines):
        raise BadText(f"this block is never closed with {closer}", token.map[0] + 1)
