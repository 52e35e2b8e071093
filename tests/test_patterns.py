import re

from tests.support import ROOT

POSSESSIVE_GROUP = re.compile(r"\)(?:[*+?]|\{+\d*,?\d*\}+)\+")


def test_no_pattern_repeats_a_group_possessively():
    """Python before 3.11.5, such as Debian 12's, matches those wrongly. Write `(?>(?:X)*)` instead."""
    lines = [line for path in (ROOT / "loopx").rglob("*.py") for line in path.read_text().splitlines()]
    assert lines and list(filter(POSSESSIVE_GROUP.search, lines)) == []
