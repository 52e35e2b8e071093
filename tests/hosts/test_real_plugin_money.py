"""The real Pi and OpenCode book what their loops use, and stop at the dollar quota."""

import json
from pathlib import Path

import pytest

from tests.fake_model import PRICES, FakeModel, Tool, Usage, needs_opencode, needs_pi
from tests.hosts import drivers
from tests.hosts.drivers import Obedient, OpenCode, Pi, bash, until

pytestmark = pytest.mark.slow

USAGE = Usage(input=10_000, output=1_000)
REQUEST_USD = 0.225  # at the price for a model that nobody has a price for
SUBAGENT_PROMPT = "Look at the roof."


class Delegating(Obedient):
    """On the todo "first" it starts a subagent if the host has them, and reports a cost of its own."""

    def __call__(self, asked):
        if asked.role == "user" and SUBAGENT_PROMPT in asked.text:
            return "It leaks."
        self.tools = asked.tools
        return super().__call__(asked)

    def turn(self, prompt):
        if '"hang"' in prompt:
            yield bash("touch hanging; sleep 5")
        if '"first"' in prompt and "task" in self.tools:
            yield Tool("task", {"description": "Look", "prompt": SUBAGENT_PROMPT, "subagent_type": "general"})
        elif '"first"' in prompt:
            yield bash("true")
            yield bash("true")
        yield from super().turn(prompt.replace("spend-slot", "spend-slot --cost-usd 0.01"))


@pytest.fixture(params=[pytest.param(Pi, marks=needs_pi), pytest.param(OpenCode, marks=needs_opencode)])
def host(request, repo):
    repo.ok("slash-commands", "--install", "--surface", request.param.surface)
    with FakeModel(Delegating(), USAGE) as model:
        host = request.param(repo, model)
        yield host
        host.kill()
    assert model.strays == []


def test_it_works_two_todos_books_what_was_metered_and_stops_at_the_quota(host, goal):
    todos = [goal.add(title) for title in ("first", "second", "third")]
    # Activating is two requests, the first turn four, and the second two. That leaves three.
    goal.ok("goal", "configure", "--quota-usd", str(11 * REQUEST_USD))
    host.start()
    host.type("activate")
    host.told("waiting (throttled)")
    assert [goal.show(todo)["status"] for todo in todos] == ["done", "done", "open"]
    metered = host.model.cost_usd(*PRICES[host.surface])
    quota = goal.should_run("a")["quota"]
    assert quota["spent_usd"] == pytest.approx(metered)
    assert quota["estimated_usd"] == pytest.approx(metered - 0.02)

    host.type("What time is it?")
    host.told("you took over")
    until(lambda: "What time is it?" in host.model.prompts)
    host.end_session()
    assert goal.should_run("a")["quota"]["spent_usd"] == pytest.approx(metered)


def test_a_turn_that_fails_is_booked(host, goal):
    goal.add("fail")
    host.start()
    host.type("activate")
    host.told("LoopX paused")
    assert goal.should_run("a")["quota"]["spent_usd"] == pytest.approx(2 * REQUEST_USD)


@needs_pi
def test_the_next_session_books_the_cost_that_a_killed_pi_reported(goal, monkeypatch):
    environment = drivers.pi_environment

    def priced(model, home):
        variables = environment(model, home)
        path = Path(home, ".pi", "agent", "models.json")
        config = json.loads(path.read_text())
        cost = {"input": 1, "output": 2, "cacheRead": 0, "cacheWrite": 0}
        config["providers"]["fake"]["models"][0]["cost"] = cost
        path.write_text(json.dumps(config))
        return variables

    monkeypatch.setattr(drivers, "pi_environment", priced)
    goal.ok("slash-commands", "--install", "--surface", "pi")
    goal.add("hang")
    with FakeModel(Delegating(), USAGE) as model:
        pi = Pi(goal, model)
        pi.start()
        try:
            pi.type("activate")
            until((goal.path / "hanging").exists)
        finally:
            pi.kill()
        goal.ok("goal", "pause")
        pi.headless("/loopx resume", LOOPX_AGENT_ID="a")
    quota = goal.should_run("a")["quota"]
    assert (quota["spent_usd"], quota["estimated_usd"]) == (pytest.approx(model.cost_usd(1, 2)), 0)
