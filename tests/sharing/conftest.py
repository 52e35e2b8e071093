import pytest

from tests.sharing.support import Server, Team


@pytest.fixture
def team(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return Team(tmp_path)


@pytest.fixture
def server(team):
    """The team's remote, served over HTTP. Its clones use that address."""
    with Server(team.bare) as served:
        team.use(served.url)
        yield served


@pytest.fixture
def pair(team):
    """Two clones, and the id of a todo that both have."""
    todo = team.first.add("Shared", "--label", "old", "--label", "kept")
    team.first.ok("sync")
    return team.first, team.join("second"), todo
