import pytest

from tests.work.rig import Rig


@pytest.fixture
def rig(goal, tmp_path):
    made = Rig(goal, tmp_path / "rig")
    yield made
    made.close()
