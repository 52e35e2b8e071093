"""A change made elsewhere, or a second act, neither loses nor misdirects what a person does."""

import re

import pytest

from tests.server.acting import BOARD, edit_by_hand, fail_next_write, lane, middle, settled, slow, toast
from tests.server.looking import PHONE, button, expect, link

CHANGED = "This changed while you were reading it."
REFUSED = "Not saved: it changed after you read it."


def ask(goal, question, *flags):
    return goal.ok("gate", "open", question, *flags)["gate"]["gate_id"]


def gates(goal):
    return {gate["question"]: gate for gate in goal.ok("gate", "list", "--status", "all")["gates"]}


def titles(goal):
    return [todo["title"] for todo in goal.ok("todo", "list")["todos"]]


def test_a_question_decided_elsewhere_stays_and_takes_the_click(goal, server, any_page):
    page = any_page
    first = ask(goal, "Rename it?")
    ask(goal, "Drop the database?")
    page.goto(server.link)
    card, below = page.locator(".need").nth(0), page.locator(".need").nth(1)
    card.get_by_role("textbox").fill("Yes, to Loop")
    aim = middle(button(card, "Approve"))
    page.mouse.move(*aim)
    place = below.bounding_box()
    goal.ok("gate", "reject", first, "--reason", "The name is fine")
    expect(card).to_contain_text(re.compile("Rejected by dev.*The name is fine.*You had typed: Yes, to Loop"))
    page.mouse.click(*aim)
    settled(page)
    assert below.bounding_box()["y"] >= place["y"]
    assert gates(goal)["Drop the database?"]["status"] == "open"


def test_the_button_under_the_pointer_holds_still_while_cards_above_it_grow(goal, server, page):
    first = ask(goal, "One?")
    ask(goal, "Two?")
    page.goto(server.link)
    approve = button(page.locator(".need", has_text="Two?"), "Approve")
    approve.hover()
    place = middle(approve)
    goal.ok("gate", "defer", first, "--reason", "Not\nuntil\nnext\nweek")
    expect(page.locator("main")).to_contain_text("week")
    assert middle(approve) == pytest.approx(place, abs=1)


def test_a_lane_holds_still_under_the_pointer_and_catches_up_when_it_leaves(goal, server, page):
    first = goal.add("First")
    goal.add("Second")
    page.goto(server.link + BOARD)
    second = page.locator(".todo", has_text="Second")
    second.hover()
    place = second.bounding_box()["y"]
    goal.ok("todo", "block", first)
    goal.add("Urgent", "--priority", "P0")
    expect(lane(page, "ready").locator(".todo")).to_contain_text(["Second", "Urgent"])
    assert second.bounding_box()["y"] == pytest.approx(place, abs=1)
    page.mouse.move(5, 500)
    expect(lane(page, "ready").locator("li")).to_contain_text(["Urgent", "Second"])


def test_a_double_click_decides_one_gate_once(goal, server, page):
    ask(goal, "One?")
    ask(goal, "Two?")
    page.goto(server.link)
    button(page, "Approve").first.dblclick()
    expect(toast(page, "One?")).to_contain_text("Approved")
    page.mouse.down()
    page.mouse.up()
    settled(page)
    assert [gate["status"] for gate in gates(goal).values()] == ["approved", "open"]


def test_a_question_that_was_reworded_is_refused_until_it_is_read_even_after_a_reload(goal, server, any_page):
    page = any_page
    gate = ask(goal, "Drop the test database?")
    page.goto(server.link)
    page.get_by_role("textbox").fill("Go on")
    edit_by_hand(goal, gate, "test database", "live database")
    expect(page.locator(".need")).to_contain_text(CHANGED)
    page.reload()
    expect(page.locator(".need .change")).to_contain_text(re.compile("test database.*live database"))
    button(page, "Approve").click()
    expect(toast(page, REFUSED)).to_be_visible()
    expect(page.get_by_role("textbox")).to_have_value("Go on")
    button(page, "I have read it").click()
    button(page, "Approve").click()
    expect(toast(page, "Approved")).to_be_visible()
    assert gates(goal)["Drop the live database?"]["answer"] == "Go on"


def test_writes_by_agents_and_by_the_person_do_not_make_a_slow_write_fail(goal, server, page):
    todo = goal.add("Store")
    ask(goal, "Which store?", "--blocks", todo, "--option", "SQL", "--option", "Files")
    page.goto(server.link)
    expect(page.locator(".need")).to_be_visible()
    with slow(page, "/api/gate/"):
        page.get_by_role("textbox").fill("Later")
        button(page, "Defer").click()
        page.get_by_label("SQL").check()
        page.get_by_role("textbox").fill("if it is SQLite")
        button(page, "Approve").click()
        goal.ok("todo", "update", todo, "--note", "Still thinking", "--agent-id", "a")
        goal.ok("quota", "spend-slot", "--agent-id", "a")
    expect(toast(page, "Which store?")).to_contain_text(["Deferred", "Approved"])
    assert goal.show(todo)["rulings"][0]["answer"] == "SQL\nif it is SQLite"


def test_an_option_can_be_cleared_and_free_text_is_an_answer(goal, server, page):
    ask(goal, "Which?", "--option", "SQL")
    page.goto(server.link)
    page.get_by_label("SQL").check()
    page.get_by_label("None of these").check()
    button(page, "Approve").click()
    expect(toast(page, "Choose an option, or type an answer")).to_be_visible()
    page.get_by_role("textbox").fill("Neither")
    button(page, "Approve").click()
    expect(toast(page, "Approved")).to_be_visible()
    assert gates(goal)["Which?"]["answer"] == "Neither"


def test_a_card_that_changes_while_it_is_dragged_is_not_moved(goal, server, any_page):
    page = any_page
    todo = goal.add("Tidy up")
    page.goto(server.link + BOARD)
    page.mouse.move(*middle(page.locator(".todo .id")))
    page.mouse.down()
    page.mouse.move(*middle(lane(page, "done")), steps=3)
    goal.ok("todo", "update", todo, "--title", "Migrate everything")
    expect(page.locator(".carried")).to_have_text("Migrate everything")
    page.mouse.up()
    expect(toast(page, REFUSED)).to_be_visible()
    assert goal.show(todo)["status"] == "open"


def test_a_proposal_that_grew_is_neither_accepted_nor_rejected_unread(goal, server, page):
    goal.ok("todo", "add", "Small", "--agent-id", "a", "--propose", "more")
    page.goto(server.link + "#view=review")
    expect(page.locator("[data-proposal]")).to_contain_text("Small")
    goal.ok("goal", "configure", "--quota-slots", 9000, "--agent-id", "a", "--propose", "more")
    expect(page.locator("[data-proposal]")).to_contain_text(CHANGED)
    button(page, "Accept").click()
    button(page, "Reject").click()
    expect(toast(page, REFUSED)).to_have_count(2)
    assert goal.ok("proposal", "list")["matched_count"] == 1


def test_a_draft_outlives_a_change_of_lane_another_view_and_the_slider(goal, server, any_page):
    page = any_page
    todo = goal.add("Write it")
    page.goto(server.link + BOARD)
    button(page, "Move Write it").click()
    button(page, "Block").click()
    reason = page.get_by_label("Reason (optional)")
    expect(reason).to_be_focused()
    page.keyboard.type("No key")
    page.keyboard.press("Home")
    goal.ok("todo", "claim", todo, "--agent-id", "a")
    expect(page.locator(".todo")).to_contain_text(CHANGED)
    page.keyboard.type("Wait. ")
    expect(reason).to_have_value("Wait. No key")
    page.get_by_label("Add a todo").fill("Half a thought")
    link(page, "Channel").click()
    link(page, "Board").click()
    page.get_by_label("Revision").press("ArrowLeft")
    link(page, "Back to now").click()
    expect(page.get_by_label("Add a todo")).to_have_value("Half a thought")
    button(page, "Move Write it").click()
    expect(reason).to_have_value("Wait. No key")


def test_titles_typed_during_slow_writes_are_saved_whole_and_in_order(goal, server, any_page):
    page = any_page
    page.goto(server.link + BOARD)
    page.get_by_label("Add a todo").focus()
    with slow(page, "/api/todo/add"):
        page.keyboard.type("One\nTwo\nThr")
    expect(page.locator(".toast")).to_contain_text([re.compile("One.*added"), re.compile("Two.*added")])
    page.keyboard.type("ee\n")
    expect(page.locator(".todo")).to_have_count(3)
    assert titles(goal) == ["One", "Two", "Three"]


@pytest.mark.parametrize("happened", [False, True])
def test_an_add_whose_answer_was_lost_happens_once(goal, server, page, happened):
    page.goto(server.link + BOARD)
    page.get_by_label("Add a todo").fill("Once")
    fail_next_write(page, after_it_happened=happened)
    page.keyboard.press("Enter")
    expect(toast(page, "did not answer")).to_contain_text("Once")
    expect(page.get_by_label("Add a todo")).to_have_value("Once")
    page.keyboard.press("Enter")
    expect(page.locator(".toast")).to_contain_text(["Todo added"])
    assert titles(goal) == ["Once"]


def test_a_failed_write_keeps_its_text_when_more_has_been_typed_and_toasts_expire(goal, server, page):
    page.clock.install()
    page.goto(server.link + BOARD)
    page.get_by_label("Add a todo").focus()
    fail_next_write(page)
    with slow(page, "/api/todo/add"):
        page.keyboard.type("Lost\nNext")
    expect(toast(page, "did not answer")).to_be_visible()
    page.clock.fast_forward(60_000)
    button(toast(page, "Lost"), "Try again").click()
    expect(toast(page, "Todo added")).to_be_visible()
    page.mouse.move(0, 0)
    page.clock.fast_forward(10_000)
    expect(page.locator(".toast")).to_have_count(0)
    expect(page.get_by_label("Add a todo")).to_have_value("Next")
    assert titles(goal) == ["Lost"]


def test_composition_with_an_input_method_survives_a_redraw(goal, server, page):
    todo = goal.add("Write it")
    page.goto(f"{server.link}{BOARD}&todo={todo}")
    note = page.get_by_label("Add a note")
    note.focus()
    devtools = page.context.new_cdp_session(page)
    devtools.send("Input.imeSetComposition", {"text": "ni", "selectionStart": 2, "selectionEnd": 2})
    goal.ok("todo", "update", todo, "--description", "Now with words", "--accept", "It works")
    expect(page.locator("#detail")).to_contain_text("Now with words")
    devtools.send("Input.imeSetComposition", {"text": "nihao", "selectionStart": 5, "selectionEnd": 5})
    devtools.send("Input.insertText", {"text": "你好"})
    expect(note).to_have_value("你好")
    page.keyboard.press("Control+Enter")
    expect(toast(page, "Note added")).to_be_visible()
    assert goal.show(todo)["notes"][0]["text"] == "你好"


def test_a_finger_drags_a_card_after_a_hold_and_no_toast_covers_the_page(goal, server, phone):
    todo = goal.add("Write it")
    phone.goto(server.link + BOARD)
    devtools = phone.context.new_cdp_session(phone)

    def touch(kind, *points):
        devtools.send(
            "Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y} for x, y in points]}
        )

    phone.locator(".todo").evaluate("(card) => card.scrollIntoView({block: 'center'})")
    touch("touchStart", middle(phone.locator(".todo .id")))
    target = phone.locator(".dock [data-drop=done]")
    expect(target).to_be_visible()
    touch("touchMove", middle(target))
    expect(target).to_have_class(re.compile("over"))
    touch("touchEnd")
    expect(toast(phone, "Write it")).to_contain_text("Done")
    assert goal.show(todo)["status"] == "done"
    content = phone.locator("main").bounding_box()
    assert content["y"] + content["height"] <= phone.locator(".toast").bounding_box()["y"] < PHONE["height"]


def test_finishing_a_card_on_a_phone_does_not_move_the_page(goal, server, phone):
    for number in range(5):
        goal.add(f"Task {number}", "--role", "user")
    phone.goto(server.link)
    card = phone.locator(".need", has_text="Task 3")
    card.evaluate("(card) => card.scrollIntoView({block: 'center'})")
    below = phone.locator(".need", has_text="Task 4")
    place = below.bounding_box()
    button(card, "Mark done").tap()
    expect(card.locator(".badge")).to_have_text("Done")
    assert below.bounding_box() == pytest.approx(place, abs=1)
