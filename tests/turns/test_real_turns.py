"""`loopx turn run-once` with each real host, against the scripted model."""

import os
import signal

import pytest

from tests.fake_model import ENVIRONMENTS, HOSTS, PRICES, Failure, FakeModel, Result, Shell, Usage, script
from tests.turns.support import GOOD, WORK, quota, response, turn, wait_for

pytestmark = pytest.mark.slow

every_host = pytest.mark.parametrize("name", HOSTS.values())

DONE = Result({"result_kind": "validated_completion", "summary": "Wrote x."})
TEST = """\
import pathlib, unittest

class Test(unittest.TestCase):
    def test_x(self):
        self.assertEqual(pathlib.Path("x.txt").read_text(), "ok\\n")
"""


@pytest.fixture
def model():
    with FakeModel(script(DONE), Usage(10_000, 1_000)) as made:
        yield made
    assert made.strays == []


@pytest.fixture
def start(goal, todo, name, model):
    def start_turn(*flags):
        env = ENVIRONMENTS[name](model, os.environ["HOME"])
        return goal.spawn("turn", "run-once", "--agent-id", "a", "--host", name, *flags, env=env)

    return start_turn


def metered_usd(model, name):
    return round(model.cost_usd(*PRICES[name]), 6)


@every_host
def test_a_turn_runs_a_test_edits_and_lands(goal, todo, name, model, start):
    goal.path.joinpath("test_x.py").write_text(TEST)
    goal.git("add", "test_x.py")
    goal.git("commit", "-qm", "Add a test")
    model.answer = script(
        Shell("python -m unittest test_x"),
        Shell("echo ok > x.txt && git mv README.md READ.md && python -m unittest test_x"),
        Shell("loopx todo add 'Follow up' && loopx todo list"),
        DONE,
    )
    result = response(start())
    assert (result["result_kind"], result["summary"]) == ("validated_completion", "Wrote x."), result
    assert todo in model.prompts[0]
    failing, passing, listing = (asked.text for asked in model.asked[1:])
    assert "FAILED" in failing and "OK" in passing
    assert "Follow up" in listing and "Write x" in listing
    assert "Follow up" in goal.run("todo", "list").out
    assert goal.git("ls-tree", "-r", "--name-only", WORK).split() == ["READ.md", "test_x.py", "x.txt"]
    assert not goal.git("status", "--porcelain")
    assert (result["tokens"], quota(goal)["spent_usd"]) == (44_000, metered_usd(model, name))


@every_host
def test_a_turn_is_stopped_at_its_cap(goal, name, model, start):
    model.answer = script(Shell("sleep 0.3"))
    one_request = (10_000 * PRICES[name][0] + 1_000 * PRICES[name][1]) / 1e6
    result = response(start("--turn-usd", round(1.5 * one_request, 4)))
    assert result["reason"] == "The host was stopped at the turn's cap.", result
    assert (
        metered_usd(model, name) <= quota(goal)["spent_usd"] <= metered_usd(model, name) + 1.01 * one_request
    )


@every_host
def test_an_outage_blames_no_todo_and_books_only_what_was_used(goal, todo, name, model, start):
    model.answer = script(Shell("echo half > x.txt"), Failure(500, headers={"retry-after-ms": 1}))
    result = response(start())
    assert (result["result_kind"], result["excuse"]) == ("host_failure", "outage"), result
    assert quota(goal)["spent_usd"] == metered_usd(model, name)
    assert goal.show(todo)["status"] == "open"


@every_host
def test_a_cancelled_turn_keeps_its_work_and_its_cost(goal, todo, name, model, start):
    model.answer = script(Shell("echo half > x.txt"), Shell("sleep 60"))
    driver = start()
    wait_for(lambda: len(model.metered) == 2, 60)
    driver.send_signal(signal.SIGINT)
    driver.communicate(timeout=30)
    assert metered_usd(model, name) <= quota(goal)["spent_usd"] <= 2 * metered_usd(model, name)
    (kept,) = goal.git("for-each-ref", "--format=%(refname)", f"refs/loopx/**/{todo}").split()
    assert goal.git("diff", "--name-only", "main", kept) == "x.txt"


@pytest.mark.parametrize("name", [HOSTS["claude"], HOSTS["codex"]])
def test_a_denied_command_shows_in_the_run(goal, todo, name, model):
    denied = "touch ../outside"
    model.answer = script(Shell(denied), Shell("echo ok > x.txt"), DONE)
    env = ENVIRONMENTS[name](model, os.environ["HOME"])
    run = goal.spawn("run", "--agent", "a", "--host", name, "--until-idle", env=env)
    assert f"was denied: {denied}" in "".join(run.communicate(timeout=90))
    assert goal.show(todo)["status"] == "done"


@pytest.mark.parametrize("name", [HOSTS["claude"], HOSTS["codex"]])
def test_a_host_with_a_result_schema_reviews_work(goal, todo, hosts, name, model, start):
    goal.ok("agent", "configure", "a", "--reviews")
    turn(goal, hosts(GOOD), agent="b")
    comment = {"path": "x.txt", "line": 1, "text": "Say more."}
    verdict = {
        "result_kind": "validated_progress",
        "summary": "Thin.",
        "verdict": "revise",
        "comments": [comment],
    }
    model.answer = script(Shell("cat x.txt"), Result(verdict))
    assert response(start())["action"] == "review"
    assert "+ok" in model.prompts[0]
    (submission,) = goal.ok("work", "list")["submissions"]
    assert submission["status"] == "returned"
    assert "x.txt:1: Say more." in submission["reason"]
