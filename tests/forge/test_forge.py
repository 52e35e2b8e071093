import pytest

from loopx.errors import LoopxError
from loopx.forge import github as forge
from loopx.git import Repo


def code_of(action, *args, **options):
    with pytest.raises(LoopxError) as caught:
        action(*args, **options)
    return caught.value.code


@pytest.mark.parametrize(
    ("place", "name"),
    [
        ("acme/widgets", "acme/widgets"),
        ("https://github.com/acme/widgets.git", "acme/widgets"),
        ("https://dev@github.com/acme/widgets.js/", "acme/widgets.js"),
        ("git@github.com:acme/widgets.git", "acme/widgets"),
        ("git@github.com-work:acme/widgets.git", "acme/widgets"),
        ("work:acme/widgets", "acme/widgets"),
        ("ssh://git@ssh.github.com:443/acme/widgets", "acme/widgets"),
        ("git@git.example.com:acme/widgets.git", "git.example.com/acme/widgets"),
    ],
)
def test_a_repository_is_known_by_name_or_address(place, name, monkeypatch):
    monkeypatch.delenv("GH_HOST", raising=False)
    assert forge.named(place) == name


@pytest.mark.parametrize("text", ["widgets", "--web/x", "a b/c", ""])
def test_other_text_is_not_a_repository(text):
    assert code_of(forge.named, text) == "bad_repository"


def test_the_repository_is_the_one_gh_would_choose(repo, monkeypatch):
    for name in ("GH_HOST", "GH_REPO"):
        monkeypatch.delenv(name, raising=False)
    here = Repo.require(str(repo.path))
    repo.git("remote", "add", "backup", "/srv/widgets")
    assert code_of(forge.repository, here) == "no_forge"
    repo.git("remote", "add", "origin", "git@github.com:dev/widgets.git")
    repo.git("remote", "add", "upstream", "https://github.com/acme/widgets")
    assert (forge.repository(here), forge.repository(here, "origin")) == ("acme/widgets", "dev/widgets")
    repo.git("config", "remote.origin.gh-resolved", "base")
    assert forge.repository(here) == "dev/widgets"


def test_opening_a_pull_request_twice_finds_the_first(github):
    wanted = {"base": "main", "head": "topic", "title": "--web $(id)", "body": "`x`\n"}
    assert forge.open_pull_request(github.name, **wanted) == (f"{github.url}/pull/1", True)
    assert forge.open_pull_request(github.name, **wanted) == (f"{github.url}/pull/1", False)
    assert forge.pull_request(github.name, 1, ["title", "body"]) == {"title": "--web $(id)", "body": "`x`\n"}


def test_forced_colour_does_not_reach_the_json(github, monkeypatch):
    monkeypatch.setenv("GH_FORCE_TTY", "1")
    monkeypatch.setenv("CLICOLOR_FORCE", "1")
    github.add("One", checks={"test": "FAILURE"})
    (check,) = forge.pull_request(github.name, 1, ["statusCheckRollup"])["statusCheckRollup"]
    assert (check["name"], check["conclusion"]) == ("test", "FAILURE")


def test_each_failure_has_its_own_code(github, monkeypatch, tmp_path):
    view = (forge.pull_request, github.name, 7, ["title"])
    assert code_of(*view) == "gh_failed"
    assert code_of(forge.run, "--version", seconds=0.0001) == "gh_timeout"
    github.status = 401
    assert code_of(*view) == "gh_logged_out"
    monkeypatch.setenv("PATH", str(tmp_path))
    assert code_of(*view) == "gh_missing"
