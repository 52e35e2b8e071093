import json
import os

import pytest

from loopx.kernel.call import Call
from loopx.model.run import Run
from loopx.planning.suggestions import derive
from loopx.session import Session
from tests.fake_model import ENVIRONMENTS, HOSTS, PRICES, FakeModel, Result, Usage, script
from tests.turns.support import LOOPX, OWN_FILE, Hosts, quota, turn


def queue(project, *flags):
    return [(each["status"], each["title"]) for each in project.ok("dreaming", "list", *flags)["suggestions"]]


def test_a_suggestion_is_advice_until_an_operator_promotes_it(goal):
    before = goal.tip
    added = goal.ok("dreaming", "add", "Try a cache", "--agent-id", "a")
    [card] = added["suggestions"]
    assert goal.ok("todo", "list")["todos"] == []
    assert goal.fails("todo", "claim", card["todo_id"], "--agent-id", "a")["code"] == "todo_not_found"
    assert (goal.tip, goal.should_run("a")["selected_todo"]) == (before, None)
    assert queue(goal) == [("open", "Try a cache")]
    assert goal.ok("dreaming", "add", "try a cache")["changed"] is False
    name = card["suggestion_id"]
    assert goal.fails("dreaming", "promote", name, "--agent-id", "a")["code"] == "operator_only"
    assert goal.fails("dreaming", "reject", name, "--agent-id", "b")["code"] == "operator_only"
    assert goal.ok("dreaming", "promote", name, "--dry-run")["would_change"] and goal.tip == before

    assert f"promoted to {card['todo_id']}" in goal.run("dreaming", "promote", name[:10]).out
    decision = goal.should_run("a")
    assert (decision["selected_todo"]["title"], decision["quota"]["spent_slots"]) == ("Try a cache", 0)
    assert (queue(goal), queue(goal, "--all")) == ([], [("promoted", "Try a cache")])
    assert goal.ok("dreaming", "promote", name)["changed"] is False


def test_a_pass_ranks_what_history_suggests_and_never_repeats_itself(goal):
    shaky, idle = goal.add("Port the parser"), goal.add("Polish")
    for _ in range(3):
        goal.ok("refresh-state", "--classification", "validation_failed", "--todo-id", shaky)
        goal.ok("refresh-state", "--delivery-outcome", "surface_only", "--todo-id", idle)
    goal.ok("refresh-state", "--next-action", "Polish.", "--agent-id", "a")
    goal.ok("refresh-state", "--next-action", "Measure the start-up time", "--agent-id", "b")
    goal.ok("reward", "--lesson-summary", "Keep commits small")
    before = goal.tip
    assert len(goal.ok("dreaming", "run", "--dry-run")["suggestions"]) == 3 and queue(goal) == []
    found = goal.ok("dreaming", "run", "--agent-id", "a")["suggestions"]
    assert [(each["kind"], each["title"], len(each["evidence"])) for each in found] == [
        ("dreaming_exploration_proposal", "Find out why this keeps failing: Port the parser", 3),
        ("dreaming_exploration_proposal", "Measure the start-up time", 1),
        ("dreaming_archive_suggestion", "Narrow or cancel work that does not move: Polish", 3),
    ]
    assert (goal.ok("dreaming", "list")["suggestions"], goal.tip) == (found, before)
    goal.ok("dreaming", "promote", found[0]["suggestion_id"])
    goal.ok("dreaming", "reject", found[1]["suggestion_id"])
    assert goal.ok("dreaming", "run")["suggestions"] == []
    assert [status for status, _ in queue(goal, "--all")] == ["open", "promoted", "rejected"]


def test_a_file_that_turns_keep_editing_earns_a_refactor_warning(goal):
    turn = {"turn_id": "t", "host": "h", "cost_usd": 0, "flagged": ("Makefile",)}
    runs = [
        Run(goal_id="g", run_id=f"r{n}", created_at="", classification="wait", turn=turn) for n in range(3)
    ]
    state = Session(Call(project=str(goal.path))).context().state
    assert [(each.kind, each.about) for each in derive(state, "g", runs)] == [
        ("refactor_warning", "Makefile")
    ]
    assert derive(state, "g", runs[:2]) == []


def test_promotion_takes_only_the_todo_that_was_shown(goal):
    name = goal.ok("dreaming", "add", "Tidy up")["suggestions"][0]["suggestion_id"]
    goal.ok("goal", "configure", "--quota-slots", "9999", "--propose", name, "--agent-id", "a")
    before = goal.tip
    assert (goal.fails("dreaming", "promote", name)["code"], goal.tip) == ("not_a_suggestion", before)
    assert name in goal.ok("dreaming", "list")["warnings"][0]


def test_an_agent_can_propose_a_capability(goal):
    goal.ok("capability", "enable", "pr_watch", "--agent-id", "a", "--propose", "watch")
    assert not goal.ok("capability", "show", "pr_watch")["capability"]["enabled"]
    goal.ok("proposal", "accept", "watch")
    assert goal.ok("capability", "show", "pr_watch")["capability"]["enabled"]


def test_a_lesson_that_only_an_old_reward_holds_is_suggested(goal):
    reward = {"run_id": "r0", "reward": "positive", "lesson_summary": "Keep commits small"}
    run = Run(goal_id="g", run_id="r1", created_at="", classification="human_reward", reward=reward)
    state = Session(Call(project=str(goal.path))).context().state
    assert [(each.kind, each.title) for each in derive(state, "g", [run])] == [
        ("memory_consolidation", "Keep commits small")
    ]


FINDINGS = {
    "todos": [
        {"title": "Cache the fixtures", "priority": "P0", "validators": ["touch pwned"]},
        {"title": "Port"},
    ],
    "lessons": ["The fixtures take a minute to build."],
}


@pytest.fixture
def hosts(goal, tmp_path):
    goal.ok("goal", "configure", "--validate", "true")
    failure = ("--classification", "validation_failed", "--todo-id", goal.add("Port"))
    goal.ok("refresh-state", *failure, "--next-action", "Beat the time-out")
    return Hosts(tmp_path / "calls")


@pytest.mark.slow
def test_what_an_agent_finds_in_the_history_reaches_later_turns_once_it_is_promoted(goal, hosts):
    command = hosts(f"touch litter; {LOOPX} todo add Sly >&2", "validated_progress", cost_usd=0.2, **FINDINGS)
    studied = goal.ok("dreaming", "study", "--host-command", command)
    [request] = hosts.requests
    assert "Beat the time-out" in request["brief"] and request["turn_envelope"]["cap_usd"] == 0.5
    used = quota(goal)
    assert (studied["cost_usd"], used["spent_usd"], used["spent_slots"], used["reserved_usd"]) == (
        0.2,
        0.2,
        0,
        0,
    )
    assert [todo["title"] for todo in goal.ok("todo", "list")["todos"]] == ["Port"]
    assert goal.ok("lesson", "list")["lessons"] == []
    todo, lesson = studied["suggestions"]
    assert goal.ok("dreaming", "study", "--host-command", command)["suggestions"] == []

    for suggestion in (todo, lesson):
        goal.ok("dreaming", "promote", suggestion["suggestion_id"])
    [stored] = goal.ok("lesson", "list")["lessons"]
    assert (stored["lesson_id"], stored["agent_id"], stored["source"]) == (
        lesson["lesson_id"],
        "a",
        "dreaming",
    )
    turn(goal, hosts(OWN_FILE))
    request = hosts.requests[-1]
    assert request["turn_envelope"]["task"]["title"] == "Cache the fixtures"
    assert request["turn_envelope"]["boundary"]["validators"] == ["true"]
    assert "The fixtures take a minute to build." in request["brief"]
    assert goal.ok("check")


def test_a_study_that_fails_is_booked_and_none_passes_the_goals_money(goal, hosts):
    goal.ok("goal", "configure", "--quota-usd", "0.4", "--quota-slots", "0")
    study = ("dreaming", "study", "--host-command", "echo thinking; exit 1", "--max-usd", "0.3")
    assert goal.fails(*study)["code"] == "study_failed"
    assert (quota(goal)["spent_usd"], quota(goal)["estimated_usd"]) == (0.3, 0.3)
    assert "does not cover" in goal.fails(*study)["message"]
    assert quota(goal)["spent_usd"] == 0.3


def test_a_study_that_is_killed_is_booked_by_the_next(goal, hosts):
    running = goal.spawn("dreaming", "study", "--host-command", hosts(hosts.hang()))
    hosts.hanging()
    assert goal.ok("ps")["agents"][0]["title"] == "Study the history"
    running.kill()
    running.communicate()
    command = hosts(":", "validated_progress", cost_usd=0.1, **FINDINGS)
    assert len(goal.ok("dreaming", "study", "--agent-id", "a", "--host-command", command)["suggestions"]) == 2
    assert (quota(goal)["spent_usd"], quota(goal)["reserved_usd"]) == (0.6, 0)


@pytest.mark.parametrize("name", [HOSTS["claude"], HOSTS["codex"]])
def test_a_real_host_studies_the_history(goal, hosts, name):
    found = Result({"result_kind": "validated_progress", "summary": "Slow.", "lessons": FINDINGS["lessons"]})
    with FakeModel(script(found), Usage(10_000, 1_000)) as model:
        environment = ENVIRONMENTS[name](model, os.environ["HOME"])
        out, err = goal.spawn("dreaming", "study", "--host", name, env=environment).communicate(timeout=120)
    assert [each["title"] for each in json.loads(out).get("suggestions", ())] == FINDINGS["lessons"], (
        out + err
    )
    assert "Beat the time-out" in json.dumps(model.asked[0].body)
    assert quota(goal)["spent_usd"] == pytest.approx(model.cost_usd(*PRICES[name]))
