"""Finds what is private in bytes, text and paths, and masks it."""

from __future__ import annotations

import re
from itertools import islice

from loopx.boundary.rules import Index, labels, logins, places, shapes, tokens, transcripts
from loopx.boundary.rules.values import is_random

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence

    from loopx.boundary.rules import Span

    Mask = tuple[int, int, bytes]  # a start, an end, and the marker that is shown instead

_ANCHORED = [
    *tokens.RULES,
    *shapes.RULES,
    *logins.RULES,
    *labels.RULES,
    shapes.KUBERNETES_SECRET,
    *places.RULES,
    *transcripts.RULES,
]
RULES = shapes.OUTLINED + _ANCHORED
MARKERS = {
    "credential": b"[redacted credential]",
    "local_path": b"[redacted home]",
    "private_host": b"[redacted host]",
    "private_term": b"[redacted term]",
    "transcript": b"[redacted transcript]",
}
MOST_MATCHES = 100_000
EXCERPT_CONTEXT = 32  # bytes shown on each side of a finding
GUESSABLE_LENGTH = 24  # A shorter credential could be found by trying guesses against its digest.
STATE = "state"  # The path in the fingerprint of a finding in state, since records move.

_BYTE_ORDER = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}
_UTF8_CONTINUATION = bytes(range(0x80, 0xC0))
_BUILT_IN = Index(_ANCHORED)
_OUTLINED = Index(shapes.OUTLINED, shapes.OUTLINE)
_RANK = {rule: rank for rank, rule in enumerate(RULES)}


class Match:
    """One finding. It holds nothing private: `excerpt` is masked and `digest` cannot be reversed."""

    __slots__ = ("category", "digest", "end", "excerpt", "line", "rule", "start")

    def __init__(
        self, rule: str, category: str, start: int, end: int, line: int, digest: str, excerpt: str
    ) -> None:
        self.rule = rule
        self.category = category
        self.start = start
        self.end = end
        self.line = line
        self.digest = digest
        self.excerpt = excerpt

    def __repr__(self) -> str:
        return f"<Match {self.rule} on line {self.line}: {self.excerpt}>"


def fingerprint(match: Match, path: str) -> str:
    """The key of an exception. It survives a rebase and a moved line, but not a new value or file.

    Its prefix says where the exception belongs: in this clone, on the state branch, or in the policy file.
    """
    if match.category == "private_term":
        prefix = "term-"
    elif path == STATE:
        prefix = "state-"
    else:
        prefix = ""
    return prefix + _hash(_encode(f"{match.rule}\0{path}\0{match.digest}"))


class Scanner:
    """The built-in rules, plus the user's private terms and the project's private globs."""

    def __init__(self, terms: Sequence[str] = (), private_globs: Sequence[str] = ()) -> None:
        self._globs = private_globs
        self._terms = None
        self._salt = b""
        self.secret_manifests_seen = 0
        terms = [term.strip() for term in terms if term.strip()]
        if terms:
            from loopx.boundary.rules.words import term_rule

            self._terms = Index(map(term_rule, terms))

    def scan(self, data: bytes) -> list[Match]:
        """Findings in a file's content, in order, with byte offsets."""
        matches = self._scan(data)
        start, codec = _find_utf16(data)
        if codec:
            text = data[start:].decode(codec, "replace")
            in_utf16 = self.scan_text(text)
            _convert_offsets(in_utf16, lambda left, right: len(text[left:right].encode(codec)), start)
            lines_before = data.count(b"\n", 0, start)
            for match in in_utf16:
                match.line += lines_before
            matches = sorted(matches + in_utf16, key=lambda match: match.start)
        return matches

    def scan_text(self, text: str) -> list[Match]:
        """Findings in order, with offsets that index `text`."""
        data = _encode(text)
        matches = self._scan(data)
        _convert_offsets(matches, lambda start, end: len(data[start:end].translate(None, _UTF8_CONTINUATION)))
        return matches

    def scan_path(self, path: str) -> list[Match]:
        """Findings in a file's name. They are on line 0."""
        from loopx.boundary.rules.files import private_by

        matches = [m for m in self.scan_text(path) if m.category in ("private_term", "credential")]
        rule = private_by(path, self._globs)
        if rule:
            matches.insert(0, Match(rule, "private_file", 0, len(path), 0, "", self.redact(path)))
        for match in matches:
            match.line = 0
        return matches

    def redact(self, text: str, keep: Callable[[Match], bool] | None = None) -> str:
        """The text with a marker in place of each finding that `keep` does not accept."""
        # A marker changes its neighbours' surroundings, which can bring another finding to light.
        while True:
            matches = [match for match in self.scan_text(text) if keep is None or not keep(match)]
            if not matches:
                return text
            parts, at = [], 0
            for match in matches:
                if match.start >= at:
                    parts += [text[at : match.start], MARKERS[match.category].decode()]
                at = max(at, match.end)
            text = "".join(parts) + text[at:]

    def _scan(self, data: bytes) -> list[Match]:
        spans = list(islice(self._spans(data), MOST_MATCHES + 1))
        if not spans:
            return []
        overflow = len(spans) > MOST_MATCHES
        spans = _merge_overlaps(spans)
        masks = _masks(spans)
        matches = []
        line = 1
        counted = 0  # the offset up to which lines have been counted
        mask = 0  # the index of the mask that covers the current span
        for start, end, rule in spans:
            line += data.count(b"\n", counted, start)
            counted = start
            while masks[mask][1] <= start:
                mask += 1
            digest = self._digest(rule.category, data[start:end])
            if overflow:
                # Past the limit, a neighbouring secret may not have been found, so no context is shown.
                excerpt = masks[mask][2].decode()
            else:
                excerpt = _excerpt(data, masks, mask)
            matches.append(Match(rule.name, rule.category, start, end, line, digest, excerpt))
        if overflow:
            note = f"more than {MOST_MATCHES:,} findings; the rest are not listed"
            matches.append(
                Match("too-many-findings", "credential", counted, len(data), line, _hash(data), note)
            )
        return matches

    def _spans(self, data: bytes, decode: bool = True) -> Iterator[Span]:
        for start, end, rule in _BUILT_IN.spans(data):
            if rule is not shapes.KUBERNETES_SECRET:
                yield start, end, rule
            elif decode:
                self.secret_manifests_seen += 1
                yield from self._encoded_spans(data, start, end)
        yield from _OUTLINED.spans(data)
        if self._terms:
            from loopx.boundary.rules.words import stands_alone

            binary = b"\0" in data
            for start, end, rule in self._terms.spans(data.lower()):
                # Any few letters turn up by chance, inside longer words and in binary data.
                if rule.name == "short-private-term" and (binary or not stands_alone(data, start, end)):
                    continue
                if not (_in_marker(data, start) or _in_marker(data, end - 1)):
                    yield start, end, rule

    def _encoded_spans(self, data: bytes, start: int, end: int) -> Iterator[Span]:
        """The values of a Kubernetes Secret that are private once decoded."""
        from loopx.boundary.rules import kubernetes

        for key, value, (left, right) in kubernetes.entries(data, start, end):
            # The key goes in front because it may be the label that makes the value a password.
            spans = self._spans(key + b'="' + value + b'"', decode=False)
            rules = [rule for _, reach, rule in islice(spans, MOST_MATCHES) if reach > len(key)]
            has_credential = any(rule.category == "credential" for rule in rules)
            if has_credential or kubernetes.is_generated(key, value, data[left:right]):
                yield left, right, shapes.KUBERNETES_SECRET
            elif rules:
                yield left, right, rules[0]

    def _digest(self, category: str, value: bytes) -> str:
        if category == "private_term":
            from loopx.boundary.terms import salt

            self._salt = self._salt or salt()
            return _hash(self._salt + _encode(value.decode().casefold()))
        # Exceptions for passwords are shared, so no salt can guard them. With one byte of digest, one guess
        # in 256 fits by chance, and a changed password still loses its exception 255 times in 256.
        if category == "credential" and len(value) < GUESSABLE_LENGTH:
            return _hash(value)[:2]
        return _hash(value)


def _merge_overlaps(spans: Iterable[Span]) -> list[Span]:
    """Sort the spans, and join those of one category that overlap. The rule listed first names the result."""
    kept: list[Span] = []
    last: dict[str, int] = {}
    for start, end, rule in sorted(spans, key=lambda span: span[0]):
        at = last.get(rule.category)
        if at is not None and start < kept[at][1]:
            first, reach, other = kept[at]
            kept[at] = first, max(end, reach), min(other, rule, key=lambda one: _RANK.get(one, 0))
        else:
            last[rule.category] = len(kept)
            kept.append((start, end, rule))
    return kept


def _masks(spans: Iterable[Span]) -> list[Mask]:
    """The stretches to hide. Overlapping spans share one marker, whatever their categories."""
    masks: list[Mask] = []
    for start, end, rule in spans:
        if masks and start < masks[-1][1]:
            masks[-1] = masks[-1][0], max(end, masks[-1][1]), masks[-1][2]
        else:
            masks.append((start, end, MARKERS[rule.category]))
    return masks


def _excerpt(data: bytes, masks: Sequence[Mask], at: int) -> str:
    """A marker with a little of its line on each side, stopping short of the next finding."""
    start, end, marker = masks[at]
    left = max(start - EXCERPT_CONTEXT, 0)
    if at > 0:
        left = max(left, masks[at - 1][1])
    right = end + EXCERPT_CONTEXT
    if at + 1 < len(masks):
        right = min(right, masks[at + 1][0])
    before = data[left:start].rpartition(b"\n")[2]
    after = data[end:right].partition(b"\n")[0]
    shown = (_hide_generated(before) + marker + _hide_generated(after)).decode(errors="ignore")
    if not shown.isprintable():
        shown = "".join(char if char.isprintable() else " " for char in shown)
    return shown.strip()


def _hide_generated(context: bytes) -> bytes:
    """Hide whatever looks generated. A key often stands beside its secret, which no rule may know."""

    def hide(run: re.Match[bytes]) -> bytes:
        if is_random(run[0]):
            return b"..."
        return run[0]

    return re.sub(rb"[\w+!@#$%^&*~-]{6,}", hide, context)


def _in_marker(data: bytes, at: int) -> bool:
    """Whether the offset is inside a redaction marker. A private term may be one of a marker's words."""
    opening = data.rfind(b"[", max(0, at - 24), at + 1)
    return opening >= 0 and any(
        data.startswith(m, opening) and at < opening + len(m) for m in MARKERS.values()
    )


def _find_utf16(data: bytes) -> tuple[int, str]:
    """Where UTF-16 text starts, and its codec. The codec is empty if there is none."""
    codec = _BYTE_ORDER.get(data[:2])
    if codec:
        return 0, codec
    # PowerShell's `>>` appends UTF-16 to any file, with no byte order mark, so the end of the file decides.
    tail = data[-16:]
    every_other_byte_is_zero = tail.count(0) == 8 and not (any(tail[::2]) and any(tail[1::2]))
    if not every_other_byte_is_zero:
        return 0, ""
    if data[0] == 0:
        return 0, "utf-16-be"
    return data.index(0) - 1, "utf-16-le"


def _convert_offsets(matches: list[Match], width: Callable[[int, int], int], base: int = 0) -> None:
    """Convert offsets between bytes and characters. `width` measures an old range in the new unit."""
    old, new = 0, base
    for match in matches:
        new += width(old, match.start)
        old = match.start
        match.start, match.end = new, new + width(old, match.end)


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _hash(data: bytes) -> str:
    from hashlib import sha256

    return sha256(data).hexdigest()[:16]
