"""The walkthrough's commands run as written, and print what the page shows."""

import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support import LOOPX, ROOT
from tests.turns.support import commit

ID = r"(?:todo|gate)-\w{12}"
# What differs between runs: agents' names, clock times, ages, commits, estimates and the width of columns.
VARYING = (r"claude-\d", r"\d\d:\d\d:\d\d", r"just now|\d+[sm](?: ago)?\b", r"[0-9a-f]{10}", r"~\$[\d.]+")
READS = (
    "loopx ps",
    "loopx turn log",
    "loopx status",
    "loopx gate list",
    "loopx work list",
    "loopx work diff",
)
PATIENCE_SECONDS = 60


def steps():
    """Each command, with the lines that are shown under it."""
    page = (ROOT / "docs/walkthrough.md").read_text()
    for block in re.findall(r"```console\n(.*?)```", page, re.DOTALL):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, *shown = step.splitlines()
            yield command, [line for line in shown if line]


def steady(line):
    """The line without what differs between runs."""
    line = re.sub(ID, "ID", line)
    return re.sub(rf"(?<!\S)(?:{'|'.join(VARYING)})(?!\S)", "*", line).split()


class Reader:
    """Follows the page, and learns which real id stands for each of the page's."""

    def __init__(self, folder):
        self.folder = folder
        self.ids = {}

    def words(self, command):
        return [*LOOPX, *(self.ids.get(word, word) for word in shlex.split(command)[1:])]

    def sees(self, shown, output):
        for line in shown:
            printed = [each for each in output.splitlines() if steady(each) == steady(line)]
            if not printed:
                return False
            self.ids.update(zip(re.findall(ID, line), re.findall(ID, printed[0]), strict=True))
        return True

    def waits_for(self, shown, look):
        deadline = time.monotonic() + PATIENCE_SECONDS
        output = look()
        while not self.sees(shown, output):
            assert time.monotonic() < deadline, f"{shown} is not in:\n{output}"
            time.sleep(0.2)
            output = look()

    def runs(self, command):
        ran = subprocess.run(self.words(command), cwd=self.folder, capture_output=True, text=True)
        assert ran.returncode == 0, command + ran.stdout + ran.stderr
        return ran.stdout

    def follows(self, command, shown):
        """A read is repeated until the agents have got that far."""
        if command.startswith(READS):
            self.waits_for(shown, lambda: self.runs(command))
        else:
            output = self.runs(command)
            assert self.sees(shown, output), output


@pytest.fixture
def scripted_claude(tmp_path, monkeypatch):
    """`loopx plan` looks for `claude` first, so it reaches no real host."""
    program = tmp_path / "bin/claude"
    program.parent.mkdir()
    script = Path(__file__).with_name("walkthrough_agent.py")
    program.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, str(script)])} "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")


@pytest.mark.slow
def test_the_walkthrough_goes_from_a_sentence_to_merged_code(repo, tmp_path, scripted_claude):
    commit(repo, "Makefile", "test:\n\ttrue\n")
    reader = Reader(repo.path)
    log = tmp_path / "run.log"
    run = None
    try:
        for command, shown in steps():
            if command.startswith("loopx run --max-usd"):
                with log.open("w") as terminal:
                    run = subprocess.Popen(
                        reader.words(command), cwd=repo.path, stdout=terminal, stderr=terminal
                    )
                reader.waits_for(shown, log.read_text)
                continue
            if command == "loopx work list":  # the page says that the run has ended by itself
                assert run.wait(PATIENCE_SECONDS) == 0, log.read_text()
            reader.follows(command, shown)
    finally:
        if run:
            run.kill()
            run.wait()
    assert "WAS_TOLD = True" in repo.git("show", "main:export.py")
    assert "HEADER = True" in repo.git("show", "main:report.py")
    assert "report --csv" in (repo.path / "README.md").read_text()
    assert repo.git("status", "--short") == ""
