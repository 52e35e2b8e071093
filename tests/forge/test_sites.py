"""A host's forge is never guessed, and a token goes only to its own host. Nothing here uses the network."""

from pathlib import Path

import pytest

from loopx.errors import LoopxError
from loopx.forge import logins, repositories
from loopx.git import Repo


@pytest.fixture
def at(repo):
    """The repository that `origin` stands for, with that address."""

    def locate(url):
        repo.git("config", "remote.origin.url", url)
        return repositories.of_remote(Repo.require(str(repo.path)))

    return locate


def refusal(act, *args):
    with pytest.raises(LoopxError) as raised:
        act(*args)
    return raised.value


@pytest.mark.parametrize(
    "url",
    [
        "git@gitbox:team/r.git",
        "http://localhost:3000/team/r.git",
        "https://github.com.example.com/team/r",
        "https://github.com:8443/team/r",
        "https://gitlab.example.com/team/r",
    ],
)
def test_an_unknown_host_is_refused_though_a_mirror_is_on_github(at, repo, url):
    repo.git("remote", "add", "mirror", "https://github.com/team/r")
    error = refusal(at, url)
    assert error.code == "no_forge" and "git config --global loopx." in error.hint


def test_an_unknown_host_releases_no_todo(goal):
    goal.git("remote", "add", "origin", "git@gitbox:team/r.git")
    goal.add("Release", "--resume-when", "pr_merged:#1")
    before = goal.tip
    ran = goal.run("capability", "run", "pr_watch")
    assert (ran.code, goal.tip) == (1, before) and "gitbox is not a forge" in ran.out


@pytest.mark.parametrize(
    "url, kind, page",
    [
        ("git@github.com:team/r.git", "github", "https://github.com/team/r"),
        ("ssh://git@ssh.github.com:443/team/r.git", "github", "https://github.com/team/r"),
        ("https://acme.ghe.com/team/r/", "github", "https://acme.ghe.com/team/r"),
        ("https://me@gitlab.com/group/sub/r.git", "gitlab", "https://gitlab.com/group/sub/r"),
        ("git@codeberg.org:team/r.js.git", "gitea", "https://codeberg.org/team/r.js"),
    ],
)
def test_the_public_services_are_known(at, url, kind, page):
    assert (at(url).site.kind, at(url).url) == (kind, page)


def test_a_setting_a_variable_or_a_tools_login_names_a_host(at, repo, monkeypatch):
    repo.git("config", "loopx.gitbox.forge", "forgejo")
    repo.git("config", "loopx.gitbox.url", "http://gitbox:3000/code")
    monkeypatch.setenv("GITLAB_HOST", "lab.example.com")
    hosts = Path.home() / ".config/gh/hosts.yml"
    hosts.parent.mkdir(parents=True)
    hosts.write_text("hub.example.com:\n  user: me\n")
    assert at("git@gitbox:team/r.git").site == ("gitea", "http://gitbox:3000/code")
    assert at("git@lab.example.com:team/r.git").site == ("gitlab", "https://lab.example.com")
    assert at("https://hub.example.com/team/r").site == ("github", "https://hub.example.com")


@pytest.mark.parametrize(
    "kind, host_variable, variable",
    [
        ("github", "GH_HOST", "GH_ENTERPRISE_TOKEN"),
        ("gitlab", "GITLAB_HOST", "GITLAB_TOKEN"),
        ("gitea", "GITEA_INSTANCE_URL", "GITEA_TOKEN"),
    ],
)
def test_a_variables_token_goes_only_to_its_host(at, repo, monkeypatch, kind, host_variable, variable):
    monkeypatch.setenv("GH_TOKEN", "for-github-com")
    monkeypatch.setenv(variable, "for-ours")
    monkeypatch.setenv(host_variable, "ours.example.com")
    repo.git("config", "loopx.theirs.example.com.forge", kind)
    assert logins.authorization(None, at("https://ours.example.com/team/r")) == "Bearer for-ours"
    theirs = at("https://theirs.example.com/team/r")
    assert refusal(logins.authorization, None, theirs).code == "forge_logged_out"
