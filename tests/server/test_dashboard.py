"""The dashboard in headless Chromium."""

import json
import re
import shutil

import pytest

from loopx.boundary.engine import Scanner
from loopx.capabilities.registry import CapabilityRegistry
from loopx.git import Repo
from tests.server.acting import BOARD, expect_proof, lane, settled, toast
from tests.server.looking import PHONE, button, expect, expect_usable
from tests.server.support import MARKUP, in_process
from tests.support import ROOT, Project
from tests.turns.test_money import kill_a_turn

SAVED_VIEWS = [
    "#",
    *(f"{BOARD}&view={each}" for each in ("board", "graph", "agents", "channel", "runs", "trends")),
]
VIEWS = [*SAVED_VIEWS, f"{BOARD}&view=lessons", f"{BOARD}&view=capabilities", "#view=review"]
WIDEST = "Math.max(...[...document.querySelectorAll('html, main, .panel')].map((each) => each.scrollWidth))"
SMALL_BUTTONS = """[...document.querySelectorAll("button, .button")]
  .filter((each) => each.offsetHeight > 0 && each.offsetHeight < 44).map((each) => each.outerHTML)"""


def tour(page, address, views):
    page.goto(address)
    for view in views:
        page.evaluate("(view) => location.assign(view)", view)
        settled(page)
        assert not page.locator(".problem").all_inner_texts(), view
        yield view


@pytest.fixture
def busy(goal):
    """Something in every view, with markup and an unbreakable word wherever text can go."""
    text = f"{MARKUP} {'w' * 90}"
    first = goal.add(text, "--description", text, "--priority", "P0")
    second = goal.add(f"After {text}", "--depends-on", first)
    goal.add(text, "--role", "user")
    goal.ok("todo", "block", goal.add("Stuck"), "--reason", text)
    goal.ok("todo", "complete", goal.add("Finished"))
    goal.ok("task-lease", "acquire", first, "--agent-id", "a")
    goal.ok("gate", "open", text, "--blocks", second, "--option", text, "--option", "No")
    goal.ok("refresh-state", "--agent-id", "a", "--summary", text, "--next-action", text)
    goal.ok("reward", "--reward", "positive", "--reason-summary", text)
    goal.ok("quota", "spend-slot", "--agent-id", "a", "--cost-usd", 2)
    goal.ok("goal", "configure", "--objective", text, "--quota-usd", 5)
    goal.ok("capability", "enable", "multi_subagent", "--set", f"model={MARKUP}")
    goal.ok("remember", text)
    goal.ok("todo", "update", first, "--title", f"New {text}", "--propose", "rename")
    return [*VIEWS, f"{BOARD}&todo={first}"]


def test_gates_of_every_project_are_answered_in_place(goal, page, tmp_path):
    other = Project.create(tmp_path / "other")
    other.ok("bootstrap", "--goal-id", "h", "--objective", "More", "--agent", "a", "--no-hooks")
    other.ok("gate", "open", "Delete it?")
    goal.ok(
        "gate", "open", "Which store?", "--blocks", goal.add("Store"), "--option", "SQL", "--option", "Files"
    )
    with in_process(goal) as server:
        page.goto(server.link)
        ours, theirs = (page.locator(".need", has_text=text) for text in ("Which store?", "Delete it?"))
        expect(page).to_have_title("(2) LoopX")
        ours.get_by_label("Files").check()
        button(ours, "Approve").click()
        expect_proof(page, goal)
        expect(ours).to_contain_text("Approved by dev")
        assert goal.ok("gate", "list", "--status", "approved")["gates"][0]["answer"] == "Files"
        theirs.get_by_role("textbox").fill("Not yet")
        theirs.get_by_role("textbox").press("Control+Enter")  # decides nothing
        button(theirs, "Defer").click()
        expect(theirs).to_contain_text("Deferred")
        expect(theirs.get_by_role("textbox")).to_have_value("")
        button(theirs, "Approve").click()
        expect(theirs).to_contain_text("Approved by")
        assert other.ok("gate", "list", "--status", "approved")["gates"][0]["answer"] is None


def test_a_card_is_moved_with_the_keyboard_alone(goal, server, page):
    todo = goal.add("Write it")
    page.goto(server.link + BOARD)
    button(page, "Move Write it").focus()
    for key in ("Enter", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_label("Agent", exact=True)).to_be_focused()
    for key in ("ArrowDown", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(lane(page, "in_progress")).to_contain_text("Write it")
    expect(button(page, "Move Write it")).to_be_focused()
    expect_proof(page, goal)
    assert goal.show(todo)["claimed_by"] == "b"


def test_a_dragged_card_moves_or_says_why_not(goal, server, page):
    first = goal.add("First")
    goal.add("Second", "--depends-on", first)
    tip = goal.tip
    page.goto(server.link + BOARD)
    lane(page, "waiting").locator(".todo").drag_to(lane(page, "in_progress"))
    button(page, "Assign").click()
    expect(toast(page, "Second")).to_contain_text("it waits for First")
    expect(toast(page, "Second")).not_to_contain_text(re.compile("todo-|loopx"), use_inner_text=True)
    lane(page, "ready").locator(".todo").drag_to(lane(page, "needs_you"))
    expect(toast(page, "cannot be put in Needs you")).to_contain_text("First")
    assert goal.tip == tip
    lane(page, "ready").locator(".todo").drag_to(lane(page, "done"))
    expect(lane(page, "ready")).to_contain_text("Second")
    assert goal.show(first)["status"] == "done"


def test_a_command_line_write_appears_unasked_and_spares_what_is_being_typed(goal, server, page):
    page.goto(server.link + BOARD)
    page.get_by_label("Add a todo").fill("Half a thou")
    goal.add("From the terminal")
    expect(lane(page, "ready")).to_contain_text("From the terminal")
    page.keyboard.type("ght\n")
    expect(lane(page, "ready")).to_contain_text("Half a thought")


def test_a_capability_is_previewed_applied_and_read_back(goal, server, page):
    tip = goal.tip
    page.goto(f"{server.link}{BOARD}&view=capabilities")
    expect(page.locator("main")).to_contain_text("not proof that a model read it")
    expect(page.locator("[data-phase]")).to_contain_text(["Off"] * 3)
    editor = page.locator("[data-capability=multi_subagent]")
    button(editor, "Edit multi_subagent").click()
    editor.get_by_label("On for this goal").check()
    editor.get_by_label("max_children").fill("5")
    expect(button(editor, "Apply")).to_be_disabled()
    button(editor, "Preview").click()
    expect(editor.locator(".change")).to_have_text(["enabledfalse→true", "max_children3→5"])
    assert goal.tip == tip
    button(editor, "Apply").click()
    expect_proof(page, goal)
    expect(editor).to_contain_text(f"Read back at commit {goal.tip[:8]}: it matches")
    expect(page.locator("[data-phase]")).to_contain_text(["Offered"] * 3)
    assert goal.ok("goal", "show")["goal"]["max_children"] == 5


def test_the_slider_shows_the_past_and_allows_no_writes_there(goal, server, page):
    goal.ok("todo", "complete", goal.add("Old work"))
    page.goto(server.link + BOARD)
    page.get_by_label("Revision").press("ArrowLeft")
    expect(lane(page, "ready")).to_contain_text("Old work")
    expect(page.locator(".move")).to_have_count(0)
    page.get_by_role("link", name="Back to now").click()
    expect(lane(page, "done")).to_contain_text("Old work")


def test_a_run_is_given_a_reward(goal, server, page):
    goal.ok("refresh-state", "--agent-id", "a", "--summary", "Did it")
    page.goto(f"{server.link}{BOARD}&view=runs")
    button(page, "Mixed").click()
    expect(button(page, "Mixed")).to_have_attribute("aria-pressed", "true")
    assert goal.ok("history")["runs"][1]["human_reward"]["reward"] == "mixed"


def test_a_reload_keeps_the_place_and_a_lost_stream_comes_back(goal, page):
    goal.add("Before")
    with in_process(goal) as server:
        page.goto(server.link + BOARD)
        button(page, "中文").click()
        page.reload()
        expect(lane(page, "ready")).to_contain_text(re.compile("就绪.*Before"))
        button(page, "English").click()
        expect(page.locator("#connection")).to_have_text("Live")
        page.route("**/api/**", lambda route: route.abort())
        page.evaluate("stop()")
        expect(page.get_by_role("alert")).to_contain_text("not answering")
        goal.add("Meanwhile")
        page.unroute("**/api/**")
        expect(lane(page, "ready")).to_contain_text("Meanwhile")
        expect(page.get_by_role("alert")).to_have_count(0)


def test_a_project_that_cannot_be_read_never_looks_like_an_empty_inbox(goal, page):
    shutil.rmtree(goal.path)
    with in_process(None) as server:
        page.goto(server.link)
        expect(page.get_by_role("alert")).to_contain_text("has moved or is gone")
        expect(page.locator("main")).not_to_contain_text("Nothing needs you")


def test_markup_stays_text_and_a_phone_never_scrolls_sideways(busy, server, page):
    page.set_viewport_size(PHONE)
    for view in tour(page, server.link, busy):
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.evaluate("[window.hit, document.images.length]") == [None, 0], view
        assert page.evaluate(WIDEST) <= PHONE["width"], view
        assert not page.evaluate(SMALL_BUTTONS), view


def expect_usable_in_both_themes(page):
    page.emulate_media(color_scheme="dark")
    expect_usable(page, "color-contrast", "link-in-text-block")
    page.emulate_media(color_scheme="light")
    expect_usable(page)


def test_every_view_passes_the_accessibility_check(busy, server, page):
    opened = {
        f"{BOARD}&view=board": ".move",
        f"{BOARD}&view=capabilities": "[data-capability=multi_subagent] button",
        busy[-1]: "[data-focus=edit]",
    }
    for view in tour(page, server.link, busy):
        expect_usable_in_both_themes(page)
        if view in opened:
            page.locator(opened[view]).first.click()
            expect_usable_in_both_themes(page)


def test_the_saved_page_stands_alone_and_is_safe_to_share(goal, busy, page, tmp_path):
    home = "/".join(("", "home", "mwilson", "notes"))
    planted = goal.file_of(goal.add("PLANT"))
    with goal.by_hand() as folder:
        (folder / planted).write_text((folder / planted).read_text().replace("PLANT", home))
    saved = tmp_path / "status.html"
    assert goal.ok("status", "--html", saved)["goals"] == goal.ok("status")["goals"]
    text = saved.read_text()
    assert not Scanner().scan_text(text)
    assert not [each for each in (home, str(tmp_path), "<img") if each in text]
    for view in tour(page, saved.as_uri(), SAVED_VIEWS):
        expect(page.get_by_role("note")).to_contain_text("It does not update")
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.evaluate("[window.hit, document.images.length, document.forms.length]") == [None, 0, 0], (
            view
        )


def test_the_saved_page_shows_a_proposal_and_claims_only_its_project(goal, page, tmp_path):
    goal.ok("todo", "add", "Rewrite it", "--agent-id", "b", "--propose", "rewrite")
    goal.ok("status", "--html", tmp_path / "status.html")
    page.goto((tmp_path / "status.html").as_uri())
    expect(page.locator(".need")).to_contain_text("loopx proposal diff rewrite")
    expect(page.locator("main")).not_to_contain_text(re.compile("Nothing needs you|all your projects"))


def test_saving_where_there_is_no_folder_says_so(goal):
    assert "--html" in goal.fails("status", "--html", "no/such/page.html", code=2)["message"]


def test_every_phrase_has_its_chinese(goal):
    scripts = {path.name: path.read_text() for path in (ROOT / "templates/dashboard").glob("*.js")}
    chinese = {}
    for path in (ROOT / "templates/dashboard").glob("*.zh.json"):
        chinese.update(json.loads(path.read_text()))
    phrases = {phrase for text in scripts.values() for phrase in re.findall(r'\bt\("([^"]+)"', text)}
    for capability in CapabilityRegistry.of(Repo.require(str(goal.path))).capabilities.values():
        phrases.update([capability.summary], (setting.help for setting in capability.settings))
    assert len(phrases) > 100
    assert phrases - {*chinese} == set()
    for phrase, said in chinese.items():
        assert sorted(re.findall(r"\{\d!?\}|`.*?`", phrase)) == sorted(re.findall(r"\{\d!?\}|`.*?`", said)), (
            phrase
        )


def test_proposals_appear_unasked_and_are_accepted_or_rejected(goal, server, page):
    page.goto(server.link + "#view=review")
    expect(page.locator("main")).to_contain_text("No proposals")
    goal.ok("goal", "configure", "--quota-slots", 2000, "--agent-id", "a", "--propose", "more")
    goal.ok("todo", "add", "Rewrite it all", "--agent-id", "b", "--propose", "rewrite")
    more = page.locator("[data-proposal=more]")
    expect(more).to_contain_text(re.compile("Raises the quota .*from 1,?440 to 2,?000"), timeout=10_000)
    button(more, "Accept").click()
    expect_proof(page, goal)
    button(page.locator("[data-proposal=rewrite]"), "Reject").click()
    expect(page.locator("article.gone")).to_contain_text(["Accepted", "Rejected"])
    assert goal.ok("goal", "show")["goal"]["quota_slots"] == 2000
    assert not goal.ok("todo", "list")["todos"]


def test_cost_is_told_apart_as_reported_estimated_and_reserved(goal, page, monkeypatch):
    goal.ok("goal", "configure", "--quota-usd", "9", "--validate", "true")
    goal.add("Running")
    goal.ok("quota", "spend-slot", "--agent-id", "b", "--cost-usd", "3")
    goal.ok("quota", "spend-slot", "--agent-id", "b", "--cost-usd", "0.5", "--estimated")
    kill_a_turn(goal, monkeypatch, 1)
    with in_process(goal) as client:
        page.goto(client.link)
        for view in tour(page, client.link, ["#", BOARD]):
            for text in ("$3.50", "$0.50 of it estimated", "$5 reserved"):
                assert text in page.locator(".meter", has_text="Cost in 24h").inner_text(), view
        page.goto(f"{client.link.partition('#')[0]}{BOARD}&view=agents")
        working, idle = (page.locator(".agent").nth(place) for place in (0, 1))
        expect(idle).to_contain_text("$3.50 spent · $0.50 of it estimated")
        expect(working).to_contain_text("$0 spent · $5 reserved")
        expect(working).not_to_contain_text("Throttled")
