"""Real processes, racing and being killed. LOOPX_TEST_FULL=1 runs the full sizes."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import DATA, ROOT, Project, size

pytestmark = pytest.mark.slow

AGENTS = [f"w{number}" for number in range(8)]

# A worker stays alive between commands: starting Python would take most of the time, outside the race.
WORKER = """
import json, sys
from loopx.cli.app import main
for line in sys.stdin:
    main(["--format", "json", *json.loads(line)])
    sys.stdout.flush()
"""


class Worker:
    def __init__(self, project):
        pipe = subprocess.PIPE
        command = [sys.executable, "-c", WORKER]
        self.process = subprocess.Popen(
            command, cwd=project.path, stdin=pipe, stdout=pipe, text=True, start_new_session=True
        )

    def send(self, *args):
        self.process.stdin.write(json.dumps(args) + "\n")
        self.process.stdin.flush()

    def answer(self):
        return json.loads(self.process.stdout.readline())

    def call(self, *args):
        self.send(*args)
        return self.answer()


@pytest.fixture
def workers(goal):
    goal.ok("agent", "add", *AGENTS)
    started = [Worker(goal) for _ in AGENTS]
    yield started
    for worker in started:
        worker.process.communicate()


def race(workers, *args):
    for agent, worker in zip(AGENTS, workers, strict=True):
        worker.send(*args, "--agent-id", agent)
    return [worker.answer() for worker in workers]


def all_titles(goal):
    return sorted(todo["title"] for todo in goal.ok("todo", "list", "--limit", 0)["todos"])


def test_eight_writers_lose_nothing(goal, workers):
    each = size(10, 60)
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(
            lambda n: [workers[n].call("todo", "add", f"{n}-{i}") for i in range(each)], range(8)
        )
        revisions = {answer["revision"] for written in answers for answer in written}
    assert all_titles(goal) == sorted(f"{n}-{i}" for n in range(8) for i in range(each))
    assert revisions <= set(goal.git("rev-list", "loopx/state").split())
    goal.git("fsck", "--strict")


def test_plain_git_racing_with_writers_loses_nothing(goal, workers):
    by_hand = 0
    for worker in workers:
        for _ in range(3):
            worker.send("todo", "add", "x")
    for _ in range(15):
        tip = goal.tip
        commit = goal.git("commit-tree", f"{tip}^{{tree}}", "-p", tip, "-m", "by hand")
        swap = ["git", "update-ref", "refs/heads/loopx/state", commit, tip]
        by_hand += not subprocess.run(swap, cwd=goal.path, capture_output=True).returncode
    assert all(worker.answer()["changed"] for worker in workers for _ in range(3))
    assert all_titles(goal) == ["x"] * 24
    assert goal.git("log", "--format=%s", "loopx/state").count("by hand") == by_hand


def test_racing_claims_have_one_winner_and_the_losers_learn_who(goal, workers):
    for _ in range(20):
        todo = goal.add("x")
        answers = race(workers, "todo", "claim", todo)
        (winner,) = (answer["todo"]["claimed_by"] for answer in answers if answer["ok"])
        assert all(winner in answer["error"]["message"] for answer in answers if not answer["ok"])
        assert goal.show(todo)["claimed_by"] == winner


def test_taking_the_next_never_gives_one_todo_twice(goal, workers):
    todos = {goal.add(str(number)) for number in range(5)}
    taken = [answer["todo"] for answer in race(workers, "todo", "claim", "--next")]
    assert sorted(todo["todo_id"] for todo in taken if todo) == sorted(todos)
    assert taken.count(None) == 3


def test_racing_spends_never_pass_the_allowance(goal, workers):
    goal.ok("goal", "configure", "--quota-slots", 11)
    accepted = sum(answer["ok"] for _ in range(3) for answer in race(workers, "quota", "spend-slot"))
    assert accepted == goal.should_run("a")["quota"]["spent_slots"] == 11


def test_racing_repeats_of_one_key_write_once(goal, workers):
    for worker in workers:
        worker.send("todo", "add", "once", "--idempotency-key", "k")
    assert sum(worker.answer()["changed"] for worker in workers) == 1
    assert all_titles(goal) == ["once"]


def children(pid):
    try:
        with open(f"/proc/{pid}/task/{pid}/children") as file:
            found = [int(each) for each in file.read().split()]
    except OSError:
        return []
    return [*found, *(deeper for each in found for deeper in children(each))]


def test_kills_at_random_moments_lose_no_acknowledged_write(goal):
    """Half the kills take the writer's git processes too, as when a container is stopped."""
    chance = random.Random(7)
    acknowledged = []
    for round_ in range(size(16, 200)):
        worker = Worker(goal)
        assert worker.call("todo", "add", f"{round_} after a kill")["changed"]
        acknowledged.append(f"{round_} after a kill")
        for number in range(50):
            worker.send("todo", "add", f"{round_}-{number}")
        time.sleep(chance.uniform(0, 0.12))
        os.kill(worker.process.pid, signal.SIGSTOP)
        for pid in (*(children(worker.process.pid) if round_ % 2 else ()), worker.process.pid):
            try:
                os.kill(pid, signal.SIGKILL)
            except ProcessLookupError:
                continue
        answers = worker.process.communicate()[0].split("\n")[:-1]
        acknowledged += [json.loads(line)["todo"]["title"] for line in answers]
    goal.add("the last")
    assert set(acknowledged) <= set(all_titles(goal))
    goal.git("fsck", "--strict")
    goal.ok("check")


@pytest.mark.skipif(not DATA.exists(), reason="needs the Beads export")
def test_four_agents_drain_a_real_backlog_in_a_clone(tmp_path):
    project = Project(ROOT).clone(tmp_path / "clone")
    before = project.git("status", "--porcelain=v2", "--branch")
    source, ready = size(("issues.jsonl", 13), ("issues-large.jsonl", 124))
    project.ok("import", "beads", DATA / "beads" / source, "--goal-id", "beads")
    project.ok("agent", "add", *AGENTS[:4])
    first = {todo["todo_id"] for todo in project.ok("todo", "list", "--ready", "--limit", 0)["todos"]}
    assert len(first) == ready

    def drain(agent):
        worker, done = Worker(project), []
        while todo := worker.call("todo", "claim", "--next", "--agent-id", agent)["todo"]:
            assert worker.call("todo", "complete", todo["todo_id"], "--agent-id", agent)["changed"]
            assert worker.call("quota", "spend-slot", "--agent-id", agent)["changed"]
            done.append(todo["todo_id"])
        worker.process.communicate()
        return done

    with ThreadPoolExecutor(4) as pool:
        done = [todo for share in pool.map(drain, AGENTS[:4]) for todo in share]
    assert len(done) == len(set(done)) == project.ok("status")["goals"][0]["quota"]["spent_slots"]
    assert first <= set(done)
    assert project.git("status", "--porcelain=v2", "--branch") == before
