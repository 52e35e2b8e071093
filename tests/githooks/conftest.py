import os
import sys

import pytest

from tests.githooks.support import Clone, git_folder


@pytest.fixture(autouse=True)
def scripts_on_path(monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"])


@pytest.fixture
def plain(tmp_path):
    """A repository with one commit and no hooks."""
    clone = Clone.new(tmp_path / "my project")
    clone.plant("README.md", "# Project\n")
    return clone


@pytest.fixture
def work(plain):
    plain.guard()
    return plain


@pytest.fixture
def origin(work):
    server = work.remote("origin")
    work.git("push", "-q", "--no-verify", "-u", "origin", "main")
    return server


@pytest.fixture
def log(tmp_path, monkeypatch):
    path = tmp_path / "log"
    path.touch()
    monkeypatch.setenv("LOG", str(path))
    return path


@pytest.fixture
def use_git(scripts_on_path, tmp_path, monkeypatch):
    """A function that makes `git` the "old" one, without config-based hooks, or the "new" one."""
    original = os.environ["PATH"]

    def use(age):
        monkeypatch.setenv("PATH", original)
        program = os.path.join(git_folder(config_hooks=age == "new"), "git")
        folder = tmp_path / f"{age}-git"
        if not folder.exists():
            folder.mkdir()
            (folder / "git").symlink_to(program)
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{original}")

    return use


@pytest.fixture(params=["old", "new"])
def each_git(request, use_git):
    use_git(request.param)
    return request.param
