import gc
import os
import signal
import socket

import pytest

from loopx.host_markers import HOST_MARKERS
from loopx.work.landing import CI_VARIABLES
from tests import slow
from tests.forge.hosting import gitea, gitea_server, github, gitlab, hosted  # noqa: F401
from tests.snapshots import build_once
from tests.support import Project

SHELL_PREFIXES = ("GIT_", "LOOPX_", "XDG_", "GH_", "GITHUB_", "GITLAB_", "GLAB_", "GITEA_", "FORGEJO_")

# A shell's background job ignores Ctrl-C, and so would the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_xdist_auto_num_workers():
    """More than the cores, since many tests wait for a process or a timer."""
    return (os.cpu_count() or 1) + 1


def pytest_addoption(parser):
    parser.addoption("--sample", metavar="SEED", help="Run a third of each slow test's cases.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    slow.mark(items)
    if config.getoption("sample"):
        items[:] = slow.sampled(items, config.getoption("sample"))


def pytest_collection_finish():
    """Spare the collector from walking every test and module again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """A scratch home with a fixed git identity, and no trace of the shell that runs the tests."""
    for name in list(os.environ):
        if name.startswith(SHELL_PREFIXES) or name in (*HOST_MARKERS, "EMAIL", *CI_VARIABLES):
            monkeypatch.delenv(name)
    home = tmp_path / "home"
    home.mkdir()
    (home / ".gitconfig").write_text(
        "[user]\nname = dev\nemail = dev@example.com\n[init]\ndefaultBranch = main\n"
    )
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("LOOPX_HOME", str(home / "loopx"))
    monkeypatch.setenv("LOOPX_DEBUG", "1")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file:http:ssh")  # tests serve these themselves
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.setenv("GIT_TEST_FSYNC", "0")  # no test can cut the power
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """A command that runs in this process cannot reach another machine."""
    resolve = socket.getaddrinfo

    def resolve_loopback(host, *args, **options):
        if host not in (None, "localhost", "127.0.0.1", "::1"):
            pytest.fail(f"A test tried to reach {host}.")
        return resolve(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)


@pytest.fixture
def repo(tmp_path):
    """A repository with one commit and no state."""
    build_once(tmp_path, ("project",), lambda: Project.create(tmp_path / "project"))
    return Project(tmp_path / "project")


@pytest.fixture
def goal(repo, tmp_path):
    """That repository with goal `g`, agents `a` and `b`, and no hooks."""
    flags = ("--goal-id", "g", "--objective", "Ship it", "--agent", "a", "--agent", "b", "--no-hooks")
    build_once(tmp_path, ("project", "home"), lambda: repo.ok("bootstrap", *flags))
    return repo
