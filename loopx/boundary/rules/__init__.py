"""What a rule is, and the index that finds where rules apply. The rules are in the modules beside this."""

from __future__ import annotations

import re

from ahocorasick_rs import BytesAhoCorasick, Implementation

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence

    Found = re.Match[bytes]
    Span = tuple[int, int, "Rule"]

CHUNK = 1 << 16
LONGEST_ANCHOR = 256
DFA_THRESHOLD = 500_000  # bytes. A DFA searches three times as fast, and takes four times as long to build.
# A token starts where no letter or digit precedes it, except as the end of an escape.
OPENS = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F][0-9A-Fa-f])|(?<=[\[;]\dm)|(?<=[\[;]\d\dm))"


class Rule:
    """One kind of finding.

    `pattern` is tried wherever one of the literal `anchors` occurs, after stepping left over any bytes
    in `back`. Group 1 is the private value, unless `widen` gives its extent. `check` can reject a match.
    Every repeat in a pattern is bounded unless the match cannot fail after it, which keeps time linear.
    `example` is a template that the tests fill in: `<a36>` is 36 random letters and digits.
    """

    def __init__(
        self,
        name: str,
        category: str,
        anchors: Sequence[str],
        pattern: str,
        example: str,
        check: Callable[[Found], bool] | None = None,
        back: bytes = b"",
        widen: Callable[[Found], tuple[int, int]] | None = None,
    ) -> None:
        self.name = name
        self.category = category
        self.anchors = anchors
        self.pattern = pattern
        self.example = example
        self.check = check
        self.back = back
        self.widen = widen
        self.compiled: re.Pattern[bytes] | None = None

    def examples(self) -> list[str]:
        return [self.example]

    def source(self) -> str:
        return self.pattern

    def compile(self) -> re.Pattern[bytes]:
        """Compile the pattern on first use. Compiling every rule would take longer than a commit hook."""
        self.compiled = re.compile(self.source().encode())
        return self.compiled


class Index:
    """Rules, looked up by their anchors in one pass over the data.

    With `fold`, a table for `bytes.translate`, anchors are sought in the translated data.
    """

    def __init__(self, rules: Iterable[Rule], fold: bytes | None = None) -> None:
        self.fold = fold
        by_anchor: dict[bytes, list[Rule]] = {}
        for rule in rules:
            for anchor in rule.anchors:
                by_anchor.setdefault(anchor.encode(), []).append(rule)
        self.rules = list(by_anchor.values())
        self.anchors = list(by_anchor)
        self.automaton = BytesAhoCorasick(self.anchors, implementation=Implementation.ContiguousNFA)
        self.bytes_read = 0

    def spans(self, data: bytes) -> Iterator[Span]:
        """Every value that a rule finds. Chunks bound the memory that anchor hits take."""
        if self.bytes_read < DFA_THRESHOLD <= self.bytes_read + len(data):
            self.automaton = BytesAhoCorasick(self.anchors, implementation=Implementation.DFA)
        self.bytes_read += len(data)
        resume_at: dict[Rule, int] = {}  # the end of each rule's last match
        for base in range(0, len(data), CHUNK):
            chunk = data[base : base + CHUNK + LONGEST_ANCHOR]
            if self.fold:
                chunk = chunk.translate(self.fold)
            for number, offset, _ in self.automaton.find_matches_as_indexes(chunk, overlapping=True):
                for rule in self.rules[number]:
                    at = base + offset
                    if rule in resume_at and at < resume_at[rule]:
                        continue
                    if rule.back:
                        before = data[max(0, at - 128) : at]
                        at -= len(before) - len(before.rstrip(rule.back))
                    found = (rule.compiled or rule.compile()).match(data, at)
                    if found is None:
                        continue
                    if rule.check is None or rule.check(found):
                        if rule.widen:
                            start, end = rule.widen(found)
                        else:
                            start, end = found.span(1)
                        resume_at[rule] = end
                        yield start, end, rule
                    elif found.end() - at > 64:
                        # Trying again at each anchor inside a long rejected value would take quadratic time.
                        resume_at[rule] = found.end()
