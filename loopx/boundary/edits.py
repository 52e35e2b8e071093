"""Comparing a file with its earlier versions: which findings are new, and where new ones can be."""

from __future__ import annotations

from collections import Counter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopx.boundary.engine import Match

    Occurrence = tuple[int, str]  # a hash of the value, and the excerpt around it

# A rule reads its own line, and less than this much of the lines around it. Only a Secret reaches further.
MARGIN = 1024
STEP = 256  # Versions are compared to within this many bytes.
MOST_KEPT = 32 << 20  # bytes of clean versions held in memory


def occurrences(matches: list[Match], data: bytes) -> list[Occurrence]:
    """Each finding's value and surroundings. A password's digest is too short to tell values apart."""
    return [(hash(data[match.start : match.end]), match.excerpt) for match in matches]


def new_matches(matches: list[Match], current: list[Occurrence], earlier: list[Occurrence]) -> list[Match]:
    """The matches that the earlier versions do not account for. `current` holds one occurrence a match.

    If a value occurs more often than it did, the occurrences whose surroundings changed are the new ones.
    """
    unchanged = Counter(earlier)
    unclaimed = Counter(value for value, _ in earlier)
    moved = []
    for match, occurrence in zip(matches, current, strict=True):
        value = occurrence[0]
        if unchanged[occurrence]:
            unchanged[occurrence] -= 1
            unclaimed[value] -= 1
        else:
            moved.append((match, value))
    new = []
    for match, value in moved:
        unclaimed[value] -= 1
        if unclaimed[value] < 0:
            new.append(match)
    return new


class CleanVersions:
    """The last version of each file that had no findings, so that a history scan can read only the edits."""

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
        most = min(len(clean), len(data))
        head = _common_prefix(memoryview(clean), data, most)
        tail = _common_suffix(memoryview(clean), data, most - head)
        edit_start = data.rfind(b"\n", 0, head)
        start = data.rfind(b"\n", 0, max(0, edit_start - MARGIN)) + 1
        edit_end = data.find(b"\n", len(data) - tail)
        if edit_end < 0:
            return data[start:]
        end = data.find(b"\n", edit_end + MARGIN)
        if end < 0:
            return data[start:]
        return data[start : end + 1]


def _common_prefix(old: memoryview, new: bytes, most: int) -> int:
    """How many bytes both start with, up to `most`, by binary search."""
    length = 0
    step = (1 << most.bit_length()) // 2
    while step >= STEP:
        if length + step <= most and new.startswith(old[length : length + step], length):
            length += step
        step //= 2
    return length


def _common_suffix(old: memoryview, new: bytes, most: int) -> int:
    """How many bytes both end with, up to `most`, by binary search."""
    length = 0
    step = (1 << most.bit_length()) // 2
    while step >= STEP:
        piece = old[len(old) - length - step : len(old) - length]
        if length + step <= most and new.endswith(piece, 0, len(new) - length):
            length += step
        step //= 2
    return length
