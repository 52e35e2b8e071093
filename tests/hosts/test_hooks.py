"""Claude Code's and Codex's hooks: the installed command line, given each host's documented input."""

import json
import os
import subprocess
import sys

import pytest

from loopx.hosts.surfaces import HOSTS

SETTINGS = {"claude": ".claude/settings.json", "codex": ".codex/hooks.json"}
OWN_FIELDS = {"claude": {"permission_mode": "default"}, "codex": {"turn_id": "t1", "model": "m"}}
FIELDS = {
    "SessionStart": {"source": "startup"},
    "UserPromptSubmit": {"prompt": "What time is it?"},
    "SessionEnd": {"reason": "other"},
    "Stop": {"stop_hook_active": False, "last_assistant_message": "Done."},
}


class Host:
    def __init__(self, project, surface, monkeypatch):
        self.project, self.surface, self.monkeypatch = project, surface, monkeypatch
        project.ok("slash-commands", "--install", "--surface", surface)

    def raw(self, event, stdin, path=None):
        hooks = json.loads((self.project.path / SETTINGS[self.surface]).read_text())["hooks"]
        path = path or os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
        done = subprocess.run(
            hooks[event][0]["hooks"][0]["command"],
            shell=True,
            cwd=self.project.path,
            env={**os.environ, "PATH": path},
            input=stdin,
            capture_output=True,
        )
        assert done.returncode == 0
        return json.loads(done.stdout or "{}")

    def fire(self, event, **fields):
        common = {"session_id": "s1", "transcript_path": "t.jsonl", "cwd": str(self.project.path)}
        given = {**common, "hook_event_name": event, **OWN_FIELDS[self.surface], **FIELDS[event], **fields}
        return self.raw(event, json.dumps(given).encode())

    def activate(self, *flags):
        with self.monkeypatch.context() as shell:
            shell.setenv(HOSTS[self.surface].marker, "s1")
            return self.project.ok("host", "activate", *flags)

    def act(self, *words, agent="a"):
        return self.project.ok(*words, "--agent-id", agent)

    def continues(self, **fields):
        return self.fire("Stop", **fields).get("decision") == "block"


@pytest.fixture(params=list(SETTINGS))
def host(request, goal, monkeypatch):
    goal.add("Mend the roof")
    return Host(goal, request.param, monkeypatch)


@pytest.mark.slow
def test_stop_continues_only_after_this_agents_progress(host):
    host.activate("--agent-id", "a")
    assert "no progress" in host.fire("Stop")["systemMessage"]
    host.act("quota", "spend-slot", agent="b")
    host.act("todo", "claim", "--next")
    assert not host.continues()
    for _ in range(2):
        host.act("quota", "spend-slot")
        answer = host.fire("Stop", stop_hook_active=True)
        assert (set(answer), answer["decision"]) == ({"decision", "reason"}, "block")
        assert "Mend the roof" in answer["reason"]
        assert host.fire("UserPromptSubmit", prompt=answer["reason"]) == {}
    assert not host.continues(stop_hook_active=True)


def test_stop_obeys_a_gate_the_quota_and_the_end(host):
    host.activate("--agent-id", "a")
    gate = host.act("gate", "open", "May I?")["gate"]["gate_id"]
    assert "operator_gate" in host.fire("Stop")["systemMessage"]
    host.project.ok("gate", "approve", gate)
    host.project.ok("goal", "configure", "--quota-slots", "1")
    todo = host.act("todo", "claim", "--next")["todo"]["todo_id"]
    host.act("quota", "spend-slot")
    assert "throttled" in host.fire("Stop")["systemMessage"]
    host.act("todo", "complete", todo, "--no-follow-up")
    assert host.fire("Stop") == {"systemMessage": "LoopX stopped: the goal is finished."}


def test_turns_that_never_spend_cannot_go_on_for_ever(host):
    host.activate("--agent-id", "a")
    answers = [host.act("refresh-state", "--summary", "Thinking") and host.continues() for _ in range(4)]
    assert answers == [True, True, True, False]


def test_another_session_is_never_drawn_in_and_a_prompt_pauses(host):
    host.activate("--agent-id", "a")
    host.act("quota", "spend-slot")
    assert host.fire("Stop", session_id="s2") == {}
    assert host.fire("UserPromptSubmit") == {}
    host.act("quota", "spend-slot")
    assert host.fire("Stop") == {}
    assert host.activate()["agent_id"] == "a"
    host.act("quota", "spend-slot")
    assert host.continues()
    assert ".loopx" not in host.project.git("status", "--porcelain")


def test_a_host_started_as_an_agent_loops_unless_the_driver_started_it(host, monkeypatch):
    host.act("quota", "spend-slot")
    monkeypatch.setenv("LOOPX_AGENT_ID", "a")
    host.fire("SessionStart")
    assert not host.continues()
    host.act("quota", "spend-slot")
    monkeypatch.setenv("LOOPX_TURN", "1")
    assert host.fire("Stop") == {}
    monkeypatch.delenv("LOOPX_TURN")
    assert host.continues()


def test_a_session_is_briefed_cold_and_after_compaction(host):
    tip = host.project.tip
    cold = host.fire("SessionStart")["hookSpecificOutput"]
    assert cold["hookEventName"] == "SessionStart"
    assert cold["additionalContext"].startswith("For reference")
    assert "Ship it" in cold["additionalContext"]
    assert host.project.tip == tip
    host.activate("--agent-id", "a")
    todo = host.act("todo", "claim", "--next")["todo"]["todo_id"]
    context = host.fire("SessionStart", source="compact")["hookSpecificOutput"]["additionalContext"]
    assert f"Your claim ({todo}" in context
    assert f"loopx todo complete {todo}" in context


def test_nothing_wedges_a_session(host, tmp_path):
    host.activate("--agent-id", "a")
    host.act("quota", "spend-slot")
    for stdin in (b"", b"\xff", b"[]", b'{"hook_event_name": "Stop"}'):
        assert set(host.raw("Stop", stdin)) == {"systemMessage"}
    assert host.fire("Stop", cwd=str(tmp_path)) == {}

    older = tmp_path / "loopx"
    older.write_text("#!/bin/sh\nexit 2\n")
    older.chmod(0o755)
    assert host.raw("Stop", b"{}", path=str(tmp_path)) == {}

    host.project.ok("agent", "remove", "a")
    assert "not registered" in host.fire("Stop")["systemMessage"]
    next((host.project.path / ".loopx" / host.surface).iterdir()).write_text("{")
    assert host.fire("Stop") == {}


def test_a_project_with_no_state_hears_nothing(repo, monkeypatch):
    host = Host(repo, "claude", monkeypatch)
    assert [host.fire(event) for event in FIELDS] == [{}, {}, {}, {}]


def test_activating_needs_a_session_and_an_agent(goal, monkeypatch):
    assert goal.fails("host", "activate", "--surface", "claude", code=2)["code"] == "no_host_session"
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "s1")
    assert goal.fails("host", "activate", code=2)["code"] == "agent_required"
