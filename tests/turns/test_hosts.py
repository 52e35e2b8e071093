import json
import os
from itertools import pairwise

import pytest

from tests import fake_model
from tests.fake_model import Failure, FakeModel, Tool
from tests.turns.support import GOOD, WORK, quota, response

DONE = {"result_kind": "validated_completion", "summary": "Wrote x.", "cost_usd": 0}
REAL = [
    pytest.param("pi", fake_model.pi_environment, marks=fake_model.needs_pi),
    pytest.param("opencode", fake_model.opencode_environment, marks=fake_model.needs_opencode),
]


def real_turn(goal, host, environment, answer):
    with FakeModel(answer) as model:
        env = environment(model, os.environ["HOME"])
        result = response(goal.spawn("turn", "run-once", "--agent-id", "a", "--host", host, env=env))
    assert not model.strays
    return result, model


@pytest.mark.parametrize(("host", "environment"), REAL)
def test_a_real_turn(goal, todo, host, environment):
    def answer(asked):
        if asked.role == "user":
            return Tool("bash", {"command": "echo ok $LOOPX_AGENT_ID > x.txt", "description": "Write x"})
        return f"All done.\n```json\n{json.dumps(DONE, indent=2)}\n```"

    result, model = real_turn(goal, host, environment, answer)
    assert (result["result_kind"], result["summary"]) == ("validated_completion", "Wrote x."), result
    assert (result["tokens"], result["cost_known"]) == (240, True)
    assert goal.git("show", f"{WORK}:x.txt") == "ok a"
    assert todo in model.prompts[0]
    assert not goal.git("status", "--porcelain")


@pytest.mark.parametrize(("host", "environment"), REAL)
def test_a_real_hosts_expired_login_blames_no_todo(goal, todo, host, environment):
    result, _ = real_turn(goal, host, environment, lambda _: Failure(401))
    assert (result["result_kind"], result["excuse"], result["cost_usd"]) == ("host_failure", "login", 0), (
        result
    )


@pytest.fixture
def stand_in(goal, todo, tmp_path, monkeypatch):
    """A turn through a program of the host's name that prints these events."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")

    def run(host, events, *flags, then=""):
        (tmp_path / "events").write_text("a warning\n" + "".join(json.dumps(each) + "\n" for each in events))
        keep = f"printf '%s\\n' \"$@\" > {tmp_path}/argv; cat > {tmp_path}/prompt"
        (tmp_path / "bin" / host).write_text(f"#!/bin/sh\n{keep}; {GOOD}; cat {tmp_path}/events; {then}\n")
        (tmp_path / "bin" / host).chmod(0o755)
        words = ("turn", "run-once", "--agent-id", "a", "--host", host, "--turn-usd", "2", *flags)
        result = goal.run("--format", "json", *words).json
        assert todo in (tmp_path / "prompt").read_text()
        return result, (tmp_path / "argv").read_text().splitlines()

    return run


def claude(**fields):
    usage = {
        "input_tokens": 10,
        "cache_read_input_tokens": 200,
        "output_tokens": 5,
        "service_tier": "standard",
    }
    ended = {
        "type": "result",
        "subtype": "success",
        "is_error": False,
        "total_cost_usd": 0.42,
        "usage": usage,
    }
    return [{"type": "system", "subtype": "init"}, {**ended, **fields}]


def test_claude_gets_the_cap_and_schema_and_keeps_its_permission_checks(stand_in):
    result, argv = stand_in("claude", claude(result="", structured_output=DONE), "--host-arg=--model=small")
    assert (result["result_kind"], result["cost_usd"], result["tokens"]) == (
        "validated_completion",
        0.42,
        215,
    )
    after = dict(pairwise(argv))
    assert (after["--max-budget-usd"], after["--permission-mode"]) == ("2.0", "acceptEdits")
    assert (after["--allowedTools"], argv[-1]) == ("Bash(grep -q ok x.txt)", "--model=small")
    assert "result_kind" in json.loads(after["--json-schema"])["required"]


@pytest.mark.parametrize(
    ("fields", "excuse"),
    [
        ({"subtype": "error_max_budget_usd", "is_error": True}, None),
        ({"result": "I looked into the rate limit, and it is done."}, None),
        ({"is_error": True, "result": "API Error: 429 rate_limit_error"}, "rate_limit"),
        ({"is_error": True, "result": "Invalid API key · Please run /login"}, "login"),
    ],
)
def test_claudes_failures_keep_their_cost(stand_in, fields, excuse):
    result, _ = stand_in("claude", claude(**fields))
    assert (result["result_kind"], result["excuse"], result["cost_usd"]) == ("host_failure", excuse, 0.42)


def test_codex_runs_in_its_sandbox_and_reports_tokens_but_no_cost(stand_in):
    failed = [{"type": "turn.failed", "error": {"message": "You've hit your usage limit."}}]
    assert stand_in("codex", failed, then="exit 1")[0]["excuse"] == "rate_limit"
    events = [
        {"type": "thread.started", "thread_id": "t"},
        {"type": "error", "message": "Reconnecting... 1/5"},
        {"type": "item.completed", "item": {"id": "i", "type": "agent_message", "text": json.dumps(DONE)}},
        {
            "type": "turn.completed",
            "usage": {"input_tokens": 90, "cached_input_tokens": 50, "output_tokens": 9},
        },
    ]
    result, argv = stand_in("codex", events)
    assert (result["result_kind"], result["tokens"], result["cost_usd"]) == (
        "validated_completion",
        99,
        0.002025,
    )
    assert argv[:5] == ["exec", "--json", "--sandbox", "workspace-write", "--output-schema"]
    with open(argv[5]) as file:
        schema = json.load(file)
    assert (schema["additionalProperties"], schema["required"]) == (False, [*schema["properties"]])


def test_a_host_that_meters_as_it_goes_is_stopped_past_the_cap(goal, stand_in):
    usage = {"totalTokens": 5, "cost": {"total": 0.75}}
    message = {"role": "assistant", "content": [], "stopReason": "toolUse", "usage": usage}
    result, _ = stand_in("pi", [{"type": "message_end", "message": message}] * 9, then="sleep 60")
    assert (result["reason"], quota(goal)["spent_usd"]) == ("The host was stopped at the turn's cap.", 7.5)
