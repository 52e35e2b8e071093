"""With nobody at the machine, questions and trouble reach a person."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from loopx.capabilities.forge_work import trouble
from loopx.errors import Unavailable
from loopx.git import Repo
from loopx.kernel.call import Call
from loopx.session import Session
from loopx.turns.options import Running
from loopx.turns.watch import Watch
from loopx.work.goal_code import GoalCode
from tests.forge.hosting.gitea import wait_for
from tests.notify.conftest import hook  # noqa: F401


@pytest.fixture
def hosted(github):
    return github


def test_a_notice_leads_to_the_page_where_its_comment_answers(shop, hook):  # noqa: F811
    shop.project.ok("notify", "add", hook.url)
    issue = shop.file()
    shop.run(":", "user_action_required", question="Which case?", options=["upper", "lower"])
    *_, how, link = hook.texts[0].splitlines()
    assert link == f"{shop.forge.url}/issues/{issue}"
    shop.forge.comment("issue", issue, how.partition(": ")[2].replace("NUMBER", "1"))
    shop.run()
    assert shop.hosts.requests[-1]["turn_envelope"]["gate_answers"][0]["answer"] == "upper"
    _, review = hook.texts
    assert "waits for someone to review" in review and review.count("http") == 1


def test_a_run_posts_a_question_a_request_and_a_repair_without_waiting_for_its_next_poll(shop):
    issue = shop.file()
    session = Session(Call(project=str(shop.project.path), goal_id="g"))
    watch = Watch(session, GoalCode(session.repo, "g"), Running(), pytest.fail, lambda _: None)
    watch.look(session.context().goal())

    def turn(*script, **fields):
        shop.project.run(
            "turn", "run-once", "--agent-id", "a", "--host-command", shop.hosts(*script, **fields)
        )
        watch.look(session.context().goal())

    turn(":", "user_action_required", question="Which case?")
    assert "Which case?" in shop.progress(issue)
    shop.forge.comment("issue", issue, "/loopx approve Lower")
    shop.poll()
    turn("echo ok > x.txt")
    assert shop.pull.title == "Write x"
    shop.forge.comment("pull", shop.pull.number, "More")
    shop.poll()
    turn("echo ok >> x.txt")
    assert "waits for someone to review" in shop.progress(issue)


def test_a_run_counts_the_todo_whose_request_merged_while_it_waited(shop):
    shop.file()
    with shop.project.spawn(
        "run", "--max-turns", "5", "--host-command", shop.hosts("echo ok > x.txt")
    ) as run:
        try:
            wait_for(shop.forge.pulls)
            shop.forge.merge(shop.pull.number)
            shop.poll_until(lambda: shop.todo["status"] == "done")
        finally:
            shop.project.ok("run", "--stop")
        assert json.loads(run.communicate()[0])["completed_count"] == 1


def test_a_run_says_that_a_request_waits_and_the_next_counts_its_merge(shop):
    shop.file()
    flags = ("--until-idle", "--host-command", shop.hosts("echo ok > x.txt"))
    assert "Waiting to be merged: 1 pull request." in shop.project.run("run", *flags).out
    shop.forge.merge(shop.pull.number)
    ran = shop.run()
    assert (ran["completed_count"], ran["turn_count"], ran["pull_request_count"]) == (1, 0, 0)


def test_a_lost_login_fails_the_check_and_is_told_once(shop, hook):  # noqa: F811
    project = shop.project
    project.ok("notify", "add", hook.url)
    check = ("run", "--check", "--host-command", shop.hosts())
    assert "as robot, has 0 open issues labelled loopx" in project.ok(*check)["checks"]["forge"]
    shop.forge.status = 401
    assert project.fails(*check, code=4)["code"] == "forge_logged_out"
    shop.run()
    shop.run()
    shop.forge.status = 200
    (text,) = hook.texts
    assert "not being followed" in text and "not being followed" in project.run("status").out
    shop.poll()
    assert "not being followed" not in project.run("status").out


def test_a_red_base_fails_the_check_before_any_issue_has_come(shop):
    shop.project.ok("goal", "configure", "--validate", "echo No module named x; false")
    error = shop.project.fails("run", "--check", "--host-command", shop.hosts())
    assert error["code"] == "base_red" and "ended:\nNo module named x" in error["message"]


def test_an_outage_needs_a_person_only_once_it_lasts(goal):
    repo, began = Repo.require(str(goal.path)), datetime.now(UTC)
    outage = [Unavailable("forge_unreachable", "No answer.", "")]
    for minutes, errors, needed in (
        (0, outage, False),
        (1, [], None),
        (14, outage, False),
        (16, outage, False),
    ):
        trouble.note(repo, "g", errors, began + timedelta(minutes=minutes))
        assert getattr(trouble.load(repo, "g"), "needs_a_person", None) is needed
    trouble.note(repo, "g", outage, began + timedelta(minutes=29))
    assert trouble.load(repo, "g").needs_a_person
