"""The counts that each sample's NOTE.md gives."""

import json
from collections import Counter

import pytest

from tests.support import DATA, Project

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the sample data is not beside this checkout")


def bring(repo, *args):
    """Import twice, check the state, and return the first result with every todo."""
    result = repo.ok("import", *args, "--no-hooks")
    assert len(json.dumps(result)) < 4000
    assert repo.ok("import", *args)["changed"] is False
    assert {each["code"] for each in repo.ok("check")["diagnostics"]} <= {"stale_claim"}
    assert repo.ok("scan", "--state")["findings"] == []
    return result, repo.ok("export")["todos"]


def edges(todos):
    found = Counter(link.partition(":")[0] for todo in todos for link in todo.get("links", ()))
    found["depends_on"] += sum(len(todo.get("depends_on", ())) for todo in todos)
    found["parent"] += sum("parent" in todo for todo in todos)
    return found


def ready(repo):
    return repo.ok("todo", "list", "--ready")["matched_count"]


@pytest.mark.parametrize(
    ("name", "count", "deleted", "runnable"), [("issues", 704, 0, 13), ("issues-large", 2731, 346, 91)]
)
def test_beads(repo, tmp_path, write, name, count, deleted, runnable):
    path = DATA / "beads" / f"{name}.jsonl"
    result, todos = bring(repo, "beads", path)
    assert (result["imported_count"], result["skipped_count"], ready(repo)) == (count, deleted, runnable)
    records = [
        each for each in map(json.loads, path.read_bytes().splitlines()) if each["status"] != "tombstone"
    ]
    assert {t["todo_id"]: t["priority"] for t in todos} == {r["id"]: f"P{r['priority']}" for r in records}
    names = {"blocks": "depends_on", "parent-child": "parent"}
    kinds = (edge["type"] for each in records for edge in each.get("dependencies", ()))
    assert edges(todos) == Counter(names.get(kind, kind) for kind in kinds)
    other = Project.create(tmp_path / "other")
    other.ok("bootstrap", "--goal-id", "beads", "--objective", "Again", "--no-hooks")
    other.ok("todo", "add", "--from", write(todos))
    assert other.ok("export")["todos"] == todos


def test_backlog_md(repo):
    result, todos = bring(repo, "backlog-md", DATA / "backlog-md" / "backlog")
    assert (result["imported_count"], result["skipped_count"], result["redacted_count"]) == (674, 0, 13)
    assert ready(repo) == 33
    assert edges(todos) == {"depends_on": 104, "parent": 138, "milestone": 33}
    assert sum("id" in todo["imported"] for todo in todos) == 10
    assert Counter(todo["priority"] for todo in todos) == {"P1": 128, "P2": 156 + 365, "P3": 25}
    assert sum(todo["status"] == "done" for todo in todos) == 578


@pytest.mark.parametrize(
    ("version", "runtime", "count", "leases"), [("0.4.8", ".codex/loopx", 12, 0), ("2.1.1", ".loopx", 10, 1)]
)
def test_loopx(repo, version, runtime, count, leases):
    sample = DATA / f"loopx-{version}"
    before = {path: path.stat().st_mtime_ns for path in sample.rglob("*")}
    result, todos = bring(repo, "loopx", sample / "project", "--runtime-root", sample / "home" / runtime)
    assert {path: path.stat().st_mtime_ns for path in sample.rglob("*")} == before
    added = sum((Counter(goal["added"]) for goal in result["goals"]), Counter())
    work = Counter(open=count - 4, done=2, blocked=1, deferred=1, lease=leases)
    assert added == work + Counter(gate=3, run=5, reward=1, spend=1)
    assert [goal["agents"] for goal in result["goals"]] == [["alice", "bob"], ["carol"]]
    assert Counter(t["claimed_by"] for t in todos if "claimed_by" in t) == {"alice": 2, "bob": 1, "carol": 2}
    for field in ("cadence", "excluded_agents", "resume_when", "role"):
        assert sum(field in todo for todo in todos) == 1
    assert repo.should_run("bob", "--goal-id", "checkout-api")["state"] == "operator_gate"
    assert repo.should_run("carol", "--goal-id", "docs-zh")["quota"]["allowed_slots"] == 720
    sources = repo.ok("authority", "list", "--goal-id", "checkout-api")["sources"]
    assert [each["source_id"] for each in sources] == ["README.md", "api-design"]
