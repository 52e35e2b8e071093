import pytest

from tests.sharing.support import Server, Team
from tests.snapshots import build_once
from tests.support import Project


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

    def build():
        todo = team.first.add("Shared", "--label", "old", "--label", "kept")
        team.first.ok("sync")
        team.join("second")
        return todo

    address = team.url.replace(str(team.folder), "")
    todo = build_once(team.folder, ("first", "second", "remote.git", "home"), build, address)
    return team.first, Project(team.folder / "second"), todo
