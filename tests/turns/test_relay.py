import json
import os
import shutil
import subprocess
import time
from importlib.util import find_spec
from pathlib import Path

import pytest

from loopx import mailbox
from loopx.kernel.call import Call
from loopx.session import Session
from loopx.turns.relay import serving
from tests.support import LOOPX


@pytest.fixture
def clone(goal, tmp_path):
    clone = goal.clone(tmp_path / "agent", "--single-branch")
    clone.git("remote", "remove", "origin")
    (clone.path / ".git/loopx-project").write_text(f"{goal.path}\n")
    return clone


@pytest.fixture
def turn(goal, clone):
    with serving(Session(Call(project=str(goal.path))), str(clone.path), "a", "turn-1") as variables:
        yield variables


@pytest.fixture
def sandbox(clone):
    """The start of a command for which only the agent's files are writable, and there is no network."""
    folder = str(clone.path)
    start = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--unshare-net", "--bind", folder, folder]
    start += ["--ro-bind", f"{folder}/.git", f"{folder}/.git", "--chdir", folder]
    if not shutil.which("bwrap") or subprocess.run([*start, "true"]).returncode:
        pytest.skip("needs bubblewrap")
    return start


def host(clone, variables, *args, start=()):
    command = [*start, *LOOPX, "--format", "json", *args]
    ran = subprocess.run(command, cwd=clone.path, env={**os.environ, **variables}, capture_output=True)
    assert ran.stdout, ran.stderr
    return ran.returncode, json.loads(ran.stdout)


def post(turn, name, text):
    box = Path(turn["LOOPX_RELAY"])
    box.mkdir(exist_ok=True)
    (box / "draft").write_text(text)
    (box / "draft").rename(box / f"{name}.request")
    for _ in range(3000):
        if (box / f"{name}.response").is_file() and not (box / f"{name}.response").is_symlink():
            break
        time.sleep(0.01)
    return json.loads((box / f"{name}.response").read_text())["response"]


def ask(turn, operation, **arguments):
    return post(turn, os.urandom(4).hex(), json.dumps({"operation": operation, "arguments": arguments}))


def test_a_person_in_the_clone_reaches_the_state_and_validates_the_clone(goal, clone):
    todo = clone.add("From the clone", "--validate", "test -f made-here")
    assert goal.show(todo)["title"] == "From the clone"
    (clone.path / "made-here").touch()
    clone.ok("todo", "claim", todo, "--agent-id", "a")
    clone.ok("todo", "complete", todo, "--agent-id", "a", "--evidence", "Made it", "--no-follow-up")
    assert goal.show(todo)["status"] == "done"
    assert "loopx" not in clone.git("for-each-ref")


def test_scan_reads_the_clones_files_with_the_projects_terms(goal, clone):
    goal.ok("boundary", "add-term", "Bluebird")
    (clone.path / "README.md").write_text("For Bluebird\n")
    assert clone.fails("scan")["code"] == "boundary_findings"
    assert goal.ok("scan")["findings"] == []


def test_a_clone_whose_project_has_gone_says_so(goal, clone):
    goal.path.rename(goal.path.with_name("moved"))
    assert clone.fails("status")["code"] == "project_moved"


@pytest.mark.slow
def test_a_sandboxed_host_reads_and_writes(goal, clone, turn, sandbox):
    assert host(clone, {}, "todo", "add", "Direct", start=sandbox)[1]["error"]["code"] == "read_only"
    code, added = host(clone, turn, "todo", "add", "Añadir", "--priority", "P1", start=sandbox)
    assert code == 0
    todo = added["todo"]["todo_id"]
    assert "Loopx-Actor: a\nLoopx-Role: agent" in goal.git("log", "-1", "--format=%B", "loopx/state")
    assert host(clone, turn, "todo", "show", todo, start=sandbox)[1]["todo"]["title"] == "Añadir"
    clone.git("clean", "-fdxq")
    lease = ("task-lease", "acquire", todo, "--ttl", "10m", "--write-scope", "src/**")
    assert host(clone, turn, *lease, start=sandbox)[0] == 0
    assert host(clone, turn, "scan", start=sandbox)[0] == 0
    assert clone.git("status", "--porcelain") == ""


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("mcp"), reason="needs the MCP SDK")
def test_mcp_writes_from_the_sandbox(goal, clone, turn, sandbox):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "todo_add", "arguments": {"title": "By MCP"}}},
    ]
    text = "".join(json.dumps({"jsonrpc": "2.0", **each}) + "\n" for each in messages)
    subprocess.run([*sandbox, *LOOPX, "mcp"], input=text.encode(), env={**os.environ, **turn}, check=True)
    assert [todo["title"] for todo in goal.ok("todo", "list")["todos"]] == ["By MCP"]


@pytest.mark.slow
def test_a_host_adds_todos_from_a_file_or_stdin(goal, clone, turn):
    (clone.path / "list.csv").write_text("title,priority\nAñadir,P0\nSecond,P2\n", encoding="utf-16")
    add = ("todo", "add", "--from", "list.csv", "--idempotency-key", "k")
    assert [host(clone, turn, *add)[1]["changed"] for _ in range(2)] == [True, False]
    (clone.path / "list.csv").write_text("title\nAnother\n")
    assert host(clone, turn, *add)[1]["error"]["code"] == "idempotency_key_reuse"
    long_list = "\n" * 1_100_000 + "- [ ] Piped\n"
    piped = [*LOOPX, "todo", "add", "--from", "-", "--from-format", "markdown"]
    subprocess.run(piped, input=long_list.encode(), cwd=clone.path, env={**os.environ, **turn}, check=True)
    assert [todo["title"] for todo in goal.ok("todo", "list")["todos"]] == ["Añadir", "Piped", "Second"]


@pytest.mark.parametrize("name", ["missing.md", "broken.json"])
def test_a_bad_file_gets_the_error_that_it_gets_outside_a_turn(goal, clone, turn, name):
    (clone.path / "broken.json").write_text('[{"title": "One"},\n{"title": }]')
    direct = clone.fails("todo", "add", "--from", name)
    code, relayed = host(clone, turn, "todo", "add", "--from", name)
    assert (code, relayed["error"]["code"], relayed["error"]["message"]) == (
        1,
        direct["code"],
        direct["message"],
    )


def test_a_refusal_keeps_its_exit_code(goal, clone, turn):
    todo = goal.add("Taken")
    goal.ok("todo", "claim", todo, "--agent-id", "b")
    direct = goal.run("--format", "json", "todo", "claim", todo, "--agent-id", "a")
    assert host(clone, turn, "todo", "claim", todo) == (direct.code, direct.json)


def test_another_project_is_not_relayed(goal, clone, turn, tmp_path):
    other = type(goal).create(tmp_path / "other")
    other.ok("bootstrap", "--goal-id", "h", "--objective", "Other", "--agent", "a", "--no-hooks")
    tip = goal.tip
    assert host(other, turn, "todo", "add", "Elsewhere")[0] == 0
    assert goal.tip == tip


@pytest.mark.slow
def test_a_request_has_only_the_agents_rights(goal, turn, tmp_path):
    (tmp_path / "list.md").write_text("- [ ] From a file\n")
    tip = goal.tip
    refused = [
        ask(turn, "goal pause", reason="No"),
        ask(turn, "goal pause", reason="No", agent_id=None, as_operator=True),
        ask(turn, "todo add", title="As b", agent_id="b"),
        ask(turn, "todo add", source=str(tmp_path / "list.md")),
        ask(turn, "todo add", title="Elsewhere", project=str(tmp_path)),
        ask(turn, "turn run-once", host_command="true"),
        ask(turn, "status", html=str(tmp_path / "page.html")),
        ask(turn, "no such"),
        post(turn, "text", "not json"),
        post(turn, "large", " " * (mailbox.MOST_BYTES + 1)),
    ]
    codes = [each["error"]["code"] for each in refused]
    assert codes[:4] == ["operator_only", "operator_only", "confined", "confined"]
    assert "internal_error" not in codes and goal.tip == tip


def test_no_stored_command_runs(goal, turn, tmp_path):
    todo = goal.add("Checked", "--validate", f"touch {tmp_path}/ran")
    assert ask(turn, "todo claim", todo_id=todo)["ok"]
    assert ask(turn, "todo complete", todo_id=todo, evidence="Done", no_follow_up=True)["ok"]
    assert goal.show(todo)["status"] != "done" and not (tmp_path / "ran").exists()


def test_links_and_pipes_in_the_mailbox_lead_nowhere(goal, turn, tmp_path):
    outside = tmp_path / "outside"
    outside.write_text(json.dumps({"operation": "todo add", "arguments": {"title": "Linked"}}))
    before = outside.read_text()
    box = Path(turn["LOOPX_RELAY"])
    box.mkdir()
    (box / "a.request").symlink_to(outside)
    os.mkfifo(box / "b.request")
    (box / "c.response").symlink_to(outside)
    assert post(turn, "c", json.dumps({"operation": "todo add", "arguments": {"title": "Plain"}}))["ok"]
    assert [todo["title"] for todo in goal.ok("todo", "list")["todos"]] == ["Plain"]
    assert outside.read_text() == before


def test_the_mailbox_lasts_one_turn(goal, clone):
    box = clone.path / ".loopx-relay"
    box.mkdir()
    (box / "old.request").write_text(json.dumps({"operation": "todo add", "arguments": {"title": "Stale"}}))
    with serving(Session(Call(project=str(goal.path))), str(clone.path), "a", "turn-2") as turn:
        assert ask(turn, "todo add", title="Fresh")["ok"]
    assert [todo["title"] for todo in goal.ok("todo", "list")["todos"]] == ["Fresh"]
    assert not box.exists()
