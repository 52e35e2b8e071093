"""What our own commands make is legal, however it was merged."""

import contextlib
import random

import pytest

from loopx import catalog
from loopx.errors import LoopxError
from tests.commands.test_invariants import Machine
from tests.sharing.support import Team, add_many, sync
from tests.support import size


def legal(project, base):
    project.ok("check", "--base", base, "--head", "loopx/state")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(size(1, 20)))
def test_random_commands_in_two_clones(tmp_path, seed):
    team, chance = Team(tmp_path), random.Random(seed)
    ids = [team.first.add(f"Work {n}") for n in range(5)]
    sync(team.first)
    clones, tips, gates = [team.first, team.join("other")], [team.bare.tip], []
    machines = [Machine(clone, seed + 100 * n) for n, clone in enumerate(clones)]
    for turn in range(70):
        machine = chance.choice(machines)
        machine.todos, machine.gates = ids, gates
        name, values = machine.command()
        operation = catalog.find(name)
        with contextlib.suppress(LoopxError):
            session = machine.session(chance.choice(["a", "b", None]))
            result = session.run(operation, operation.request_type(**values))
            gates += [result["gate"]["gate_id"]] if name == "gate open" else []
        tips += [team.bare.tip] if turn % 10 == 0 else []
    sync(*clones, *clones)
    assert not team.first.git("log", "--grep=Loopx-Operation: hold", "loopx/state")
    for base in tips:
        legal(team.first, base)


def test_reopening_and_then_superseding_clashes_with_nothing(goal):
    goal.ok("todo", "cancel", todo := goal.add("Work"))
    base = goal.tip
    goal.ok("todo", "reopen", todo)
    goal.ok("todo", "supersede", todo, "--next", "Again")
    legal(goal, base)


def test_a_merge_that_ends_a_lease(tmp_path):
    team = Team(tmp_path)
    todo = team.first.add("Work", "--claimed-by", "a")
    sync(team.first)
    other = team.join("other")
    other.ok("remote", "unset")
    other.ok("todo", "update", todo, "--unset", "claimed_by")
    other.ok("remote", "set", "origin")
    team.first.ok("task-lease", "acquire", todo, "--agent-id", "a")
    base = team.first.tip
    assert not sync(other, team.first)["conflicts"]
    legal(team.first, base)


def test_a_batch_a_planning_turn_and_a_rollback(goal):
    start = goal.tip
    goal.run("turn", "run-once", "--agent-id", "a", "--host-command", "true")
    assert "goals/g/reservations/turn-" in goal.git("log", "--name-only", "loopx/state")
    add_many(goal, ["One", "Two"])
    planned = goal.ok("rollback", "plan", goal.tip)
    goal.ok("rollback", "apply", planned["packet"]["packet_id"])
    assert not goal.ok("todo", "list")["todos"]
    for base in goal.git("rev-list", f"{start}..loopx/state").split():
        legal(goal, base)


@pytest.mark.slow
def test_a_merge_that_takes_back_a_completion_is_legal(tmp_path):
    team = Team(tmp_path)
    todo = team.first.add("Work")
    sync(team.first)
    other, watcher = team.join("other"), team.join("watcher")
    other.ok("remote", "unset")
    other.ok("todo", "update", todo, "--validate", "false")
    other.ok("remote", "set", "origin")
    team.first.ok("todo", "complete", todo)
    base = sync(watcher)["revision"]
    [clash] = sync(other, watcher)["conflicts"]
    assert watcher.show(todo)["status"] == "open"
    watcher.ok("conflict", "resolve", clash["conflict_id"], "--take", "theirs")
    assert not sync(watcher, other, team.first)["conflicts"]
    legal(watcher, base)
