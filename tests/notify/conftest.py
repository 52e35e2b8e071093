import pytest

from loopx.notify import courier
from tests.notify.support import Lark, Webhook, serving
from tests.turns.support import Hosts


@pytest.fixture(autouse=True)
def quick_and_direct(monkeypatch):
    monkeypatch.setattr(courier, "TICK_SECONDS", 0.05)
    monkeypatch.setattr(courier, "FIRST_RETRY_SECONDS", 0.05)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def hook():
    with serving(Webhook()) as service:
        yield service
        service.may_answer.set()


@pytest.fixture
def lark():
    with serving(Lark()) as service:
        yield service


@pytest.fixture
def hosts(tmp_path):
    return Hosts(tmp_path / "calls")
