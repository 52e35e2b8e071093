"""Each adapter with its real host, against the scripted model."""

import os
import threading
import time
from dataclasses import replace
from pathlib import Path

import pytest

from loopx.errors import Refused
from loopx.turns import hosts
from loopx.turns.hosts import Assignment, HostChoice, Price, events
from loopx.turns.hosts.events import Denied, Edited, Ran, Said, Spent
from tests import fake_model
from tests.fake_model import ENVIRONMENTS, Failure, FakeModel, Result, Shell, Tool, Usage, script
from tests.support import Project
from tests.turns.support import host_request

pytestmark = pytest.mark.slow

CLAUDE, CODEX, PI, OPENCODE = fake_model.HOSTS.values()
every_host = pytest.mark.parametrize("name", [CLAUDE, CODEX, PI, OPENCODE])
sandboxed_hosts = pytest.mark.parametrize("name", [CLAUDE, CODEX])

DONE = Result({"result_kind": "validated_completion", "summary": "Did it."})
OTHER_MODEL = {"claude": "claude-haiku-4-5", "codex": "gpt-5.5", "pi": "fake/other", "opencode": "fake/other"}
LOOK = {"description": "Look", "prompt": "Look"}
DELEGATE = {
    "claude": Tool("Agent", {**LOOK, "subagent_type": "general-purpose"}),
    "codex": Tool("multi_agent_v1.spawn_agent", {"message": "Look"}),
    "opencode": Tool("task", {**LOOK, "subagent_type": "general"}),
}
RESET = 1_900_000_000


class Bench:
    """A scripted model, and a folder in which a host takes turns against it."""

    def __init__(self, name, model, tmp_path):
        self.name = name
        self.model = model
        self.folder = Project.create(tmp_path / "clone")
        self.log = str(tmp_path / "turn.log")
        self.events = []
        self.assignment = Assignment(
            host_request(), str(tmp_path), str(self.folder.path), self.log, 60, 5, on_event=self.events.append
        )

    def ask(self, *answers, model=None, network=(), **changes):
        if answers:
            self.model.answer = script(*answers)
        self.model.metered.clear()
        choice = HostChoice(self.name, model=model, network=network)
        return hosts.ask(choice, replace(self.assignment, **changes))

    @property
    def metered_usd(self):
        return round(self.model.cost_usd(*fake_model.PRICES[self.name]), 6)

    @property
    def outputs(self):
        return "\n".join(asked.text for asked in self.model.asked if asked.role == "tool")


@pytest.fixture
def bench(name, tmp_path, monkeypatch):
    with FakeModel(script(DONE)) as model:
        made = Bench(name, model, tmp_path)
        environment = ENVIRONMENTS[name](model, os.environ["HOME"])
        for variable in list(os.environ):
            monkeypatch.delenv(variable)
        for variable, value in environment.items():
            monkeypatch.setenv(variable, value)
        yield made
    assert model.strays == []


def write(name, path):
    if name == "codex":
        return Shell(f"apply_patch <<'END'\n*** Begin Patch\n*** Add File: {path}\n+ok\n*** End Patch\nEND")
    if name == "claude":
        return Tool("Write", {"file_path": str(path), "content": "ok\n"})
    return Tool("write", {"path": str(path), "filePath": str(path), "content": "ok\n"})


@every_host
def test_a_turn_streams_its_events_and_a_repair_resumes_its_session(bench, name):
    path = bench.folder.path / "x.txt"
    first = bench.ask(write(name, path), Shell("cat x.txt"), DONE)
    assert (first.kind, first.tokens, first.cost_usd) == ("validated_completion", 360, bench.metered_usd), (
        first
    )
    assert first.cost_estimated == (name != "claude")
    assert len(bench.model.asked) == 3
    assert {Edited(str(path)), Ran("cat x.txt")} <= set(bench.events)
    assert events.read(bench.log) == bench.events
    assert hosts.spent_so_far(bench.log) == Spent(first.cost_usd, 360, first.cost_estimated)

    second = bench.ask(DONE, session_id=first.session_id)
    assert (second.kind, second.session_id) == ("validated_completion", first.session_id), second
    assert (second.tokens, second.cost_usd) == (120, bench.metered_usd)
    assert "cat x.txt" in str(bench.model.asked[-1].body)


@every_host
def test_a_lost_session_starts_afresh_with_the_chosen_model_at_the_users_price(bench, name):
    lost = "ses_gone" if name == "opencode" else "11111111-1111-4111-8111-111111111111"
    model = OTHER_MODEL[name]
    answer = bench.ask(DONE, model=model, session_id=lost, prices={model: Price(1000, 5000)})
    assert (answer.kind, answer.cost_usd, answer.cost_estimated) == ("validated_completion", 0.2, True), (
        answer
    )
    assert [asked.model for asked in bench.model.asked] == [model.removeprefix("fake/")]


@pytest.mark.parametrize("name", [CLAUDE, CODEX, OPENCODE])
def test_a_subagent_gets_the_childrens_model_and_is_counted_once(bench, name):
    child = OTHER_MODEL[name]
    parent = script(DELEGATE[name], Shell("sleep 1"), DONE)  # Codex does not wait for its subagent
    bench.model.answer = lambda asked: "Seen." if child.endswith(asked.model) else parent(asked)
    answer = bench.ask(child_model=child)
    assert answer.kind == "validated_completion", answer
    assert sum(child.endswith(asked.model) for asked in bench.model.asked) == 1
    assert answer.tokens == 120 * len(bench.model.metered)


@pytest.mark.parametrize("name", [CLAUDE, OPENCODE])
def test_a_turn_cut_off_in_a_subagent_books_the_subagent_and_leaves_no_files(bench, name):
    stop = threading.Event()
    bench.model.usage = Usage(100, 10_000)
    steps = script(DELEGATE[name], Shell("true"), Shell("echo 1"), Shell("echo 2"), Shell("sleep 30"))

    def answer(asked):
        step = steps(asked)
        if step == Shell("sleep 30"):
            threading.Timer(1, stop.set).start()
        return step

    bench.model.answer = answer
    # The long instruction makes the session larger than a pipe's buffer.
    request = {**host_request(), "instruction": "Do it. " * 20_000}
    ended = bench.ask(stop=stop, request=request, cap_usd=50)
    assert ended.excuse == "interrupted"
    assert ended.cost_usd >= bench.metered_usd
    assert bench.folder.git("ls-files", "--others") == ""


WORK = """\
git mv README.md READ.md && git add -A && git commit -qm Move && git switch -qc mine && echo git-works
touch "$(mktemp)" "$XDG_CACHE_HOME/kept" && echo scratch-works
python -c "
import socket
server = socket.create_server(('127.0.0.1', 0))
socket.create_connection(server.getsockname())
print('loopback-works')"
"""


@sandboxed_hosts
def test_the_sandbox_lets_an_agent_work_in_its_folder_and_write_nowhere_else(bench, name, tmp_path):
    (bench.folder.path / "work.sh").write_text(WORK)
    outside = f"python -c \"open('{tmp_path}/outside', 'w')\""
    assert hosts.require(HostChoice(name), str(bench.folder.path)) == []
    answer = bench.ask(Shell("sh work.sh"), Shell("git mv READ.md B.md"), Shell(outside), DONE)
    for each in ("git-works", "scratch-works", "loopback-works"):
        assert each in bench.outputs, bench.outputs
    assert bench.folder.git("status", "--porcelain") == "R  READ.md -> B.md"
    assert not (tmp_path / "outside").exists()
    assert (answer.kind, answer.denied) == ("validated_completion", [outside])
    assert Denied(outside) in bench.events
    for words in ("nowhere else", "can use loopback", "no other network", "set-up command installs"):
        assert words in bench.model.prompts[0]


@sandboxed_hosts
def test_the_network_is_closed_until_it_is_widened(bench):
    # The one server in reach is the scripted model's, outside the sandbox.
    fetch = Shell(f"curl -si --max-time 10 --noproxy '' {bench.model.url}/outside")
    closed = bench.ask(fetch, DONE)
    assert "BaseHTTP" not in bench.outputs
    assert "403" in bench.outputs or "was blocked" in bench.outputs  # and not left to time out
    assert any("127.0.0.1" in each for each in closed.denied), bench.outputs
    bench.ask(fetch, DONE, network=("127.0.0.1",))
    assert "BaseHTTP" in bench.outputs, bench.outputs
    assert "reach only: 127.0.0.1" in bench.model.prompts[-1]
    bench.model.asked.clear()
    bench.ask(fetch, DONE, network=("*",))
    assert "BaseHTTP" in bench.outputs, bench.outputs
    bench.model.strays.clear()


@fake_model.needs_claude
@pytest.mark.parametrize("name", ["claude"])
def test_without_its_sandbox_claude_runs_only_the_validators(bench, monkeypatch):
    monkeypatch.setattr(hosts.claude_sandbox.shutil, "which", lambda program: None)
    (warning,) = hosts.require(HostChoice("claude"), str(bench.folder.path))
    assert "apt install bubblewrap socat" in warning
    validator = "python -c \"print('valid' + 'ated')\""
    other = "python -c 'print(1)'"
    answer = bench.ask(Shell(validator), Shell(other), DONE, request=host_request(validator))
    assert "validated" in bench.outputs
    assert answer.denied == [other]


@sandboxed_hosts
def test_a_host_that_is_logged_out_is_refused(bench, name, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    if name == "codex":
        config = Path.home() / ".codex" / "config.toml"
        config.write_text(config.read_text().replace('model_provider = "fake"', ""))
    with pytest.raises(Refused) as refusal:
        hosts.require(HostChoice(name), str(bench.folder.path))
    assert refusal.value.code == "host_logged_out"


@sandboxed_hosts
def test_a_cap_of_zero_is_free_and_uncapped(bench):
    bench.model.usage = Usage(50_000, 10_000)
    answer = bench.ask(Shell("true"), DONE, cap_usd=0)
    assert (answer.kind, answer.cost_usd, answer.tokens) == ("validated_completion", 0, 120_000), answer


@pytest.mark.parametrize("name", [CLAUDE, CODEX, PI])
def test_a_result_that_passes_the_cap_still_counts(bench):
    answer = bench.ask(DONE, cap_usd=0.0001)
    assert (answer.kind, answer.cost_usd) == ("validated_completion", bench.metered_usd), answer


@pytest.mark.parametrize("name", [CLAUDE, CODEX, PI])
@pytest.mark.parametrize(
    ("failure", "excuse"),
    [
        (Failure(403), "login"),
        (Failure(429, {"type": "insufficient_quota", "code": "insufficient_quota"}), "rate_limit"),
        (Failure(503, {"code": "server_is_overloaded", "message": "Overloaded"}), "rate_limit"),
        (Failure(400), None),
    ],
)
def test_a_providers_error_is_the_hosts_unless_the_request_was_bad(bench, failure, excuse):
    answer = bench.ask(Shell("true"), failure)
    assert (answer.kind, answer.excuse) == ("host_failure", excuse), answer
    assert answer.cost_usd == bench.metered_usd
    assert answer.error_signature


@sandboxed_hosts
def test_a_five_hour_limit_tells_when_it_ends(bench, name, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "made-up")  # only a subscription has such a limit
    headers = {
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-reset": RESET,
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
        "x-codex-primary-used-percent": 100,
        "x-codex-primary-reset-at": RESET,
    }
    answer = bench.ask(Failure(429, {"type": "usage_limit_reached", "resets_at": RESET}, headers))
    assert (answer.excuse, answer.cost_usd) == ("rate_limit", 0)
    assert answer.reset_at == "2030-03-17T17:46:40.000000Z"


@fake_model.needs_opencode
@pytest.mark.parametrize("name", ["opencode"])
def test_opencode_goes_on_after_a_refusal(bench, tmp_path):
    answer = bench.ask(write("opencode", tmp_path / "outside"), DONE)
    assert (answer.kind, answer.denied) == ("validated_completion", [f"write {tmp_path}/outside"])
    assert any(isinstance(event, Said) for event in bench.events)


@pytest.mark.parametrize("name", [fake_model.HOSTS["claude"]])
@pytest.mark.parametrize("meanwhile", [Shell("sleep 1"), DONE])
def test_claude_is_given_messages_in_mid_turn(bench, name, meanwhile):
    messages = hosts.Messages()
    answers = script(Shell("true"), meanwhile, DONE)

    def answer(asked):
        if len(bench.model.asked) == 2:
            messages.send("m1", "Use tabs.")
            messages.send("m2", "And hurry.")
            time.sleep(0.5)
        return answers(asked)

    bench.model.answer = answer
    given = bench.ask(messages=messages)
    assert (given.kind, given.cost_usd) == ("validated_completion", bench.metered_usd), given
    last_request = str(bench.model.asked[-1].body)
    assert "Use tabs." in last_request and "And hurry." in last_request
    assert [message.message_id for message in messages.given()] == ["m1", "m2"]
