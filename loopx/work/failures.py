"""Picking out of a validator's output what its reader needs: which tests failed, and why."""

import re
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

MOST_TESTS = 20
MOST_EXCERPT_CHARS = 6_000
LONGEST_SHOWN_LINE = 400
LONGEST_KEPT_LINE = 20_000  # long enough that no secret is cut before it is redacted
LINES_BEFORE = 4
LINES_AFTER = 20
MOST_KEPT_LINES = 300

# Each pattern has one group, which is the test's name.
FAILED_TEST = re.compile(
    "|".join(
        (
            r"(?:FAILED|ERROR) (\S+\.py(?:::[^\[\s]+(?:\[.*?\])?)?)(?: - .*)?",  # pytest's summary
            r"(\S+::\S.*?) (?:FAILED|ERROR)(?: +\[ *\d+%\])?",  # pytest -v
            r"(?:FAIL|ERROR): (\w+ \([\w.]+\)).*",  # unittest
            r"● (?!Console$)(.+)",  # jest
            r"FAIL +(\S.* > .+)",  # vitest
            r"not ok \d+ (?:- )?(?!.*# (?i:todo|skip))(.+)",  # TAP
            r"✖ (.+) \([\d.]+m?s\)",  # node --test
            r"--- FAIL: (\S+).*",  # go test
            r"test (.+) \.\.\. FAILED",  # cargo test
            r"---- (.+) stdout ----",  # cargo test, also with -q
        )
    )
)
# Tape reports each assertion, often as just "should be equal", under a comment that names the test.
TAPE_FAILURE = re.compile(r"not ok \d+ (?!- )")
# Mocha numbers its failures after this line. A name runs over several lines, and ends in a colon.
MOCHA_SUMMARY = re.compile(r"\d+ failing")
MOCHA_FAILURE = re.compile(r"\d+\) (.+)")
# Lines that start or hold an explanation, and name no test.
EXPLANATION = re.compile(
    r"_{3,} .+ _{3,}$|E {3}|Traceback \(most|[\w.]*(Error|Exception)\b.*:"
    r"|error(\[\w+\])?:|panic:|thread '.*panicked"
)
CLASH = re.compile(
    r"address already in use|eaddrinuse|port is already allocated|port \d+ is (already )?in use"
    r"|database (table )?is locked|sqlite_busy|text file busy|resource busy|\bebusy\b"
    r"|(could not|unable to|failed to|cannot) (acquire|obtain|get) (\w+ ){0,2}lock|\.lock'?: file exists"
    r"|(accessed|used|locked) by (other users|another process)"
)
CLASH_WORDS = re.compile("use|lock|busy|alloc")  # a quick test that spares most lines the slow one
COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Failure(NamedTuple):
    command: str
    exit_code: int | None  # None if it ran out of time
    output: str
    tests: tuple[str, ...]
    looks_like_clash: bool  # a busy port, or a locked file or database


class FailureReader:
    """Reads output line by line, in bounded memory."""

    def __init__(self) -> None:
        self._tests: dict[str, None] = {}
        self._clash = False
        self._recent: deque[str] = deque(maxlen=LINES_BEFORE)
        # Kept apart, so that errors which passing tests log cannot crowd out a failing test.
        self._about_tests: list[str] = []
        self._about_errors: list[str] = []
        self._excerpt = self._about_errors
        self._lines_to_keep = 0
        self._in_tap = False
        self._tap_heading = ""
        self._in_mocha_summary = False
        self._mocha_name: list[str] = []

    def read(self, line: str) -> None:
        line = line[:LONGEST_KEPT_LINE].rstrip()
        if "\x1b" in line:
            line = COLOUR.sub("", line)
        text = line.lstrip()[:1000]
        lowered = text.lower()
        if not self._clash and CLASH_WORDS.search(lowered) and CLASH.search(lowered):
            self._clash = True
        name = self._failed_test(text)
        if name and len(self._tests) < MOST_TESTS:
            self._tests[name] = None
        if name or text.startswith("E   "):
            self._start_excerpt(self._about_tests)
        elif EXPLANATION.match(text) and not self._lines_to_keep:
            self._start_excerpt(self._about_errors)
        if self._lines_to_keep:
            self._lines_to_keep -= 1
            self._excerpt.append(line)
        else:
            self._recent.append(line)

    def _start_excerpt(self, excerpt: list[str]) -> None:
        if len(excerpt) >= MOST_KEPT_LINES:
            return
        if excerpt is not self._excerpt and self._lines_to_keep:
            excerpt += self._excerpt[-LINES_BEFORE:]
        excerpt += self._recent
        self._recent.clear()
        self._excerpt = excerpt
        self._lines_to_keep = LINES_AFTER

    def _failed_test(self, text: str) -> str | None:
        found = FAILED_TEST.fullmatch(text)
        if found:
            name = found[found.lastindex or 0]
            if self._tap_heading and TAPE_FAILURE.match(text):
                return f"{self._tap_heading}: {name}"
            return name
        if text.startswith("TAP version"):
            self._in_tap = True
        elif self._in_tap and text.startswith("# "):
            self._tap_heading = text.removeprefix("# ")
        if self._in_mocha_summary:
            return self._mocha_test(text)
        self._in_mocha_summary = bool(MOCHA_SUMMARY.fullmatch(text))
        return None

    def _mocha_test(self, text: str) -> str | None:
        start = MOCHA_FAILURE.fullmatch(text)
        if start:
            self._mocha_name = [start[1]]
        elif text and 0 < len(self._mocha_name) < 10:
            self._mocha_name.append(text)
        else:
            self._mocha_name = []
        if not self._mocha_name or not text.endswith(":"):
            return None
        name, self._mocha_name = " ".join(self._mocha_name), []
        return name.removesuffix(":")

    def failure(self, command: str, exit_code: int | None, tail: str, clean: Callable[[str], str]) -> Failure:
        """`tail` is the end of the output. `clean` makes a text fit to be shown."""
        tail = clean(COLOUR.sub("", tail))
        excerpt = clean("\n".join(self._about_tests or self._about_errors))
        shown = {line.strip() for line in tail.splitlines()}
        output = tail
        if any(line.strip() not in shown for line in excerpt.splitlines() if line.strip()):
            lines = [line[:LONGEST_SHOWN_LINE] for line in excerpt.splitlines()]
            output = "\n".join(lines)[:MOST_EXCERPT_CHARS].strip() + f"\n[...]\n{tail}"
        tests = tuple(clean(name)[:LONGEST_SHOWN_LINE] for name in self._tests)
        return Failure(command, exit_code, output, tests, self._clash)
