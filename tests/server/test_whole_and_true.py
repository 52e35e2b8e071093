"""Nothing is cut without a way to the rest, and what is shown is true."""

import re

import pytest

from tests.server.acting import BOARD, edit_by_hand, expect_proof, lane, slow, toast
from tests.server.looking import button, expect, link
from tests.server.support import MARKUP, in_process
from tests.support import Project

LONG = "Filler words. " * 100


@pytest.fixture
def peer(goal, tmp_path):
    goal.git("init", "-q", "--bare", tmp_path / "hub.git")
    goal.git("remote", "add", "origin", tmp_path / "hub.git")
    goal.git("push", "-q", "origin", "main")
    goal.ok("remote", "set", "origin")
    goal.ok("sync")
    clone = Project(tmp_path / "hub.git").clone(tmp_path / "peer")
    clone.ok("init", "--no-hooks")
    clone.ok("remote", "set", "origin")
    return clone


def test_a_long_question_description_and_all_notes_can_be_read(goal, server, page):
    todo = goal.add("Read", "--description", f"**Bold** {LONG * 7} The end.")
    for number in range(12):
        goal.ok(
            "todo", "update", todo, "--note", f"Note {number}. {LONG * (number == 0)} Last word {number}."
        )
    goal.ok("gate", "open", f"{LONG} And drop the database?")
    page.goto(server.link)
    expect(page.locator(".need")).to_contain_text("And drop the database?")
    expect(page.locator(".need .folded")).to_have_count(0)
    page.goto(f"{server.link}{BOARD}&todo={todo}")
    panel = page.locator("#detail")
    expect(panel.locator(".markdown strong")).to_have_text("Bold")
    for _ in ("description", "earlier notes", "the long note"):
        button(panel, "Show the rest").first.click()
    expect(panel.locator(".folded")).to_have_count(0)
    expect(panel.locator(".markdown")).to_contain_text(["The end.", "Last word 0.", "Last word 11."])


def test_a_conflict_shows_where_its_values_differ_and_a_later_edit(goal, peer, page):
    todo = goal.add("Plain")
    goal.ok("sync")
    peer.ok("sync")
    peer.ok("todo", "update", todo, "--description", f"{LONG} theirs")
    peer.ok("sync")
    goal.ok("todo", "update", todo, "--description", f"{LONG} {MARKUP}")
    goal.fails("sync", code=3)
    with in_process(goal) as server:
        page.goto(server.link)
        link(page, "Settle it").click()
        expect(page.locator(".side mark")).to_have_text([MARKUP, "theirs"])
        assert "current" not in goal.ok("conflict", "list")["conflicts"][0]
        goal.ok("todo", "update", todo, "--description", "A third")
        expect(page.locator(".side", has_text="In force")).to_contain_text("A third")
        assert "edited since, in effect" in goal.run("conflict", "list").out
        button(page.locator("[data-side=theirs]"), "Keep this").click()
        expect(toast(page, "Not saved")).to_be_visible()
        button(page, "I have read it").click()
        button(page.locator("[data-side=current]"), "Keep this").click()
        expect_proof(page, goal)
    assert goal.show(todo)["description"] == "A third"
    assert not goal.ok("conflict", "list")["conflicts"]


def test_a_proposal_shows_its_clash_and_the_commands_to_trust(goal, server, page):
    todo = goal.add("Plain")
    goal.ok("todo", "update", todo, "--title", "Proposed title", "--propose", "rename")
    goal.ok("todo", "update", todo, "--title", "Stored title")
    goal.ok("goal", "configure", "--validate", "make check", "--agent-id", "a", "--propose", "check")
    page.goto(server.link + "#view=review")
    expect(page.locator("[data-proposal=rename] .side")).to_contain_text(["Proposed title", "Stored title"])
    check = page.locator("[data-proposal=check]")
    expect(check.locator(".banner")).to_contain_text(re.compile("turns wait.*make check"))
    button(check, "Accept").click()
    expect(toast(page, "Accepted")).to_contain_text("Turns wait until you run loopx --project @project trust")


def test_the_channel_names_each_record_shows_every_change_and_searches(goal, server, page, tmp_path):
    todo = goal.add("Apples")
    (tmp_path / "list.md").write_text("".join(f"- Batch item {number}\n" for number in range(7)))
    goal.ok("todo", "add", "--from", tmp_path / "list.md")
    fields = (
        "--priority",
        "P0",
        "--label",
        "x",
        "--link",
        "pr:#1",
        "--cadence",
        "1h",
        "--action-kind",
        "pick",
    )
    goal.ok("todo", "update", todo, *fields)
    goal.ok("gate", "reject", goal.ok("gate", "open", "Ripe?", "--blocks", todo)["gate"]["gate_id"])
    edit_by_hand(goal, todo, "P0", "P3")
    page.goto(f"{server.link}{BOARD}&view=channel")
    by_hand, rejection, _, update, batch = (page.locator(".message").nth(place) for place in range(5))
    expect(link(by_hand, "Apples")).to_be_visible()
    expect(link(rejection, "Apples")).to_be_visible()
    expect(update.locator(".change")).to_have_count(5)
    button(batch, "Show more").click()
    expect(batch.get_by_role("link", name="Batch item")).to_have_count(7)
    page.get_by_label("Search the channel").fill("apples")
    expect(page.locator(".message")).to_have_count(4)
    expect(page.locator(".message").first).to_contain_text("By hand")


def test_a_question_in_another_clone_is_shown_once_and_answered_there(goal, peer, page):
    goal.ok("gate", "open", "Shared?")
    goal.ok("sync")
    peer.ok("sync")
    peer.ok("remote", "unset")
    peer.ok("gate", "open", "Only there?")
    asked = [gate["question"] for gate in goal.ok("global-gates")["gates"]]
    with in_process(goal) as server:
        page.goto(server.link)
        questions = page.locator("[data-gate] h3")
        expect(questions).to_have_count(2)
        assert sorted(questions.all_inner_texts()) == sorted(asked)  # cards stay in the order that they load
        button(page.locator(".need", has_text="Only there?"), "Approve").click()
        expect_proof(page, peer)


def test_the_preview_names_a_capability_that_is_turned_on_too(goal, server, page):
    page.goto(f"{server.link}{BOARD}&view=capabilities")
    button(page, "Edit issue_fix").click()
    page.get_by_label("On for this goal").check()
    button(page, "Preview").click()
    expect(page.locator("[data-capability=issue_fix] .diff")).to_contain_text("It needs pr_watch")


def test_todays_cards_are_not_shown_as_the_past_while_it_loads(goal, server, page):
    goal.add("Old")
    goal.add("Today's")
    page.goto(server.link + BOARD)
    expect(lane(page, "ready")).to_contain_text("Today's")
    with slow(page, "/api/board"):
        page.get_by_label("Revision").press("ArrowLeft")
        expect(page.locator(".past")).to_be_visible()
        expect(page.locator(".todo")).to_have_count(0)
    expect(page.locator(".todo")).to_contain_text(["Old"])
