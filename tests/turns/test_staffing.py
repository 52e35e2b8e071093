"""A host and a model for each agent: `agent configure`, escalation, and what reaches the host."""

from dataclasses import replace

import pytest

from loopx.kernel.merging import merge_records
from loopx.model.goal import Goal
from loopx.turns import hosts as host_package
from loopx.turns.hosts import Price
from tests.turns.support import GOOD, OWN_FILE, landed, two_clones


def configure(project, agent, *flags):
    return project.ok("agent", "configure", agent, *flags)["settings"]


def once(project, agent, *flags):
    return project.run("--format", "json", "turn", "run-once", "--agent-id", agent, *flags).json


@pytest.fixture
def asked(monkeypatch):
    """What each host was given. Every answer names a session, and one command that was denied."""
    calls = []
    ask = host_package.ask

    def recording(choice, assignment):
        calls.append((choice, assignment))
        return replace(ask(choice, assignment), session_id=f"session-{len(calls)}", denied=["curl x"])

    monkeypatch.setattr(host_package, "ask", recording)
    return calls


def test_a_run_needs_no_flag_and_each_agent_has_its_own_host(goal, hosts):
    goal.ok("goal", "configure", "--validate", "true")
    for agent, cost in (("a", 0.25), ("b", 1)):
        configure(goal, agent, "--host-command", hosts(OWN_FILE, cost_usd=cost))
        goal.ok("todo", "claim", goal.add(f"For {agent}"), "--agent-id", agent)
    assert goal.ok("run", "--until-idle")["completed_count"] == 2
    details = goal.ok("agent", "list")["details"]
    assert [details[agent]["cost"]["spent_usd"] for agent in "ab"] == [0.25, 1]
    assert "$0.25 in 24h" in goal.run("agent", "list").out


@pytest.mark.slow
def test_settings_reach_the_host_and_a_repair_resumes_its_session(goal, hosts, todo, asked):
    goal.ok("goal", "configure", "--model", "small")
    flags = ("--model", "big", "--network", "example.com", "--price", "3/15", "--turn-usd", "2")
    configure(goal, "a", "--host-command", hosts("echo no > x.txt"), *flags)
    out = goal.run("run", "--agent", "a", "--max-turns", "2").out
    (choice, first), (_, repair) = asked
    assert (choice.model, choice.network) == ("big", ("example.com",))
    assert (first.child_model, first.prices, first.cap_usd) == ("small", {"*": Price(3, 15)}, 2)
    assert (first.session_id, repair.session_id) == (None, "session-1")
    assert out.count("curl x") == 2

    assert once(goal, "a", "--host-command", hosts(GOOD))["result_kind"] == "validated_completion"
    choice, other = asked[-1]
    assert (choice.model, other.prices, other.cap_usd, other.session_id) == (None, {}, 5, None)


def test_a_stored_capability_counts(goal):
    goal.add("Train", "--required-capability", "gpu")
    configure(goal, "a", "--capability", "gpu")
    assert [goal.should_run(agent)["should_run"] for agent in "ab"] == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize("failure", ["echo no > x.txt", "exit 3"])
def test_a_todo_that_fails_twice_goes_to_the_stronger_agent(goal, hosts, todo, failure):
    configure(goal, "a", "--host-command", hosts(failure), "--escalate-to", "b")
    configure(goal, "b", "--host-command", hosts(GOOD))
    assert [once(goal, "a")["escalated_to"] for _ in range(2)] == [None, "b"]
    assert once(goal, "a")["result_kind"] is None
    summary = goal.ok("run", "--until-idle")
    assert (summary["turn_count"], summary["open_gate_count"], landed(goal)) == (1, 0, ["Write x"])


@pytest.mark.slow
def test_a_person_is_asked_when_the_stronger_agent_fails_too(goal, hosts, todo):
    configure(goal, "a", "--escalate-to", "b")
    goal.ok("todo", "claim", todo, "--agent-id", "a")
    summary = goal.ok("run", "--until-idle", "--host-command", hosts("echo no > x.txt"))
    assert [request["turn_envelope"]["agent_id"] for request in hosts.requests] == list("aabbb")
    assert summary["open_gate_count"] == 1


@pytest.mark.parametrize("flags", [("--host-command", "true"), ("--host", "pi", "--host-arg=-e")])
def test_another_clone_has_to_trust_what_is_stored(goal, todo, flags):
    other = two_clones(goal)
    configure(goal, "a", *flags)
    goal.ok("sync")
    other.ok("sync")
    configure(other, "a", "--capability", "gpu")  # which is no word on the rest
    assert once(other, "a")["state"] == "unready"
    assert other.fails("run", "--check", "--agent", "a")["code"] == "untrusted_command"


def test_bad_settings_are_refused(goal):
    configure(goal, "a", "--escalate-to", "b")
    for flags in (
        ("--escalate-to", "a"),
        ("--price", "3"),
        ("--price", "3/x"),
        ("--network", "https://example.com/"),
        ("--host", "pi", "--host-command", "true"),
        ("--host-arg=-x",),
        ("--unset", "colour"),
        (),
    ):
        goal.fails("agent", "configure", "b", *flags, code=2)
    assert goal.fails("agent", "configure", "c", "--host", "pi")["code"] == "agent_not_registered"
    assert "operator" in goal.fails("agent", "configure", "a", "--host", "pi", "--agent-id", "a")["code"]
    assert "agent configure a" in goal.fails("run", "--until-idle", code=2)["hint"]


def test_settings_go_with_their_host_and_their_agent(goal):
    configure(goal, "a", "--host", "pi", "--model", "m", "--turn-usd", "0", "--escalate-to", "b")
    assert configure(goal, "a", "--host", "codex") == {"agent_id": "a", "host": "codex", "escalate_to": "b"}
    goal.ok("agent", "remove", "b")
    assert configure(goal, "a", "--unset", "host") == {"agent_id": "a"}


def test_two_clones_settings_merge_field_by_field():
    def goal_with(**settings):
        return Goal(goal_id="g", objective="o", agent_settings=({"agent_id": "a", **settings},))

    base = goal_with(host="pi", network=("*",))
    merged, clashes = merge_records(
        base, goal_with(host="pi", model="m"), goal_with(host="codex", network=("*",))
    )
    assert (merged, clashes) == (goal_with(host="codex", model="m"), [])
    _, clashes = merge_records(base, goal_with(host="claude"), goal_with(host="codex"))
    assert [clash.field for clash in clashes] == ["agent_settings"]


def test_the_check_catches_an_old_git(goal, monkeypatch):
    monkeypatch.setattr("loopx.git.Repo.git_version", lambda _: "git version 2.34.1")
    assert goal.fails("run", "--check", "--host-command", "true")["code"] == "git_too_old"


def test_the_check_catches_a_missing_signing_key(goal):
    for key, value in (("commit.gpgsign", "true"), ("gpg.format", "ssh"), ("user.signingkey", "gone.pub")):
        goal.git("config", key, value)
    ran = goal.run("run", "--check", "--host-command", "true")
    assert ran.code != 0
    assert "sign the commit" in ran.err
