import pytest

from loopx.hosts.surfaces import HOSTS


@pytest.fixture(autouse=True)
def outside_any_host(monkeypatch):
    for name in ("CLAUDE_PROJECT_DIR", *(host.marker for host in HOSTS.values())):
        monkeypatch.delenv(name, raising=False)
