import json
import shlex

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from loopx.turns import envelope
from tests.turns.support import route, turn


def compact(value):
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())


def test_the_seven_routes(goal, hosts):
    assert route(goal) == "replan_required"
    todo = goal.add("Write x", "--validate", "false", "--claimed-by", "a")
    assert (route(goal), route(goal, "b")) == ("ready_for_host", "wait")
    turn(goal, hosts(), code=1)
    assert route(goal) == "repair_required"
    goal.ok("gate", "open", "May we?", "--blocks", todo)
    assert route(goal) == "user_action_required"
    goal.ok("goal", "pause")
    assert route(goal) == "blocked"
    goal.ok("goal", "resume")
    with goal.by_hand() as files:
        (files / "goals/g/gates/broken.yaml").write_text("question: [")
    assert route(goal) == "contract_error"
    assert turn(goal, hosts(), code=1)["route"] == "contract_error"
    assert len(hosts.requests) == 1


def test_planning_and_a_dry_run_write_nothing(goal, todo, hosts):
    tip = goal.tip
    assert route(goal) == "ready_for_host"
    assert turn(goal, hosts(), "--dry-run")["would_change"]
    assert (goal.tip, hosts.requests) == (tip, [])


@pytest.fixture
def verify(goal, tmp_path):
    def check(value, encoding="utf-8"):
        (tmp_path / "e.json").write_text(json.dumps(value, indent=2), encoding=encoding)
        ran = goal.run("--format", "json", "turn", "verify", tmp_path / "e.json")
        assert ran.code == (not ran.json["ok"])
        return ran.json.get("error", {}).get("code")

    return check


def test_the_signature_covers_every_field(goal, todo, verify):
    plan = goal.ok("turn", "plan", "--agent-id", "a")
    sealed = plan["turn_envelope"]
    assert verify(plan) is verify(sealed) is verify(sealed, "utf-16") is verify(sealed, "utf-8-sig") is None
    for name in sealed:
        assert verify({**sealed, name: "other"}), name
        assert verify({key: value for key, value in sealed.items() if key != name}), name
    assert verify({**sealed, "extra": 1}) == verify({**plan, "route": "wait"}) == "envelope_altered"
    assert verify([1]) == "envelope_unreadable"


def test_an_unknown_version_or_another_key_fails_closed(goal, todo, verify, monkeypatch, tmp_path):
    sealed = goal.ok("turn", "plan", "--agent-id", "a")["turn_envelope"]
    assert verify({**sealed, "signature": {**sealed["signature"], "version": "v2"}}) == "envelope_version"
    monkeypatch.setenv("LOOPX_HOME", str(tmp_path / "someone-else"))
    assert verify(sealed) == "envelope_altered"


def test_a_shrunk_part_is_resolved_by_its_command_and_reaches_the_host(goal, hosts):
    todo = goal.add("Long", "--description", "界" * 5_000, "--validate", "true")
    shrunk = goal.ok("turn", "plan", "--agent-id", "a")["turn_envelope"]["task"]
    turn(goal, hosts())
    assert goal.show(todo)["status"] == "done"
    resolved = goal.ok(*shlex.split(shrunk["detail_ref"])[1:])
    assert resolved["content_hash"] == shrunk["content_hash"]
    assert resolved["content"] == hosts.requests[0]["details"]["task"]
    assert resolved["content"]["description"] == "界" * 5_000


NAMES = ("goal", "task", "boundary", "gate_answers", "recent_runs", "agent_context")
FILLERS = st.sampled_from(["a", "é", "界", "😀", '"', "\x01"])


@settings(max_examples=300, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    filler=FILLERS,
    shares=st.lists(st.integers(0, 9), min_size=6, max_size=6),
    excess=st.integers(-40, 40) | st.integers(0, 40_000),
)
def test_every_envelope_fits_and_shrinks_only_when_it_must(filler, shares, excess):
    def seal(parts):
        return envelope.seal({"route": "ready_for_host"}, parts, lambda name: f"loopx turn detail {name}")

    empty, width = compact(seal(dict.fromkeys(NAMES, ""))), compact(filler) - 2
    room = envelope.BUDGET - empty + excess
    parts = {
        n: filler * (room * s // (sum(shares) or 1) // width) for n, s in zip(NAMES, shares, strict=True)
    }
    parts["task"] += "a" * (room - sum(compact(part) - 2 for part in parts.values()))
    sealed = seal(parts)
    envelope.verify(json.loads(json.dumps(sealed)))
    assert compact(sealed) <= 8_192
    shrunk = [name for name in NAMES if sealed[name] != parts[name]]
    assert bool(shrunk) == (excess > 0)
    assert all(sealed[name]["content_hash"] == envelope.content_hash(parts[name]) for name in shrunk)


def test_the_longest_ids_and_widest_text_still_fit(repo):
    goal, agent, wide = "g" * 100, "a" * 100, "\x01" * 3_000
    repo.ok("bootstrap", "--goal-id", goal, "--objective", wide, "--agent", agent, "--no-hooks")
    repo.ok("goal", "configure", "--orchestration", "multi_subagent", "--spawn-allowed")
    scopes = (part for n in range(100) for part in ("--write-scope", f"{n}{'界' * 50}/**"))
    todo = repo.add(f"x{wide}x", "--description", wide, *scopes)
    gate = repo.ok("gate", "open", wide, "--blocks", todo)["gate"]["gate_id"]
    assert compact(repo.ok("turn", "plan")["turn_envelope"]) <= 8_192
    repo.ok("gate", "approve", gate, "--answer", wide)
    for _ in range(3):
        repo.ok("refresh-state", "--todo-id", todo, "--summary", wide, "--next-action", wide)
    plan = repo.ok("turn", "plan")
    assert plan["route"] == "ready_for_host"
    assert compact(plan["turn_envelope"]) <= 8_192


def test_a_file_that_is_not_plain_json_is_refused_with_its_cause(goal, todo, tmp_path):
    text = json.dumps(goal.ok("turn", "plan", "--agent-id", "a")["turn_envelope"])
    for content, cause in {
        '{"goal_id":"evil",' + text[1:]: "appears twice",
        text.replace('"action": {', '"action": {"kind":"evil",'): "appears twice",
        f"\n{text[:-1]},}}": "e.json, line 2: invalid JSON",
        "": "empty",
    }.items():
        (tmp_path / "e.json").write_text(content)
        assert cause in goal.fails("turn", "verify", tmp_path / "e.json")["message"]


def test_each_answer_comes_with_its_question_within_the_budgets(goal, todo, hosts):
    asked = {f"Question {n}? " + "More words. " * 50: f"answer {n}" for n in range(3)}
    for question, answer in asked.items():
        gate = goal.ok("gate", "open", question, "--blocks", todo)["gate"]["gate_id"]
        goal.ok("gate", "approve", gate, "--answer", answer)
    decision = goal.should_run("a")
    assert compact(decision) <= 2048
    assert "Question 2?" in goal.run("quota", "should-run", "--agent-id", "a").out
    assert "Question 2?" in goal.run("agent-onboard", "--agent-id", "a").out
    turn(goal, hosts(":", "wait")), turn(goal, hosts(":", "wait"))
    for told in (decision, *(request["turn_envelope"] for request in hosts.requests)):
        pairs = [(each["question"][:11], each["answer"]) for each in told["gate_answers"]]
        assert pairs == [(f"Question {n}?", f"answer {n}") for n in (2, 1, 0)]
