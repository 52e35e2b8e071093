"""The ACP adapter, with an agent that follows a script."""

import json
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from loopx.errors import Refused
from loopx.turns import hosts
from loopx.turns.hosts import Assignment, HostChoice, Messages, Price, acp
from loopx.turns.hosts.acp_policy import Policy, ToolCall
from loopx.turns.hosts.acp_usage import Usage
from loopx.turns.hosts.base import Host
from loopx.turns.hosts.events import Said
from tests.turns.support import host_request

AGENT = Path(__file__).with_name("scripted_agent.py")


def say(text):
    return {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}


def usage(used, usd=None):
    cost = usd and {"amount": usd, "currency": "USD"}
    return {"sessionUpdate": "usage_update", "used": used, "size": 10**6, "cost": cost}


def error(code, message="It failed."):
    return {"error": {"code": code, "message": message}}


def permission(command, *kinds):
    call = {"toolCallId": command, "kind": "execute", "title": "make test", "rawInput": {"command": command}}
    return {"toolCall": call, "options": [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]}


DONE = say('{"result_kind": "validated_completion", "summary": "Did it."}')
TOOL = {"sessionUpdate": "tool_call", "toolCallId": "t", "title": "ls", "status": "completed"}


class Agent:
    def __init__(self, tmp_path):
        self.script = tmp_path / "script.json"
        self.command = shlex.join([sys.executable, str(AGENT), str(self.script)])
        self.folder = tmp_path / "clone"
        self.folder.mkdir()
        log = str(tmp_path / "turn.log")
        self.assignment = Assignment(host_request("make test"), str(tmp_path), str(self.folder), log, 60, 5)

    def ask(self, *prompts, model=None, **changes):
        self.script.write_text(json.dumps(prompts))
        return hosts.ask(HostChoice("acp", self.command, model=model), replace(self.assignment, **changes))

    def received(self, method):
        messages = map(json.loads, self.script.with_name("received").read_text().splitlines())
        return [message for message in messages if message.get("method") == method]


@pytest.fixture
def agent(tmp_path):
    return Agent(tmp_path)


@pytest.mark.slow
def test_the_command_line_runs_any_agent(goal, todo, agent):
    agent.script.write_text(
        json.dumps([[say('{"result_kind": "wait", "summary": "Later."}'), usage(9, 0.25)]])
    )
    words = ("turn", "run-once", "--agent-id", "a", "--host", "acp")
    assert goal.ok(*words, "--host-command", agent.command)["summary"] == "Later."
    assert goal.should_run("a")["quota"]["spent_usd"] == 0.25
    assert "--host-command" in goal.fails(*words, code=2)["hint"]


def test_without_the_sdk_the_error_names_the_extra(monkeypatch, tmp_path):
    monkeypatch.setattr(acp, "find_spec", lambda name: None)
    with pytest.raises(Refused, match="`acp` extra"):
        hosts.require(HostChoice("gemini"), str(tmp_path))


def test_pieces_of_text_make_one_event_and_unknown_updates_are_passed_over(agent):
    events = []
    steps = [say("Hel"), {"sessionUpdate": "novel"}, say("lo"), TOOL, DONE]
    answer = agent.ask(steps, on_event=events.append)
    assert (answer.kind, answer.cost_usd, events[0]) == ("validated_completion", None, Said("Hello"))


def test_a_missing_result_is_asked_for_once(agent):
    assert "did not end with" in agent.ask([say("Done.")], [say("Done!")], [DONE]).fault
    assert len(agent.received("session/prompt")) == 2


def test_permission_is_given_for_one_call_and_never_for_always(agent):
    kinds = ("allow_always", "allow_once", "reject_always", "reject_once")
    asks = [permission("make test", *kinds), permission("make all", *kinds)]
    answer = agent.ask([*asks, permission("make test ", "allow_always"), DONE])
    chosen = [message["result"]["outcome"].get("optionId") for message in agent.received(None)]
    assert (chosen, answer.denied) == (["allow_once", "reject_once", None], ["make all", "make test"])


@pytest.mark.parametrize(
    ("call", "allowed"),
    [
        (ToolCall("edit", locations=["src/new.py"]), True),
        (ToolCall("edit", locations=["a"], arguments={"file_path": "../b"}), False),
        (ToolCall("edit", locations=["link/b"]), False),
        (ToolCall("edit", locations=[".git/config"]), False),
        (ToolCall("delete"), False),
        (ToolCall("read", locations=[".git/config"]), True),
        (ToolCall("read", locations=["~/notes"]), False),
        (ToolCall("execute", arguments={"command": ["bash", "-lc", "make test"]}), True),
        (ToolCall("execute", arguments={"command": "make test; make all"}), False),
        (ToolCall("execute", arguments={"command": "make test", "cwd": ".."}), False),
        (ToolCall("execute", title="make test"), False),
        (ToolCall("fetch", arguments={"url": "https://docs.example/a"}), True),
        (ToolCall("fetch", arguments={"url": "https://docs.example@other.example/"}), False),
        (ToolCall("switch_mode"), False),
        (ToolCall("other"), False),
    ],
)
def test_the_policy(agent, call, allowed):
    (agent.folder / "link").symlink_to(agent.folder.parent)
    assert Policy(agent.assignment, ("docs.example",)).allows(call, call.command) == allowed


def test_a_resumed_session_is_charged_only_for_the_new_turn_and_a_lost_one_starts_afresh(agent):
    first = agent.ask([DONE, usage(100, 1.0)], session_id="gone")
    second = agent.ask([DONE, usage(200, 1.5)], session_id=first.session_id)
    assert (first.cost_usd, second.cost_usd, second.cost_estimated) == (1.0, 0.5, False)
    assert len(agent.received("session/new")) == 1


def test_tokens_are_priced_for_the_chosen_model(agent):
    used = {"inputTokens": 3000, "cachedReadTokens": 2000, "outputTokens": 100, "totalTokens": 3100}
    end = {"result": {"stopReason": "end_turn", "usage": used}}
    answer = agent.ask([DONE, end], model="big", prices={"big": Price(10, 100, 1)})
    assert (answer.cost_usd, answer.tokens, answer.cost_estimated) == (0.022, 3100, True)
    assert agent.received("session/set_config_option")[0]["params"]["value"] == "big"


@pytest.mark.parametrize("update", [usage(10, 6.0), usage(900_000)])
def test_streamed_usage_cancels_the_turn_at_its_cap(agent, update):
    answer = agent.ask([update, "await cancel"])
    assert "cap" in answer.fault and answer.cost_usd > 5
    assert agent.received("session/cancel")


def test_usage_lags_until_the_agent_reports_in_the_prompt_under_way(tmp_path):
    log_path = str(tmp_path / "t.log")
    host = Host(HostChoice(), Assignment(host_request(), str(tmp_path), str(tmp_path), log_path, 30, 5))
    used = Usage(host)
    for session_usd in (0.5, 0.75):
        used.begin_prompt()
        spent = hosts.spent_so_far(log_path)
        assert spent is None or spent.lags
        used.update(10, session_usd)
        assert not hosts.spent_so_far(log_path).lags
        used.end_prompt({}, request_was_cut=False)


def test_a_result_that_passes_the_cap_is_kept(agent):
    assert agent.ask([DONE, usage(10, 6.0)]).kind == "validated_completion"


@pytest.mark.parametrize(
    ("steps", "excuse", "cost_usd"),
    [
        ([error(-32000)], "login", 0),
        ([error(429)], "rate_limit", 0),
        ([TOOL, error(-32603)], "outage", None),
        ([error(400)], None, None),
        (["crash"], None, None),
    ],
)
def test_errors(agent, steps, excuse, cost_usd):
    answer = agent.ask(steps)
    assert (answer.kind, answer.excuse, answer.cost_usd) == ("host_failure", excuse, cost_usd)


def test_a_command_that_is_no_agent_blames_no_todo_and_costs_nothing(agent):
    answer = hosts.ask(HostChoice("acp", "echo usage >&2"), agent.assignment)
    assert (answer.excuse, answer.cost_usd, answer.stderr) == ("host_missing", 0, "usage")


@pytest.mark.parametrize("limit", ["timeout_seconds", "silence_seconds"])
def test_an_agent_that_hangs_is_ended(agent, limit):
    assert "stopped after 2s" in agent.ask(["hang"], **{limit: 2}).fault


def test_a_message_counts_as_given_only_if_the_model_had_it(agent):
    messages = Messages()
    messages.send("m1", "Use tabs.")
    agent.ask([say("API Error: 500"), error(-32603)], messages=messages)
    assert messages.given() == []

    def on_event(event):
        messages.send("m2", "No, spaces.")

    answer = agent.ask([TOOL, "await cancel"], [DONE], messages=messages, on_event=on_event)
    _, first, second = (each["params"]["prompt"][0]["text"] for each in agent.received("session/prompt"))
    assert "Use tabs." in first and "No, spaces." in second and "Use tabs." not in second
    assert (answer.kind, len(messages.given())) == ("validated_completion", 2)
