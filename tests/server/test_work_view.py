"""Reading work and deciding on it, in a browser."""

import pytest

from tests.server.looking import button, expect, expect_usable, link, view
from tests.server.support import MARKUP
from tests.server.test_api import SECRET
from tests.turns.conftest import hosts  # noqa: F401
from tests.turns.support import GOOD, WORK, commit, landed, turn

CODE = "printf 'def one():\\n    return 1\\n' > one.py"


@pytest.fixture
def host(hosts):  # noqa: F811
    return hosts


def test_a_sign_off_shows_the_work_and_its_approval_lands_it(goal, server, page, host, tmp_path):
    (tmp_path / "page.html").write_text(MARKUP)
    goal.add("Write it", "--accept", "It returns one")
    turn(goal, host(f"{CODE}; cp {tmp_path}/page.html .", summary="It is **done**.", cost_usd=0.4))
    page.goto(server.link)
    card = page.locator(".need", has_text="Write it")
    expect(card.locator("[data-path='one.py'] .keyword").first).to_have_text("def")
    expect(card).to_contain_text(MARKUP)
    assert page.evaluate("[window.hit, document.images.length]") == [None, 0]
    expect_usable(page)

    card.get_by_role("link", name="Review its work").click()
    for text in ("It is done.", "It returns one", "$0.40", "No validator applies"):
        expect(page.locator(".reviewing")).to_contain_text(text)
    button(page, "Approve").click()
    expect(page.locator(".listing")).to_contain_text("Landed")
    assert landed(goal) == ["Write it"]


def test_comments_on_lines_are_made_by_keyboard_and_reach_the_next_turn(goal, server, page, host):
    todo = goal.add("Write it")
    turn(goal, host(f"{CODE}; echo New > README.md"))
    page.goto(view(server, "work", todo))
    button(page, "Comment on removed line 1").press("Enter")
    page.keyboard.type("Keep the title.")
    for key in ("Escape", "Tab", "Tab", "Tab", "Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    page.keyboard.type("Return two.")
    page.reload()
    expect(button(page, "Approve")).to_be_disabled()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        expect_usable(page)
    page.get_by_label("Comment", exact=True).fill("Nearly.")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".listing")).to_contain_text("Returned")
    expect(link(page, "Write it")).to_be_focused()
    turn(goal, host(GOOD))
    for said in ("Nearly.", "At README.md:1 (removed line): Keep the title.", "At one.py:2: Return two."):
        assert said in host.requests[-1]["brief"]


def test_work_that_changes_while_it_is_read_stays_on_screen_and_cannot_be_decided(goal, server, page, host):
    todo = goal.add("Write it")
    turn(goal, host("echo harmless > x.txt"))
    page.goto(view(server, "work", todo))
    expect(button(page, "Approve")).to_be_enabled()
    page.route("**/api/dashboard/work?*", lambda route: route.abort())  # the page does not hear of it
    goal.ok("work", "revise", todo, "--comment", "Again.")
    turn(goal, host("echo dangerous > x.txt"))
    button(page, "Approve").click()
    expect(page.locator(".notices")).to_contain_text("no longer commit")
    assert goal.ok("work", "list")["submissions"][0]["status"] == "held"

    page.unroute("**/api/dashboard/work?*")
    expect(button(page, "Approve")).to_be_disabled()
    expect(page.locator(".lines")).to_contain_text("harmless")
    button(page, "Show it as it is now").click()
    expect(page.locator(".lines")).to_contain_text("dangerous")
    expect(button(page, "Approve")).to_be_enabled()


def test_dropping_names_the_dependents_and_reverts_the_work(goal, server, page, host):
    todo = goal.add("Write it", "--validate", "test -f x.txt")
    turn(goal, host(GOOD))
    goal.add("Build on it", "--depends-on", todo)
    page.goto(view(server, "work", todo))
    expect(page.locator(".facts")).to_contain_text("Passedtest -f x.txt")
    button(page, "Drop…").click()
    expect(page.locator(".deciding")).to_contain_text("Build on it")
    button(page, "Drop it").click()
    expect(page.locator(".listing")).to_contain_text("Dropped")
    assert goal.show(todo)["status"] == "cancelled"
    assert "x.txt" not in goal.git("ls-tree", WORK)


def test_the_branch_is_commented_on_updated_published_and_merged(goal, server, page, host, github):
    github.attach(goal)
    goal.add("Write it", "--validate", "true")
    turn(goal, host(CODE))
    commit(goal, "mine.txt", "mine")
    page.goto(view(server, "work"))
    link(page, "Review and merge").click()
    button(page, "Comment on line 2").click()
    page.keyboard.type("Explain this.")
    button(page, "Add a todo with these comments").click()
    expect(page.locator(".notices")).to_contain_text("Todo added")
    assert (
        goal.show(goal.ok("todo", "list")["todos"][0]["todo_id"])["description"]
        == "At one.py:2: Explain this."
    )

    expect(button(page, "Merge into main")).to_be_disabled()
    button(page, "Update the branch").click()
    button(page, "Show it as it is now").click()
    button(page, "Pull request…").click()
    expect(page.locator("#request")).to_contain_text("Edit mine.txt")  # the user's own commit goes too
    assert not github.pulls()
    expect_usable(page)
    button(page, "Push and open it").click()
    expect(page.locator(".deciding a[target=_blank]")).to_be_visible()
    assert [pull.head for pull in github.pulls()] == [WORK]
    button(page, "Merge into main").click()
    expect(page.locator("#merged")).to_be_visible()
    assert (goal.path / "one.py").exists()
    assert goal.git("rev-parse", "main") == goal.git("rev-parse", WORK)


def test_a_long_diff_has_a_way_to_its_rest_and_no_secret(goal, server, page):
    goal.git("switch", "-qc", WORK)
    commit(goal, "long.txt", "".join(f"line {number}\n" for number in range(6500)))
    commit(goal, "short.py", f'token = "{SECRET}"\n')
    goal.git("switch", "-q", "main")
    page.goto(view(server, "work", "*"))
    expect(page.locator("[data-path='short.py']")).to_contain_text("redacted")
    assert SECRET[4:] not in page.content()
    button(page, "Show them all").click()
    expect(page.locator("[data-path='long.txt'] .code").last).to_have_text("line 6499")
