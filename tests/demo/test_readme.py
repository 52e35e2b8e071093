"""The README's commands work as written, and so do those of the README of 0.1.0."""

import os
import re
import shlex
import subprocess
import sys
import tomllib

import pytest

from tests.support import ROOT
from tests.turns.support import commit

README = (ROOT / "README.md").read_text()
COMMANDS = [
    shlex.split(line, comments=True)
    for block in re.findall(r"```sh\n(.*?)```", README, re.DOTALL)
    for line in block.splitlines()
    if line
]
RELEASED_QUICK_START = """\
loopx bootstrap --goal-id tidy --objective "Tidy the docs" --agent alice --agent bob \
--validate "test -f README.md"
loopx todo add "Fix the broken links"
loopx todo add "Publish the site" --decision-scope publish
loopx gate open "May we publish?" --decision-scope publish
loopx quota should-run --agent-id alice
loopx todo claim --next --agent-id alice
loopx todo complete TODO_ID --evidence "No link is broken" --agent-id alice
loopx quota spend-slot --cost-usd 0.40 --agent-id alice
loopx status
loopx gate approve GATE_ID
loopx log
"""
# It answers as Claude Code does: with a plan of one todo, then with the work, and then with nothing to plan.
CLAUDE = """\
import json, pathlib, sys

if "-p" not in sys.argv:
    sys.exit()
result = {"result_kind": "validated_completion", "summary": "Done."}
export = pathlib.Path("export.py")
if "Draft a plan" not in sys.stdin.readline():
    export.write_text("import csv\\n")
elif not export.exists():
    todos = [{"title": "Write rows as CSV", "validators": ["test -f export.py"]}]
    result.update(result_kind="validated_progress", todos=todos)
event = {"type": "result", "subtype": "success", "total_cost_usd": 0.4, "structured_output": result}
print(json.dumps(event))
"""


@pytest.fixture
def claude(tmp_path, monkeypatch):
    """A PATH with a stand-in for Claude Code, ahead of any real host."""
    folder = tmp_path / "bin"
    folder.mkdir()
    (folder / "claude.py").write_text(CLAUDE)
    (folder / "claude").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$0.py" "$@"\n')
    (folder / "claude").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.slow
def test_the_first_screen_goes_from_a_sentence_to_merged_work(repo, claude):
    commit(repo, "Makefile", "test:\n\ttest -f README.md\n")
    for program, *words in COMMANDS:
        if program == "loopx" and words[0] == "run":
            ran = repo.run(*words, "--max-turns", "5")  # so that a fault cannot hang the test
            said = ran.out + ran.err
            assert ran.code == 0 and "The run has stopped: no work is left" in said
            assert said.count("Every todo is done, and the work is ready") == 1
            assert "loopx work merge --goal-id add-csv-export" in said
            assert "Read and merge the work: 1 commit" in repo.run("status").out
            assert "`loopx work merge`" in repo.run("work", "show").out
        elif program == "loopx":
            ran = repo.run(*words)
            assert ran.code == 0, ran.err
    assert repo.git("log", "--format=%s", "-1", "main") == "Write rows as CSV"
    assert (repo.path / "export.py").read_text() == "import csv\n"


def test_the_other_commands_name_real_targets_and_extras():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for program, *words in COMMANDS:
        assert program in ("loopx", "make", "pipx")
        if program == "make":
            subprocess.run(["make", "--dry-run", *words], cwd=ROOT, check=True, capture_output=True)
        if program == "pipx":
            assert set(re.fullmatch(r"\.\[(.*)\]", words[1])[1].split(",")) <= extras.keys()


def test_the_released_quick_start_still_works(repo):
    ids = {}
    for line in RELEASED_QUICK_START.splitlines():
        ran = repo.run(*(ids.get(word, word) for word in shlex.split(line)[1:]))
        assert ran.code == 0, line + ran.err
        for found, kind in re.findall(r"((todo|gate)-\w{12})", ran.out):
            ids[f"{kind.upper()}_ID"] = found
    assert repo.should_run("bob")["selected_todo"]["title"] == "Publish the site"


@pytest.mark.parametrize("words", [(), ("ps",), ("status",), ("goal", "list"), ("run",)])
def test_a_newcomer_with_no_goal_is_pointed_to_plan(repo, words):
    before = repo.run(*words)
    repo.ok("init")
    for ran in (before, repo.run(*words)):
        assert "loopx plan" in ran.out + ran.err
