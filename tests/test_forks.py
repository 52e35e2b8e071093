"""Each case runs in a new process, since a test worker has threads and would not fork."""

import json
import subprocess
import sys

import pytest

from loopx.model.todo import Todo
from loopx.store import codec
from tests.bench.fixtures import commit_records
from tests.support import Project

ON_CORES = "import os, sys; os.cpu_count = lambda: {}\n"
LOOPX = """
from loopx.boundary import scan
from loopx.store import snapshot
scan.COMMITS_WORTH_A_PROCESS = snapshot.FILES_WORTH_A_PROCESS = 3
from loopx.__main__ import run
run()
"""


def python(cores, script, *words, cwd=None):
    command = [sys.executable, "-c", ON_CORES.format(cores) + script, *words]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def test_slices_come_back_in_order_from_processes_of_their_own():
    script = "from loopx import forks; print(forks.in_slices(lambda s: [os.getpid(), list(s)], range(10), 3))"
    pids, slices = zip(*json.loads(python(4, script).stdout), strict=True)
    assert (len(set(pids)), slices) == (3, ([0, 1, 2], [3, 4, 5], [6, 7, 8, 9]))


def test_an_error_in_a_fork_is_raised_in_the_caller():
    script = "from loopx import forks; forks.in_slices(lambda part: 1 / (9 - part[-1]), range(10), 3)"
    assert python(4, script).stderr.count("ZeroDivisionError") == 1


def test_a_history_has_the_same_findings_on_any_number_of_cores(repo):
    lines = []
    for number in range(16):
        lines.append(f"line {number}")
        if number % 5 == 1:
            lines.append("/home/" + f"person{number}/notes")
        (repo.path / "notes.txt").write_text("\n".join(lines))
        repo.git("add", ".")
        repo.git("commit", "-qm", f"Note {number}")
    words = "scan", "--history", "--format", "json"
    alone, together = (json.loads(python(n, LOOPX, *words, cwd=repo.path).stdout) for n in (1, 4))
    assert len(alone["findings"]) == 3
    assert together == alone


@pytest.mark.slow
def test_a_first_read_counts_the_same_on_any_number_of_cores(goal, tmp_path):
    with goal.by_hand() as files:
        for number in range(30):
            todo = Todo(goal_id="g", todo_id=f"old-{number}", title="Old", status="done")
            (files / todo.path).parent.mkdir(parents=True, exist_ok=True)
            (files / todo.path).write_bytes(codec.encode(todo))
        (files / todo.path).write_text("title: [")
    for cores in (1, 4):
        clone = Project(goal.clone(tmp_path / f"clone-{cores}").path)
        status = python(cores, LOOPX, "status", "--format", "json", cwd=clone.path).stdout
        assert '"done": 29' in status.replace('":29', '": 29') and todo.path in status


def test_a_long_first_read_says_what_it_is_doing(goal, monkeypatch):
    monkeypatch.setattr("loopx.store.snapshot.FILES_WORTH_A_PROCESS", 2)
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    commit_records(
        goal, [Todo(goal_id="g", todo_id=f"old-{n}", title="Old", status="done") for n in range(5)]
    )
    said = []
    monkeypatch.setattr("loopx.cli.output.progress", said.append)
    goal.ok("status")
    assert set(said) == {"Reading 5 old records into this clone's cache"}
    said.clear()
    goal.ok("status")
    assert said == []
