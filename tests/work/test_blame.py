"""A todo is blamed only for its own fault: not a red base, a flaky test or a busy port."""

import socket
import sys

import pytest

from tests.turns.support import response, wait_for
from tests.work.rig import answers

ALONE = ("--agent", "a")
REPAIR = "echo ok > base.txt"


def test_a_returned_todo_is_told_the_failing_test_and_starts_from_its_work(rig):
    rig.add("one", first="echo bad > one.txt; echo ok > kept.txt")
    assert rig.once()["result_kind"] == "validation_failed"
    row = rig.work()["one"]
    assert row["status"] == "returned"
    assert "test_one" in row["reason"]
    assert rig.project.fails("work", "approve", rig.ids["one"])["code"] == "not_held"
    assert rig.once()["result_kind"] == "validated_completion"
    failure = rig.requests("one")[1]["resume"]["failure"]
    assert "tests/test_files.py::test_one" in failure
    assert "one.txt is not ok" in failure
    assert (rig.files(), rig.work()["one"]["cost_usd"]) == (["kept.txt", "one.txt"], 1.0)


@pytest.mark.slow
def test_a_pass_of_the_base_is_remembered_and_a_failure_is_not(rig):
    rig.add_all("one", "two")
    check = ("run", "--check", "--host-command", rig.host)
    rig.validator_also("exit 1")
    assert rig.project.fails(*check)["code"] == "base_red"
    rig.validator_also(":")
    rig.project.ok(*check)
    before = len(rig.lines("started"))
    rig.once()
    rig.once()
    assert len(rig.lines("started")) == before + 2
    assert rig.lines("started").count(rig.tree("main")) == before


def red_at_the_start(rig):
    """Returns the one question, which a second run does not ask again."""
    rig.commit({"base.txt": "bad\n"})
    rig.add_all("one", "two")
    rig.run()
    rig.run()
    (gate,) = rig.gates()
    assert "base is red" in gate["question"]
    assert "test_base" in gate["question"]
    assert rig.turns == []
    return gate["gate_id"]


@pytest.mark.slow
def test_approving_the_question_about_a_red_base_brings_a_repair(rig):
    rig.project.ok("gate", "approve", red_at_the_start(rig))
    rig.script("Make", REPAIR)
    assert rig.run()["completed_count"] == 3
    assert (rig.turns[0], sorted(rig.turns[1:])) == ("Make", ["one", "two"])
    assert "base.txt is not ok" in str(rig.requests("Make"))


@pytest.mark.slow
def test_repairing_a_red_base_by_hand_takes_the_question_back(rig):
    red_at_the_start(rig)
    rig.commit({"base.txt": "ok\n"})
    assert rig.run()["completed_count"] == 2
    assert (rig.gates(), sorted(rig.turns)) == ([], ["one", "two"])


@pytest.mark.slow
@pytest.mark.parametrize("cure", ["approve", "commit", "service"])
def test_a_run_that_waits_on_a_red_base_goes_on_once_a_person_acts(rig, cure):
    rig.validator_also('test -e base.txt || test -e "$RIG/service" || exit 1')
    rig.add_all("one", "two")
    rig.script("Make", REPAIR)
    run = rig.start("run", "--max-turns", "9")
    wait_for(rig.gates)
    if cure == "commit":
        rig.commit({"base.txt": "ok\n"})
    else:
        if cure == "service":
            rig.touch("service")
        rig.project.ok("gate", "approve", rig.gates()[0]["gate_id"])
    rig.script("plan", answers(result_kind="wait"))
    wait_for(lambda: {"one.txt", "two.txt"} <= set(rig.files()))
    rig.project.ok("run", "--stop")
    response(run)
    assert rig.turns.count("Make") == (cure == "approve")
    assert rig.gates() == []


@pytest.mark.slow
def test_a_set_up_that_breaks_for_everyone_in_mid_run_blames_no_todo(rig):
    rig.commit({"package.json": "1\n"})
    rig.configure("--setup", f"! test -e {rig.folder}/broken")
    rig.add("bump", does='echo 2 > package.json; touch "$RIG/broken"')
    rig.add("two", "--depends-on", rig.ids["bump"])
    told = rig.project.run("run", "--host-command", rig.host, "--until-idle")
    assert "set-up" in told.out + told.err
    assert rig.work()["bump"]["status"] in ("queued", "held")  # held if the base was tried in a new folder
    (rig.folder / "broken").unlink()
    assert rig.run()["completed_count"] == 2
    assert rig.turns == ["bump", "two"]


@pytest.mark.slow
def test_a_todo_marked_as_the_repair_goes_first_and_nobody_is_asked(rig):
    rig.commit({"base.txt": "bad\n"})
    rig.add("one")
    rig.add("fix", "--repairs-base", first="echo ok > try.txt", does=REPAIR)
    rig.run()
    assert (rig.turns, rig.gates(), rig.landed()) == (["fix", "fix", "one"], [], ["fix", "one"])


@pytest.mark.slow
def test_a_goals_only_todo_gets_one_turn_on_a_red_base(rig):
    rig.commit({"base.txt": "bad\n"})
    rig.add("fix", first="echo ok > try.txt", does=REPAIR)
    rig.run()
    (gate,) = rig.gates()
    assert rig.turns == ["fix"]
    rig.project.ok("gate", "approve", gate["gate_id"])
    rig.run()
    assert (rig.turns, rig.files()) == (["fix", "fix"], ["base.txt", "try.txt"])


@pytest.mark.slow
def test_a_planner_is_told_of_a_red_base_and_its_first_todo_may_repair_it(rig):
    rig.commit({"base.txt": "bad\n"})
    rig.script("plan", answers(todos=[{"title": "fix", "repairs_base": True}, {"title": "one"}]))
    rig.script("fix", REPAIR)
    rig.project.ok("run", "--host-command", rig.host, "--max-turns", "3")
    (request,) = rig.requests("plan")
    assert "test_base" in request["red_base"]["reason"]
    assert "base.txt is not ok" in request["red_base"]["output"]
    assert "repairs_base" in request["instruction"]
    assert (rig.turns, rig.landed(), rig.gates()) == (["plan", "fix", "one"], ["fix", "one"], [])


def test_a_plan_on_a_green_base_marks_no_repair(rig):
    rig.script("plan", answers(todos=[{"title": "one", "repairs_base": True}]))
    rig.once()
    assert rig.requests("plan")[0]["red_base"] is None
    (todo,) = rig.project.ok("todo", "list")["todos"]
    assert not rig.project.show(todo["todo_id"]).get("repairs_base")


@pytest.mark.slow
def test_a_base_that_turns_red_in_mid_run_holds_the_work_and_pays_for_nothing_more(rig):
    rig.validator_also('if [ -e "$RIG/outage" ]; then echo "the database is down"; exit 1; fi')
    rig.add("one")
    rig.add("two", "--depends-on", rig.ids["one"], does='echo ok > two.txt; touch "$RIG/outage"')
    rig.add("three", "--depends-on", rig.ids["two"])
    rig.run()
    (gate,) = rig.gates()
    assert "base is red" in gate["question"]
    assert (rig.turns, rig.work()["two"]["status"]) == (["one", "two"], "held")
    rig.add("four")
    assert rig.run()["turn_count"] == 0
    assert len(rig.gates()) == 1

    (rig.folder / "outage").unlink()
    assert rig.run()["completed_count"] == 3
    assert (sorted(rig.turns), rig.gates()) == (["four", "one", "three", "two"], [])


@pytest.mark.slow
def test_work_held_by_a_red_base_lands_after_the_approved_repair(rig):
    rig.validator_also('if [ -e "$RIG/outage" ] && ! [ -e base.txt ]; then exit 1; fi')
    rig.add("one", does='echo ok > one.txt; touch "$RIG/outage"')
    rig.add("two", "--depends-on", rig.ids["one"])
    rig.script("Make", REPAIR)
    rig.run()
    rig.project.ok("gate", "approve", rig.gates()[0]["gate_id"])
    assert rig.run()["completed_count"] == 3
    assert rig.turns == ["one", "Make", "two"]


@pytest.mark.slow
def test_a_path_validator_that_fails_on_the_base_blames_no_todo_and_can_be_repaired(rig):
    rig.commit({"web/page": "broken\n"})
    rig.configure("--validate-path", "web/**=grep -q fine web/page")
    rig.add("one", does="echo ok > web/one")
    rig.add("two", "--depends-on", rig.ids["one"])
    rig.script("Make", "echo fine > web/page")
    rig.run()
    rig.run()
    (gate,) = rig.gates()
    assert (rig.turns, rig.work()["one"]["status"]) == (["one"], "held")
    rig.project.ok("gate", "approve", gate["gate_id"])
    assert rig.run()["completed_count"] == 3
    assert rig.turns == ["one", "Make", "two"]


@pytest.mark.slow
def test_a_flaky_test_costs_no_turn_and_is_reported_once(rig):
    rig.validator_also(
        """if [ "$files" != '*.txt' ] && mkdir "$RIG/flaked-$tree" 2> /dev/null; then exit 1; fi"""
    )
    previous = rig.add("one")
    for title in ("two", "three", "four"):
        previous = rig.add(title, "--depends-on", previous)
    told = rig.told()
    assert rig.turns == rig.landed() == ["one", "two", "three", "four"]
    assert told.count("is flaky") == 1


@pytest.mark.slow
def test_tests_that_hold_a_fixed_port_cost_no_turn(rig):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    server = f"import socket, time; server = socket.create_server({address}); time.sleep(0.3)"
    rig.validator_also(f'{sys.executable} -IS -c "{server}" || exit 1')
    rig.add_all("one", "two", "three", "four")
    told = rig.told()
    assert sorted(rig.turns) == sorted(rig.landed()) == ["four", "one", "three", "two"]
    assert told.count("take turns") == 1


@pytest.mark.slow
def test_a_port_that_only_new_tests_hold_costs_no_turn(rig):
    rig.validator_also(
        """if [ "$files" != '*.txt' ]; then
        exec 9> "$RIG/port"; flock -n 9 || { echo "Address already in use"; exit 1; }; sleep 1
        else sleep 0.5; fi"""
    )
    rig.add_all("one", "two", "three", "four")
    told = rig.told()
    assert sorted(rig.turns) == sorted(rig.landed()) == ["four", "one", "three", "two"]
    assert told.count("take turns") <= 1
    assert "flaky" not in told


@pytest.mark.slow
def test_a_conflict_goes_back_with_its_markers(rig):
    rig.add("one", does="await two.requests; echo one > same.txt")
    rig.add("two", does="await one.requests; echo two > same.txt")
    for title in rig.ids:
        (rig.folder / f"{title}.2.sh").write_text("grep -q '<<<<<<<' same.txt && echo both > same.txt\n")
    rig.run()
    assert (len(rig.turns), rig.text("same.txt")) == (3, "both")
    assert rig.requests(rig.turns[-1])[1]["resume"]["conflicts"] == ["same.txt"]
