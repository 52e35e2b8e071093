"""The reviewer: an agent that reads work which has passed, before it lands."""

import json

import pytest

from tests.turns.support import turn, wait_for
from tests.work.rig import answers

APPROVE = answers(verdict="approve", cost_usd=0.25)
COMMENT = {"path": "one.txt", "line": 1, "text": "This drops the last row."}
REVISE = answers(verdict="revise", comments=[COMMENT], cost_usd=0.25)


@pytest.fixture
def reviewed(rig):
    """Agent b reviews."""
    rig.project.ok("agent", "configure", "b", "--reviews")
    return rig


def add(rig, title, review, work=None):
    work = work or f"echo ok >> {title}.txt"
    return rig.add(title, does=f'if [ "$LOOPX_AGENT_ID" = b ]; then {review}; else {work}; fi')


@pytest.mark.slow
def test_comments_reach_the_author_and_approved_work_lands(reviewed):
    todo_id = add(reviewed, "one", f'if [ "$(grep -c ok one.txt)" = 1 ]; then {REVISE}; else {APPROVE}; fi')
    reviewed.project.ok("todo", "update", todo_id, "--accept", "Every row is kept.")
    summary = reviewed.run()
    assert reviewed.lines("turns") == ["one a", "one b", "one a", "one b"]
    _, review, repair, _ = reviewed.requests("one")
    assert review["turn_envelope"]["action"]["kind"] == "review"
    assert (review["review"]["todo_id"], review["review"]["acceptance"]) == (todo_id, ["Every row is kept."])
    assert review["review"]["checks"] == [{"command": reviewed.validator, "passed": True}]
    assert "+ok" in review["review"]["patch"]
    assert "+ok" in review["brief"]
    assert "one.txt:1: This drops the last row." in repair["resume"]["failure"]
    assert reviewed.text("one.txt") == "ok\nok"
    assert summary["cost_usd"] == reviewed.work()["one"]["cost_usd"] == 1.5
    assert summary["completed_count"] == 1
    reviewed.project.ok("check")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("review", "turn_count", "reason"),
    [
        (answers(verdict="escalate"), 2, "leaves it to a person"),
        (REVISE, 6, "After 2 revisions"),
        (answers(), 4, "gave no verdict"),
        (f"echo more >> one.txt; {APPROVE}", 4, "must change no file"),
    ],
    ids=["escalates", "never agrees", "gives no verdict", "edits"],
)
def test_a_person_decides_what_the_reviewer_does_not(reviewed, review, turn_count, reason):
    todo_id = add(reviewed, "one", review)
    assert reviewed.run()["turn_count"] == turn_count
    assert (reviewed.work()["one"]["status"], reviewed.files()) == ("held", [])
    assert reason in reviewed.work()["one"]["reason"]
    reviewed.project.ok("work", "approve", todo_id)
    assert "more" not in reviewed.text("one.txt")


def test_work_whose_review_cannot_be_paid_for_stays_in_review(reviewed):
    todo_id = add(reviewed, "one", APPROVE)
    assert reviewed.run("--max-usd", "0.5", "--turn-usd", "0.5")["stopped_by"] == "max_usd"
    assert (reviewed.work()["one"]["status"], reviewed.files()) == ("in_review", [])
    assert reviewed.project.ok("work", "approve", todo_id)["submission"]["status"] == "landed"


def test_single_turns_submit_and_review_and_the_reviewer_hears_the_doubts(reviewed):
    add(reviewed, "one", APPROVE, work=":")
    assert turn(reviewed.project, reviewed.host, agent="b")["result_kind"] is None
    assert reviewed.once()["result_kind"] == "submitted"
    review = turn(reviewed.project, reviewed.host, agent="b")
    assert (review["action"], review["slots"], review["todo"]["status"]) == ("review", 0, "done")
    assert "changes no file" in reviewed.requests("one")[1]["review"]["doubts"]


@pytest.mark.slow
def test_an_author_never_reviews_its_own_work(reviewed):
    add(reviewed, "one", APPROVE)
    reviewed.once()
    reviewed.project.ok("agent", "configure", "b", "--unset", "reviews")
    reviewed.project.ok("agent", "configure", "a", "--reviews")
    reviewed.run()
    assert (reviewed.lines("turns"), reviewed.work()["one"]["status"]) == (["one a"], "held")


@pytest.mark.slow
def test_the_queue_goes_on_during_a_review_and_work_that_needs_it_waits(reviewed):
    add(reviewed, "one", f"await go; {APPROVE}")
    add(reviewed, "two", APPROVE, work='await reviewing; echo "ok too" >> one.txt')
    add(reviewed, "three", APPROVE)
    run = reviewed.start("run", "--until-idle")
    wait_for(lambda: "one b" in reviewed.lines("turns"))
    reviewed.touch("reviewing")
    wait_for(lambda: reviewed.work().get("three", {}).get("status") == "in_review")
    reviewed.touch("go")
    assert json.loads(run.communicate(timeout=60)[0])["turn_count"] == 6
    assert reviewed.text("one.txt") == "ok\nok too"


@pytest.mark.slow
def test_a_person_can_revise_work_in_review_and_a_revert_needs_no_review(reviewed):
    todo_id = add(reviewed, "one", APPROVE)
    reviewed.once()
    reviewed.project.ok("work", "revise", todo_id, "--comment", "Once more.")
    reviewed.run()
    assert reviewed.files() == ["one.txt"]
    reviewed.project.ok("work", "drop", todo_id, "--reason", "Not wanted.")
    assert (reviewed.files(), reviewed.lines("turns")) == ([], ["one a", "one a", "one b"])


SLOW_REVIEW = f'touch "$RIG/began"; await go; touch "$RIG/ended"; {APPROVE}'


def end_review(rig, *words):
    run = rig.start("run", "--until-idle")
    wait_for((rig.folder / "began").exists, 60)
    rig.project.ok(*words)
    run.communicate(timeout=60)
    assert not (rig.folder / "ended").exists()
    assert rig.files() == []


@pytest.mark.slow
def test_a_stopped_review_is_no_failure_and_goes_on_once_the_todo_is_reopened(reviewed):
    todo_id = add(reviewed, "one", SLOW_REVIEW)
    end_review(reviewed, "turn", "stop", "b")
    status = reviewed.project.ok("status")
    assert status["goals"][0]["recent"]["failures"] == []
    assert ".." not in reviewed.project.run("todo", "show", todo_id).out
    reviewed.run()  # the queue holds the work, if the first run ended before it did
    (need,) = reviewed.project.ok("status")["needs"]["items"][:1]
    assert need["command"] == f"loopx todo reopen {todo_id}" and ".." not in need["why"]
    reviewed.project.ok("todo", "reopen", todo_id)
    assert reviewed.work()["one"]["status"] == "queued"
    reviewed.touch("go")
    reviewed.run()
    assert (reviewed.lines("turns"), reviewed.files()) == (["one a", "one b", "one b"], ["one.txt"])


@pytest.mark.slow
def test_cancelling_a_todo_ends_its_review(reviewed):
    todo_id = add(reviewed, "one", SLOW_REVIEW)
    end_review(reviewed, "todo", "cancel", todo_id)
    assert reviewed.work()["one"]["status"] == "dropped"


def test_status_does_not_suggest_an_approval_that_would_skip_the_reviewer(reviewed):
    add(reviewed, "one", APPROVE)
    reviewed.once()
    said = reviewed.project.run("status").out
    assert "waits for its reviewer" in said and "work approve" not in said
