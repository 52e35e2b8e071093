import json
import re
import shlex
from datetime import UTC, datetime, timedelta

import pytest

from tests.attention.support import HOME_PATH, INBOXES, TOKEN, add_goal, gate, ids, plant, run_at, started
from tests.support import cli


@pytest.mark.parametrize("size", [9, 100])
@pytest.mark.parametrize("scoped_by", ["todo", "agent"])
def test_every_lane_shows_with_no_filter(tmp_path, size, scoped_by):
    project = started(tmp_path / "team", *(f"agent-{n}" for n in range(1, size + 1)))
    one, two, last = (project.add(f"Work {n}", "--claimed-by", f"agent-{n}") for n in (1, 2, size))
    scopes = {"todo": [("--blocks", one), ("--blocks", two)]}
    scopes["agent"] = [("--blocks-agent", "agent-1"), ("--blocks-agent", "agent-2")]
    gates = [gate(project, "May I?", *scope) for scope in scopes[scoped_by]]

    todos, summary = project.ok("global-todos"), project.ok("global-summary")
    assert (ids(todos["groups"]["runnable"]), ids(todos["groups"]["blocked"])) == ([last], [one, two])
    for rows in (project.ok("global-gates")["gates"], summary["gates"]):
        assert [(row["gate_id"], row["blocks"]) for row in rows] == [(gates[0], [one]), (gates[1], [two])]
    assert (summary["summary"]["runnable_todo_count"], summary["summary"]["open_gate_count"]) == (1, 2)
    assert summary["summary"]["lane_states"] == {"eligible": 1, "operator_gate": 2, "waiting": size - 3}
    assert (summary["lanes"][0]["agent_id"], summary["lanes"][0]["top_todo_id"]) == (f"agent-{size}", last)
    assert ids(project.ok("global-gates", "--agent-id", "agent-2")["gates"], "gate_id") == gates[1:]


@pytest.fixture
def busy(goal):
    held = goal.add("Migrate", "--claimed-by", "a")
    gate(goal, "Drop the table?", "--blocks", held)
    goal.ok("refresh-state", "--summary", "Planned", "--agent-id", "a")
    goal.add("Check it", "--action-kind", "review_pr", "--excluded-agent", "a")
    goal.add("Buy the domain", "--role", "user")
    return goal


@pytest.mark.parametrize("inbox", INBOXES)
def test_a_response_is_canonical_read_only_and_names_its_sources(busy, inbox):
    refs = busy.git("for-each-ref")
    found = cli(inbox, "--format", "json").json  # from outside any repository
    assert busy.git("for-each-ref") == refs
    assert found["schema_version"] == "global_manager_command_response_v0" and found["generated_at"]
    asked = found["request"]
    assert (asked["command"], asked["legacy_aliases"]) == (f"/loopx-{inbox}", [f"/loop-{inbox}"])
    assert (asked["dry_run"], asked["privacy_mode"]) == (True, "public_safe_summary")
    assert found["summary"]["source_surfaces"] and found["omissions"]
    assert len(found["boundary"]) == 6 and not any(found["boundary"].values())
    assert found["projects"] == [
        {"project": "project", "revision": busy.tip, "goal_count": 1, "sharing": None}
    ]


@pytest.mark.parametrize(
    "word", ["loop-global-summary", "loop-global-risks", "global-all", "loop-goal-summary"]
)
def test_unknown_commands_and_host_aliases_fail_with_help(word):
    ran = cli(word)
    assert (ran.code, ran.out) == (2, "")
    assert "Did you mean global-" in ran.err and "Usage" in ran.err


def test_actions_declare_their_authority_and_their_commands_work_from_anywhere(busy):
    actions = busy.ok("global-summary")["actions"]
    assert [(each["kind"], each["owner"], each["requires_user_approval"]) for each in actions] == [
        ("ask_user", "user", True),
        ("ask_user", "user", True),
        ("review", "agent", False),
        ("read_more", "agent", False),
    ]
    assert (actions[2]["target_agent_id"], actions[2]["requires_executor_separation"]) == ("b", True)
    text = busy.run("global-summary").out
    assert all(each["command"] in text for each in actions[:2])
    for each in actions:
        assert cli(*shlex.split(each["command"])[1:]).code == 0
    assert busy.ok("global-summary")["summary"]["decision_count"] == 0


def test_a_gate_names_what_it_formally_blocks_or_else_its_goal(goal):
    deploy = goal.add("Deploy", "--decision-scope", "production:action:web")
    other = goal.add("Deploy, by its title alone")
    goal.add("A reminder is no gate", "--role", "user")
    gate(goal, "Production?", "--decision-scope", "production:goal:*")
    gate(goal, "Go on at all?")
    scoped, wide = goal.ok("global-gates")["gates"]
    assert (scoped["blocks"], wide["blocks"], wide["goal_wide"]) == ([deploy], ["g"], True)
    assert (scoped["owner"], scoped["question"]) == ("user", "Production?") and scoped["next_safe_action"]
    assert other not in ids(goal.ok("global-todos")["todos"])


def test_readiness_and_review_are_apart_and_counted_before_the_limit(goal):
    review = goal.add("One", "--action-kind", "pr_reviewer", "--claimed-by", "a")
    preview = goal.add("Review the preview", "--action-kind", "preview", "--claimed-by", "b")
    due, gated, early, stuck, _ = (goal.add(title) for title in ("Due", "Gated", "Early", "Stuck", "Queued"))
    for todo, year in ((due, 2001), (gated, 2001), (early, 2999)):
        goal.ok("todo", "defer", todo, "--resume-when", f"resume_at:{year}-01-01")
    goal.ok("todo", "block", stuck, "--reason", "No disk")
    gate(goal, "Resume?", "--blocks", gated)
    found = goal.ok("global-todos")
    assert {name: ids(rows) for name, rows in found["groups"].items()} == {
        "runnable": [review, preview],
        "deferred_ready": [due],
        "blocked": [gated, stuck],
        "review": [review],
    }
    assert ids(found["source_warnings"], "kind") == ["readiness_conflict"]
    cut = goal.ok("global-todos", "--limit", "1")
    counts = ("matched_todo", "returned_todo", "runnable", "deferred_ready", "blocked", "review", "queued")
    assert [cut["summary"][f"{each}_count"] for each in counts] == [5, 1, 2, 1, 2, 1, 1]
    assert (cut["summary"]["truncated"], cut["summary"]["goal_scan_truncated"]) == (True, False)
    assert (ids(cut["todos"]), cut["groups"]["blocked"]) == ([review], [])
    assert ids(goal.ok("global-todos", "--limit", "1", "--agent-id", "b")["todos"]) == [preview]


def test_filters_leave_out_other_goals_and_a_miss_is_said(busy):
    add_goal(busy, "h", "z")
    busy.ok("refresh-state", "--goal-id", "h")
    busy.add("Other", "--goal-id", "h")
    gate(busy, "Other?", "--goal-id", "h", "--decision-scope", "none")
    for inbox, key in zip(INBOXES, ("lanes", "gates", "todos", "risks"), strict=True):
        assert {*ids(busy.ok(inbox)[key], "goal_id")} == {"g", "h"}
        assert {*ids(busy.ok(inbox, "--agent-id", "z")[key], "goal_id")} == {"h"}
        assert {*ids(busy.ok(inbox, "--goal-id", "g")[key], "goal_id")} == {"g"}
        missed = busy.ok(inbox, "--agent-id", "nobody")
        assert (missed[key], ids(missed["source_warnings"], "kind")) == ([], ["filter_matched_nothing"])


def test_the_summary_counts_progress_and_spend_in_its_range(goal):
    done, dropped = goal.add("Done"), goal.add("Dropped")
    goal.ok("todo", "complete", done)
    goal.ok("todo", "cancel", dropped)
    goal.ok("refresh-state", "--summary", "Wrote it")
    goal.ok("quota", "spend-slot", "--agent-id", "a", "--slots", "2", "--tokens", "9", "--cost-usd", "0.5")
    found = goal.ok("global-summary")
    assert ids(found["recent_progress"], "summary") == ["Wrote it", "Done"]
    assert (found["summary"]["progress_count"], found["spend"]) == (
        2,
        {"cost_usd": 0.5, "estimated_usd": 0, "reserved_usd": 0, "slots": 2, "tokens": 9},
    )
    later = datetime.now(UTC) + timedelta(hours=25)
    quiet = run_at(later, goal, "global-summary")
    assert (quiet["recent_progress"], quiet["spend"]["slots"]) == ([], 0)
    week = run_at(later, goal, "global-summary", time_range="1w")
    assert (week["request"]["time_range"], week["summary"]["progress_count"]) == ("7d", 2)
    assert goal.fails("global-summary", "--time-range", "0h", code=2)["code"] == "invalid_value"


def test_an_earlier_revision_can_be_read(goal):
    todo, before = goal.add("Work"), goal.tip
    goal.ok("todo", "complete", todo)
    assert goal.ok("global-todos")["todos"] == []
    assert ids(goal.ok("global-todos", "--at", before)["todos"]) == [todo]
    assert goal.fails("global-todos", "--at", "2001-01-01")["code"] == "revision_not_found"
    assert goal.fails("global-todos", "--at", "2001-99-01", code=2)["code"] == "invalid_value"


def test_no_registry_is_a_valid_empty_source_with_one_warning():
    found = cli("global-risks", "--format", "json").json
    assert (found["ok"], found["risks"], found["summary"]["source_warning_count"]) == (True, [], 1)
    assert "registry add" in cli("global-summary").out


def test_risks_come_from_each_producer_and_the_groups_partition_them(goal):
    todo = goal.add("Claimed", "--claimed-by", "a")
    goal.ok("refresh-state", "--classification", "validation_failed", "--todo-id", todo)
    plant(goal, {"goals/g/todos/leak.yaml": f"title: use {TOKEN}\n", "goals/g/todos/bad.yaml": "title: [\n"})
    found = run_at(datetime.now(UTC) + timedelta(days=3), goal, "global-risks", time_range="1h")
    assert (found["ok"], found["summary"]["source_health_ok"]) == (True, False)
    assert [(risk["category"], risk["kind"], risk["severity"]) for risk in found["risks"]] == [
        ("boundary_warning", "public_boundary_violation", "high"),
        ("failing_check", "unreadable_record", "high"),
        ("failing_check", "stale_claim", "action"),
        ("failing_check", "validation_failed", "action"),
        ("stale_run", "stale_latest_run_projection", "warning"),
    ]
    groups = found["groups"]
    assert groups["boundary_warnings"] + groups["failing_checks"] + groups["stale_runs"] == found["risks"]
    assert groups["stale_runs"][0]["latest_run_generated_at"]
    assert len({*ids(found["risks"], "occurrence_id")}) == 5
    for risk in found["risks"]:
        assert re.fullmatch(rf"[\w.]+:{risk['kind']}:[0-9a-f]{{16}}", risk["evidence_refs"][0])
        assert (risk["requires_user_approval"], risk["occurrence_count"]) == (False, 1)
    assert groups["rollback_candidates"] == []
    assert "rollback_candidate_source_unavailable" in ids(found["omissions"], "kind")
    assert ids(found["actions"], "kind") == ["read_more"]


def test_risks_and_warnings_are_bounded_and_say_so(goal):
    files = {f"goals/g/todos/bad-{n}.yaml": "[" for n in range(401)}
    plant(goal, files | {f"goals/broken-{n}/goal.yaml": "[" for n in range(9)})
    found = goal.ok("global-risks", "--limit", "500")
    totals = found["summary"]
    assert (totals["matched_risk_count"], totals["returned_risk_count"], len(found["risks"])) == (
        400,
        100,
        100,
    )
    assert totals["truncated"] and totals["source_rows_truncated"] and found["source_warnings_truncated"]
    assert (totals["source_warning_count"], len(found["source_warnings"])) == (11, 8)
    assert "410 rows" in found["source_warnings"][0]["message"]


def test_an_unverifiable_goal_fails_an_agents_risks_and_only_warns_elsewhere(goal):
    todo = goal.add("Work")
    plant(goal, {"goals/h/goal.yaml": "objective: x\nagents: {a: [\n"})
    assert goal.fails("global-risks", "--agent-id", "a")["code"] == "agent_scope_unavailable"
    assert ids(goal.ok("global-risks")["risks"], "goal_id") == ["h"]
    assert goal.ok("global-risks", "--agent-id", "a", "--goal-id", "g")["risks"] == []
    found = goal.ok("global-todos", "--agent-id", "a")
    assert (ids(found["todos"]), found["summary"]["degraded_goal_count"]) == ([todo], 1)
    assert ids(found["source_warnings"], "goal_id") == ["h"]


def test_a_leak_that_only_history_holds_is_a_risk_until_it_is_dismissed(tmp_path):
    project = started(tmp_path / "shop", "a")

    def leaks(*flags):
        return project.ok("global-risks", *flags)["groups"]["boundary_warnings"]

    path, clean = project.file_of(project.add("Work")), project.tip
    assert leaks() == []
    plant(project, {path: f"title: use {TOKEN}\n"})
    assert len(leaks()) == 1
    plant(project, {path: "title: Work\n"})
    [risk] = leaks("--agent-id", "a")
    assert risk["severity"] == "high" and path in risk["summary"] and TOKEN not in str(risk)
    assert risk in project.ok("global-summary")["risks"]
    assert project.should_run("a")["should_run"]
    assert leaks("--agent-id", "stranger") == leaks("--goal-id", "other") == leaks("--at", clean) == []
    assert leaks() == [risk]
    project.ok(*risk["next_safe_action"].partition(": loopx ")[2].split())
    assert leaks() == []


def test_a_planted_value_that_only_its_key_gives_away_is_masked(goal):
    todo, value = goal.add("Work"), TOKEN[4:]
    plant(goal, {goal.file_of(todo): f"title: Work\nimported:\n  api_key: {value}\n"})
    assert goal.show(todo)["imported"] == {"api_key": "[redacted]"}
    assert value not in goal.run("export").out


def test_a_history_that_cannot_be_scanned_is_a_warning(tmp_path):
    project = started(tmp_path / "shop", "a")
    (project.path / ".loopx-boundary").write_text("nonsense\n")
    found = project.ok("global-risks")
    assert [each["kind"] for each in found["source_warnings"]] == ["history_not_scanned"]
    assert found["summary"]["goal_count"] == 1


def test_every_response_passes_the_scan_with_leaks_planted_and_work_goes_on(tmp_path):
    project = started(tmp_path / "nightjar-site", "a", goal="nightjar")
    top, leak = "goals/nightjar", f"see {HOME_PATH} and {project.path}/x with {TOKEN}"
    run = f"---\ncreated_at: {datetime.now(UTC).isoformat()}\nclassification: needs_user_relay\n---\n{leak}\n"
    files = {
        f"{top}/todos/work.yaml": f"title: {leak}\n",
        f"{top}/todos/{TOKEN}.yaml": f"title: x\nstatus: blocked\nreason: {leak}\n",
        f"{top}/todos/bad.yaml": f"title: x\npriority: {TOKEN}\n",
        f"{top}/gates/ask.yaml": f"question: {leak}\nblocks: [{TOKEN}]\n",
        f"{top}/runs/run-1.md": run,
    }
    plant(project, files)
    assert str(tmp_path) not in str(project.ok("global-summary"))
    project.ok("boundary", "add-term", "nightjar")  # it must also hide what is cached
    saved = tmp_path / "responses"
    saved.mkdir()
    for inbox in INBOXES:
        (saved / f"{inbox}.json").write_text(json.dumps(project.ok(inbox)))
        (saved / f"{inbox}.txt").write_text(project.run(inbox).out)
    assert project.ok("scan", saved)["findings"] == []
    everything = "".join(path.read_text() for path in saved.iterdir())
    assert not any(secret in everything for secret in (TOKEN[4:20], "mallory", "nightjar"))
    assert ids(project.ok("global-todos")["groups"]["runnable"]) == ["work"]
    assert project.ok("global-risks")["groups"]["boundary_warnings"]


def test_a_files_name_never_becomes_shell_code(goal):
    plant(goal, {"goals/g/todos/$(touch x).yaml": "["})
    assert ids(goal.ok("global-risks")["risks"], "command") == ["loopx --project @project check"]


def test_a_shared_project_shows_how_far_ahead_it_is(goal, tmp_path):
    goal.git("init", "-q", "--bare", tmp_path / "hub.git")
    goal.git("remote", "add", "hub", tmp_path / "hub.git")
    goal.ok("remote", "set", "hub")
    goal.ok("sync")
    goal.add("Unpushed")
    assert goal.ok("global-todos")["projects"][0]["sharing"]["ahead_count"] == 1
    assert "1 commit to push" in goal.run("global-summary").out


def test_a_goal_filter_invents_no_risk_in_projects_that_lack_the_goal(tmp_path):
    started(tmp_path / "other", "a", goal="web")
    project = started(tmp_path / "one", "a", goal="api")
    assert project.ok("global-risks", "--goal-id", "api")["risks"] == []
