"""How soon a backlog is validated code, with scripted agents. docs/performance.md describes each backlog."""

import json
import os
import re
import shutil
import subprocess
import time
from dataclasses import dataclass, replace
from pathlib import Path

from tests.bench.measure import LOOPX, heading, row, verdict
from tests.support import ROOT, Project

SHARED_SCRIPTS = ROOT.parent / "shared" / "bench" / "throughput"
ONLY = os.environ.get("LOOPX_BENCH_ONLY", "")  # a part of the name of the shapes or projects to run
TARGETS = {"even": 1.25, "uneven": 1.4, "flawed": 1.5, "busy": 1.8}
PEERS = {"ralphy": ("RALPHY",), "ralph-tui": ("BUN", "RALPH_TUI")}
DONE = json.dumps({"result_kind": "validated_completion", "summary": "Done.", "cost_usd": 0})
TASK_NUMBER = r"""n=$(grep -o '"title": *"Task [0-9]*' | head -1 | grep -o '[0-9]*$')"""


def played(tool, backlog):
    """The fields of the line that one of the shared scripts prints."""
    command = ["sh", SHARED_SCRIPTS / f"{tool}.sh", backlog]
    printed = subprocess.check_output(command, env={**os.environ, "LOOPX": LOOPX}, text=True)
    return dict(re.findall(r"(\w+)=(\S+)", printed))


def against_peers():
    if not SHARED_SCRIPTS.is_dir():
        return
    peers = [name for name, variables in PEERS.items() if all(map(os.environ.get, variables))]
    heading("Backlogs", "Backlog", "loopx, s", "Faster peer", "Its s", "Ratio", "Target")
    for backlog, target in TARGETS.items():
        ours = played("loopx", backlog)
        assert ours["tip"] == "pass" and ours["reported_done"] == ours["on_branch"] == "24", ours
        seconds = int(ours["wall"].removesuffix("s"))
        theirs = {name: int(played(name, backlog)["wall"].removesuffix("s")) for name in peers}
        if not theirs:
            row(backlog, seconds, "not installed", "", "", f"{target}x")
            continue
        name = min(theirs, key=theirs.get)
        ratio = theirs[name] / seconds
        row(backlog, seconds, name, theirs[name], f"{ratio:.2f}x", verdict(f"{target}x", ratio >= target))
    heading("The clash backlog, of which 7 of 8 can land", "Tool", "Reported done", "The branch")
    for tool in ("loopx", *peers):
        result = played(tool, "clash")
        row(tool, result["reported_done"], result["tip"])


@dataclass
class Shape:
    name: str
    todos: int
    agents: int
    agent_seconds: int
    validator_seconds: int
    chain: int = 1  # each todo waits for the one before it, in lines of this length

    @property
    def limit(self):
        """The agents' own time, and the validator runs that have to follow one another."""
        by_agents = -(-self.todos // self.agents) * self.agent_seconds + self.validator_seconds
        return max(by_agents, self.chain * (self.agent_seconds + self.validator_seconds))


SHAPES = [
    Shape("Eight chains of four", 32, 8, 5, 5, chain=4),
    Shape("32 agents", 96, 32, 10, 10),
    Shape("A one-second validator", 48, 8, 5, 1),
    Shape("A five-minute validator", 24, 8, 10, 300),
]


def timed_run(program, project, host, done_count, *flags):
    """The seconds of one run, after the check that a person would make first."""
    run = [program, "run", "--host-command", host, "--turn-usd", "0", *flags]
    subprocess.run([*run, "--check"], cwd=project.path, check=True, capture_output=True)
    start = time.perf_counter()
    printed = subprocess.check_output(
        [*run, "--until-idle", "--format", "json"], cwd=project.path, stderr=subprocess.DEVNULL
    )
    seconds = time.perf_counter() - start
    assert json.loads(printed)["completed_count"] == done_count, printed
    return seconds


def start_goal(program, project, agents, validator, todos):
    names = [f"--agent=a{number}" for number in range(agents)]
    bootstrap = [
        "bootstrap",
        "--goal-id=g",
        "--objective=Ship",
        "--no-hooks",
        f"--validate={validator}",
        *names,
    ]
    subprocess.run([program, *bootstrap], cwd=project.path, check=True, capture_output=True)
    lines = "".join(f"{json.dumps(todo)}\n" for todo in todos).encode()
    subprocess.run(
        [program, "todo", "add", "--from", "-"],
        cwd=project.path,
        input=lines,
        check=True,
        capture_output=True,
    )


def shapes(scratch):
    heading("Other shapes", "Backlog", "Todos", "Agents", "loopx, s", "Limit, s")
    for number, shape in enumerate(shape for shape in SHAPES if ONLY in shape.name):
        project = Project.create(scratch / f"shape-{number}")
        todos = [{"todo_id": f"t{n}", "title": f"Task {n}"} for n in range(shape.todos)]
        for n, todo in enumerate(todos):
            if n % shape.chain:
                todo["depends_on"] = [f"t{n - 1}"]
        start_goal(LOOPX, project, shape.agents, f"sleep {shape.validator_seconds}", todos)
        host = f"{TASK_NUMBER}; sleep {shape.agent_seconds}; echo done > task-$n; echo '{DONE}'"
        seconds = timed_run(LOOPX, project, host, shape.todos)
        row(shape.name, shape.todos, shape.agents, f"{seconds:.0f}", shape.limit)


@dataclass
class RealProject:
    """Each todo adds a function to the library, and a test of it to the project's own suite."""

    variable: str  # names its unpacked source
    validator: str
    edit: str
    setup: str | None = None
    agent_seconds: int = 10


PYTHON_EDIT = """
cat > more_itertools/by_$n.py <<END
from .more import chunked


def by_$n(items):
    return list(chunked(items, $n))
END
cat > tests/test_by_$n.py <<END
import unittest

from more_itertools.by_$n import by_$n


class Test(unittest.TestCase):
    def test_one_chunk(self):
        self.assertEqual(len(by_$n(range($n))), 1)
END
"""
NODE_EDIT = """
cat > lib/depth$n.js <<END
'use strict';

var parse = require('./parse');

module.exports = function (text) {
    return parse(text, { depth: $n });
};
END
cat > test/depth$n.js <<END
'use strict';

var test = require('tape');
var parse = require('../lib/depth$n');

test('depth $n', function (t) {
    t.deepEqual(parse('a=b'), { a: 'b' });
    t.end();
});
END
"""
REAL_PROJECTS = {
    "more-itertools": RealProject("LOOPX_BENCH_MORE_ITERTOOLS", "python3 -m unittest -q", PYTHON_EDIT),
    "qs": RealProject(
        "LOOPX_BENCH_QS",
        "node_modules/.bin/eslint . && npm run -s tests-only",
        NODE_EDIT,
        setup='cp -al "$LOOPX_CHECKOUT/node_modules" .',
    ),
}
REAL_PROJECTS["qs, quick agents"] = replace(REAL_PROJECTS["qs"], agent_seconds=3)
REAL_TODOS = 16
REAL_AGENTS = 4


def real_projects(scratch):
    programs = {"loopx": LOOPX, "earlier": os.environ.get("LOOPX_EARLIER_BIN")}
    heading("Real projects, four agents", "Project", "loopx, s", "An earlier loopx, s", "Ratio")
    for number, (name, real) in enumerate(REAL_PROJECTS.items()):
        source = os.environ.get(real.variable)
        if not source or ONLY not in name:
            continue
        seconds = {}
        for label, program in programs.items():
            if program:
                seconds[label] = on_real_project(
                    program, real, Path(source), scratch / f"real-{number}-{label}"
                )
        earlier = seconds.get("earlier", 0)
        row(name, f"{seconds['loopx']:.0f}", f"{earlier:.0f}", f"{earlier / seconds['loopx']:.1f}x")


def on_real_project(program, real, source, path):
    shutil.copytree(source, path, symlinks=True)
    (path / ".gitignore").write_text("node_modules\n.nyc_output\ncoverage\n__pycache__\n")
    project = Project(path)
    project.git("init", "-q", "-b", "main")
    project.git("add", ".")
    project.git("commit", "-qm", "Start")
    todos = [{"title": f"Task {n}"} for n in range(1, REAL_TODOS + 1)]
    start_goal(program, project, REAL_AGENTS, real.validator, todos)
    script = path.with_suffix(".sh")
    script.write_text(f"{TASK_NUMBER}\nsleep {real.agent_seconds}\n{real.edit}\necho '{DONE}'\n")
    host = f"sh {script}"
    flags = []
    if real.setup:
        flags = ["--setup", real.setup]
    return timed_run(program, project, host, REAL_TODOS, *flags)
