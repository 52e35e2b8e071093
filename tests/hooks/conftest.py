import os
import sys

import pytest

from tests.hooks.support import Clone


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """A home and git config that a test may change, and the installed scripts on PATH."""
    home = tmp_path / "user"
    home.mkdir()
    (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    for name in [name for name in os.environ if name.startswith(("GIT_CONFIG", "GIT_EDITOR", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("LOOPX_HOME", str(home / "loopx"))
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"])
    return home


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
