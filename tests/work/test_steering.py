"""A person changes course while agents work."""

import os
import sys

import pytest

from tests.fake_model import ENVIRONMENTS, HOSTS, FakeModel, Result, Shell, Usage, script
from tests.turns.support import quota, response, two_clones, wait_for
from tests.work.rig import answers

HALF_DONE = 'echo half > half.txt; touch "$RIG/began"; await go; touch "$RIG/ended"'
ONCE = ("turn", "run-once", "--agent-id", "a")
RUN = ("run", "--agent", "a", "--until-idle")


def in_mid_turn(rig, *words):
    process = rig.start(*words)
    wait_for((rig.folder / "began").exists, 60)
    return process


def told(rig, title):
    """For each turn on the todo, the messages in its request."""
    return [[said["text"] for said in request["messages"]] for request in rig.requests(title)]


def strikes(rig):
    return rig.project.git("grep", "-h", "strikes:", "loopx/state", check=False)


def stored_messages(project):
    return project.git("ls-tree", "-r", "--name-only", "loopx/state", "goals/g/messages").split()


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [
        ("todo", "update", "{todo}", "--note", "Use tabs."),
        ("todo", "update", "{todo}", "--description", "Use tabs."),
        ("tell", "Use tabs.", "--to", "a"),
    ],
)
def test_work_that_missed_a_persons_words_goes_back_with_them(rig, words):
    todo = rig.add("one", first=HALF_DONE)
    run = in_mid_turn(rig, *RUN)
    rig.project.ok(*(word.format(todo=todo) for word in words))
    rig.touch("go")
    assert response(run)["completed_count"] == 1
    first, second = rig.requests("one")
    assert "Use tabs." not in str(first) and "Use tabs." in str(second)
    assert (rig.files(), strikes(rig)) == (["half.txt", "one.txt"], "")
    assert stored_messages(rig.project) == []


@pytest.mark.slow
def test_queued_work_goes_back_with_a_message_that_comes_before_it_lands(rig):
    todo = rig.add("one")
    run = rig.start_paused(*RUN[1:], waiting=1)
    assert rig.project.ok("tell", "Use tabs.", "--todo-id", todo)["returns"] == [todo]
    rig.resume()
    assert response(run)["completed_count"] == 1
    assert told(rig, "one") == [[], ["Use tabs."]]


@pytest.mark.slow
def test_each_message_reaches_the_turns_that_it_is_for(rig):
    rig.add("one", first=answers() + "; echo ok > part.txt")
    two = rig.add("two")
    rig.project.ok("tell", "All.")
    rig.project.ok("tell", "Next.", "--to", "a")
    rig.project.ok("tell", "Other.", "--to", "b")
    rig.project.ok("tell", "Second.", "--todo-id", two)
    rig.run("--agent", "a")
    assert told(rig, "one") == [["All.", "Next."]] * 2
    assert told(rig, "two") == [["All.", "Second."]]
    rig.add("three")
    rig.once()
    assert told(rig, "three") == [[]]
    assert len(stored_messages(rig.project)) == 1


def test_a_session_sees_a_message_until_it_has_surely_read_it(goal, todo):
    goal.ok("tell", "Use tabs.", "--to", "a")
    assert "messages" not in goal.should_run("b")
    for _ in range(2):
        assert "Use tabs." in goal.run("quota", "should-run", "--agent-id", "a").out
        goal.ok("refresh-state", "--agent-id", "a", "--summary", "Worked.")
    assert "messages" not in goal.should_run("a")


def test_what_nobody_would_read_and_what_an_agent_asks_are_refused(goal, todo):
    goal.ok("todo", "cancel", todo)
    for code, *words in [
        ("todo_closed", "tell", "Hi", "--todo-id", todo),
        ("agent_not_registered", "tell", "Hi", "--to", "nobody"),
        ("invalid_value", "tell", "long " * 1000),
        ("operator_only", "tell", "Hi", "--agent-id", "a"),
        ("operator_only", "turn", "stop", "b", "--agent-id", "a"),
        ("no_running_turn", "turn", "stop", "a"),
    ]:
        assert goal.run("--format", "json", *words).json["error"]["code"] == code


@pytest.mark.parametrize(
    "words",
    [
        ("todo", "cancel", "{todo}"),
        ("todo", "block", "{todo}", "--reason", "Not now"),
        ("gate", "open", "Sure?", "--blocks", "{todo}"),
        ("goal", "pause"),
    ],
)
def test_a_turn_ends_when_its_work_is_no_longer_wanted(rig, words):
    todo = rig.add("one", does=HALF_DONE)
    turn = in_mid_turn(rig, *ONCE)
    rig.project.ok(*(word.format(todo=todo) for word in words))
    result = response(turn)
    assert (result["ok"], result["result_kind"]) == (True, "wait"), result
    assert not (rig.folder / "ended").exists()
    assert (rig.files(), strikes(rig)) == ([], "")


@pytest.mark.slow
def test_a_host_that_opens_a_gate_on_its_own_todo_is_not_cut_off(rig):
    todo = rig.add("one")
    asks = answers(result_kind="user_action_required")
    rig.script("one", f"{sys.executable} -m loopx gate open Which --blocks {todo} && sleep 2.5; {asks}")
    assert rig.once()["result_kind"] == "user_action_required"
    assert [gate["question"] for gate in rig.gates()] == ["Which"]


@pytest.mark.slow
def test_a_turn_is_stopped_from_another_clone_and_keeps_its_work_and_cost(rig):
    one = rig.add("one", "--priority", "P0", first=HALF_DONE)
    rig.add("two")
    other = two_clones(rig.project)
    run = in_mid_turn(rig, *RUN)
    other.ok("tell", "Use tabs.", "--todo-id", one)
    assert other.ok("turn", "stop", "a")["blocked"] == [one]
    assert response(run)["stopped_by"] == "idle"
    assert (rig.turns, rig.files()) == (["one", "two"], ["two.txt"])
    assert quota(rig.project)["spent_usd"] > 0.5
    rig.project.ok("todo", "reopen", one)
    rig.once()
    assert told(rig, "one") == [[], ["Use tabs."]]
    assert (rig.files(), strikes(rig)) == (["half.txt", "one.txt", "two.txt"], "")


@pytest.mark.slow
def test_a_stopped_planning_turn_is_not_started_again(rig):
    rig.script("plan", HALF_DONE)
    turn = in_mid_turn(rig, *ONCE)
    assert rig.project.ok("turn", "stop", "a")["gate_id"]
    assert response(turn)["result_kind"] == "wait"
    assert (rig.once()["result_kind"], rig.turns) == (None, ["plan"])


@pytest.mark.slow
def test_one_agent_is_retired_and_the_others_go_on(rig):
    for title in ("one", "two"):
        rig.add(title, "--priority", "P0", does=f"await go; echo ok > {title}.txt")
    rig.add_all("three", "four")
    run = rig.start("run", "--agent", "a", "--agent", "b", "--until-idle")
    wait_for(lambda: len(rig.turns) == 2, 60)
    assert rig.project.ok("run", "--stop", "--agent", "a")["stopping"] == ["a"]
    rig.touch("go")
    assert response(run)["completed_count"] == 4
    assert sorted(line.split()[1] for line in rig.lines("turns")) == ["a", "b", "b", "b"]


@pytest.mark.slow
def test_the_inbox_reaches_turns_and_stays_out_of_the_state(rig):
    urgent = "URGENT: stop, do not touch billing"
    rig.project.ok("capability", "enable", "operator_inbox")
    rig.add("one", "--priority", "P0", first=HALF_DONE)
    rig.add("two")
    run = in_mid_turn(rig, *RUN)
    inbox = rig.project.path / ".git/loopx/inbox/g"
    inbox.mkdir(parents=True)
    (inbox / "1.txt").write_text(urgent + "\n")
    rig.touch("go")
    assert response(run)["completed_count"] == 2
    assert told(rig, "one") == [[], [urgent]]
    assert told(rig, "two")[0] == [urgent]
    assert "read the 1 message" in rig.project.should_run("a")["messages"][0]["text"]
    assert "billing" not in rig.project.git("log", "-p", "loopx/state")


@pytest.mark.parametrize("name", [HOSTS["claude"]])
def test_a_message_reaches_a_real_host_in_mid_turn(goal, todo, name):
    done = Result({"result_kind": "validated_completion", "summary": "Wrote x."})

    def answer(asked):
        if "Use tabs." in str(asked.body):
            return done
        if len(model.asked) == 2:
            goal.spawn("tell", "Use tabs.", "--to", "a").communicate(timeout=60)
        return Shell("echo ok > x.txt; sleep 1")

    with FakeModel(script(done), Usage(1_000, 100)) as model:
        model.answer = answer
        result = response(
            goal.spawn(*ONCE, "--host", name, env=ENVIRONMENTS[name](model, os.environ["HOME"]))
        )
    assert result["result_kind"] == "validated_completion", result
    assert "Use tabs." not in model.prompts[0]
    assert stored_messages(goal) == []


@pytest.mark.parametrize("address", [("--todo-id", "{todo}"), ("--to", "a"), ()])
def test_a_session_is_shown_a_new_message_before_it_completes_its_todo(goal, todo, address):
    goal.ok("todo", "claim", todo, "--agent-id", "a")
    goal.ok("tell", "Not for a.", "--to", "b")
    goal.ok("tell", "Use tabs.", *(word.format(todo=todo) for word in address))
    (goal.path / "x.txt").write_text("ok\n")
    complete = ("todo", "complete", todo, "--agent-id", "a", "--evidence", "Done")
    for flags in (["--dry-run"], []):
        error = goal.fails(*complete, *flags)
        assert error["code"] == "unread_messages"
        assert "Use tabs." in error["message"] and "Not for a." not in error["message"]
    assert goal.ok(*complete)["todo"]["status"] == "done"
