"""Reading, editing and deciding on a draft plan, in a browser."""

import json

import pytest

from tests.server.looking import button, expect, expect_usable, view
from tests.server.support import MARKUP

TODOS = [
    {"id": "1", "title": "Write x", "description": f"Be **brief**. {MARKUP}", "validators": ["test -f x"]},
    {"id": "2", "title": "Write y", "depends_on": ["1"], "labels": ["later"]},
    {"id": "3", "title": "Write z", "depends_on": ["2"]},
]


def draft(goal, todos):
    goal.ok("plan", "edit", "--document", json.dumps({"todos": todos}))


@pytest.fixture
def opened(goal, server, page):
    draft(goal, TODOS)
    page.goto(view(server, "plan"))
    expect(page.locator(".planned")).to_have_count(3)


def test_a_draft_is_shown_whole_and_its_todos_are_moved_added_and_removed(goal, page, opened):
    expect(page.locator(".planned .markdown")).to_have_text(f"Be brief. {MARKUP}")
    expect(page.locator(".planned").nth(1)).to_contain_text("Depends on1. Write xLabelslater")
    expect(page.locator(".deciding")).to_contain_text("test -f x")
    button(page, "Edit Write y").click()
    expect(button(page, "Approve the plan")).to_be_disabled()
    expect_usable(page)
    button(page, "Remove from the plan").click()
    expect(page.locator(".planned")).to_have_count(2)
    button(page, "Add a todo").click()
    page.keyboard.type("Write w")
    page.get_by_label("2. Write z").check()
    button(page, "Save").click()
    button(page, "Move Write w up").click()
    expect(page.locator(".planned h3")).to_have_text(["Write x", "Write w", "Write z"])
    x, w, z = goal.ok("plan", "show")["todos"]
    assert (z["depends_on"], w["depends_on"]) == ([x["todo_id"]], [z["todo_id"]])
    assert x["validators"] == ["test -f x"]
    expect(page.get_by_text("This changed while you were reading it.")).to_have_count(0)


def test_a_draft_that_changes_while_it_is_read_is_not_approved_unread(goal, page, opened):
    page.route("**/api/dashboard/plan?*", lambda route: route.abort())  # the page does not hear of it
    draft(goal, [*TODOS, {"title": "Drop the database"}])
    button(page, "Approve the plan").click()
    expect(page.locator(".toast.bad")).to_be_visible()
    assert goal.ok("todo", "list")["todos"] == []
    page.unroute("**/api/dashboard/plan?*")
    goal.ok("remember", "Anything, so that the page reads again.")
    expect(button(page, "Approve the plan")).to_be_disabled()
    button(page, "I have read it").click()
    button(page, "Reject…").click()
    page.keyboard.type("Too much.")
    button(page, "Reject it").click()
    expect(page.get_by_label("What do you want done?")).to_be_visible()
    assert goal.ok("plan", "show")["plan"] is None


def test_no_host_is_chosen_for_a_plan_that_the_page_asks_for(goal, server):
    assert server.post("dashboard/start-plan", text="Ship it", max_usd=1).refusal == (422, "host_required")
    assert server.get("dashboard/jobs").json["jobs"] == {}


def test_a_plan_that_cannot_be_drafted_says_why_and_gives_the_words_back(goal, server, page):
    for agent in "ab":
        server.post("agent/configure", agent=agent, host_command="touch ran")
    page.goto(view(server, "plan"))
    page.get_by_label("What do you want done?").fill("--help me ship it")
    button(page, "Draft a plan").click()
    expect(page.locator("main .problem")).to_contain_text("loopx trust")
    expect(page.get_by_label("What do you want done?")).to_have_value("--help me ship it")
    assert not list(goal.path.rglob("ran"))
