import os
import sys

import pytest

from tests.hooks.support import Clone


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
