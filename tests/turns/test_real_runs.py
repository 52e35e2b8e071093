"""`agent configure` and a `loopx run` with no flags, with real Claude Code and Codex together."""

import json
import os
import time

import pytest

from tests import fake_model
from tests.fake_model import ENVIRONMENTS, HOSTS, Failure, FakeModel, Result, Shell, Usage, script
from tests.turns.support import landed, quota, wait_for
from tests.turns.test_real_adapters import DELEGATE

pytestmark = pytest.mark.slow

DONE = Result({"result_kind": "validated_completion", "summary": "Wrote x."})
MODEL = {"claude": "claude-opus-4-5", "codex": "gpt-5.1"}
CHILD_MODEL = {"claude": "claude-haiku-4-5", "codex": "gpt-5.5"}


def run(goal, environment, *flags):
    out, err = goal.spawn("run", *flags, env=environment).communicate(timeout=240)
    return out + err


@fake_model.needs_claude
@fake_model.needs_codex
@pytest.mark.parametrize(("cheap", "strong"), [("codex", "claude"), ("claude", "codex")])
def test_stored_settings_take_a_todo_through_repair_and_escalation(goal, todo, cheap, strong):
    usage = Usage(10_000, 1_000)
    with FakeModel(None, usage) as cheap_model, FakeModel(None, usage) as strong_model:
        # The one server in reach is the scripted model's, outside the sandbox.
        fetch = Shell(f"curl -si --max-time 10 --noproxy '' {cheap_model.url}/outside")
        wrong = Shell("sleep 1; echo no > x.txt")  # Codex does not wait for its subagent
        parent = script(DELEGATE[cheap], fetch, wrong, DONE, Shell("echo still no > x.txt"), DONE)

        def answer(asked):
            if asked.model == CHILD_MODEL[cheap]:
                return "Seen."
            return parent(asked)

        cheap_model.answer = answer
        strong_model.answer = script(fetch, Shell("cat x.txt; echo ok > x.txt"), DONE)
        home = os.environ["HOME"]
        environment = ENVIRONMENTS[strong](strong_model, home) | ENVIRONMENTS[cheap](cheap_model, home)

        goal.ok("goal", "configure", "--quota-usd", "30", "--model", CHILD_MODEL[cheap])
        settings = ("--model", MODEL[cheap], "--price", "2/4", "--network", "127.0.0.1", "--escalate-to", "b")
        goal.ok("agent", "configure", "a", "--host", cheap, *settings)
        goal.ok("agent", "configure", "b", "--host", strong)
        goal.ok("todo", "claim", todo, "--agent-id", "a")
        told = run(goal, environment, "--until-idle")

    assert landed(goal) == ["Write x"], told
    assert "It goes to b." in told
    assert {asked.model for asked in cheap_model.asked} == {MODEL[cheap], CHILD_MODEL[cheap]}
    assert "BaseHTTP" in json.dumps(cheap_model.asked[-1].body)
    assert "BaseHTTP" not in json.dumps(strong_model.asked[-1].body)
    assert "echo no > x.txt" in json.dumps(cheap_model.asked[-1].body)  # the repair is in the same session
    assert "still no" in strong_model.asked[-1].text  # the stronger agent got the kept work

    cheap_usd = cheap_model.cost_usd(2, 4)
    strong_usd = strong_model.cost_usd(*fake_model.PRICES[strong])
    estimated_usd = cheap_usd
    if strong == "codex":
        estimated_usd += strong_usd
    used = quota(goal)
    assert used["spent_usd"] == pytest.approx(cheap_usd + strong_usd)
    assert used["estimated_usd"] == pytest.approx(estimated_usd)
    for command in ("status", "goal show", "agent list", f"todo show {todo}", "work list", "global-summary"):
        assert "estimated)" in goal.run(*command.split()).out, command


@pytest.mark.parametrize("name", [HOSTS["claude"], HOSTS["codex"]])
def test_a_killed_run_is_billed_by_its_events_and_the_next_goes_on(goal, todo, name):
    with FakeModel(script(Shell("true"), Shell("true"), Shell("sleep 20")), Usage(10_000, 1_000)) as model:
        environment = ENVIRONMENTS[name](model, os.environ["HOME"])
        flags = ("--host", name, "--max-usd", "5", "--max-turns", "1")
        with goal.spawn("run", *flags, env=environment) as killed:
            try:
                wait_for(lambda: len(model.metered) >= 3, 60)
            finally:
                killed.kill()
        model.answer = script(DONE)
        told = run(goal, environment, *flags)
    assert "submits: Write x" in told
    metered_usd = model.cost_usd(*fake_model.PRICES[name])
    assert metered_usd <= quota(goal)["spent_usd"] <= 2 * metered_usd


@pytest.mark.parametrize("hours", [3, 50])
@pytest.mark.parametrize("name", [HOSTS["claude"], HOSTS["codex"]])
def test_a_run_rests_until_the_providers_reset(goal, todo, name, hours):
    reset = int(time.time()) + hours * 3600 + 60
    headers = {
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-reset": reset,
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
    }
    limit = Failure(429, {"type": "usage_limit_reached", "resets_at": reset}, headers)
    goal.ok("goal", "configure", "--quota-usd", "30")
    goal.ok("agent", "configure", "a", "--host", name)
    with FakeModel(script(limit)) as model:
        environment = ENVIRONMENTS[name](model, os.environ["HOME"])
        environment.pop("ANTHROPIC_API_KEY", None)
        environment["CLAUDE_CODE_OAUTH_TOKEN"] = "made-up"  # only a subscription has such a limit
        told = run(goal, environment, "--agent", "a", "--max-turns", "1")
    assert f"Resting for {hours}.0 h: a." in told
    assert (quota(goal)["spent_usd"], goal.ok("todo", "show", todo)["runnable"]) == (0, True)
