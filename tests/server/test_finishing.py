"""A person can finish what they came for, and come back to it."""

import re
import shlex

from tests.server.acting import BOARD, expect_proof, lane, settled, toast
from tests.server.looking import button, expect, link
from tests.server.support import in_process
from tests.support import cli


def test_every_field_of_a_todo_is_set_and_cleared(goal, server, any_page):
    page = any_page
    base, epic = goal.add("Lay the base"), goal.add("The epic")
    todo = goal.add("Draft", "--label", "old", "--validate", "true")
    before = goal.show(todo)
    page.goto(f"{server.link}{BOARD}&todo={todo}")
    panel = page.locator("#detail")
    button(panel, "Edit").click()
    panel.get_by_text("More fields").click()
    typed = {
        "title": "Build it",
        "description": "Use **care**.",
        "acceptance": ["It builds", "It runs"],
        "labels": ["new"],
        "action_kind": "build",
        "links": ["pr:#1"],
        "write_scopes": ["src/**"],
        "excluded_agents": ["b"],
        "required_capabilities": ["network"],
        "decision_scopes": ["deploy"],
        "resume_when": f"todo_done:{base}",
        "cadence": "6h",
    }
    for name, value in typed.items():
        if isinstance(value, list):
            value = "\n".join(value)
        panel.locator(f"[name={name}]").fill(value)
    panel.get_by_label("Priority").select_option("P0")
    panel.get_by_label("Claimed by").select_option("a")
    panel.get_by_label("Optional").check()
    for name, title in (("Depends on", "Lay the base"), ("Parent", "The epic")):
        picker = panel.get_by_role("group", name=name)
        picker.get_by_role("textbox").fill(title[-4:])
        button(picker, title).click()
    goal.ok("todo", "update", todo, "--note", "An agent's note", "--agent-id", "a")
    button(panel, "Save").click()
    expect(panel.locator(".markdown strong")).to_have_text("care")
    chosen = {"priority": "P0", "claimed_by": "a", "optional": True, "depends_on": [base], "parent": epic}
    saved = goal.show(todo)
    assert saved == {**saved, **typed, **chosen, "validators": ["true"]}

    link(panel, "Lay the base").first.click()
    expect(panel.locator("section", has_text="Holds").first).to_contain_text("Build it")
    page.go_back()
    button(panel, "Edit").click()
    panel.get_by_label("Description").fill("")
    panel.get_by_label("Optional").evaluate("(box) => box.click()")
    button(panel, "Remove Lay the base").click()
    button(panel, "Save").click()
    expect(panel.locator(".message")).to_have_count(4)
    cleared = ("description", "optional", "depends_on")
    assert [goal.show(todo)[name] for name in cleared] == [before[name] for name in cleared]


def test_an_edit_never_overwrites_one_made_elsewhere(goal, server, page):
    todo = goal.add("Draft", "--description", "First")
    page.goto(f"{server.link}{BOARD}&todo={todo}")
    button(page, "Edit").click()
    page.get_by_label("Description").fill("Mine")
    link(page, "Channel").click()
    goal.ok("todo", "update", todo, "--description", "Theirs")
    page.go_back()
    expect(page.locator(".editor .change")).to_contain_text("First→Theirs")
    button(page, "Save").click()
    expect(toast(page, "Not saved")).to_be_visible()
    expect(page.get_by_label("Description")).to_have_value("Mine")
    button(page, "I have read it").click()
    button(page, "Save").click()
    expect(toast(page, "Commit")).to_contain_text("Saved")
    assert goal.show(todo)["description"] == "Mine"


def test_a_todo_is_cancelled_undone_and_moved_back_from_closed_and_blocked(goal, server, page):
    todo = goal.add("Write it", "--claimed-by", "b")
    page.goto(server.link + BOARD)
    button(page, "Move Write it").click()
    button(page, "Cancel it").click()
    page.keyboard.type("Not needed\n")
    expect(lane(page, "done")).to_contain_text("Cancelled")
    assert goal.show(todo)["reason"] == "Not needed"
    button(toast(page, "Cancelled"), "Undo").click()
    expect(lane(page, "in_progress")).to_contain_text("Write it")
    assert goal.show(todo)["claimed_by"] == "b"
    for verb, origin in (("complete", "done"), ("block", "blocked")):
        goal.ok("todo", verb, todo)
        lane(page, origin).locator(".todo").drag_to(lane(page, "in_progress"))
        page.get_by_label("Agent", exact=True).select_option("a")
        button(page, "Assign").click()
        expect(lane(page, "in_progress")).to_contain_text("Write it")
        assert (goal.show(todo)["status"], goal.show(todo)["claimed_by"]) == ("open", "a")
    assert not goal.ok("status")["needs"]["items"]


def test_a_decision_is_undone_unless_later_changes_overlap(goal, server, page):
    todo = goal.add("Ship")
    goal.ok("gate", "open", "May it ship?", "--blocks", todo)
    page.goto(server.link)
    button(page, "Reject").click()
    button(toast(page, "Rejected"), "Undo").click()
    expect(toast(page, "Undone")).to_be_visible()
    assert goal.show(todo)["status"] == "open"
    button(page, "Reject").click()
    toast(page, "Rejected").hover()
    goal.ok("todo", "cancel", todo)
    button(toast(page, "Rejected"), "Undo").click()
    expect(toast(page, "cannot be undone")).to_be_visible()
    assert not goal.ok("status")["needs"]["items"]


def test_with_writes_off_each_control_gives_a_command_that_works_anywhere(goal, page, tmp_path):
    def paste(shown):
        assert cli(*shlex.split(shown.locator(".command code").inner_text())[1:], cwd=tmp_path).code == 0

    goal.ok("gate", "open", "Which?", "--option", "It's SQL")
    with in_process(goal, allow_writes=False) as server:
        page.goto(server.link)
        page.get_by_label("It's SQL").check()
        expect(button(page, "Approve")).to_have_count(0)
        paste(page.locator(".need"))
        page.goto(server.link + BOARD)
        page.get_by_label("Add a todo").fill("-v is $(broken)")
        page.keyboard.press("Enter")
        paste(toast(page, "read-only"))
        expect(page.locator(".todo")).to_contain_text("-v is $(broken)")
    assert goal.ok("gate", "list", "--status", "approved")["gates"][0]["answer"] == "It's SQL"


def test_a_link_holds_no_token_and_a_bookmark_says_how_to_get_in(goal, browser, page):
    todo = goal.add("Private plans")
    with in_process(goal) as server:
        page.goto(f"{server.link}{BOARD}&todo={todo}")
        expect(page.locator("#connection")).to_have_text("Live")
        bookmark = page.url
        assert todo in bookmark and server.token not in bookmark and not page.context.cookies()
        again = page.context.new_page()
        again.goto(bookmark)
        expect(again.locator("#detail")).to_contain_text("Private plans")
        again.close()
        with browser.new_context() as context:
            stranger = context.new_page()
            response = stranger.goto(bookmark)
            expect(stranger.get_by_role("alert")).to_contain_text("Open the new link")
            assert response.status == 401 and "Private plans" not in stranger.content()
    with in_process(goal, port=server.port) as restarted:
        expect(page.get_by_role("alert")).to_contain_text("Open the new link")
        page.reload()
        page.get_by_label("The link").fill(server.link)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("did not accept")
        page.context.new_page().goto(restarted.link)
        page.bring_to_front()
        expect(page.locator("#detail")).to_contain_text("Private plans")


def test_search_puts_an_exact_id_first_and_shows_a_snippet(goal, server, page):
    pears = goal.add("Pears", "--description", "They grow in the far orchard.")
    goal.add(f"About {pears}", "--priority", "P0")
    goal.ok("todo", "complete", pears, "--evidence", "All picked")
    page.goto(server.link + BOARD)
    page.get_by_label("Search").fill("orchard")
    expect(page.locator(".found li")).to_contain_text(["They grow in the far orchard."])
    page.get_by_label("Search").fill(pears)
    expect(page.locator(".found a")).to_contain_text(["Pears", "About"])
    link(page, "Pears").click()
    expect(page.locator("#detail")).to_contain_text("All picked")
    page.keyboard.press("Escape")
    expect(page.locator("#detail")).to_have_count(0)


def test_a_lesson_is_kept_and_retired(goal, server, page):
    page.goto(f"{server.link}{BOARD}&view=lessons")
    page.get_by_label("What later turns should know").fill("Use UTC.")
    button(page, "Remember").click()
    expect_proof(page, goal)
    assert goal.ok("lesson", "list", "--by", "people")["lessons"][0]["text"] == "Use UTC."
    button(page, "Retire").click()
    expect(page.locator(".lesson")).to_contain_text("No longer here")
    assert not goal.ok("lesson", "list")["lessons"]


def test_reasons_and_refusals_are_in_chinese_with_titles_for_ids(goal, server, page):
    first, dropped = goal.add("甲"), goal.add("乙")
    goal.add("丙", "--depends-on", first)
    goal.add("丁", "--depends-on", dropped)
    goal.add("戊", "--parent", goal.add("己"), "--excluded-agent", "a", "--excluded-agent", "b")
    goal.ok("todo", "cancel", dropped)
    page.goto(server.link + BOARD)
    button(page, "中文").click()
    settled(page)
    page.locator(".todo", has_text="丙").locator(".move").click()
    for _ in ("choose", "confirm"):
        button(page, "指派").click()
    expect(toast(page, "无法执行")).to_contain_text("它在等待 甲")
    said = page.locator(".why, .toast").all_inner_texts()
    link(page, "待你处理 1").click()
    said += [page.locator(".need h3").inner_text()]
    assert len(said) == 6 and not re.findall("[A-Za-z]{2,}", " ".join(said))
