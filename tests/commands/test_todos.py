import time
from dataclasses import replace

import pytest

from loopx.model.record import digest
from loopx.model.todo import Todo


def titles(result):
    return [todo["title"] for todo in result["todos"]]


def finish(goal, todo, *flags, agent="a"):
    goal.ok("todo", "claim", todo, "--agent-id", agent)
    return goal.ok("todo", "complete", todo, "--agent-id", agent, *flags)


def test_a_new_todo_has_the_documented_fields(goal):
    result = goal.ok("todo", "add", "Write it")
    assert (result["changed"], result["revision"]) == (True, goal.tip)
    assert result["todo"] == {
        "todo_id": result["todo"]["todo_id"],
        "goal_id": "g",
        "title": "Write it",
        "role": "agent",
        "status": "open",
        "priority": "P1",
        "claimed_by": None,
        "action_kind": None,
        "depends_on": [],
    }


def test_lists_go_by_priority_then_by_order_of_adding(goal):
    for number in range(5):
        goal.add(f"t{number}")
    goal.add("urgent", "--priority", "p0")
    assert titles(goal.ok("todo", "list")) == ["urgent", "t0", "t1", "t2", "t3", "t4"]
    cut = goal.ok("todo", "list", "--limit", 2)
    assert (len(cut["todos"]), cut["matched_count"], cut["truncated"]) == (2, 6, True)
    assert "--limit 0" in goal.run("todo", "list", "--limit", 2).out


def test_lists_filter_by_words_label_and_status(goal):
    goal.add("Fix the Parser", "--label", "bug")
    done = goal.add("Other", "--description", "a parser detail")
    goal.ok("todo", "complete", done)
    assert titles(goal.ok("todo", "list", "--search", "parser")) == ["Fix the Parser"]
    assert titles(goal.ok("todo", "list", "--search", "parser", "--status", "all")) == [
        "Fix the Parser",
        "Other",
    ]
    assert titles(goal.ok("todo", "list", "--label", "bug")) == ["Fix the Parser"]
    assert titles(goal.ok("todo", "list", "--status", "done")) == ["Other"]


def test_an_id_is_accepted_by_unique_prefix_and_still_finds_a_closed_todo(goal):
    first = goal.add("one")
    goal.ok("todo", "complete", first[:11])
    assert goal.add("two") != first
    assert goal.show(first[:11])["status"] == "done"
    assert goal.fails("todo", "show", "todo-")["code"] == "ambiguous_id"
    assert goal.fails("todo", "show", "nope")["code"] == "todo_not_found"


def test_an_id_says_which_goal(goal):
    goal.ok("bootstrap", "--goal-id", "h", "--objective", "Second", "--agent", "a")
    assert goal.fails("todo", "add", "x", code=2)["code"] == "goal_required"
    todo = goal.add("x", "--goal-id", "h")
    assert goal.ok("todo", "claim", todo, "--agent-id", "a")["todo"]["goal_id"] == "h"
    assert goal.fails("todo", "show", todo, "--agent-id", "b")["code"] == "agent_not_registered"


def test_an_agent_is_offered_its_own_claim_then_unclaimed_work_and_never_a_peers(goal):
    peers = goal.add("b's", "--priority", "P0", "--claimed-by", "b")
    free = goal.add("free", "--priority", "P1")
    own = goal.add("own", "--priority", "P4", "--claimed-by", "a")
    assert goal.should_run("a")["selected_todo"]["todo_id"] == own
    finish(goal, own)
    assert goal.ok("todo", "claim", "--next", "--agent-id", "a")["todo"]["todo_id"] == free
    finish(goal, free)
    assert goal.ok("todo", "claim", "--next", "--agent-id", "a")["todo"] is None
    assert "b" in goal.fails("todo", "claim", peers, "--agent-id", "a", code=3)["message"]


def test_an_agent_completes_only_its_own_claim(goal):
    todo = goal.add("x")
    assert goal.fails("todo", "complete", todo, "--agent-id", "a")["code"] == "not_claimed"
    goal.ok("todo", "claim", todo, "--agent-id", "b")
    for verb in ("complete", "cancel", "release", "block"):
        assert goal.fails("todo", verb, todo, "--agent-id", "a", code=3)["code"] == "claimed"
    assert goal.ok("todo", "update", todo, "--note", "hello", "--agent-id", "a")["changed"]
    assert goal.ok("todo", "complete", todo, "--agent-id", "b")["changed"]
    assert not goal.ok("todo", "complete", todo, "--agent-id", "b")["changed"]


def test_a_successor_comes_in_the_same_commit_and_can_exclude_the_author(goal):
    todo = goal.add("write")
    result = finish(goal, todo, "--next", "review", "--next-excluded-agent", "a")
    review = result["successor"]["todo_id"]
    assert review in goal.git("show", "--stat=200", "loopx/state")
    assert goal.ok("todo", "complete", todo, "--next", "review")["successor"]["todo_id"] == review
    assert goal.fails("todo", "complete", todo, "--next", "too late")["code"] == "todo_closed"
    assert goal.fails("todo", "claim", review, "--agent-id", "a")["code"] == "excluded"
    assert not goal.should_run("a")["should_run"]
    assert goal.should_run("b")["selected_todo"]["todo_id"] == review


def test_only_a_done_dependency_releases_work(goal):
    first = goal.add("first")
    second = goal.add("second", "--depends-on", first)
    assert goal.ok("todo", "show", second)["hold"]["code"] == "dependency"
    replacement = goal.ok("todo", "supersede", first, "--next", "better")["successor"]["todo_id"]
    assert titles(goal.ok("todo", "list", "--ready")) == ["better"]
    goal.ok("todo", "cancel", replacement)
    assert goal.ok("todo", "show", second)["hold"]["code"] == "dead_dependency"
    assert goal.ok("status")["attention_queue"]["items"][0]["waiting_on"] == "user_or_controller"
    goal.ok("todo", "reopen", replacement)
    finish(goal, replacement)
    assert titles(goal.ok("todo", "list", "--ready")) == ["second"]


def test_cycles_are_refused_with_their_path(goal):
    one = goal.add("1")
    two = goal.add("2", "--depends-on", one, "--parent", one)
    three = goal.add("3", "--depends-on", two)
    assert goal.fails("todo", "update", one, "--depends-on", one)["code"] == "cycle"
    assert (
        f"{one} -> {three} -> {two} -> {one}"
        in goal.fails("todo", "update", one, "--depends-on", three)["message"]
    )
    assert goal.fails("todo", "update", one, "--parent", two)["code"] == "cycle"
    assert goal.fails("todo", "defer", one, "--resume-when", f"todo_done:{two}")["code"] == "cycle"


def test_a_parent_may_wait_on_its_child_and_the_child_stays_ready(goal):
    parent = goal.add("parent")
    child = goal.add("child", "--parent", parent)
    assert titles(goal.ok("todo", "list", "--ready")) == ["child"]
    goal.ok("todo", "update", parent, "--depends-on", child)
    assert titles(goal.ok("todo", "list", "--ready")) == ["child"]


def test_a_deferred_todo_whose_condition_holds_is_offered_for_reopening(goal):
    first, later = goal.add("first"), goal.add("later")
    goal.ok("todo", "defer", later, "--resume-when", f"todo_done:{first[:12]}")
    finish(goal, first)
    answer = goal.should_run("a")
    assert (answer["effective_action"], answer["selected_todo"]) == ("resume_deferred", None)
    goal.ok("todo", "reopen", later, "--agent-id", "a")
    assert goal.should_run("a")["selected_todo"]["todo_id"] == later


def test_a_resume_time_holds_an_open_todo(goal):
    goal.add("future", "--resume-when", "resume_at:2999-01-01")
    goal.add("past", "--resume-when", "resume_at:2001/1/2 3:04")
    assert titles(goal.ok("todo", "list", "--ready")) == ["past"]


def test_a_required_capability_must_be_offered(goal):
    goal.add("gpu work", "--required-capability", "gpu")
    assert not goal.should_run("a")["should_run"]
    assert goal.should_run("a", "--available-capability", "gpu")["should_run"]


def test_a_monitor_is_due_on_its_cadence_and_a_change_wakes_its_follower(goal):
    monitor = goal.add("watch", "--cadence", "5m")
    goal.add("react", "--resume-when", f"monitor_changed:{monitor}")
    assert goal.should_run("a")["effective_action"] == "monitor_poll"
    goal.ok("todo", "poll", monitor, "--result-hash", "1", "--agent-id", "a")
    assert goal.ok("todo", "poll", monitor, "--result-hash", "1")["unchanged_polls"] == 1
    waiting = goal.should_run("a")
    assert waiting["state"] == "waiting"
    assert 290 < waiting["scheduler_hint"]["interval_seconds"] <= 301
    assert goal.ok("todo", "poll", monitor, "--result-hash", "2")["material_change"]
    assert titles(goal.ok("todo", "list", "--ready")) == ["react"]


def test_the_goals_validators_run_with_the_kinds_and_the_todos_at_the_root(goal):
    goal.ok("goal", "configure", "--validate", "echo goal >> ran", "--validate-kind", "docs=echo kind >> ran")
    todo = goal.add("x", "--action-kind", "docs", "--validate", "echo todo >> ran; test -f done")
    goal.ok("todo", "claim", todo, "--agent-id", "a")
    assert goal.fails("todo", "complete", todo, "--agent-id", "a")["code"] == "validation_failed"
    assert goal.show(todo)["status"] == "open"
    assert (goal.path / "ran").read_text().split() == ["goal", "kind", "todo"]
    (goal.path / "done").touch()
    (goal.path / "sub").mkdir()
    goal.ok("--project", "sub", "todo", "complete", todo, "--agent-id", "a")


def test_an_agents_command_runs_only_once_an_operator_trusts_it(goal):
    todo = goal.add("x", "--validate", "touch ran", "--agent-id", "a", "--claimed-by", "a")
    todo = goal.ok("todo", "supersede", todo)["successor"]["todo_id"]  # an operator's copy is no endorsement
    assert goal.fails("todo", "complete", todo, "--agent-id", "a")["code"] == "untrusted_command"
    assert not (goal.path / "ran").exists()
    assert [each["command"] for each in goal.ok("trust")["commands"]] == ["touch ran"]
    assert goal.fails("trust", "--yes", "--agent-id", "a")["code"] == "operator_only"
    goal.ok("trust", "--yes")
    goal.ok("todo", "complete", todo, "--agent-id", "a")
    assert (goal.path / "ran").exists()


@pytest.mark.parametrize(
    "loosening",
    [
        ("--validate", "true"),
        ("--unset", "validate"),
        ("--unset", "excluded-agent=a"),
        ("--unset", "decision-scope"),
        ("--write-scope", "**"),
    ],
)
def test_an_agent_cannot_loosen_what_constrains_it(goal, loosening):
    flags = (
        "--validate",
        "false",
        "--excluded-agent",
        "a",
        "--decision-scope",
        "prod",
        "--write-scope",
        "src/**",
    )
    todo = goal.add("x", *flags)
    assert goal.fails("todo", "update", todo, *loosening, "--agent-id", "a")["code"] == "operator_only"
    assert goal.ok("todo", "update", todo, *loosening)["changed"]


def test_update_adds_to_lists_and_unset_takes_away(goal):
    todo = goal.add("x", "--label", "one")
    goal.ok("todo", "update", todo, "--label", "two", "--label", "one")
    assert goal.show(todo)["labels"] == ["one", "two"]
    goal.ok("todo", "update", todo, "--unset", "label=one")
    assert goal.show(todo)["labels"] == ["two"]
    assert not goal.ok("todo", "update", todo, "--title", "x")["changed"]


def test_a_dead_agents_claim_shows_as_stale_and_a_peer_can_release_it(goal):
    goal.ok("goal", "configure", "--claim-stale-after", "0.05s")
    todo = goal.add("x", "--claimed-by", "a")
    time.sleep(0.06)
    assert goal.ok("status")["goals"][0]["claims"][0]["stale"]
    assert goal.ok("todo", "release", todo, "--agent-id", "b")["todo"]["claimed_by"] is None


def test_a_todo_cannot_reach_outside_the_goals_write_scope(goal):
    goal.ok("goal", "configure", "--write-scope", "src/**")
    goal.add("inside", "--write-scope", "src/api/*.py")
    assert goal.fails("todo", "add", "outside", "--write-scope", "docs/**")["code"] == "write_scope"


def test_evidence_given_after_completion_is_not_dropped_in_silence(goal):
    todo = goal.add("x")
    goal.ok("todo", "complete", todo, "--evidence", "first")
    assert "warnings" not in goal.ok("todo", "complete", todo, "--evidence", "first")
    assert "--note" in goal.ok("todo", "complete", todo, "--evidence", "second")["warnings"][0]


@pytest.mark.parametrize(
    ("flag", "form"), [("--depends-on", "{}"), ("--parent", "{}"), ("--resume-when", "todo_done:{}")]
)
def test_a_cycle_is_refused_with_a_command_that_clears_the_way(goal, flag, form):
    first = goal.add("First")
    second = goal.add("Second", flag, form.format(first))
    link = ("todo", "update", first, flag, form.format(second))
    goal.ok(*goal.fails(*link)["hint"].partition(": loopx ")[2].split())
    goal.ok(*link)


def test_acceptance_is_shown_searched_and_sent_to_the_agent(goal):
    todo = goal.add("Export", "--accept", "It has a header row.")
    goal.ok("todo", "update", todo, "--accept", "Commas are quoted.")
    both = ["It has a header row.", "Commas are quoted."]
    assert goal.show(todo)["acceptance"] == both
    assert "- Commas are quoted." in goal.run("todo", "show", todo).out
    assert titles(goal.ok("todo", "list", "--search", "commas")) == ["Export"]
    assert goal.ok("turn", "plan", "--agent-id", "a")["turn_envelope"]["task"]["acceptance"] == both
    goal.fails("todo", "update", todo, "--unset", "accept", "--agent-id", "a")
    goal.ok("todo", "update", todo, "--unset", "accept")
    assert goal.show(todo)["acceptance"] == []


def test_acceptance_is_part_of_the_wording_only_where_there_is_some():
    plain = Todo(goal_id="g", todo_id="t", title="Export", description="As CSV")
    assert plain.wording == digest("Export", "As CSV")
    assert replace(plain, acceptance=("It has a header row.",)).wording != plain.wording
