"""Private terms as rules, to be run over data whose ASCII letters are in lower case."""

from __future__ import annotations

import re

from loopx.boundary.rules import Rule

SHORT = 4  # A term of up to this many characters counts only as a whole word.


def term_rule(term: str) -> Rule:
    """Matches the term in any case, with its words joined as in prose, identifiers or URLs."""
    words = [term]
    trimmed = term.strip("_- \t")
    if trimmed:
        words = re.split(r"[\s_-]+", trimmed)
    letters = [[_spellings(char) for char in _composed(word)] for word in words]
    # The anchors are every spelling of the term's first letters, as many letters as keeps them few.
    anchors = [""]
    for spellings in letters[0][:16]:
        if len(anchors) * len(spellings) > 64:
            break
        anchors = [anchor + spelling for anchor in anchors for spelling in spellings]
    pattern = r"(?:[\s_.+-]|%20){0,16}".join(
        "".join(f"(?:{'|'.join(map(re.escape, spellings))})" for spellings in word) for word in letters
    )
    name = "private-term"
    if len(term) <= SHORT and term.isascii():
        name = "short-private-term"
    return Rule(name, "private_term", anchors, f"({pattern})", "")


def stands_alone(data: bytes, start: int, end: int) -> bool:
    """Whether the span is a whole word, or one part of a camelCase name."""
    before, first = data[max(0, start - 1) : start], data[start : start + 1]
    last, after = data[end - 1 : end], data[end : end + 1]
    escaped = data[max(0, start - 2) : start] in (b"\\n", b"\\t")
    opens = escaped or not before.isalpha() or (before.islower() and first.isupper())
    closes = not after.isalpha() or (
        after.isupper() and (last.islower() or data[end + 1 : end + 2].islower())
    )
    return opens and closes


def _composed(word: str) -> str:
    if word.isascii():
        return word
    from unicodedata import normalize

    return normalize("NFC", word)


def _spellings(char: str) -> list[str]:
    """A character in each case, composed or not, and as JSON and URLs escape it."""
    if char.isascii():
        return [char.lower()]
    from unicodedata import normalize

    # The last is the form at the end of a word, which differs for the Greek sigma.
    cases = {char, char.lower(), char.upper(), char.casefold(), f"a{char.upper()}".lower()[1:]}
    forms = cases | {normalize("NFD", case) for case in cases}
    for case in cases:
        forms.add("%" + case.encode().hex("%"))
        forms.add("\\u" + case.encode("utf-16-be").hex(" ", 2).replace(" ", "\\u"))
    return sorted({form.encode().lower().decode() for form in forms}, key=lambda form: (-len(form), form))
