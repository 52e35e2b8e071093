import pytest


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """Term lists and their salt are per user."""
    monkeypatch.setenv("LOOPX_HOME", str(tmp_path / "loopx-home"))
