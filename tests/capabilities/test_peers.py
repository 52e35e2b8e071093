import json
import os

import pytest

from tests.support import cli


def finish(project, todo, agent):
    project.ok("todo", "claim", todo, "--agent-id", agent)
    project.ok("todo", "complete", todo, "--agent-id", agent, "--evidence", f"By {agent}")


def test_a_bundles_coordinator_is_temporary_and_gains_no_other_right(goal, tmp_path):
    first, second = goal.add("First"), goal.add("Second")
    bundle = goal.ok("bundle", "create", first, second, "--title", "Both")["bundle"]
    name, chief = bundle["bundle_id"], bundle["coordinator"]
    [peer] = {"a", "b"} - {chief}
    assert goal.ok("bundle", "create", second, first)["changed"] is False
    goal.fails("bundle", "create", first, code=3)
    lanes = goal.ok("bundle", "show", name)["eligible_lanes"]
    assert [(each["agent_id"], each["todo_id"]) for each in lanes] == [("a", first), ("b", second)]

    goal.ok("todo", "claim", first, "--agent-id", peer)
    goal.fails("todo", "cancel", first, "--agent-id", chief, code=3)
    gate = goal.ok("gate", "open", "Sure?", "--blocks", second)["gate"]["gate_id"]
    assert goal.fails("gate", "approve", gate, "--agent-id", chief)["code"] == "operator_only"
    finish(goal, first, peer)
    assert f"By {peer}" in goal.run("bundle", "show", name[:10]).out
    assert goal.fails("bundle", "close", name, "--agent-id", peer)["code"] == "operator_only"
    assert goal.ok("bundle", "close", name, "--agent-id", chief)["bundle"]["coordinator"] is None
    assert f"{first} done: By {peer}" in goal.ok("history")["runs"][0]["summary"]
    assert (goal.show(second)["status"], goal.ok("bundle", "list")["bundles"]) == ("open", [])
    assert goal.ok("check")


def test_the_coordinator_is_named_or_follows_from_the_set_of_todos(goal):
    todos = [goal.add(f"Todo {n}") for n in range(3)]

    def chosen(*args):
        return goal.ok("bundle", "create", *args, "--dry-run")["bundle"]["coordinator"]

    derived = chosen(*todos)
    [other] = {"a", "b"} - {derived}
    assert chosen(*reversed(todos)) == derived
    assert chosen(*todos, "--coordinator", other) == other
    goal.fails("bundle", "create", *todos, "--coordinator", "stranger")
    goal.ok("goal", "configure", "--coordinator", other)
    assert chosen(*todos) == other


@pytest.fixture
def harness(goal):
    assert goal.fails("explore", "plan")["code"] == "explore_disabled"
    goal.ok("goal", "configure", "--explore-harness")
    return goal


def branches(project, *flags):
    before = project.tip
    found = project.ok("explore", "plan", *flags)["branches"]
    assert project.tip == before
    return {each["agent_id"]: [todo["title"] for todo in each["todos"]] for each in found}


def test_branches_share_no_files_and_hold_only_runnable_work(harness):
    harness.add("api", "--write-scope", "api/**")
    harness.add("api tests", "--write-scope", "api/tests/**")
    ui = harness.add("ui", "--write-scope", "ui/**")
    harness.add("both", "--write-scope", "api/x", "--write-scope", "ui/x", "--priority", "P2")
    harness.add("later", "--depends-on", ui)
    assert branches(harness) == {"a": ["ui"], "b": ["api", "api tests"]}
    assert branches(harness, "--workers", "1", "--depth", "2") == {"a": ["ui", "api"]}
    assert "1 runnable todo left" in harness.run("explore", "plan").out
    harness.ok("goal", "configure", "--quota-slots", "1")
    assert branches(harness) == {"a": ["ui"]}
    harness.ok("goal", "pause")
    assert branches(harness) == {}


def test_the_resilient_profile_backs_off_after_failures(harness):
    shaky = harness.add("shaky")
    harness.add("sound")
    harness.ok("refresh-state", "--classification", "validation_failed", "--todo-id", shaky)
    assert branches(harness) == {"a": ["shaky"], "b": ["sound"]}
    assert branches(harness, "--profile", "adaptive-resilient") == {"a": ["sound", "shaky"]}


def test_the_router_sends_work_to_whoever_did_that_kind(harness):
    finish(harness, harness.add("old", "--action-kind", "docs"), "b")
    for title, kind in (("guide", "docs"), ("faq", "docs"), ("fix", "code")):
        harness.add(title, "--action-kind", kind)
    harness.ok("goal", "configure", "--explore-profile", "moe-router")
    assert branches(harness) == {"a": ["fix"], "b": ["guide", "faq"]}


def projected(tmp_path, **summaries):
    file = tmp_path / "summaries.json"
    given = {"goal_id": "g", "sessions": [{"id": "s1", "status": "idle", "at": None}], **summaries}
    file.write_text(json.dumps(given, indent=2), "utf-8-sig")
    return cli("session-runtime", file, "--format", "json")


def test_summaries_become_the_eight_projections_without_their_transcripts(tmp_path):
    token = "ghp_" + os.urandom(18).hex()
    ran = projected(
        tmp_path,
        events=[{"id": "e1", "summary": "x " * 140 + token, "transcript": "whole conversation"}],
        approvals=[{"id": "p1", "status": "pending", "summary": "Deploy?"}],
        outcomes=[
            {"id": "o1", "status": "validated", "reward": "positive"},
            {"id": "o2", "status": "failed"},
            {"id": "o3", "status": "failed", "next_action": "Bisect"},
        ],
        artifacts=[{"id": "report"}],
    )
    found = ran.json
    assert token[:12] not in ran.out and "conversation" not in ran.out
    assert found["goal_state"]["waiting_on"] == "operator"
    assert found["run_projection"]["latest_outcome"]["id"] == "o3"
    assert (found["operator_gate"]["id"], found["human_reward"]["reward"]) == ("p1", "positive")
    assert not found["work_lane_contract"]["must_attempt"] and not found["quota_decision"]["should_run"]
    assert found["handoff_packet"]["last_validated"]["id"] == "o1"
    assert found["dreaming_proposal"]["evidence"] == ["o3", "o2"]
    assert "p1  Deploy?" in cli("session-runtime", tmp_path / "summaries.json").out


@pytest.mark.parametrize(
    ("summaries", "state"),
    [
        ({}, "eligible"),
        ({"sessions": []}, "waiting"),
        ({"sessions": [{"id": "s", "status": "running"}]}, "waiting"),
        ({"approvals": [{"id": "p", "status": "pending"}, {"id": "p", "status": "approved"}]}, "eligible"),
        (
            {"approvals": [{"id": "p", "status": "rejected"}, {"id": "q", "status": "approved"}]},
            "operator_gate",
        ),
        ({"outcomes": [{"id": "o", "status": "blocked"}]}, "waiting"),
        ({"quota": {"allowed_slots": 2, "spent_slots": 2}}, "throttled"),
        (
            {"sessions": [{"id": 1, "status": "completed"}], "outcomes": [{"id": 1, "status": "validated"}]},
            "terminal",
        ),
    ],
)
def test_the_adapter_says_whether_the_agent_may_go_on(tmp_path, summaries, state):
    decision = projected(tmp_path, **summaries).json["quota_decision"]
    assert (decision["state"], decision["should_run"]) == (state, state == "eligible")


@pytest.mark.parametrize(
    ("summaries", "named"),
    [({"approvals": [{"id": "p", "status": "maybe"}]}, "approvals.0.status"), ({"aprovals": []}, "aprovals")],
)
def test_what_the_adapter_does_not_understand_is_refused(tmp_path, summaries, named):
    ran = projected(tmp_path, **summaries)
    assert ran.code == 1 and named in ran.json["error"]["message"]
