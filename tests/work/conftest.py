import pytest

from tests.turns.conftest import hosts, todo  # noqa: F401
from tests.work.rig import Rig


@pytest.fixture
def rig(goal, tmp_path):
    made = Rig(goal, tmp_path / "rig")
    yield made
    made.close()
