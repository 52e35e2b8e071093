"""What the adapters make of a host's output, with stand-ins for what a real host cannot be made to do."""

import json
import os
import random
import shlex
import subprocess
import sys
from dataclasses import replace

import jsonschema
import pytest

from loopx.errors import Refused
from loopx.turns import answers, hosts
from loopx.turns.hosts import Assignment, HostChoice, Price, base, command, events, failures
from loopx.turns.hosts.events import Said
from loopx.turns.hosts.failures import Failure
from loopx.turns.hosts.meter import Meter
from loopx.turns.hosts.prices import Tokens
from loopx.turns.hosts.temporary import TemporaryFolder
from loopx.turns.prompt import closed
from tests.turns.support import host_request

DONE = {"result_kind": "validated_completion", "summary": "Wrote x."}


@pytest.fixture
def assignment(tmp_path, monkeypatch):
    monkeypatch.setattr(base.Host, "linger_seconds", 0.2)
    monkeypatch.setattr(command.Command, "linger_seconds", 0.2)
    (tmp_path / "clone").mkdir()
    return Assignment(host_request(), str(tmp_path), str(tmp_path / "clone"), str(tmp_path / "t.log"), 30, 2)


@pytest.fixture
def stand_in(assignment, tmp_path, monkeypatch):
    """A turn of a program with the host's name that prints these events."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")

    def run(name, printed, then="", **changes):
        (tmp_path / "out").write_text("a warning\n" + "".join(json.dumps(each) + "\n" for each in printed))
        program = tmp_path / "bin" / name
        keep = f"printf '%s\\n' \"$@\" > {tmp_path}/argv"
        program.write_text(f'#!/bin/sh\n[ "$1" = features ] && exit\n{keep}; cat {tmp_path}/out; {then}\n')
        program.chmod(0o755)
        return hosts.ask(HostChoice(name), replace(assignment, **changes))

    return run


def claude_result(**fields):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 200, "output_tokens": 5, "service_tier": "x"}
    return {"type": "result", "subtype": "success", "total_cost_usd": 0.42, "usage": usage, **fields}


def pi_message(cost, text="", stop="toolUse", **fields):
    usage = {"input": 4, "output": 1, "cacheRead": 0, "cacheWrite": 0, "cost": {"total": cost}}
    content = [{"type": "text", "text": text}]
    message = {"role": "assistant", "content": content, "stopReason": stop, "usage": usage}
    return {"type": "message_end", "message": {**message, "provider": "p", "model": "m", **fields}}


def test_claudes_running_total_counts_once_and_a_later_result_undoes_nothing(stand_in):
    printed = [
        claude_result(result="The job has started.", total_cost_usd=0.9),
        claude_result(structured_output=DONE, total_cost_usd=1.2),
        claude_result(result="The job has ended.", total_cost_usd=1.5),
        claude_result(result="API Error: 500", is_error=True, total_cost_usd=1.5),
    ]
    answer = stand_in("claude", printed, then="sleep 60")
    assert (answer.kind, answer.cost_usd, answer.cost_estimated) == ("validated_completion", 1.5, False)


@pytest.mark.parametrize(
    ("fields", "excuse"),
    [
        ({"subtype": "error_max_budget_usd", "is_error": True}, None),
        ({"result": "I looked into the rate limit, and it is done."}, None),
        ({"is_error": True, "result": "Prompt is too long"}, None),
        ({"is_error": True, "result": "5-hour limit reached, resets 4am"}, "rate_limit"),
        ({"is_error": True, "result": "Invalid API key · Please run /login"}, "login"),
        ({"is_error": True, "result": "Words never seen before"}, "outage"),
    ],
)
def test_claudes_failures_keep_their_cost(stand_in, fields, excuse):
    answer = stand_in("claude", [claude_result(**fields)])
    assert (answer.kind, answer.excuse, answer.cost_usd) == ("host_failure", excuse, 0.42)


def test_a_codex_without_the_proxy_gets_no_network_and_is_priced_from_its_totals(stand_in, tmp_path):
    printed = [
        {"type": "thread.started", "thread_id": "t"},
        {"type": "error", "message": "Reconnecting... 1/5"},
        {"type": "item.completed", "item": {"type": "agent_message", "text": json.dumps(DONE)}},
        {
            "type": "turn.completed",
            "usage": {"input_tokens": 90, "cached_input_tokens": 50, "output_tokens": 9},
        },
    ]
    answer = stand_in("codex", printed, prices={"*": Price(1000, 2000, cache_read=100)})
    assert (answer.kind, answer.tokens, answer.cost_usd) == ("validated_completion", 99, 0.063)
    assert "sandbox_workspace_write.network_access=false" in (tmp_path / "argv").read_text()


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_in_place_the_users_git_folder_is_left_alone(stand_in, assignment, tmp_path, name):
    stand_in(name, [], checkout=assignment.folder)
    assert ".git" not in (tmp_path / "argv").read_text()
    assert os.listdir(assignment.folder) == []


def test_what_a_killed_claudes_sandbox_left_is_removed(stand_in, tmp_path):
    stand_in("claude", [], then="touch .bashrc .profile; chmod 444 .bashrc; kill -9 $$")
    assert sorted(os.listdir(tmp_path / "clone")) == [".git", ".profile"]


def test_a_turn_removes_the_temporary_folder_of_a_killed_one_and_of_no_other(stand_in, tmp_path):
    running = TemporaryFolder()
    code = (
        "import os; from loopx.turns.hosts.temporary import TemporaryFolder; "
        "print(TemporaryFolder().path, end='', flush=True); os.kill(os.getpid(), 9)"
    )
    abandoned = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert os.path.isdir(abandoned)
    stand_in("claude", [], then=f"printf %s $TMPDIR > {tmp_path}/own")
    own = (tmp_path / "own").read_text()
    assert [os.path.exists(path) for path in (abandoned, own, running.path)] == [False, False, True]
    running.remove()


def test_claude_is_told_to_write_files_with_its_file_tools(stand_in, tmp_path, monkeypatch):
    monkeypatch.setattr("loopx.turns.hosts.claude_sandbox.obstacle", lambda: None)
    stand_in("claude", [], then=f"head -n 1 > {tmp_path}/prompt")
    assert "with your file tools" in (tmp_path / "prompt").read_text()


def test_a_host_stopped_at_its_cap_is_charged_for_the_request_in_flight(stand_in):
    answer = stand_in("pi", [pi_message(0.75)] * 3, then="sleep 60")
    assert (answer.fault, answer.error_signature) == ("The host was stopped at the turn's cap.", None)
    assert (answer.cost_usd, answer.cost_estimated) == (3, True)


def test_the_usage_of_a_running_turn_can_be_read_back(stand_in, assignment):
    seen = []
    printed = [pi_message(0.25), pi_message(0.5, json.dumps(DONE), "stop"), {"type": "agent_settled"}]

    def on_event(event):
        seen.append(hosts.spent_so_far(assignment.log_path).cut_off().cost_usd)

    answer = stand_in("pi", printed, on_event=on_event)
    assert (seen, answer.cost_usd) == ([0.5, 0.5, 1.25, 0.75], 0.75)
    with open(events.events_path(assignment.log_path), "a") as file:
        file.write('{"kind": "spent", "cost_')
    assert hosts.spent_so_far(assignment.log_path).cost_usd == 0.75


def test_a_stopped_turn_is_charged_what_it_reported_and_a_request_for_each_running_agent(
    stand_in, assignment
):
    calls = [{"type": "tool_use", "id": name, "name": "Agent", "input": {}} for name in "abc"]
    message = {"id": "m", "model": "m", "usage": {"input_tokens": 10}, "content": calls}
    printed = [
        {"type": "assistant", "message": message},
        {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "a"}]}},
    ]
    answer = stand_in(
        "claude",
        printed,
        then="sleep 60",
        prices={"*": Price(10_000, 0)},
        on_event=lambda _: assignment.stop.set(),
    )
    assert (answer.excuse, answer.cost_usd, answer.cost_estimated) == ("interrupted", 0.4, True)


@pytest.mark.parametrize(("name", "lags"), [("pi", False), ("opencode", True)])
def test_a_host_that_hides_its_subagents_marks_its_reports_as_lagging(stand_in, assignment, name, lags):
    tokens = {"input": 4, "output": 1, "reasoning": 0, "cache": {"read": 0, "write": 0}}
    step = {"tokens": tokens, "cost": 0.1, "messageID": "m", "reason": "tool-calls"}
    stand_in(name, [pi_message(0.1), {"type": "step_finish", "part": step}])
    running, *_, final = events.read(assignment.log_path)
    assert (running.lags, final.lags) == (lags, False)


def test_what_was_spent_is_on_disk_before_the_next_event(assignment, monkeypatch):
    synced = []
    monkeypatch.setattr(events, "flush_descriptor", lambda _: synced.append(events.read(assignment.log_path)))
    log = events.EventLog(assignment.log_path, str)
    log.add(events.Spent(0.1, 5))
    log.add(Said("Next."))
    assert synced == [[], [events.Spent(0.1, 5)]]


def test_a_silent_host_is_stopped_and_blames_the_todo_only_if_its_command_hangs(stand_in):
    running = {"type": "tool_execution_start", "toolName": "bash", "args": {"command": "make test"}}
    ended = {"type": "tool_execution_end"}
    answer = stand_in("pi", [pi_message(0.1), running], then="sleep 60", silence_seconds=1)
    assert (answer.fault, answer.excuse) == ("The host was stopped after 1s of silence.", None)
    answer = stand_in("pi", [pi_message(0.1), running, ended], then="sleep 60", silence_seconds=1)
    assert (answer.excuse, answer.cost_usd) == ("outage", 0.2)


def test_a_host_that_reports_no_usage_is_not_free(stand_in):
    printed = [{"type": "text", "part": {"text": json.dumps(DONE)}}]
    answer = stand_in("opencode", printed)
    assert (answer.kind, answer.cost_usd) == ("validated_completion", None)


def test_events_are_redacted_and_bounded(stand_in, assignment):
    stand_in("pi", [pi_message(0.1, "secret " * 999)], redact=lambda text: text.replace("secret", "hidden"))
    said = events.read(assignment.log_path)[0]
    assert isinstance(said, Said) and "secret" not in said.text and len(said.text) == events.MOST_TEXT


def test_a_command_that_lingers_after_its_result_is_ended(assignment):
    result = json.dumps({**DONE, "cost_usd": 0.3, "commit_message": "Add x"})
    answer = hosts.ask(HostChoice(command=f"echo {shlex.quote(result)}; sleep 60"), assignment)
    assert (answer.kind, answer.cost_usd, answer.commit_message) == ("validated_completion", 0.3, "Add x")


def test_failures_that_differ_only_in_ids_have_one_signature(assignment):
    def signature(words):
        return hosts.ask(HostChoice(command=f"echo {words} >&2; exit 1"), assignment).error_signature

    assert signature("Shard 4 is down, req_a81f") == signature("Shard 17 is down, req_09cc")
    assert signature("Shard 4 is down") != signature("No such file")


def test_a_missing_host_is_refused(tmp_path):
    with pytest.raises(Refused) as refusal:
        hosts.require(HostChoice(command="no-such-host --go"), str(tmp_path))
    assert refusal.value.code == "host_missing"


@pytest.mark.parametrize(
    ("words", "excuse"),
    [
        ("Quota exceeded. Check your plan and billing details.", "rate_limit"),
        ("Selected model is at capacity.", "rate_limit"),
        ("We're currently experiencing high demand", "rate_limit"),
        ("API Error: 500 Internal server error", "outage"),
        ("API Error: 403 Forbidden", "login"),
        ("write: Disk quota exceeded", None),
        ("FAILED tests/test_api.py - status 429", None),
        ("curl: HTTP 403", None),
    ],
)
def test_a_commands_words(words, excuse):
    assert failures.host_error(failures.from_output(words)) == excuse


def test_a_field_outweighs_the_words():
    assert failures.host_error(Failure("Please log in again", from_provider=True, status=429)) == "rate_limit"


@pytest.mark.parametrize(
    ("model", "cost"),
    [
        ("gpt-5", 0.135),
        ("openai/gpt-5", 0.135),
        ("proxy/claude-sonnet-4-5[1m]", 0.315),
        ("unheard-of", 1.575),
    ],
)
def test_list_prices(model, cost):
    meter = Meter({}, free=False)
    meter.add(model, Tokens(100_000, 1_000), reported_usd=0)
    assert (meter.total().cost_usd, meter.total().estimated) == (cost, True)


def test_tokens_cost_nothing_only_if_the_user_says_so():
    chance = random.Random(17)
    for _ in range(200):
        model = chance.choice(["gpt-5", "", "a/b/c", "openrouter/openai/gpt-oss-20b:free", "llama3", "测试"])
        tokens = Tokens(*(chance.choice([0, 1, 9_999_999]) for _ in range(3)), chance.randint(1, 999))
        reported = chance.choice([None, 0, -1, float("nan"), "free", 0.5])
        assert Meter({}, free=False).charge(model, tokens, reported).cost_usd > 0
        assert Meter({}, free=True).charge(model, tokens, reported).cost_usd == 0
        assert Meter({model: Price(0, 0)}, free=False).charge(model, tokens, reported).cost_usd == 0


def test_the_prompt_agrees_with_the_schemas():
    prompt = closed(host_request())
    jsonschema.validate(answers.find(answers.AS_LAST_LINE), answers.lenient(answers.SCHEMA))
    assert all(name in prompt for name in answers.SCHEMA["properties"])
    assert answers.SCHEMA["required"] == list(answers.SCHEMA["properties"])
