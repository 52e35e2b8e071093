import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parent / "example_extension"


@pytest.fixture(scope="session")
def example_site(tmp_path_factory):
    """The example extension, built and installed by pip, offline."""
    site = tmp_path_factory.mktemp("site")
    offline = ["--isolated", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    command = [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, EXAMPLE]
    subprocess.run(command, check=True, capture_output=True)
    return site


@pytest.fixture
def use_site(monkeypatch):
    def use(site):
        monkeypatch.syspath_prepend(site)
        monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)

    return use


@pytest.fixture
def team(goal):
    """The goal, with children allowed."""
    goal.ok("goal", "configure", "--orchestration", "multi_subagent", "--spawn-allowed")
    return goal
