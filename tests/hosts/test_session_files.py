"""`session-runtime` on the session files that the real Claude Code and Codex write."""

import json
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.fake_model import ENVIRONMENTS, HOSTS, Failure, FakeModel, Shell, Tool, needs_claude, script
from tests.hosts.drivers import until
from tests.turns.support import OWN_FILE, Hosts, route, turn

HOSTS_WITH_FILES = [HOSTS["claude"], HOSTS["codex"]]
PROMPT = "Deploy the walrus."
REPLY = "The narwhal is content."
ASKS = {
    "claude": Shell("touch deployed"),
    "codex": Tool(
        "exec_command",
        {"cmd": "touch deployed", "sandbox_permissions": "require_escalated", "justification": "?"},
    ),
}
ONE_TURN = {"claude": ["claude", "-p", "--permission-mode", "default"], "codex": ["codex", "exec"]}


def session_file():
    home = Path.home()
    [path] = [*home.glob(".claude/projects/*/*.jsonl"), *home.glob(".codex/sessions/**/*.jsonl")]
    return path


def summary(project, *flags):
    found = project.ok("session-runtime", session_file(), *flags)
    assert "walrus" not in json.dumps(found) and "narwhal" not in json.dumps(found)
    return found


class Attended:
    """A host that asks its client for approval, as it would ask a person."""

    def __init__(self, name, process):
        self.name = name
        self.process = process

    def send(self, **message):
        self.process.stdin.write(json.dumps(message) + "\n")
        self.process.stdin.flush()

    def receive(self, words):
        return json.loads(next(line for line in self.process.stdout if words in line))

    def start(self):
        """Returns once the host has asked."""
        if self.name == "claude":
            self.send(type="user", message={"role": "user", "content": PROMPT})
            self.asked = self.receive("can_use_tool")
            return
        self.send(id=1, method="initialize", params={"clientInfo": {"name": "test", "version": "1"}})
        self.receive('"id":1')
        self.send(method="initialized")
        self.send(
            id=2, method="thread/start", params={"approvalPolicy": "on-request", "sandbox": "read-only"}
        )
        thread = self.receive('"id":2')["result"]["thread"]["id"]
        self.send(
            id=3,
            method="turn/start",
            params={"threadId": thread, "input": [{"type": "text", "text": PROMPT}]},
        )
        self.asked = self.receive("requestApproval")

    def approve(self):
        if self.name == "codex":
            self.send(id=self.asked["id"], result={"decision": "accept"})
            return
        allow = {"behavior": "allow", "updatedInput": self.asked["request"]["input"]}
        answer = {"subtype": "success", "request_id": self.asked["request_id"], "response": allow}
        self.send(type="control_response", response=answer)


@contextmanager
def attended(name, project, model):
    command = ["codex", "app-server"]
    if name == "claude":
        streams = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        command = [*ONE_TURN[name], *streams, "--permission-prompt-tool", "stdio"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    environment = ENVIRONMENTS[name](model, Path.home())
    with subprocess.Popen(command, cwd=project.path, env=environment, text=True, **pipes) as process:
        limit = threading.Timer(90, process.terminate)
        limit.start()
        try:
            yield Attended(name, process)
        finally:
            limit.cancel()
            process.terminate()


def one_turn(name, project, *answers):
    with FakeModel(script(*answers)) as model:
        streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "timeout": 90}
        environment = ENVIRONMENTS[name](model, Path.home())
        subprocess.run([*ONE_TURN[name], PROMPT], cwd=project.path, env=environment, **streams)


@pytest.mark.parametrize("name", HOSTS_WITH_FILES)
def test_a_pending_approval_reaches_the_inbox_and_holds_its_todo_until_it_is_answered(goal, name):
    todo = goal.add("Announce it")
    with FakeModel(script(ASKS[name], REPLY)) as model, attended(name, goal, model) as host:
        host.start()
        until(lambda: "touch deployed" in session_file().read_text())
        before = goal.tip
        assert summary(goal)["operator_gate"]["summary"].endswith(": touch deployed") and goal.tip == before
        opened = summary(goal, "--open-gates", "--blocks", todo)["opened"]
        assert [gate["gate_id"] for gate in goal.ok("global-gates")["gates"]] == opened != []
        assert route(goal) == "user_action_required"
        assert summary(goal, "--open-gates")["changed"] is False

        host.approve()
        until(lambda: summary(goal)["goal_state"]["state"] == "eligible")
    found = summary(goal, "--open-gates")
    assert (found["withdrawn"], route(goal)) == (opened, "ready_for_host")
    assert found["run_projection"]["latest_session"]["summary"].endswith("1 turn, 1 tool call, 240 tokens")
    assert "walrus" not in goal.git("log", "-p", "loopx/state")


@needs_claude
def test_a_request_that_nobody_was_there_to_grant_waits_and_its_answer_reaches_a_turn(goal, tmp_path):
    todo = goal.add("Deploy", "--validate", "true")
    one_turn("claude", goal, ASKS["claude"], REPLY)
    [gate] = summary(goal, "--open-gates", "--blocks", todo)["opened"]
    goal.ok("gate", "approve", gate, "--answer", "Only to staging")
    assert summary(goal, "--open-gates")["opened"] == []
    hosts = Hosts(tmp_path / "calls")
    turn(goal, hosts(OWN_FILE))
    assert "Only to staging" in hosts.requests[0]["brief"]


@pytest.mark.parametrize("name", HOSTS_WITH_FILES)
def test_a_failed_session_is_told_from_a_file_that_is_cut_short_or_saved_by_an_editor(goal, name):
    one_turn(name, goal, Failure())
    found = summary(goal)
    assert found["run_projection"]["latest_session"]["status"] == "failed"
    text = session_file().read_text() + '{"type": "user", "mess'
    for encoding in ("utf-8-sig", "utf-16"):
        session_file().write_text(text, encoding, newline="\r\n")
        assert summary(goal) == found


@needs_claude
def test_an_edit_is_named_by_its_file_and_never_by_its_content(goal):
    write = Tool("Write", {"file_path": str(goal.path / "zoo" / "plan.txt"), "content": REPLY})
    one_turn("claude", goal, write, REPLY)
    found = summary(goal)
    assert found["operator_gate"]["summary"] == "Claude Code asks to use Write: zoo/plan.txt"
    assert [artifact["id"] for artifact in found["handoff_packet"]["artifacts"]] == ["zoo/plan.txt"]
