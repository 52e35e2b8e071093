"""The step of the CI template for public repositories, with the real gh and GitHub's calls on loopback."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.notify.support import serving
from tests.sharing.support import Team
from tests.sharing.test_review import at_work, tamper
from tests.support import ROOT

WORKFLOW = YAML(typ="safe").load(ROOT / "templates/ci/loopx-state-public.yml")


class Statuses:
    def __init__(self, heads):
        self.heads = heads
        self.posted = []

    def handle(self, method, url, headers, body):
        kind, *rest = url.path.removeprefix("/repos/team/widgets/").split("/")
        if kind == "pulls":
            assert "base=loopx" in url.query
            return 200, [{"head": {"sha": head}} for head in self.heads]
        if method == "POST":
            self.posted.append((rest[0], body))
            return 201, body
        return 200, {"statuses": [status for head, status in self.posted if head == rest[0]]}


@pytest.mark.skipif(not shutil.which("gh"), reason="needs gh")
def test_each_request_gets_its_verdict_once(tmp_path):
    assert "pull_request_target" not in WORKFLOW["on"]
    team = Team(tmp_path)
    first = team.first
    at_work(first)
    first.ok("sync")
    job = team.clone("job")
    first.add("More")
    legal = first.tip
    tamper(first, "history_changed")
    first.git("push", "-q", "origin", f"{legal}:refs/pull/1/head", f"{first.tip}:refs/pull/2/head")

    with serving(Statuses([first.tip, legal])) as github:
        proxy = f"http://127.0.0.1:{github.port}"
        env = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": os.environ["HOME"],
            "GITHUB_REPOSITORY": "team/widgets",
            "GH_HOST": "github.localhost",  # gh speaks plain HTTP to this one host
            "GH_TOKEN": "made-up",
            "GH_TELEMETRY": "0",
            "HTTP_PROXY": proxy,
            "HTTPS_PROXY": proxy,
        }
        for _ in range(2):
            script = WORKFLOW["jobs"]["check"]["steps"][-1]["run"]
            subprocess.run(["bash", "-ec", script], cwd=job.path, env=env, check=True)
    verdicts = [(head, status["state"]) for head, status in github.posted]
    assert verdicts == [(first.tip, "failure"), (legal, "success")]
