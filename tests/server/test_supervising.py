"""Reviewing, merging, watching and running over HTTP."""

import json

import pytest

from tests.server.support import in_process, spawned
from tests.server.test_api import SECRET
from tests.turns.support import GOOD, WORK, Hosts, commit, landed, turn, wait_for


@pytest.fixture
def host(tmp_path):
    return Hosts(tmp_path / "hosts")


def ended(server, kind):
    def job():
        return server.get("dashboard/jobs").json["jobs"][kind]

    wait_for(lambda: not job()["running"], 90)
    return job()["result"]


def test_a_decision_is_refused_once_the_work_is_another_commit(goal, server, host):
    todo = goal.add("Write it")
    turn(goal, host("echo one > x.txt"))
    read = server.get("work/diff", todo_id=todo).json
    assert read == goal.ok("work", "diff", todo)
    assert server.post("work/revise", todo_id=todo, comment="Again.", commit=read["commit"]).status == 200
    turn(goal, host("echo two > x.txt"))
    tip = goal.tip
    for verb, more in {"approve": {}, "revise": {"comment": "No."}, "drop": {"reason": "No."}}.items():
        reply = server.post(f"work/{verb}", todo_id=todo, commit=read["commit"], **more)
        assert reply.refusal == (409, "work_changed")
    assert goal.tip == tip

    current = server.get("work/diff", todo_id=todo).json["commit"]
    assert server.post("work/approve", todo_id=todo, commit=current).status == 200
    assert landed(goal) == []
    assert server.post("dashboard/land").status == 200
    assert ended(server, "land")["changed"]
    assert goal.git("show", f"{WORK}:x.txt") == "two"


def test_no_request_runs_a_validator_in_the_server(goal, server, host, tmp_path):
    goal.ok("goal", "configure", "--validate", f"echo >> {tmp_path}/ran")
    todos = [goal.add("One"), goal.add("Two")]
    turn(goal, host("echo > one.txt"))
    turn(goal, host("echo > two.txt"))
    (tmp_path / "ran").unlink()
    assert "revert is due" in server.post("work/drop", todo_id=todos[0], reason="No.").json["warnings"][0]
    assert server.post("work/pr").refusal == (422, "unwanted_work")
    assert server.post("work/merge").refusal == (422, "unwanted_work")
    assert not (tmp_path / "ran").exists()
    server.post("dashboard/land")
    assert ended(server, "land")["ok"]
    assert server.get("work/diff").json["files"] == ["two.txt"]


def test_a_merge_moves_the_base_only_to_the_validated_commit_that_was_read(goal, server, host):
    goal.add("One", "--validate", "true")
    turn(goal, host(GOOD))
    read = server.get("work/show").json["tip"]
    commit(goal, "mine.txt", "mine")
    assert server.post("work/merge", commit=read).refusal == (422, "update_first")
    assert goal.ok("work", "land")["changed"]
    for verb in ("merge", "pr"):
        assert server.post(f"work/{verb}", commit=read).refusal == (409, "work_changed")

    tip, main = goal.git("rev-parse", WORK, "main").split()
    (goal.path / "x.txt").write_text("unsaved")
    assert server.post("work/merge", commit=tip).refusal == (422, "uncommitted_changes")
    (goal.path / ".git/info/exclude").write_text("x.txt\n")
    assert server.post("work/merge", commit=tip).refusal == (422, "uncommitted_changes")
    assert (goal.path / "x.txt").read_text() == "unsaved"
    (goal.path / "x.txt").unlink()
    (goal.path / "mine.txt").write_text("edited")
    assert goal.ok("work", "merge", "--dry-run")["commit_count"] == 1
    assert goal.git("rev-parse", "main") == main
    assert server.post("work/merge", commit=tip).json["commit"] == goal.git("rev-parse", "main") == tip
    assert goal.git("status", "--porcelain").split() == ["M", "mine.txt"]
    assert server.post("work/merge").refusal == (422, "nothing_to_merge")


def test_code_logs_and_runs_are_not_for_the_agent_token(goal, server):
    for name in ("work/diff", "turn/log", "dashboard/diff", "dashboard/jobs"):
        assert server.agent.get(name).refusal == (403, "operator_only")
    for name, arguments in {
        "dashboard/start-run": {"max_usd": 1},
        "dashboard/stop-run": {},
        "dashboard/land": {},
        "work/merge": {},
        "work/pr": {},
        "work/drop": {"reason": "No.", "todo_id": "t"},
        "tell": {"text": "Stop."},
        "turn/stop": {"agent": "a"},
    }.items():
        assert server.agent.post(name, **arguments).refusal == (403, "operator_only"), name


def test_a_log_is_redacted_before_it_is_cut(goal, server, host, tmp_path):
    goal.add("One", "--validate", "true")
    (tmp_path / "secret").write_text(SECRET + "\n")
    turn(goal, host(f"{GOOD}; cat {tmp_path}/secret; head -c 7915 /dev/zero | tr '\\0' .; echo"))
    assert SECRET[-10:] in goal.ok("turn", "log")["output"]
    assert SECRET not in goal.ok("turn", "log")["output"]
    for full in ("true", "false"):
        assert SECRET[-10:] not in server.get("turn/log", full=full).json["output"]
    assert server.get("turn/log", follow="true").refusal == (422, "confined")


def test_a_run_needs_a_budget_and_a_host_that_this_clone_trusts(goal, server):
    goal.add("One")
    for arguments in ({}, {"max_usd": 0}, {"max_usd": 1, "host_command": "touch ran"}):
        assert server.post("dashboard/start-run", **arguments).status == 400
    for agent in "ab":
        assert server.post("agent/configure", agent=agent, host_command="touch ran").status == 200
    assert server.post("dashboard/start-run", max_usd=1).status == 200
    assert ended(server, "run")["error"]["code"] == "untrusted_command"
    assert not list(goal.path.rglob("ran"))


def test_a_run_outlives_the_server_and_is_started_once(goal, host):
    todo = goal.add("One", "--validate", "true")
    for agent in "ab":
        goal.ok("agent", "configure", agent, "--host-command", host(f"{GOOD}; {host.hang()}", cost_usd=0.25))
    start = {"max_usd": 10, "idempotency_key": "once"}
    try:
        with spawned(goal, "--allow-writes") as (_, server):
            assert server.post("dashboard/start-run", **start).status == 200
            host.hanging()
            assert server.post("dashboard/start-run", max_usd=5).refusal == (409, "job_running")
        with in_process(goal) as server:
            assert server.get("ps").json["run_alive"]
            assert server.post("dashboard/stop-run").json["stopping"] == ["a", "b"]
            host.release()
            result = ended(server, "run")
            assert (result["stopped_by"], result["cost_usd"]) == ("stop", 0.25), json.dumps(result)
            assert goal.show(todo)["status"] == "done"
            assert server.post("dashboard/start-run", **start).json["replayed"]
            assert server.get("dashboard/jobs").json["jobs"]["run"]["result"] == result
    finally:
        host.release()
        goal.ok("run", "--stop")
