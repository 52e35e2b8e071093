"""What a person reads during and after a run: plain words, true counts, and the next command."""

import re

import pytest

from tests.turns.support import response, wait_for
from tests.work.rig import answers


def offered(project):
    """The commands that `status` offers, in order."""
    return re.findall(r"^ +(loopx .*)", project.run("status").out, re.MULTILINE)


@pytest.mark.slow
def test_work_that_was_sent_back_is_counted_once(rig):
    one = rig.add("one", first="echo ok first > one.txt")
    rig.add("last", does=f"until [ -e {rig.folder}/go ]; do sleep 0.02; done; echo ok > last.txt")
    run = rig.start("run", "--until-idle")
    wait_for(lambda: rig.todo("one")["status"] == "done")
    rig.project.ok("work", "revise", one, "--comment", "Again.")
    rig.touch("go")
    summary = response(run)
    assert (summary["turn_count"], summary["completed_count"], summary["landed_count"]) == (3, 2, 2)
    assert "has 2 commits that main lacks" in rig.project.run("work", "show").out
    assert "Read and merge the work: 2 commits" in rig.project.run("status").out
    assert "main gained 2 commits" in rig.project.run("work", "merge").out


@pytest.mark.slow
def test_a_finished_goal_is_merged_and_then_closed(rig):
    rig.add("one")
    told = rig.told()
    assert "done: one (" in told
    assert "Every todo is done, and the work is ready" in told
    assert "loopx work merge --goal-id g" in told
    assert "Take it with `loopx work merge`" in rig.project.run("work", "show").out
    more, *closing = offered(rig.project)
    assert more.startswith("loopx run --goal-id g --max-usd")
    assert closing == [f"loopx {verb} --goal-id g" for verb in ("work show", "work merge", "goal complete")]
    for command in closing:
        rig.project.ok(*command.split()[1:])
    assert offered(rig.project) == []
    assert (rig.project.path / "one.txt").exists()


@pytest.mark.slow
def test_an_agents_question_has_a_place_for_the_answer_and_held_work_needs_none(rig):
    rig.configure("--protect", "held.txt")
    rig.add("asks", does=answers(result_kind="user_action_required", question="Which port?"))
    rig.add("held")
    rig.add("broken", does="echo bad > broken.txt")
    told = rig.told()
    assert "needs you: asks" in told and "failed a check: broken" in told
    assert not re.search("user_action|validation_failed", told + rig.project.run("status").out)
    question, *approvals = (each for each in offered(rig.project) if "gate approve" in each)
    assert question.endswith(" --answer TEXT")
    assert [len(each.split()) for each in approvals] == [4, 4]


def test_completing_a_goal_withdraws_the_question_of_whether_it_is_reached(goal):
    nothing_to_do = """echo '{"result_kind": "validated_completion", "summary": "All is done."}'"""
    [gate] = goal.ok("run", "--max-turns", "1", "--host-command", nothing_to_do)["gates"]
    assert "nothing left to do" in gate["question"]
    goal.ok("goal", "complete")
    assert goal.git("log", "-1", "--format=%s", "loopx/state") == "Complete goal g"
    assert goal.ok("gate", "list")["gates"] == []
    assert "waiting for you" not in goal.run("status").out


def test_goal_show_words_an_agents_settings_as_they_were_typed(goal):
    goal.ok("agent", "configure", "a", "--host", "pi", "--price", "1/2")
    assert re.search(r"^  @a +host: pi; price: 1/2$", goal.run("goal", "show").out, re.MULTILINE)
