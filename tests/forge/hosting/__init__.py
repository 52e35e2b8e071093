"""A repository on each forge, for tests: a real Gitea, and stand-ins for GitHub and GitLab on loopback.

    def test_it(hosted, goal):             # runs once on each forge; `gitea`, `github` or `gitlab` gives one
        hosted.attach(goal)                # `origin`, with main pushed, and a login for ROBOT
        number = hosted.open_issue("It breaks", by=STRANGER)
        hosted.label(number, "loopx")

`driver.py` lists what a test can do. The fixtures set the environment, so child processes get there too.
"""

import pytest


@pytest.fixture(scope="session")
def gitea_server():
    from tests.forge.hosting.gitea import running_server

    with running_server() as url:
        yield url


@pytest.fixture
def gitea(gitea_server):
    from tests.forge.hosting.gitea import GiteaDriver

    return GiteaDriver(gitea_server)


@pytest.fixture
def github(tmp_path):
    from tests.forge.hosting.github import GitHubDriver

    with GitHubDriver(tmp_path).serving() as driver:
        yield driver


@pytest.fixture
def gitlab(tmp_path):
    from tests.forge.hosting.gitlab import GitLabDriver

    with GitLabDriver(tmp_path).serving() as driver:
        yield driver


@pytest.fixture(params=["github", "gitlab", "gitea"])
def hosted(request):
    return request.getfixturevalue(request.param)
