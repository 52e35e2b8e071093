import json
import random

import pytest

from loopx.capabilities.experiments import rank


@pytest.fixture
def forge(github, goal):
    github.log_in()
    goal.git("remote", "add", "origin", github.url)
    return github


def report(project, capability):
    return project.ok("capability", "show", capability)["report"]


def ready(project):
    return [todo["todo_id"] for todo in project.ok("todo", "list", "--ready")["todos"]]


def test_a_merged_pull_request_makes_a_deferred_todo_ready(goal, forge):
    pull = forge.add_pull("Fix", number=12, checks={"test": "pending"})
    todo, typo = goal.add("Release"), goal.add("Other", "--resume-when", "pr_merged:#99")
    goal.ok("todo", "defer", todo, "--resume-when", "pr_merged:#12")
    goal.ok("capability", "enable", "pr_watch")
    goal.ok("capability", "run")
    rows = [(r["state"], r["checks"], r["todos"]) for r in report(goal, "pr_watch")["pull_requests"]]
    assert rows == [("open", "pending", [todo]), ("not_found", "none", [typo])]
    assert ready(goal) == []
    assert "#99 is not found" in goal.run("agent-context").out
    assert goal.ok("capability", "run")["changed"] is False

    forge.merge(pull.number)
    assert f"reopened {todo}" in goal.run("capability", "run").out
    assert ready(goal) == [todo]
    assert goal.ok("check")


def test_an_outage_is_a_failure_and_not_an_empty_answer(goal, forge):
    goal.add("Release", "--resume-when", "pr_merged:#1")
    forge.status, before = 401, goal.tip
    ran = goal.run("capability", "run", "pr_watch")
    assert (ran.code, goal.tip) == (1, before)
    assert "gh auth login" in ran.out


def test_fixes_move_through_the_lanes_of_the_board(goal, forge):
    goal.add("Not a fix")
    expected = {"feasibility": goal.add("New", "--link", "issue:#1")}
    expected["patch"] = goal.add("Taken", "--action-kind", "issue_fix", "--claimed-by", "a")
    for lane, fields in {
        "checks": {"checks": {"test": "failing", "lint": "passing"}},
        "review": {"checks": {"test": "passing"}},
        "merge": {"checks": {"test": "passing"}, "review": "approved"},
    }.items():
        number = forge.add_pull(lane, **fields).number
        expected[lane] = goal.add(lane, "--link", "issue:#2", "--link", f"pr:#{number}")
    goal.ok("capability", "enable", "issue_fix")
    goal.ok("capability", "run")
    lanes = goal.ok("board", "--projection", "issue_fix")["lanes"]
    assert {each["lane"]: [card["todo_id"] for card in each["cards"]] for each in lanes} == {
        lane: [todo] for lane, todo in expected.items()
    }
    assert {row["lane"]: row["todo_id"] for row in report(goal, "issue_fix")["fixes"]} == expected


def results(project, **experiments):
    (project.path / "experiments").mkdir(exist_ok=True)
    for name, figures in experiments.items():
        (project.path / "experiments" / f"{name}.json").write_text(json.dumps(figures), "utf-8-sig")
    project.ok("capability", "run")
    return report(project, "experiment_board")


def test_an_experiment_that_breaks_a_guardrail_cannot_win(goal):
    ship = goal.add("Ship the winner", "--resume-when", "observed:experiment_board:winner")
    goal.ok("capability", "enable", "experiment_board", "--set", "metric=f1", "--set", "guardrails=ms <= 120")
    assert results(goal, fast={"f1": 0.99, "ms": 121})["waiting_on"] == "external_evidence"
    board = results(goal, baseline={"f1": 0.8, "ms": 100}, unmeasured={"f1": 0.95}, nan={"f1": float("nan")})
    assert {row["experiment"]: row["verdict"] for row in board["experiments"]} == {
        "fast": "breaks_guardrail",
        "unmeasured": "breaks_guardrail",
        "baseline": "baseline",
        "nan": "not_comparable",
    }
    assert (board["winner"], ready(goal)) == (None, [])
    assert (results(goal, modest={"f1": "0.81", "ms": 120})["winner"], ready(goal)) == ("modest", [ship])
    assert (results(goal, modest={"f1": 0.81, "ms": 500})["winner"], ready(goal)) == (None, [])


def test_the_winner_is_always_the_best_result_within_the_guardrails():
    dice = random.Random(7)
    for _ in range(300):
        found = {name: {"m": dice.randint(0, 5), "g": dice.randint(0, 5)} for name in ("base", *"abcd")}
        direction, sign = dice.choice([("higher", 1), ("lower", -1)])
        settings = {"metric": "m", "direction": direction, "baseline": "base", "guardrails": "g>=baseline"}
        safe = [sign * each["m"] for each in found.values() if each["g"] >= found["base"]["g"]]
        winners = [found[row["experiment"]] for row in rank(found, settings) if row["verdict"] == "winner"]
        assert [sign * w["m"] for w in winners] == [max(safe)] * (max(safe) > sign * found["base"]["m"])
        assert all(each["g"] >= found["base"]["g"] for each in winners)


def test_a_bad_result_file_is_named(goal):
    goal.ok("capability", "enable", "experiment_board", "--set", "metric=f1")
    (goal.path / "experiments").mkdir()
    (goal.path / "experiments" / "half.json").write_text('{"f1": ')
    assert "Cannot read half.json" in goal.run("capability", "run").out


@pytest.mark.parametrize("setting", ["metric=", "direction=up", "guardrails=ms~3", "folder=../elsewhere"])
def test_bad_settings_are_refused(goal, setting):
    error = goal.fails("capability", "enable", "experiment_board", "--set", "metric=f1", "--set", setting)
    assert setting.partition("=")[0] in error["message"]


@pytest.fixture
def inbox(goal):
    goal.ok("capability", "enable", "operator_inbox")
    folder = goal.path / ".git" / "loopx" / "inbox" / "g"
    folder.mkdir(parents=True)
    return folder


def test_a_due_reply_goes_ahead_of_ordinary_work(goal, inbox):
    own = goal.add("Urgent and claimed", "--priority", "P0", "--claimed-by", "a")
    (inbox / "fyi.txt").write_text("The walrus is fine.")
    goal.ok("capability", "run")
    assert goal.should_run("a")["selected_todo"]["todo_id"] == own

    (inbox / "walrus.md").write_text("Where is the walrus?")
    (inbox / "2.json").write_text('{"kind": "mention", "received_at": "2020-01-01T00:00:00Z"}')
    (inbox / "3.json").write_text('{"text": "Re: walrus"}')
    (inbox / "4.json").write_text('{"kind": "question", "handled": true}')
    goal.ok("capability", "run")
    urgency = report(goal, "operator_inbox")
    counts = [value for name, value in urgency.items() if name.endswith("_count")]
    assert (counts, urgency["reply_due"]) == ([4, 1, 1, 1, 3], True)
    assert urgency["oldest_pending_at"].startswith("2020") and urgency["oldest_pending_age_seconds"] > 1e8
    reply = goal.should_run("a")["selected_todo"]
    assert reply["action_kind"] == "operator_reply"
    assert goal.ok("todo", "claim", "--next", "--agent-id", "b")["todo"]["todo_id"] == reply["todo_id"]
    assert "walrus" not in goal.git("log", "-p", "loopx/state")

    goal.ok("todo", "complete", reply["todo_id"], "--agent-id", "b", "--evidence", "Answered")
    for _ in range(2):  # the messages are still there, so it asks again, but not for ever
        assert [goal.ok("capability", "run")["changed"] for _ in range(2)] == [True, False]
        again = goal.should_run("a")["selected_todo"]
        assert again["action_kind"] == "operator_reply"
        goal.ok("todo", "complete", again["todo_id"])
    assert goal.ok("capability", "run")["changed"] is False
    assert goal.should_run("a")["selected_todo"]["todo_id"] == own


def test_a_reply_is_withdrawn_once_the_message_is_handled(goal, inbox):
    (inbox / "broken.json").write_text("{")
    goal.ok("capability", "run")
    assert len(ready(goal)) == 1
    (inbox / "handled").mkdir()
    (inbox / "broken.json").rename(inbox / "handled" / "broken.json")
    goal.ok("capability", "run")
    assert (ready(goal), report(goal, "operator_inbox")["pending_count"]) == ([], 0)


def test_an_instruction_needs_attention_and_no_reply(goal, inbox):
    (inbox / "1.txt").write_text("URGENT: stop, do not touch billing")
    goal.ok("capability", "run")
    urgency = report(goal, "operator_inbox")
    assert (urgency["attention_required_count"], urgency["reply_due"]) == (1, False)
    (inbox / "1.txt").unlink()
    goal.ok("capability", "run")
    assert report(goal, "operator_inbox")["attention_required_count"] == 0


def test_with_replying_off_nothing_is_due(goal, inbox):
    goal.ok("capability", "enable", "operator_inbox", "--set", "reply=false")
    (inbox / "q.txt").write_text("Well?")
    goal.ok("capability", "run")
    urgency = report(goal, "operator_inbox")
    assert (urgency["attention_required_count"], urgency["reply_due"], ready(goal)) == (1, False, [])


def test_only_an_operator_switches_a_capability(goal):
    def on():
        return [
            each["capability_id"] for each in goal.ok("capability", "list")["capabilities"] if each["enabled"]
        ]

    assert on() == []
    assert goal.fails("capability", "enable", "pr_watch", "--agent-id", "a")["code"] == "operator_only"
    goal.fails("capability", "enable", "pr_watch", "--set", "colour=red", code=2)
    goal.ok(
        "capability", "enable", "multi_subagent", "--set", "max_children=4", "--set", "allowed_domains=a, b"
    )
    shown = goal.ok("goal", "show")["goal"]
    assert (on(), shown["max_children"], shown["allowed_domains"]) == (["multi_subagent"], 4, ["a", "b"])
    goal.ok("capability", "disable", "multi_subagent")
    assert on() == []
