"""The /loopx loop in the real Claude Code and Codex, with the installed files and a model on loopback."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

from tests.fake_model import (
    ENVIRONMENTS,
    HOSTS,
    PRICES,
    Failure,
    FakeModel,
    Shell,
    Tool,
    Usage,
    needs_claude,
    needs_codex,
    script,
)
from tests.hosts.drivers import until

pytestmark = pytest.mark.slow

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


def start(project, surface, model, prompt, writable_git=True):
    project.ok("slash-commands", "--install", "--surface", surface)
    environment = ENVIRONMENTS[surface](model, Path.home())
    command = [
        "claude",
        "-p",
        prompt,
        "--allowedTools",
        "Bash(loopx:*)",
        "Bash(touch:*)",
        "Bash(sleep:*)",
        "Write",
    ]
    if surface == "codex":
        with open(Path.home() / ".codex" / "config.toml", "a") as config:
            config.write(f'\n[projects."{project.path}"]\ntrust_level = "trusted"\n')
        (Path.home() / ".profile").write_text(f'PATH="{environment["PATH"]}"\n')
        # The flag stands for accepting our hooks in /hooks.
        command = ["codex", "exec", "--dangerously-bypass-hook-trust", "--sandbox", "workspace-write", prompt]
        if writable_git:
            command += ["--add-dir", str(project.path / ".git")]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, cwd=project.path, env=environment, text=True, **streams)


def run(project, surface, model, prompt, **options):
    """Returns what happened, to show if the test fails."""
    with start(project, surface, model, prompt, **options) as process:
        try:
            output, _ = process.communicate(timeout=120)
        finally:
            process.terminate()
    assert model.strays == []
    return "\n".join([output[-3000:], *(asked.text[-700:] for asked in model.asked)])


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


@hooked
def test_an_interrupted_turn_is_booked(goal, surface):
    goal.add("first")
    activate = f"loopx host activate --surface {surface} --agent-id a"
    with FakeModel(script(Shell(activate), Shell("touch waiting; sleep 30")), USAGE) as model:
        with start(goal, surface, model, RESUME[surface]) as process:
            try:
                until((goal.path / "waiting").exists)
            finally:
                process.send_signal(signal.SIGINT)
                process.communicate(timeout=60)
        # On a busy machine the hook may run out of time, which leaves the booking to the next session.
        model.answer = script("Hello.")
        interrupted_usd = model.cost_usd(*PRICES[surface])
        run(goal, surface, model, "Hello")
    assert goal.should_run("a")["quota"]["spent_usd"] == pytest.approx(interrupted_usd)


@needs_claude
def test_claude_takes_a_sentence_to_a_finished_goal_and_books_the_planning(repo):
    def steps():
        yield Tool("Write", {"file_path": str(repo.path / ".loopx/goal.txt"), "content": "Mend the roof"})
        yield Shell(re.search(r"`(loopx start-goal[^`]+)`", model.prompts[0])[1])
        connect, plan, _, record, activate = re.findall(r"`(loopx [^`]+)`", model.asked[-1].text)[:5]
        yield Tool("Write", {"file_path": str(repo.path / ".loopx/plan.yaml"), "content": "todos: [x]\n"})
        yield Shell(f"{connect} && {plan} && {record} && {activate}")
        assert "1. x" in model.asked[-1].text
        repo.ok("plan", "approve")
        yield "It is planned."
        commands = " && ".join(re.findall(r"^  (loopx .*--agent-id .*)", model.asked[-1].text, re.M))
        yield Shell(commands.replace("--evidence", "--no-follow-up --evidence"))

    answers = steps()
    with FakeModel(lambda _: next(answers, "Done."), USAGE) as model:
        story = run(repo, "claude", model, "/loopx Mend the roof")
    decision = repo.should_run("claude")
    assert decision["state"] == "terminal", story
    assert decision["quota"]["spent_usd"] == pytest.approx(model.cost_usd(*PRICES["claude"]))


@needs_codex
def test_codex_loops_through_mcp_when_git_is_read_only(goal):
    todos = [goal.add(title) for title in ("first", "second")]

    def steps():
        yield Shell("loopx host activate --surface codex --agent-id a")
        for _ in range(20):  # the server's tools come late
            if "mcp__loopx" in model.asked[-1].tools:
                break
            yield Shell("sleep 1")
        for todo in todos:
            for tool in ("todo_claim", "todo_complete", "quota_spend_slot"):
                yield Tool(f"mcp__loopx.{tool}", {"todo_id": todo, "agent_id": "a"})
            yield "The turn is over."

    answers = steps()
    with FakeModel(lambda _: next(answers, "Done."), USAGE) as model:
        story = run(goal, "codex", model, RESUME["codex"], writable_git=False)
    assert [goal.show(todo)["status"] for todo in todos] == ["done", "done"], story
    assert goal.should_run("a")["quota"]["spent_usd"] == pytest.approx(model.cost_usd(*PRICES["codex"]))
