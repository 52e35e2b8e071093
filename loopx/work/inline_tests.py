"""Tests that live inside source files: Rust's and Zig's, Vitest's, and examples in documentation."""

import re
from difflib import SequenceMatcher
from posixpath import splitext

# Each block ends at the closing brace that is indented like its first line, as formatters write it.
_TO_ITS_BRACE = rb".*?(?:\{\}|;|\{.*?\n(?P=indent)\})$"
_RUST = re.compile(
    rb"^(?P<indent>[ \t]*)(?:#\[[^\n]*\]\n[ \t]*)*#\[(?:cfg\((?:all\()?test\b|(?:\w+::)*(?:rs)?test\b)"
    + _TO_ITS_BRACE
    + rb"|^[ \t]*//[/!] ```.*?```[^\n]*",
    re.MULTILINE | re.DOTALL,
)
_ZIG = re.compile(rb'^(?P<indent>[ \t]*)test ["{]' + _TO_ITS_BRACE, re.MULTILINE | re.DOTALL)
_VITEST = re.compile(
    rb"^(?P<indent>[ \t]*)if \(import\.meta\.vitest\)" + _TO_ITS_BRACE, re.MULTILINE | re.DOTALL
)
_DOCTEST = re.compile(rb"""^[ \t]*(?:>>>|iex>) .*(?:\n[ \t]*(?!"{3}|'{3})\S.*)*""", re.MULTILINE)
BY_EXTENSION = {
    ".rs": _RUST,
    ".zig": _ZIG,
    **dict.fromkeys((".js", ".mjs", ".jsx", ".ts", ".tsx"), _VITEST),
    **dict.fromkeys((".py", ".ex"), _DOCTEST),
}


def may_hold_tests(path: str) -> bool:
    return splitext(path)[1] in BY_EXTENSION


def with_old_tests(path: str, old: bytes, new: bytes) -> bytes:
    """The new file, with the tests that it changes or removes put back. Its other changes are kept."""
    pattern = BY_EXTENSION[splitext(path)[1]]
    old = old.replace(b"\r\n", b"\n")
    plain_new = new.replace(b"\r\n", b"\n")
    old_tests = {found[0] for found in pattern.finditer(old)}
    new_tests = {found[0] for found in pattern.finditer(plain_new)}
    if old_tests <= new_tests:
        return new
    old_code, lost = _take_out(pattern, old, old_tests - new_tests)
    lines, _ = _take_out(pattern, plain_new, new_tests - old_tests)
    changes = SequenceMatcher(None, old_code, lines).get_opcodes()
    for place, test in reversed(lost):
        new_place = 0
        for _, old_start, old_end, new_start, new_end in changes:
            if old_start < place <= old_end:
                new_place = min(new_start + place - old_start, new_end)
        lines.insert(new_place, test)
    return b"\n".join(lines)


def _take_out(
    pattern: re.Pattern[bytes], content: bytes, tests: set[bytes]
) -> tuple[list[bytes], list[tuple[int, bytes]]]:
    """The lines without these tests, and each test with the number of those lines that come before it."""
    lines: list[bytes] = []
    taken = []
    end = 0
    for found in pattern.finditer(content):
        if found[0] in tests:
            lines += content[end : found.start()].split(b"\n")[:-1]
            taken.append((len(lines), found[0]))
            end = found.end() + 1
    return lines + content[end:].split(b"\n"), taken
