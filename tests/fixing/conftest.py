import pytest

from tests.fixing.support import Shop
from tests.turns.conftest import hosts  # noqa: F401


@pytest.fixture
def shop(hosted, goal, hosts):  # noqa: F811
    """A goal that takes the issues labelled `loopx`, on each forge."""
    return Shop(hosted, goal, hosts)
