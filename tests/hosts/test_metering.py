"""What the hooks book from transcripts, and that they book it once."""

import json
import random
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from loopx.errors import Unavailable
from loopx.hosts import metering
from tests.hosts.test_hooks import Host

SECRET = "the text of a conversation"


class Claude(Host):
    """Each request costs $3 for a million input tokens."""

    def __init__(self, project, monkeypatch, transcript):
        super().__init__(project, "claude", monkeypatch)
        self.transcript = transcript

    def line(self, key, tokens, model="claude-sonnet-4-5", **usage):
        usage = {"input_tokens": tokens, "output_tokens": 0, **usage}
        message = {"id": key, "model": model, "content": SECRET, "usage": usage}
        entry = {"type": "assistant", "timestamp": datetime.now(UTC).isoformat(), "message": message}
        return json.dumps(entry) + "\n"

    def append(self, text):
        with open(self.transcript, "a") as file:
            file.write(text)

    def use(self, *request, **usage):
        self.append(self.line(*request, **usage))

    def fire(self, event, **fields):
        return super().fire(event, **{"transcript_path": str(self.transcript), **fields})

    @property
    def spent(self):
        return self.project.should_run("a")["quota"]["spent_usd"]


@pytest.fixture
def claude(goal, monkeypatch, tmp_path):
    goal.add("Mend the roof")
    return Claude(goal, monkeypatch, tmp_path / "s1.jsonl")


def test_only_the_loop_and_the_prompt_that_began_it_are_booked(claude):
    claude.use("before", 100_000)
    claude.fire("UserPromptSubmit", prompt="/loopx mend the roof")
    claude.use("planning", 10_000)
    claude.activate("--agent-id", "a")
    claude.use("interrupted", 10_000)
    claude.fire("UserPromptSubmit")
    claude.use("chat", 100_000)
    claude.fire("Stop")
    claude.fire("SessionEnd")
    assert claude.spent == 0.06
    assert SECRET not in claude.project.git("log", "-p", "loopx/state")


@pytest.mark.slow
def test_a_transcript_read_at_any_points_gives_one_total(claude):
    chance = random.Random(1)
    claude.activate("--agent-id", "a")
    counts = [chance.randrange(2, 90) * 1000 for _ in range(30)]
    # A message has a line for each of its blocks, and its usage may grow.
    text = "".join(claude.line(f"m{at}", n // 2) + claude.line(f"m{at}", n) for at, n in enumerate(counts))
    text = '{"usage": damaged\n["usage"]\n' + text
    cuts = [0, *sorted(chance.sample(range(len(text)), 3)), len(text)]
    for start, end in pairwise(cuts):
        claude.append(text[start:end])
        claude.fire("SessionEnd")
    assert claude.spent == pytest.approx(sum(counts) * 3 / 1e6)


def test_what_the_agent_reports_is_not_added_even_if_it_is_too_much(claude):
    claude.activate("--agent-id", "a")
    claude.use("m1", 100_000)
    claude.act("quota", "spend-slot", "--cost-usd", "0.5")
    claude.act("quota", "spend-slot", "--cost-usd", "1", agent="b")
    claude.fire("Stop")
    assert claude.spent == 1.5
    claude.use("m2", 100_000)
    assert "no progress" in claude.fire("Stop")["systemMessage"]
    assert claude.spent == 1.6


def test_a_killed_session_is_booked_when_the_next_starts(claude):
    claude.fire("SessionStart")
    claude.activate("--agent-id", "a")
    claude.use("m1", 100_000, "a-model-with-no-price")
    for _ in range(2):
        claude.fire("SessionStart", session_id="s2", transcript_path=None)
        assert claude.spent == 1.5


def test_the_long_cache_costs_twice_the_input(claude):
    claude.activate("--agent-id", "a")
    claude.use(
        "m1", 0, cache_creation_input_tokens=100_000, cache_creation={"ephemeral_1h_input_tokens": 100_000}
    )
    claude.fire("Stop")
    assert claude.spent == 0.6


def test_a_session_with_no_usage_does_not_run_under_a_dollar_quota(claude):
    claude.project.ok("goal", "configure", "--quota-usd", "1")
    claude.activate("--agent-id", "a")
    claude.act("quota", "spend-slot")
    answer = claude.fire("Stop")
    assert "decision" not in answer
    assert "no token usage" in answer["systemMessage"]


@pytest.mark.parametrize("written", [False, True])
def test_a_booking_that_is_cut_off_is_made_once(goal, tmp_path, monkeypatch, written):
    journal = tmp_path / "journal.jsonl"
    line = {"key": "k", "time": datetime.now(UTC).timestamp() * 1000, "tokens": {"input": 9}, "cost": 2}
    journal.write_text(json.dumps(line) + "\n")
    command = ("host", "meter", "--journal", str(journal), "--agent-id", "a")
    write = metering._write

    def cut_off(*arguments):
        if written:
            write(*arguments)
        raise Unavailable("busy", "It was cut off.", "Try again.")

    with monkeypatch.context() as patched:
        patched.setattr(metering, "_write", cut_off)
        assert goal.fails(*command, code=4)["code"] == "busy"
    assert [goal.ok(*command)["quota"]["spent_usd"] for _ in range(2)] == [2, 2]


def test_a_prompt_to_a_subagent_does_not_pause_the_loop(goal, monkeypatch):
    goal.add("Mend the roof")
    host = Host(goal, "codex", monkeypatch)
    host.activate("--agent-id", "a")
    host.fire("UserPromptSubmit", agent_id="child")
    host.act("quota", "spend-slot")
    assert host.continues()


def test_a_reinstall_adds_what_earlier_files_lack(repo):
    repo.ok("slash-commands", "--install", "--surface", "codex")
    hooks, policy = (
        repo.path / name for name in (".codex/hooks.json", ".agents/skills/loopx/agents/openai.yaml")
    )
    current = json.loads(hooks.read_text())
    earlier = {name: current["hooks"][name] for name in ("SessionStart", "UserPromptSubmit", "Stop")}
    hooks.write_text(json.dumps({"hooks": earlier}))
    policy.unlink()
    repo.ok("slash-commands", "--install", "--surface", "codex")
    assert json.loads(hooks.read_text()) == current
    assert "allow_implicit_invocation: false" in policy.read_text()
