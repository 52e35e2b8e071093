"""Comparing a file with its earlier versions: which findings are new, and where new ones can be."""

from __future__ import annotations

from collections import Counter

from loopx.boundary.rules.shapes import KUBERNETES_SECRET

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopx.boundary.engine import Match

    Mark = tuple[int, str]

# A rule reads its own line, and less than this much of the lines around it.
MARGIN = 1024
STEP = 256
MOST_KEPT = 32 << 20
# The exception to the margin: a Kubernetes Secret's values can be any distance from its `kind`.
_SECRET_ANCHORS = [anchor.encode() for anchor in KUBERNETES_SECRET.anchors]


def marks(matches: list[Match], data: bytes) -> list[Mark]:
    """Each finding's value and surroundings. Its digest would not do: a password's is short on purpose."""
    return [(hash(data[match.start : match.end]), match.excerpt) for match in matches]


def brought(matches: list[Match], now: list[Mark], earlier: list[Mark]) -> list[Match]:
    """The occurrences of each value beyond those it had. Of several, those in new surroundings are new."""
    unchanged, spare = Counter(earlier), Counter(value for value, _ in earlier)
    moved = []
    for match, mark in zip(matches, now, strict=True):
        if unchanged[mark]:
            unchanged[mark] -= 1
            spare[mark[0]] -= 1
        else:
            moved.append((match, mark[0]))
    new = []
    for match, value in moved:
        spare[value] -= 1
        if spare[value] < 0:
            new.append(match)
    return new


class CleanVersions:
    """The last version of each file in which nothing was found: a shortcut through long histories."""

    def __init__(self) -> None:
        self._by_path: dict[str, bytes] = {}
        self._size = 0

    def keep(self, path: str, data: bytes) -> None:
        # UTF-16 and binary data have no lines to cut at.
        if 3 * MARGIN < len(data) < MOST_KEPT and b"\0" not in data:
            self._size += len(data) - len(self._by_path.get(path, b""))
            if self._size > MOST_KEPT:
                self._by_path, self._size = {}, len(data)
            self._by_path[path] = data

    def edited(self, path: str, data: bytes) -> bytes:
        """The only part of `data` that can hold a finding: the edited lines and a margin."""
        clean = self._by_path.get(path)
        if clean is None or b"\0" in data:
            return data
        if b"Secret" in data and any(anchor in data for anchor in _SECRET_ANCHORS):
            return data
        old, most = memoryview(clean), min(len(clean), len(data))
        head = tail = 0
        step = 1 << most.bit_length()
        while (step := step // 2) >= STEP:
            if head + step <= most and data.startswith(old[head : head + step], head):
                head += step
        step = 1 << (most - head).bit_length()
        while (step := step // 2) >= STEP:
            piece = old[len(old) - tail - step : len(old) - tail]
            if head + tail + step <= most and data.endswith(piece, 0, len(data) - tail):
                tail += step
        start = data.rfind(b"\n", 0, max(0, data.rfind(b"\n", 0, head) - MARGIN)) + 1
        line_end = data.find(b"\n", len(data) - tail)
        end = data.find(b"\n", line_end + MARGIN) if line_end >= 0 else -1
        return data[start : end + 1 or None]
