import pytest

from tests.turns.support import Hosts


@pytest.fixture
def hosts(tmp_path):
    return Hosts(tmp_path / "calls")
