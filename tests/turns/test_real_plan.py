"""From a sentence to validated commits, with real Claude Code and no option but the run's money."""

import json
import os
import re
import shutil
import sys
import threading
from pathlib import Path

import pytest

from tests import fake_model
from tests.fake_model import FakeModel, Result, Shell, Usage, claude_environment
from tests.turns.support import commit, response

pytestmark = pytest.mark.slow

TOOLS = "git sh bash env true bwrap socat cat cp sed grep test sleep mkdir rm ls dirname"
TEST = "import unittest\nimport report\nclass T(unittest.TestCase):\n    def test(self): assert report.OK\n"
PLAN = [
    {"title": "Write rows", "acceptance": ["rows.OK is true"], "write_scopes": ["*rows.py"]},
    {"title": "Write header", "acceptance": ["header.OK is true"], "write_scopes": ["*header.py"]},
    {
        "title": "Write export",
        "acceptance": ["export.OK is true"],
        "depends_on": [0, 1],
        "validators": ["python3 -c 'import export, rows, header'"],
    },
]


def with_only_its_own_host(environment, folder):
    """`plan` looks for hosts on PATH, so that holds the installed Claude Code and plain tools alone."""
    folder.mkdir()
    for name in TOOLS.split():
        (folder / name).symlink_to(shutil.which(name))
    (folder / "python3").symlink_to(Path(sys.executable).resolve())
    own_host = environment["PATH"].split(os.pathsep)[0]
    return {**environment, "PATH": f"{own_host}{os.pathsep}{folder}"}


class Model:
    """It plans, writes a module and its test for each todo, and then finds nothing left to do."""

    def __init__(self):
        self.plans = [PLAN, []]
        self.side_by_side = threading.Barrier(2)

    def __call__(self, asked):
        prompt = json.dumps(asked.body["messages"][0])
        if "Draft a plan" in prompt:
            if asked.role == "user":
                return Shell("ls")
            todos = self.plans.pop(0)
            return Result({"result_kind": "validated_completion", "summary": "Read it.", "todos": todos})
        if asked.role == "tool":
            return Result({"result_kind": "validated_completion", "summary": "Wrote it."})
        name = re.search(r"(\w+)\.OK is true", prompt)[1]
        if name != "export":
            self.side_by_side.wait(timeout=120)
        return Shell(f"cp report.py {name}.py && sed s/report/{name}/ test_report.py > test_{name}.py")


@fake_model.needs_claude
def test_a_sentence_an_approval_and_a_run_end_in_validated_commits(repo, tmp_path):
    commit(repo, ".gitignore", "__pycache__\n")
    commit(repo, "report.py", "OK = True\n")
    commit(repo, "test_report.py", TEST)
    project = repo.clone(tmp_path / "fresh")
    with FakeModel(Model(), Usage(10_000, 1_000)) as model:
        environment = with_only_its_own_host(claude_environment(model, Path.home()), tmp_path / "tools")
        drafted = response(project.spawn("plan", "Add CSV export", env=environment))
        assert drafted["ok"] and not drafted["warnings"], drafted
        assert drafted["plan"]["commands"] == ["python3 -m unittest", *PLAN[2]["validators"]]
        assert "python3 -m unittest" in json.dumps(model.asked[0].body)
        project.ok("plan", "approve")
        summary = response(project.spawn("run", "--max-usd", "5", env=environment))

    assert (summary["landed_count"], summary["turn_count"]) == (3, 4), json.dumps(summary)
    assert "nothing left to do" in summary["gates"][0]["question"]
    assert project.git("log", "-1", "--format=%s", summary["branch"]) == "Write export"
    spent = project.ok("goal", "show")["quota"]["spent_usd"]
    assert spent == pytest.approx(model.cost_usd(*fake_model.PRICES["claude"]))
