"""The manual's examples and links hold."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from loopx import catalog
from loopx.cli import options
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_quick_start_works_as_written(repo):
    block = re.search(r"## Quick start.*?```sh\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[1]
    ids = {}
    for line in filter(None, block.splitlines()):
        ran = repo.run(*(ids.get(word, word) for word in shlex.split(line, comments=True)[1:]))
        assert ran.code == 0, line + ran.err
        ids.update(
            {f"{kind.upper()}_ID": found for found, kind in re.findall(r"((todo|gate)-\w{12})", ran.out)}
        )
    assert repo.should_run("bob")["selected_todo"]["title"] == "Publish the site"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_and_flags_exist(page):
    text = page.read_text()
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    code = re.findall(r"`+(?:sh|console)?([^`]+)`+", text)
    for line in re.findall(r"^(?:\$ )?loopx ([a-z][^\n|#;&)]*)", "\n".join(code), re.MULTILINE):
        words = re.sub(r"'[^']*'|\"[^\"]*\"", "TEXT", line).split()
        assert words[0] in catalog.NOUNS, line
        operation = catalog.find(words[0], " ".join(words[:2]))
        assert operation or len(words) == 1, line
        if operation:
            fields = (*options.own_fields(operation), *options.common_fields(operation))
            known = {
                "--format",
                "--help",
                *(flag for each in fields for flag in options.flags(each).split("/")),
            }
            assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line


def test_the_steps_for_removal_leave_only_the_work_branch(repo):
    repo.git("commit", "--allow-empty", "-m", "Start")
    config = repo.git("config", "--local", "--list")
    repo.ok("bootstrap", "--goal-id", "g", "--objective", "o", "--agent", "a", "--validate", "true")
    repo.add("Write a file")
    host = """echo x > f; echo '{"result_kind": "validated_completion", "summary": "s"}'"""
    repo.ok("turn", "run-once", "--agent-id", "a", "--host-command", host)
    repo.ok("dreaming", "add", "Try a cache")
    repo.git("update-ref", "refs/remotes/origin/loopx/proposals/p", "loopx/state")
    clones = Path(os.environ["LOOPX_HOME"], "worktrees")
    assert list(clones.glob("*/g/a/.git"))
    (clones / "another-project/g/a").mkdir(parents=True)
    page = (ROOT / "docs/state-format.md").read_text()
    steps = re.search(r"## Removing LoopX.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", steps], cwd=repo.path, env=env, check=True, capture_output=True)
    assert repo.git("branch", "-a", "--format=%(refname:short)").split() == ["loopx-work/g", "main"]
    assert len(repo.git("for-each-ref").splitlines()) == 2
    assert [folder.name for folder in clones.iterdir()] == ["another-project"]
    assert repo.git("config", "--local", "--list") == config
    assert [each for each in (repo.path / ".git/hooks").glob("*") if each.suffix != ".sample"] == []
    assert not (repo.path / ".git/loopx").exists()


def test_no_command_that_we_print_would_paste_as_a_pipeline():
    for source in (ROOT / "loopx").rglob("*.py"):
        assert not re.search(r'"[^"\n]*loopx [a-z][^"`\n]*\w\|\w', source.read_text()), source
