"""Repositories to time commands in: ours, and the peers' from their own scripts."""

import json
import os
import random
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

from loopx.model import times
from loopx.model.run import Run
from loopx.model.todo import Todo
from loopx.store import codec
from tests.bench.measure import Job
from tests.support import DATA, Project

SCRIPTS = DATA.parent / "bench"


def backlog(path, count):
    """`count` open todos, as the peers' scripts make them."""
    project = Project.create(path)
    project.ok("bootstrap", "--goal-id", "g", "--objective", "Fixture", "--agent", "agent1")
    add_many(project, count)
    return project


def add_many(project, count, *flags):
    lines = (
        {"title": f"Fixture task {n}", "description": f"Body of fixture task {n}.", "priority": f"P{n % 3}"}
        for n in range(count)
    )
    add_lines(project, lines, *flags)


def add_lines(project, lines, *flags):
    batch = project.path.parent / "batch.jsonl"
    batch.write_text("\n".join(map(json.dumps, lines)))
    project.ok("todo", "add", "--from", batch, *flags)


def linked(path, count):
    """Longer text, and up to two dependencies each."""
    chance, project = random.Random(1), backlog(path, 1)
    lines = (
        {
            "todo_id": f"t{n}",
            "title": f"Linked task {n}",
            "description": "Some text. " * 60,
            "depends_on": [f"t{chance.randrange(n)}" for _ in range(chance.randrange(3) if n else 0)],
        }
        for n in range(count - 1)
    )
    add_lines(project, lines)
    return project


def agents(count):
    return [word for n in range(1, count + 1) for word in ("--agent", f"agent-{n}")]


def fleet(path):
    """Nine agents: two wait behind gates of their own, and the ninth has the only runnable todo."""
    project = Project.create(path)
    project.ok("bootstrap", "--goal-id", "fleet", "--objective", "Keep nine agents moving", *agents(9))
    for n in (1, 2, 9):
        todo = project.add(f"Build part {n}", "--claimed-by", f"agent-{n}")
        if n != 9:
            project.ok("gate", "open", f"Approve part {n}", "--blocks-agent", f"agent-{n}", "--blocks", todo)
    return project


def portfolio(path):
    """50 projects of 10 goals. Each goal has 100 agents, 10 todos, a gate and a run."""
    first = Project.create(path / "template")
    for goal in (f"goal-{n}" for n in range(10)):
        first.ok("bootstrap", "--goal-id", goal, "--objective", "Fixture", "--no-hooks", *agents(100))
        add_many(first, 10, "--goal-id", goal)
        first.ok("gate", "open", "Well?", "--blocks-agent", "agent-1", "--goal-id", goal)
        first.ok("refresh-state", "--goal-id", goal)
    for n in range(49):
        copy = Project(shutil.copytree(first.path, path / f"project-{n}"))
        with copy.by_hand() as files:
            (files / "loopx.yaml").write_text(f"format: 2\nproject_id: project-{n}\n")
        copy.ok("init", "--no-hooks")
        copy.ok("refresh-state", "--goal-id", "goal-0")
    return first


def commit_header(branch, seconds):
    return f"commit refs/heads/{branch}\ncommitter dev <dev@example.com> {int(seconds)} +0000\ndata 0\n"


def aged(path, commits=10_000):
    """100 open todos, after 10,000 commits that each left 10 closed todos and 10 runs, over two years."""
    project = backlog(path, 100)
    with subprocess.Popen(["git", "fast-import", "--quiet"], cwd=path, stdin=subprocess.PIPE) as git:
        for commit in range(commits):
            moment = datetime.now(UTC) - timedelta(hours=1.75 * (commits - commit))
            parent = f"from {project.tip}\n" if not commit else ""
            git.stdin.write((commit_header("loopx/state", moment.timestamp()) + parent).encode())
            for n in range(commit * 10, commit * 10 + 10):
                common = {"goal_id": "g", "created_at": times.stamp(moment)}
                todo = Todo(todo_id=f"old-{n}", title=f"Closed task {n}", status="done", **common)
                run = Run(
                    run_id=f"run-{n}", classification="state_refreshed", summary=f"Did task {n}.", **common
                )
                git.stdin.write(inline(todo) + inline(run))
    return project


def inline(record):
    content = codec.encode(record)
    return f"M 100644 inline {record.path}\ndata {len(content)}\n".encode() + content


def commit_records(project, records):
    header = f"{commit_header('loopx/state', datetime.now(UTC).timestamp())}from {project.tip}\n"
    stream = header.encode() + b"".join(map(inline, records))
    subprocess.run(["git", "fast-import", "--quiet"], cwd=project.path, input=stream, check=True)


def peer(name, variable, script, path, count):
    """A task tracker's commands by name, in a fixture of its own; empty if it is not installed."""
    if not (os.environ.get(variable) and SCRIPTS.exists()):
        return {}
    subprocess.run(
        [SCRIPTS / script, path, str(count)], env={**os.environ, "PEER_BIN": os.environ[variable]}, check=True
    )
    # A new assignee each time, so that every claim is a write.
    return {work: {name: Job(line.replace("agent1", "agent{n}"), path)} for work, line in commands(path)}


def original(path):
    if not (os.environ.get("LOOPX_UPSTREAM_BIN") and SCRIPTS.exists()):
        return {}
    subprocess.run([SCRIPTS / "loopx-fixture.sh", path], check=True, stdout=subprocess.DEVNULL)
    return {work: {"LoopX 2.1.1": Job(f". ./env.sh; {line}", path)} for work, line in commands(path)}


def commands(path):
    return [line.split("\t") for line in (path / "commands.tsv").read_text().splitlines()]
