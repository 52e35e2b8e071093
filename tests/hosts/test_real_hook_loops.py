"""The /loopx loop in the real Claude Code and Codex, with the installed files and a model on loopback."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.fake_model import ENVIRONMENTS, HOSTS, PRICES, Failure, FakeModel, Shell, Tool, Usage

USAGE = Usage(input=20_000, output=2_000)
SUBAGENT_PROMPT = "Look at the roof."


class Worker:
    """It does as the skill and the hook say, and on its first turn starts a subagent."""

    def __init__(self, surface, fail=False):
        self.surface = surface
        self.fail = fail
        self.turns = 0
        self.steps = iter(())

    def __call__(self, asked):
        if asked.role == "user" and SUBAGENT_PROMPT in asked.text:
            return "It leaks."
        self.said = asked.text
        if asked.role == "user" and "LoopX says to continue" in asked.text:
            self.steps = self.turn()
        elif not self.turns:
            self.steps = self.first_turn(json.dumps(asked.body))
        return next(self.steps, "The turn is over.")

    def first_turn(self, request):
        self.turns = 1
        activate = re.search(r"run `(loopx host activate[^`]*)`", request)[1]
        yield Shell(f"{activate} --agent-id a")
        briefing = self.said
        if self.fail:
            yield Failure()
        if self.surface == "claude":
            yield Tool(
                "Agent", {"description": "Look", "prompt": SUBAGENT_PROMPT, "run_in_background": False}
            )
        else:
            yield Tool("multi_agent_v1.spawn_agent", {"message": SUBAGENT_PROMPT})
        yield from self.work(briefing)

    def turn(self):
        self.turns += 1
        yield from self.work(self.said)

    def work(self, briefing):
        """It reports a cost of its own, which must not be added to what the host metered."""
        commands = re.findall(r"^  (loopx .*--agent-id \w+.*)", briefing, re.M)
        yield Shell(" && ".join(commands).replace("spend-slot", "spend-slot --cost-usd 0.01 --tokens 5"))


def run(project, surface, model, prompt):
    project.ok("slash-commands", "--install", "--surface", surface)
    environment = ENVIRONMENTS[surface](model, Path.home())
    command = ["claude", "-p", prompt, "--allowedTools", "Bash(loopx:*)"]
    if surface == "codex":
        with open(Path.home() / ".codex" / "config.toml", "a") as config:
            config.write(f'\n[projects."{project.path}"]\ntrust_level = "trusted"\n')
        (Path.home() / ".profile").write_text(f'PATH="{environment["PATH"]}"\n')
        # The flag stands for accepting our hooks in /hooks. The writable .git is a remedy in docs/hosts.md.
        command = ["codex", "exec", "--dangerously-bypass-hook-trust", "--sandbox", "workspace-write"]
        command += ["--add-dir", str(project.path / ".git"), prompt]
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 120}
    done = subprocess.run(command, cwd=project.path, env=environment, **options)
    assert model.strays == []
    return "\n".join([done.stdout, done.stderr[-3000:], *(asked.text[-700:] for asked in model.asked)])


RESUME = {"claude": "/loopx resume", "codex": "$loopx resume"}
hooked = pytest.mark.parametrize("surface", [HOSTS["claude"], HOSTS["codex"]])


@hooked
def test_it_works_two_todos_books_what_was_metered_and_stops_at_the_quota(goal, surface):
    todos = [goal.add(title) for title in ("first", "second", "third")]
    input_price, output_price = PRICES[surface]
    request_usd = (USAGE.input * input_price + USAGE.output * output_price) / 1e6
    # The first turn is five requests and the second two. What is then left would not pay for the first.
    goal.ok("goal", "configure", "--quota-usd", f"{11 * request_usd:.4f}")
    with FakeModel(Worker(surface), USAGE) as model:
        story = run(goal, surface, model, RESUME[surface])
    assert [goal.show(todo)["status"] for todo in todos] == ["done", "done", "open"], story
    assert any(SUBAGENT_PROMPT in prompt for prompt in model.prompts)
    decision = goal.should_run("a")
    assert decision["state"] == "throttled"
    assert decision["quota"]["spent_usd"] == pytest.approx(model.cost_usd(*PRICES[surface]))
    assert decision["quota"]["spent_tokens"] == sum(map(sum, model.metered))
    assert SUBAGENT_PROMPT not in goal.git("log", "-p", "loopx/state")
    # The model is not offered the commands that only the user starts.
    assert "loopx-global-gates" not in json.dumps(model.asked[0].body)


@hooked
def test_a_turn_that_fails_is_booked(goal, surface):
    goal.add("first")
    with FakeModel(Worker(surface, fail=True), USAGE) as model:
        story = run(goal, surface, model, RESUME[surface])
    assert model.metered
    spent = goal.should_run("a")["quota"]["spent_usd"]
    assert spent == pytest.approx(model.cost_usd(*PRICES[surface])), story
