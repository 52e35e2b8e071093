import json
import os

import pytest

from tests.support import cli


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


def test_a_project_given_by_name_supplies_its_private_terms(goal, tmp_path, monkeypatch):
    goal.ok("boundary", "add-term", "bluefalcon")
    file = tmp_path / "summaries.json"
    file.write_text(json.dumps({"goal_id": "g", "objective": "Ship bluefalcon"}))
    monkeypatch.chdir(tmp_path)
    ran = cli("session-runtime", file, "--project", f"@{goal.path.name}", "--format", "json")
    objective = ran.json["goal_state"]["objective"]
    assert objective.startswith("Ship ") and "bluefalcon" not in objective
