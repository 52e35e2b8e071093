"""The agents, the runs and their costs, in a browser."""

import json
import re

from tests.server.looking import button, expect, expect_usable, view
from tests.server.support import in_process
from tests.turns.conftest import hosts  # noqa: F401
from tests.turns.support import GOOD, response, turn
from tests.turns.test_acp import Agent, say, usage


def badge(page, agent):
    return page.locator(f"[data-agent={agent}] .badge").first


def test_a_turn_is_watched_told_and_stopped(goal, server, page, tmp_path):
    agent = Agent(tmp_path)
    call = {"sessionUpdate": "tool_call", "toolCallId": "t", "title": "make test", "kind": "execute"}
    steps = [say("I will run the tests."), {**call, "rawInput": {"command": "make test"}}, usage(9, 0.3)]
    agent.script.write_text(json.dumps([[*steps, "await cancel"]] * 3))
    goal.ok("agent", "configure", "a", "--host", "acp", "--host-command", agent.command)
    todo = goal.add("Write it", "--validate", "true")
    page.goto(view(server, "agents"))
    expect(page.locator(".run")).to_contain_text("loopx agent configure b")
    with goal.spawn("turn", "run-once", "--agent-id", "a") as driver:
        try:
            card = page.locator("[data-agent=a]")
            expect(badge(page, "a")).to_have_text("Working")
            expect(card.locator(".latest")).to_contain_text("make test")
            expect(card.locator(".turn")).to_contain_text(re.compile(r"\d:\d\d · \$0\.30"))
            button(card, "Activity").click()
            expect(page.locator("#log")).to_contain_text("I will run the tests.")
            expect_usable(page)
            card.get_by_label("Message to a").fill("Leave the docs alone.")
            page.keyboard.press("Enter")
            expect(page.locator(".notices")).to_contain_text("It goes to the turn of a.")
            button(card, "Stop the turn…").click()
            button(card, "End it").click()
            response(driver)
        finally:
            driver.kill()
    assert goal.show(todo)["status"] == "blocked"
    expect(badge(page, "a")).to_have_text("Not in a run")


def test_idle_resting_waiting_and_out_of_money_are_told_apart(goal, server, page, hosts):  # noqa: F811
    goal.ok("agent", "add", "c")
    goal.ok("agent", "configure", "a", "--host-command", "echo 'Error: 429 rate limit exceeded'; exit 1")
    for name in "bc":
        goal.ok("agent", "configure", name, "--host-command", hosts())
    goal.add("Limited", "--claimed-by", "a", "--validate", "true")
    goal.ok("gate", "open", "May I?", "--blocks-agent", "c")
    page.goto(view(server, "agents"))
    page.get_by_label("Budget in US dollars").fill("50")
    button(page, "Start a run").click()
    try:
        for name, word in {"a": "Resting", "b": "Idle", "c": "Waits for you"}.items():
            expect(badge(page, name)).to_have_text(word)
        assert [agent["state"] for agent in goal.ok("ps")["agents"]] == ["resting", "idle", "idle"]
        expect(page.locator(".run")).to_contain_text("Budget: $50")
        button(page, "Stop the run").click()
        expect(page.locator(".run")).to_contain_text("It was asked to stop.")
    finally:
        goal.ok("run", "--stop")
    goal.ok("quota", "spend-slot", "--agent-id", "a", "--cost-usd", 2)
    goal.ok("goal", "configure", "--quota-usd", 1)
    expect(badge(page, "a")).to_have_text("Out of money")


def test_a_goal_with_no_quota_shows_its_total_and_marks_the_estimate(goal, server, page):
    goal.ok("quota", "spend-slot", "--agent-id", "a", "--cost-usd", 3)
    goal.ok("quota", "spend-slot", "--agent-id", "a", "--cost-usd", 0.5, "--estimated")
    goal.ok("goal", "configure", "--quota-window", "1s")
    for name in ("agents", "trends"):
        page.goto(view(server, name))
        expect(page.locator("main")).to_contain_text("All that the goal has cost: $3.50 ($0.50 estimated)")


def test_a_failed_run_says_why_and_marks_the_agents_claim(goal, server, page, hosts):  # noqa: F811
    goal.add("Write it", "--validate", "test -f missing")
    edits = f"{GOOD}; mkdir tests; echo > tests/test_x.py"
    turn(goal, hosts(edits, summary="All tests pass." + " More." * 200 + " The end."), code=1)
    page.goto(view(server, "runs"))
    run = page.locator(".ran")
    expect(run.locator(".banner.bad")).to_contain_text("test -f missing")
    expect(run.locator(".claimed")).to_contain_text(re.compile("not borne out:All tests pass.*The end."))
    kept = goal.ok("history")["runs"][0]["details"]["turn"]["kept"]
    for text in ("$5 (estimated)", kept[:8], "tests/test_x.py, x.txt", "edited tests or build files"):
        expect(run).to_contain_text(text)
    expect_usable(page)


def test_a_reward_has_a_reason_is_given_once_and_hides_no_run(goal, server, page):
    goal.ok("refresh-state", "--agent-id", "a", "--summary", "Did it")
    for number in range(31):
        goal.ok("reward", "--reward", "mixed", "--reason-summary", f"Try {number}")
    page.goto(view(server, "runs"))
    expect(page.locator(".ran")).to_have_count(1)
    page.get_by_label("Reason (optional)").fill("Too slow")
    button(page, "Negative").click()
    expect(button(page, "Negative")).to_have_attribute("aria-pressed", "true")
    tip = goal.tip
    button(page, "Negative").click()
    button(page, "Positive").click()
    expect(button(page, "Positive")).to_have_attribute("aria-pressed", "true")
    assert goal.git("rev-parse", "loopx/state^") == tip
    assert goal.ok("history")["runs"][0]["human_reward"]["reason_summary"] == "Too slow"


def test_a_read_only_server_gives_the_command_for_a_run(goal, page):
    for agent in "ab":
        goal.ok("agent", "configure", agent, "--host-command", "true")
    with in_process(goal, allow_writes=False) as server:
        page.goto(view(server, "agents"))
        page.get_by_label("Budget in US dollars").fill("7")
        button(page, "Start a run").click()
        expect(page.locator(".notices .command")).to_contain_text("run --max-usd 7 --until-idle --goal-id g")
