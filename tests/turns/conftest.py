import pytest

from tests.turns.support import Hosts


@pytest.fixture
def hosts(tmp_path):
    return Hosts(tmp_path / "calls")


@pytest.fixture
def todo(goal):
    """One todo of goal `g`, done once `x.txt` says ok."""
    return goal.add("Write x", "--validate", "grep -q ok x.txt")
