"""`ps`, `turn log` and the live view, on real runs."""

import io
import json
import os
import pty
import signal
import subprocess
import sys

import pytest
from rich.console import Console

from loopx.commands.live_view import draw, wrapped
from loopx.turns import activity
from loopx.turns.hosts import events
from tests.turns.support import response, two_clones, wait_for
from tests.work.rig import answers

SLOW = "echo reading the parser; await go; echo ok > slow.txt"


def agents(project):
    return {row["agent_id"]: row for row in project.ok("ps")["agents"]}


def start_slow(rig):
    rig.add("slow", "--claimed-by", "a", does=SLOW)
    process = rig.start("run", "--until-idle")
    wait_for(lambda: agents(rig.project)["a"]["activity"], 60)
    return process


@pytest.mark.slow
def test_ps_follows_a_turn_into_the_queue(rig):
    assert {row["state"] for row in agents(rig.project).values()} == {"stopped"}
    rig.touch("paused")
    process = start_slow(rig)
    seen = agents(rig.project)
    assert (seen["a"]["state"], seen["a"]["todo_id"]) == ("working", rig.ids["slow"])
    assert seen["a"]["activity"] == "reading the parser"
    assert (seen["b"]["state"], seen["b"]["reason"]) == ("idle", "the work that is left belongs to others")
    assert "a run is alive" in rig.project.run("ps").out
    rig.touch("go")
    wait_for(lambda: [row["status"] for row in rig.project.ok("ps")["queue"]] == ["validating"], 60)
    rig.resume()
    response(process)
    after = rig.project.ok("ps")
    assert (after["run_alive"], after["queue"]) == (False, [])


@pytest.mark.slow
def test_ps_sees_another_clones_turn_and_a_killed_one(rig):
    other = two_clones(rig.project)
    process = start_slow(rig)
    other.ok("sync")
    assert other.ok("ps")["run_alive"] is False
    seen = agents(other)["a"]
    assert (seen["state"], seen["title"]) == ("working", "slow")
    assert "another clone" in seen["reason"]
    process.kill()
    wait_for(lambda: agents(rig.project)["a"]["state"] == "stopped")
    assert "cut short" in agents(rig.project)["a"]["reason"]


@pytest.mark.slow
def test_ps_shows_a_review(rig):
    rig.project.ok("agent", "configure", "b", "--reviews")
    rig.add("one", first="echo ok > one.txt", does=f"await go; {answers(verdict='approve')}")
    process = rig.start("run", "--until-idle")
    wait_for(lambda: agents(rig.project)["b"]["title"] == "Review: one", 60)
    assert [row["status"] for row in rig.project.ok("ps")["queue"]] == ["in_review"]
    rig.touch("go")
    response(process)


@pytest.mark.slow
def test_ps_says_why_an_agent_rests(rig):
    rig.add("limited", does="echo '429 Too Many Requests: rate limit' >&2; exit 1")
    process = rig.start("run", "--max-turns", "5")
    wait_for(lambda: agents(rig.project)["a"]["state"] == "resting", 60)
    assert "limit" in agents(rig.project)["a"]["reason"]
    rig.project.ok("run", "--stop")
    response(process)
    assert agents(rig.project)["a"]["state"] == "stopped"


@pytest.mark.slow
def test_a_log_is_followed_and_found_by_agent_or_todo(rig):
    project = rig.project
    process = start_slow(rig)
    turn_id = agents(project)["a"]["turn_id"]
    log_path = str(project.path / ".git/loopx/turns" / f"{turn_id}.log")
    stored = events.EventLog(log_path, str)
    stored.add(events.Ran("pytest -q"))
    stored.add(events.Spent(0.25, 100, estimated=True))
    seen = agents(project)["a"]
    assert (seen["activity"], seen["cost_usd"], seen["cost_estimated"]) == ("ran pytest -q", 0.25, True)
    follower = project.spawn("turn", "log", "--follow", "a")
    assert turn_id in follower.stderr.readline()
    assert follower.stderr.readline() == "reading the parser\n"
    rig.touch("go")
    assert response(follower)["running"] is False
    response(process)
    for name in ("a", rig.ids["slow"], turn_id[:12]):
        logged = project.ok("turn", "log", name)
        assert (logged["turn_id"], logged["activity"][0]["text"]) == (turn_id, "pytest -q")
        assert logged["output"].startswith("reading the parser")
    for name in ("b", "nobody"):
        assert project.fails("turn", "log", name)["code"] == "turn_not_found"

    journal = project.path / ".git/loopx/turns" / f"{turn_id}.json"
    journal.write_text(json.dumps({**json.loads(journal.read_text()), "host": "claude"}))
    for flags in ((), ("--follow",)):
        shown = project.run("turn", "log", *flags).out
        assert shown.count("ran    pytest -q") == 1
        assert "result_kind" not in shown
    assert "result_kind" in project.run("turn", "log", "--raw").out


def test_the_latest_cost_is_found_behind_many_events(tmp_path):
    log_path = str(tmp_path / "turn.log")
    stored = events.EventLog(log_path, str)
    stored.add(events.Spent(1.5, 10))
    for number in range(50):
        stored.add(events.Said(f"{number} " + "word " * 300))
    seen = activity.latest(log_path)
    assert (seen.cost_usd, seen.entries[-1]["text"][:3]) == (1.5, "49 ")


@pytest.mark.parametrize(("width", "height"), [(60, 24), (120, 50), (40, 12)])
def test_the_view_fits_and_keeps_stored_text_as_text(goal, width, height):
    goal.ok("agent", "add", *(f"w{number}" for number in range(30)))
    goal.ok("gate", "open", "[/red] :x:?")
    seen = goal.ok("ps")
    seen["agents"][-1].update(state="working", title="[b]T", reason=None, activity="\x1b[2J\n" + "長" * 200)
    console = Console(file=io.StringIO(), width=width, height=height)
    console.print(draw(seen, "$0.00", width, height))
    shown = console.file.getvalue()
    assert len(shown.splitlines()) < height
    assert "\x1b" not in shown
    assert "[b]T" in shown
    assert "[/red] :x:?" in shown


@pytest.mark.slow
def test_a_run_on_a_terminal_draws_and_ends_on_ctrl_c(rig):
    rig.add("slow", does=SLOW)
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-m", "loopx", "run", "--until-idle", "--host-command", rig.host],
        cwd=rig.project.path,
        env={**os.environ, "TERM": "xterm", "COLUMNS": "120", "LINES": "30"},
        stdin=subprocess.DEVNULL,
        stdout=theirs,
        stderr=theirs,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal:
        while b"reading the parser" not in shown:
            shown += terminal.read(4096)
        process.send_signal(signal.SIGINT)
        while b"The run was interrupted" not in shown:
            shown += terminal.read(4096)
        assert process.wait(30) == 130
    assert b"0 of 1 done" in shown
    assert shown.rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l"), "the cursor is shown again"


def test_a_long_line_on_a_terminal_breaks_between_words_and_clear_of_the_name():
    line = "09:14:02  a  failed a check: read todo-5t5ar6svpn5c"
    assert wrapped(line, 40) == "09:14:02  a  failed a check: read\n             todo-5t5ar6svpn5c"
    assert wrapped("one\n\n  two", 40) == "one\n\n  two"
