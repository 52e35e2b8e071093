"""State that a release wrote opens whole in every later one.

`N.fast-export` is a branch in format N, with every kind of record. `N.json` is what that release read
from it. Never regenerate either: a new format adds a pair, and a migration that these tests pass through.
"""

import json
import subprocess
from pathlib import Path

import pytest

from loopx.git import Repo
from loopx.kernel.tree import walk
from loopx.model.project import FORMAT
from loopx.model.record import Record
from loopx.store.store import Store

HERE = Path(__file__).parent


@pytest.fixture(params=range(1, FORMAT + 1))
def released(request, repo):
    stream = (HERE / f"{request.param}.fast-export").read_bytes()
    subprocess.run(["git", "fast-import", "--quiet"], cwd=repo.path, input=stream, check=True)
    return json.loads((HERE / f"{request.param}.json").read_text(encoding="utf-8"))


def test_every_record_reads_as_it_did(repo, released):
    tree = Store(Repo.require(str(repo.path))).current().tree
    found = {each.path: json.loads(json.dumps(each.values())) for each in walk(tree, "", Record)}
    assert found.keys() == released.keys()
    for path, fields in released.items():
        assert {name: found[path][name] for name in fields} == fields


@pytest.mark.parametrize("released", [1], indirect=True)
def test_work_goes_on(repo, released):
    flags = "--description", "Two lines,\n第二行。", "--label", "core", "--idempotency-key", "first"
    assert repo.ok("todo", "add", "Write the parser", *flags)["replayed"]
    (gate,) = repo.ok("gate", "list")["gates"]  # the other's approval still stands
    repo.ok("gate", "approve", gate["gate_id"])
    (conflict,) = repo.ok("conflict", "list")["conflicts"]
    repo.ok("conflict", "resolve", conflict["conflict_id"], "--take", "ours")
    assert repo.ok("check")["error_count"] == 0


@pytest.mark.parametrize("released", [2], indirect=True)
def test_work_in_flight_is_there(repo, released):
    flight = "--goal-id", "flight"
    listed = {row["title"]: row for row in repo.ok("work", "list", *flight)["submissions"]}
    assert {title: row["status"] for title, row in listed.items()} == {
        "Landed": "landed",
        "Returned": "returned",
        "Held for a sign-off": "held",
        "Dropped": "dropped",
        "Queued": "queued",
    }
    assert "withdrawn" in repo.run("gate", "list", *flight, "--status", "withdrawn").out
    assert repo.ok("work", "approve", listed["Held for a sign-off"]["todo_id"], *flight)["changed"]
    assert repo.ok("gate", "list", *flight)["gates"] == []
