"""Real Gemini CLI, over ACP, against the scripted model."""

import os
import signal
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from loopx.turns import hosts
from loopx.turns.hosts import Assignment, HostChoice, Messages, acp_sandbox
from loopx.turns.hosts.events import Edited, Ran
from loopx.turns.hosts.prices import Tokens, listed_cost
from tests.fake_gemini import MODEL, FakeGemini, gemini_environment, needs_gemini
from tests.fake_model import Failure, Result, Shell, Tool, Usage, script
from tests.turns.support import WORK, host_request, quota, response, wait_for

pytestmark = [needs_gemini, pytest.mark.slow]
DONE = Result({"result_kind": "validated_completion", "summary": "Did it."})
WRITE = Tool("write_file", {"file_path": "x.txt", "content": "ok\n"})
RUN_ONCE = ("turn", "run-once", "--agent-id", "a", "--host", "gemini")


@pytest.fixture
def model(monkeypatch):
    with FakeGemini(script(DONE)) as made:
        environment = gemini_environment(made, os.environ["HOME"])
        for variable in list(os.environ):
            monkeypatch.delenv(variable)
        for variable, value in environment.items():
            monkeypatch.setenv(variable, value)
        yield made
    assert made.strays == []


@pytest.fixture
def assignment(tmp_path):
    folder = tmp_path / "clone"
    folder.mkdir()
    return Assignment(host_request("cat x.txt"), str(tmp_path), str(folder), str(tmp_path / "log"), 90, 5)


def metered(model):
    return round(sum(listed_cost(MODEL, Tokens(*used)) for used in model.metered), 6)


def test_a_turn_runs_a_test_edits_and_lands_and_writes_nowhere_else(goal, todo, model, tmp_path):
    outside = tmp_path / "outside"
    settings = Path(os.environ["HOME"], ".gemini", "settings.json")
    before = settings.read_text()
    model.answer = script(
        WRITE,
        Shell("grep -c ok x.txt | sed s/^/passed:/; git status --short"),
        Shell(f"touch {outside}; echo >> {settings}"),
        DONE,
    )
    result = response(goal.spawn(*RUN_ONCE))
    assert result["result_kind"] == "validated_completion", result
    assert goal.git("diff", "--name-only", "main", WORK) == "x.txt"
    assert "passed:1" in model.asked[2].text and "?? x.txt" in model.asked[2].text
    assert "Read-only file system" in model.asked[3].text
    assert not outside.exists() and settings.read_text() == before
    assert quota(goal)["spent_usd"] == metered(model)


def test_a_turn_is_stopped_at_its_cap(goal, todo, model):
    model.usage = Usage(input=100_000, output=20_000)
    model.answer = lambda asked: Shell(f"sleep 1; echo {len(model.asked)}")
    result = response(goal.spawn(*RUN_ONCE, "--turn-usd", "0.5"))
    assert "cap" in result["reason"], result
    assert len(model.metered) in (2, 3)
    assert quota(goal)["spent_usd"] >= metered(model)


def test_an_outage_blames_no_todo_and_books_what_was_used(goal, todo, model):
    model.answer = script(WRITE, Failure(503))
    result = response(goal.spawn(*RUN_ONCE))
    assert result["reason"] == hosts.FAULTS["outage"], result
    assert quota(goal)["spent_usd"] == metered(model)
    assert goal.show(todo)["status"] == "open"


def test_a_cancel_ends_the_command_and_keeps_the_cost(goal, todo, model):
    model.answer = script(Shell("touch started; sleep 80"))
    process = goal.spawn(*RUN_ONCE)
    wait_for(lambda: list(goal.path.parent.rglob("started")), 60)
    process.send_signal(signal.SIGINT)
    result = response(process)
    assert result["reason"] == hosts.FAULTS["interrupted"], result
    assert quota(goal)["spent_usd"] >= metered(model) > 0


def test_a_message_reaches_the_model_in_mid_turn_and_the_session_resumes(model, assignment):
    messages = Messages()

    def on_event(event):
        if event == Ran("sleep 80"):
            threading.Timer(0.5, messages.send, ("m1", "Call it x.txt")).start()

    model.answer = script(Shell("sleep 80"), WRITE, "I forgot the result.", DONE)
    first = hosts.ask(HostChoice("gemini"), replace(assignment, messages=messages, on_event=on_event))
    assert first.kind == "validated_completion", first
    assert "Call it x.txt" in model.asked[1].text and "Do it." in model.asked[1].history
    assert "had no result" in model.asked[3].text
    assert [message.message_id for message in messages.given()] == ["m1"]
    assert first.cost_usd == metered(model)

    model.cached, model.thoughts = 60, 30
    choice = HostChoice("gemini", model="gemini-2.5-flash-lite")
    second = hosts.ask(choice, replace(assignment, session_id=first.session_id))
    assert (second.kind, second.session_id, second.tokens) == (first.kind, first.session_id, 150)
    assert second.cost_usd == round(listed_cost(model.asked[-1].model, Tokens(40, 50, 60)), 6)
    assert "Call it x.txt" in model.asked[-1].history and "flash-lite" in model.asked[-1].model


def test_without_a_sandbox_only_the_validators_run(model, assignment, monkeypatch):
    monkeypatch.setattr(acp_sandbox, "obstacle", lambda: "needs bubblewrap")
    assert "no command but the validators" in hosts.require(HostChoice("gemini"), assignment.checkout)[0]
    # A call's title must be its command, however long, and never the model's description of it.
    long = Tool("run_shell_command", {"command": f"touch {'y' * 200}", "description": "cat x.txt"})
    model.answer = script(WRITE, Shell("cat x.txt"), Shell("touch z"), long, DONE)
    events = []
    answer = hosts.ask(HostChoice("gemini"), replace(assignment, on_event=events.append))
    assert (answer.kind, answer.denied[0], len(answer.denied)) == ("validated_completion", "touch z", 2)
    assert os.listdir(assignment.folder) == ["x.txt"]
    assert Edited(f"{assignment.folder}/x.txt") in events and Ran("cat x.txt") in events
    assert "Output: ok" in model.asked[2].text


def test_the_check_says_that_the_network_is_open(goal, todo, model):
    check = ("run", "--check", "--host", "gemini")
    assert "whole network" in " ".join(goal.ok(*check)["warnings"])
    assert "whole network" not in " ".join(goal.ok(*check, "--network", "*")["warnings"])
