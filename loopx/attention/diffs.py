"""A patch for a page: redacted, split into files and hunks, numbered and highlighted."""

import os
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import groupby
from typing import TYPE_CHECKING

from typing_extensions import TypedDict

from loopx.model.values import printable

if TYPE_CHECKING:
    from pygments.lexer import Lexer

CODE_MARKS = ("+", "-", " ")
HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
LONGEST_HIGHLIGHTED_LINE = 500  # a lexer can take quadratic time on minified code
MOST_HIGHLIGHTED_LINES = 10_000
# The class of each kind of token that has a colour, by the start of its name in Pygments.
CLASSES = {
    "Token.Comment": "comment",
    "Token.Keyword": "keyword",
    "Token.Operator.Word": "keyword",
    "Token.Literal.String": "string",
    "Token.Literal.Number": "number",
    "Token.Name.Builtin": "number",
    "Token.Name.Function": "defined",
    "Token.Name.Class": "defined",
    "Token.Name.Decorator": "defined",
    "Token.Name.Tag": "defined",
    "Token.Generic.Heading": "defined",
    "Token.Generic.Subheading": "defined",
}

Span = str | tuple[str, str]  # plain text, or a class and its text
Line = tuple[str, int | None, int | None, list[Span]]  # its mark, its old and new numbers, and its text


class Hunk(TypedDict):
    heading: str
    lines: list[Line]


def redacted(patch: str, redact: Callable[[str], str]) -> str:
    """Redact the code without its marks, which would hide a secret's shape. Every line keeps its place."""
    result: list[str] = []
    for is_code, group in groupby(patch.split("\n"), key=lambda line: line.startswith(CODE_MARKS)):
        lines = list(group)
        if not is_code:
            result += map(redact, lines)
            continue
        code = [line[1:] for line in lines]
        clean = redact("\n".join(code)).split("\n")
        if len(clean) != len(code):  # one marker stands for several lines
            untouched = set(clean)
            clean = [_unless_touched(line, untouched) for line in code]
        result += [line[0] + text for line, text in zip(lines, clean, strict=True)]
    return "\n".join(result)


def _unless_touched(line: str, untouched: set[str]) -> str:
    if line in untouched:
        return line
    return "[redacted]"


def sections(patch: str) -> list[str]:
    """Each file's part of a patch. Git writes a file that changes its type as two parts with one heading."""
    parts = re.split(r"^(?=diff --git )", patch, flags=re.MULTILINE)[1:]
    headings = groupby(parts, key=lambda part: part.partition("\n")[0])
    return ["".join(group) for _, group in headings]


def notes(section: str) -> list[str]:
    """What git says of a file apart from its lines, such as a new mode or an old name."""
    pattern = r"^(?:new file mode|deleted file mode|old mode|new mode|rename from) .*"
    return [printable(note) for note in re.findall(pattern, section, flags=re.MULTILINE)]


@lru_cache(maxsize=256)
def hunks(path: str, section: str) -> list[Hunk]:
    lexer = None
    if section.count("\n") <= MOST_HIGHLIGHTED_LINES:
        lexer = _lexer(os.path.basename(path))
    found: list[Hunk] = []
    for part in re.split(r"^(?=@@ -|diff --git )", section, flags=re.MULTILINE):
        heading, *lines = part.split("\n")
        starts = HUNK.match(heading)
        if starts:
            code = [line for line in lines if line.startswith(CODE_MARKS)]
            numbered = _numbered(code, int(starts[1]), int(starts[2]), lexer)
            found.append({"heading": _visible(heading), "lines": list(numbered)})
    return found


def _numbered(code: list[str], old: int, new: int, lexer: "Lexer | None") -> Iterator[Line]:
    # Each side is highlighted by itself, since only then is it the text of a real file.
    before = _highlighted([_visible(line[1:]) for line in code if line[0] != "+"], lexer)
    after = _highlighted([_visible(line[1:]) for line in code if line[0] != "-"], lexer)
    for line in code:
        if line[0] == "-":
            yield ("-", old, None, next(before))
            old += 1
        elif line[0] == "+":
            yield ("+", None, new, next(after))
            new += 1
        else:
            next(before)
            yield (" ", old, new, next(after))
            old += 1
            new += 1


def _visible(line: str) -> str:
    """Escape what cannot be seen, such as the marks that make code read in another order than it runs."""
    if line.isprintable():
        return line
    return "\t".join(map(printable, line.removesuffix("\r").split("\t")))


def _highlighted(lines: list[str], lexer: "Lexer | None") -> Iterator[list[Span]]:
    if lexer is None or any(len(line) > LONGEST_HIGHLIGHTED_LINE for line in lines):
        for line in lines:
            yield [line]
        return
    text = "\n".join(lines) + "\n"
    tokens = [(_class_of(kind), value) for _, kind, value in lexer.get_tokens_unprocessed(text)]
    if "".join(value for _, value in tokens) != text:  # a few lexers drop what they cannot read
        tokens = [("", text)]
    spans: list[Span] = []
    for name, group in groupby(tokens, key=lambda token: token[0]):
        for number, piece in enumerate("".join(value for _, value in group).split("\n")):
            if number:
                yield spans
                spans = []
            if piece and name:
                spans.append((name, piece))
            elif piece:
                spans.append(piece)


@lru_cache(maxsize=1024)
def _lexer(file_name: str) -> "Lexer | None":
    from pygments.lexers import find_lexer_class_for_filename

    lexer_class = find_lexer_class_for_filename(file_name)
    if lexer_class is None:
        return None
    return lexer_class()


@lru_cache(maxsize=1024)
def _class_of(kind: object) -> str:
    return next((name for start, name in CLASSES.items() if str(kind).startswith(start)), "")
