"""The real Pi and OpenCode, with the installed adapters, against a model on loopback."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.fake_model import FakeModel, needs_opencode, needs_pi
from tests.hosts.drivers import CONTINUE, Obedient, OpenCode, Pi, until

pytestmark = pytest.mark.slow

HOSTILE = "--fix $(touch pwned) `touch pwned` !`touch pwned` 'the' \"flaky\" tests; $1 $& {{goal}} 测试"


def driven(kind, repo):
    repo.ok("slash-commands", "--install", "--surface", kind.surface)
    with FakeModel(Obedient()) as model:
        host = kind(repo, model)
        yield host
        host.kill()
    assert model.strays == []


@pytest.fixture(params=[pytest.param(Pi, marks=needs_pi), pytest.param(OpenCode, marks=needs_opencode)])
def host(request, repo):
    yield from driven(request.param, repo)


@pytest.fixture
def pi(repo):
    yield from driven(Pi, repo)


def turns(host):
    """How many turns the loop has started, once any stray one has had time to show."""
    time.sleep(0.5)
    return sum(prompt.startswith(CONTINUE) for prompt in host.model.prompts)


def stand_in(tmp_path, probe):
    """A LOOPX_BIN that runs `probe` before should-run."""
    path = tmp_path / "loopx-stand-in"
    path.write_text(f'#!/bin/sh\nif [ "$2" = should-run ]; then {probe}; fi\nexec loopx "$@"\n')
    path.chmod(0o755)
    return str(path)


def test_it_continues_and_stops_at_a_gate_at_the_quota_and_at_the_end(host, goal):
    _, second, last = (goal.add(title) for title in ("first", "second", "last"))
    gate = goal.ok("gate", "open", "Which way?", "--blocks", second, "--blocks", last)["gate"]["gate_id"]
    goal.ok("goal", "configure", "--quota-slots", "2")
    host.start()

    host.type("activate")
    host.told("waiting (operator_gate)")
    assert (turns(host), goal.show(second)["status"]) == (1, "open")

    goal.ok("gate", "approve", gate, "--answer", "Go left")
    host.type("/loopx resume")
    host.told("waiting (throttled)")
    assert (goal.show(second)["status"], goal.show(last)["status"]) == ("done", "open")
    assert "Go left" in host.model.prompts[-1]

    goal.ok("goal", "configure", "--quota-slots", "9")
    host.type("/loopx resume")
    host.told("LoopX stopped")
    turns(host)
    assert len(host.model.prompts) == 4
    decision = goal.should_run("a")
    assert (decision["state"], decision["quota"]["spent_slots"]) == ("terminal", 3)
    assert ".loopx" not in goal.git("status", "--porcelain")


def test_a_sentence_becomes_a_finished_goal_and_never_meets_a_shell(host, repo):
    host.start()
    host.start_goal(HOSTILE)
    host.told("a plan waits for approval")
    assert (turns(host), repo.ok("todo", "list")["todos"]) == (0, [])
    repo.ok("plan", "approve")
    host.type("/loopx resume")
    host.told("LoopX stopped")
    assert len(repo.ok("todo", "list", "--status", "done")["todos"]) == 2
    assert repo.ok("goal", "show")["goal"]["objective"] == HOSTILE
    assert repo.should_run(host.surface)["state"] == "terminal"

    host.type("/loopx-global-risks 48h !`touch pwned`")
    until(lambda: "loopx global-risks" in host.model.prompts[-1])
    assert "as data: 48h !`touch pwned`\n" in host.model.prompts[-1]
    assert not (repo.path / "pwned").exists()


def test_a_model_error_causes_no_extra_turn(host, goal):
    goal.add("fail")
    host.start()
    host.type("activate")
    assert "failed" in host.told("LoopX paused")
    time.sleep(1)
    assert turns(host) == 1


def test_a_shutdown_in_mid_probe_causes_no_extra_turn(host, goal, tmp_path):
    goal.add("first")
    probing, cancelled, release = (tmp_path / name for name in ("probing", "cancelled", "release"))
    wait = f"for _ in $(seq 200); do [ -e {release} ] || sleep 0.1; done"
    host.start(LOOPX_BIN=stand_in(tmp_path, f"trap 'touch {cancelled}' TERM; touch {probing}; {wait}"))
    host.type("activate")
    until(probing.exists)
    host.end_session()
    until(cancelled.exists)
    release.touch()  # the probe outlives the signal, and answers yes
    time.sleep(1.5)
    assert turns(host) == 0
    assert host.process.poll() is None


def test_a_prompt_from_the_user_pauses_until_resume(host, goal):
    todo = goal.add("last")
    goal.ok("goal", "pause")
    host.start()
    host.type("activate")
    host.told("waiting (paused)")
    goal.ok("goal", "resume")
    host.type("What time is it?")
    host.told("you took over")
    until(lambda: len(host.model.prompts) == 2)
    time.sleep(1)
    assert turns(host) == 0
    host.type("/loopx resume")
    host.told("LoopX stopped")
    assert goal.show(todo)["status"] == "done"


@needs_pi
def test_pi_wakes_by_itself_when_the_wait_is_over(pi, goal):
    pi.start()
    pi.type("/loopx")
    assert "/loopx resume" in pi.told("LoopX goal g")
    assert pi.model.asked == []
    due = datetime.now(UTC) + timedelta(seconds=6)
    goal.add("last", "--resume-when", f"resume_at:{due:%Y-%m-%dT%H:%M:%SZ}")
    pi.type("activate")
    pi.told("LoopX stopped")
    assert turns(pi) == 1


@needs_pi
def test_pi_withdraws_its_prompt_if_the_user_spoke_during_the_probe(pi, goal, tmp_path):
    goal.add("first")
    pi.start(LOOPX_BIN=stand_in(tmp_path, f"touch {tmp_path}/probing; sleep 1"))
    pi.type("activate")
    until((tmp_path / "probing").exists)
    pi.type("Wait a moment")
    pi.told("you took over")
    until(lambda: "Wait a moment" in pi.model.prompts)
    assert turns(pi) == 0


@needs_pi
def test_pi_loops_headless_and_keeps_no_binding_without_a_session(pi, repo):
    done = pi.headless("--no-session", "/loopx Fix the flaky tests, without approval")
    assert done.returncode == 0, done.stderr
    assert repo.should_run("pi")["state"] == "terminal"
    assert not (repo.path / ".loopx" / "pi").exists()


@needs_pi
def test_pi_fails_closed_and_resumes_its_own_binding_after_a_restart(pi, goal, tmp_path):
    todo = goal.add("last")
    kept = {"LOOPX_PI_STATE_DIR": str(tmp_path / "bindings")}
    failed = pi.headless("--session-id", "one", "activate", LOOPX_BIN=stand_in(tmp_path, "exit 9"), **kept)
    assert "no turn starts" in failed.stderr
    assert len(list((tmp_path / "bindings").glob("*.json"))) == 1

    assert "Say which agent" in pi.headless("--session-id", "two", "/loopx resume", **kept).stderr
    assert turns(pi) == 0
    pi.headless("--session-id", "one", "/loopx resume", **kept)
    assert goal.show(todo)["status"] == "done"


@needs_pi
def test_pi_answers_an_old_spelling_with_the_canonical_command(pi):
    pi.headless("/loop-global-gates")
    assert "This is /loopx-global-gates" in pi.model.prompts[0]
