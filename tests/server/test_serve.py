"""`loopx serve` as a process."""

import json
import os
import re
import signal
import sys

import pytest

from tests.server.support import spawned


def test_it_prints_its_link_first_and_stops_cleanly_with_a_stream_open(goal):
    with spawned(goal) as (process, server):
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=\w{32,}", server.link)
        assert server.get("status").json == goal.ok("status")
        assert server.post("todo/add", title="No").refusal == (403, "writes_disabled")
        assert goal.fails("serve", "--port", server.port, code=4)["code"] == "port_unavailable"
        with server.connect("GET", "/api/events") as connection:
            connection.getresponse().readline()
            process.send_signal(signal.SIGTERM)
            assert process.wait(10) == 0
        assert json.loads(process.stdout.read()) == {"ok": True, "port": server.port, "heartbeat": None}
        assert "Traceback" not in process.stderr.read()


def test_after_a_kill_the_command_line_finishes_the_same_action(goal):
    with spawned(goal, "--allow-writes") as (process, server):
        assert server.post("todo/add", title="Answered", idempotency_key="one").json["changed"]
        with server.connect("POST", "/api/todo/add", '{"title": "Cut off", "idempotency_key": "two"}'):
            process.kill()
    assert not goal.ok("todo", "add", "Answered", "--idempotency-key", "one")["changed"]
    goal.ok("todo", "add", "Cut off", "--idempotency-key", "two")
    assert [each["title"] for each in goal.ok("todo", "list")["todos"]] == ["Answered", "Cut off"]


@pytest.mark.slow
def test_under_an_agent_host_the_link_is_the_operators_only_if_asked(goal):
    gate = goal.ok("gate", "open", "Ship?")["gate"]["gate_id"]
    hosted = {**os.environ, "CLAUDECODE": "1"}
    with spawned(goal, "--allow-writes", env=hosted) as (_, server):
        assert server.get("server").json["operator"] is False
        assert server.post("gate/approve", gate_id=gate).refusal == (403, "operator_only")
    with spawned(goal, "--allow-writes", "--as-operator", env=hosted) as (_, server):
        assert server.agent.post("gate/approve", gate_id=gate).refusal == (403, "operator_only")
        assert server.post("gate/approve", gate_id=gate).status == 200
    assert goal.ok("log", "--limit", 1)["events"][0]["as_operator"]


def test_without_the_extra_it_says_how_to_install_it(goal, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "pipx inject loopx-git starlette uvicorn" in goal.fails("serve", code=4)["hint"]


def test_a_port_out_of_range_is_wrong_usage(goal):
    assert goal.fails("serve", "--port", 70000, code=2)["code"] == "invalid_value"


def test_the_heartbeats_options_need_the_heartbeat_and_it_needs_a_limit(goal):
    assert "--heartbeat" in goal.fails("serve", "--host", "claude", code=2)["hint"]
    unlimited = ("--host-command", "true")
    assert goal.fails("serve", "--heartbeat", *unlimited, code=2) == goal.fails("run", *unlimited, code=2)


@pytest.mark.slow
def test_it_hosts_the_heartbeat_and_a_second_one_is_a_conflict(goal):
    goal.ok("goal", "configure", "--validate", "test -f made")
    todo = goal.add("Make it")
    gate = goal.ok("gate", "open", "Go?", "--blocks", todo)["gate"]["gate_id"]
    host = """touch made; echo '{"result_kind": "validated_completion", "summary": "Made"}'"""
    flags = ("--agent", "a", "--host-command", host, "--max-turns", 1)
    with spawned(goal, "--allow-writes", "--heartbeat", *flags) as (process, server):
        next(line for line in process.stderr if "Go?" in line)  # the lane waits, so it holds its lock
        goal.fails("run", *flags, code=3)
        assert server.post("gate/approve", gate_id=gate).status == 200
        next(line for line in process.stderr if "still serving" in line)
        assert server.get("todo/show", todo_id=todo).json["todo"]["status"] == "done"
        assert server.get("status").json["goals"][0]["quota"]["spent_slots"] == 1
        process.terminate()
        assert json.loads(process.stdout.read())["heartbeat"]["stopped_by"] == "max_turns"
