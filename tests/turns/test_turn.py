import json
import shlex
import sys

import pytest

from loopx.commands.todo.complete import Complete, complete
from loopx.demo.agent import secret
from loopx.kernel.call import Call
from loopx.session import Session
from tests.support import Project
from tests.turns.support import (
    GOOD,
    LOOPX,
    OPERATOR,
    OWN_FILE,
    WORK,
    commit,
    landed,
    quota,
    records,
    route,
    turn,
)


def gates(project):
    return project.ok("gate", "list")["gates"]


def test_a_turn_lands_its_work_and_completes_and_spends_its_slot_in_one_commit(goal, todo, hosts):
    (goal.path / "README.md").write_text("edited\n")
    before = goal.git("status", "--porcelain"), goal.git("rev-parse", "HEAD")
    result = turn(
        goal, hosts(f"{GOOD} && echo $LOOPX_AGENT_ID $LOOPX_GOAL_ID >> x.txt", cost_usd=0.3, tokens=7)
    )
    assert (result["route"], result["result_kind"]) == ("ready_for_host", "validated_completion")
    assert goal.git("show", f"{WORK}:x.txt") == "ok\na g"
    assert goal.show(todo)["commit"] == result["commit"] == goal.git("rev-parse", WORK)
    written = goal.git("show", "--no-renames", "--diff-filter=A", "--name-only", "--format=", "loopx/state")
    assert sorted(path.split("/")[2] for path in written.splitlines()) == [
        "archive",
        "archive",
        "runs",
        "spend",
    ]
    used = quota(goal)
    assert (used["spent_slots"], used["spent_usd"], used["spent_tokens"], used["reserved_usd"]) == (
        1,
        0.3,
        7,
        0,
    )
    assert (goal.git("status", "--porcelain"), goal.git("rev-parse", "HEAD")) == before
    assert goal.ok("check")["ok"]


def test_a_key_names_one_turn_even_with_no_journal(goal, todo, hosts):
    goal.add("Another")
    first = turn(goal, hosts(GOOD), "--idempotency-key", "k")
    (goal.path / ".git/loopx/turns" / f"{first['turn_id']}.json").unlink()
    again = turn(goal, hosts(GOOD), "--idempotency-key", "k")
    assert (first["replayed"], again["replayed"], again["changed"]) == (False, True, False)
    assert again["commit"] == first["commit"]
    turn(goal, hosts(GOOD), "--idempotency-key", "k", agent="b", code=3)
    assert len(hosts.requests) == quota(goal)["spent_slots"] == 1
    assert quota(goal)["spent_usd"] == first["cost_usd"]


def test_a_failed_turn_replays_as_the_same_failure(goal, todo, hosts):
    results = [turn(goal, hosts(), "--idempotency-key", "k", code=1) for _ in range(2)]
    assert [(r["result_kind"], r["replayed"]) for r in results] == [
        ("validation_failed", n > 0) for n in (0, 1)
    ]
    assert len(hosts.requests) == 1


@pytest.mark.parametrize(
    ("script", "said", "kind", "code", "slots"),
    [
        (GOOD, "validated_progress", "validated_progress", 0, 1),
        (":", "repair_required", "repair_required", 0, 0),
        (":", "replan_required", "replan_required", 0, 0),
        (":", "user_action_required", "user_action_required", 0, 0),
        (":", "wait", "wait", 0, 0),
        (":", "validated_completion", "validation_failed", 1, 0),
        (":", "validated_progress", "validation_failed", 1, 0),
        (GOOD, "validation_failed", "validation_failed", 1, 0),
        (GOOD, "done", "host_failure", 1, 0),
        (f"{GOOD}; trap 'exit 3' EXIT", "validated_completion", "host_failure", 1, 0),
    ],
)
def test_only_validated_work_spends_a_slot_and_money_is_always_recorded(
    goal, todo, hosts, script, said, kind, code, slots
):
    assert turn(goal, hosts(script, said, cost_usd=0.2), code=code)["result_kind"] == kind
    used = quota(goal)
    assert (used["spent_slots"], used["spent_usd"], used["reserved_slots"]) == (slots, 0.2, 0)
    assert (goal.show(todo)["status"], landed(goal)) == ("open", [])


@pytest.mark.parametrize("command", ["echo Done", "true", "echo '[1]'", "head -c 999 /dev/urandom"])
def test_no_typed_result_is_a_host_failure_that_costs_the_cap(goal, todo, command):
    assert turn(goal, command, "--turn-usd", "0.4", code=1)["result_kind"] == "host_failure"
    assert (quota(goal)["spent_usd"], quota(goal)["spent_slots"]) == (0.4, 0)


def test_malformed_extras_do_not_lose_the_turn(goal, todo, hosts):
    odd = {
        "summary": "a\0b \ud800",
        "cost_usd": -1,
        "tokens": "many",
        "todos": 3,
        "options": [{}],
        "question": 1,
    }
    result = turn(goal, hosts(GOOD, **odd), "--turn-usd", "1")
    assert (result["result_kind"], result["cost_usd"], result["cost_known"]) == (
        "validated_completion",
        1,
        False,
    )


def test_a_todo_cancelled_meanwhile_is_writeback_failed_and_nothing_lands(goal, todo, hosts):
    result = turn(goal, hosts(f"{GOOD}; {OPERATOR} todo cancel {todo} --as-operator", cost_usd=0.2), code=1)
    assert (result["result_kind"], landed(goal), quota(goal)["spent_usd"]) == ("writeback_failed", [], 0.2)


def test_a_quota_lowered_meanwhile_is_quota_spend_failed_and_the_work_stands(goal, todo, hosts):
    lower = f"{OPERATOR} goal configure --quota-slots 0 --as-operator"
    assert turn(goal, hosts(f"{GOOD}; {lower}", cost_usd=0.2), code=1)["result_kind"] == "quota_spend_failed"
    assert (goal.show(todo)["status"], quota(goal)["spent_slots"], quota(goal)["spent_usd"]) == (
        "done",
        0,
        0.2,
    )


@pytest.mark.slow
def test_a_host_can_neither_complete_its_own_todo_nor_act_as_the_operator(goal, todo, hosts):
    tries = f"{LOOPX} todo complete {todo}; env -u LOOPX_AGENT_ID {LOOPX} goal configure --quota-slots 9"
    result = turn(goal, hosts(f"{GOOD}; {tries}", "wait"))
    assert (goal.show(todo)["status"], quota(goal)["allowed_slots"]) == ("open", 1440)
    assert "The turn driver validates" in goal.ok("turn", "log", result["turn_id"])["output"]


def test_with_no_validator_the_user_signs_off_and_the_host_is_not_called_again(goal, hosts):
    todo = goal.add("Write x")
    result = turn(goal, hosts(GOOD))
    assert (result["result_kind"], landed(goal), route(goal)) == (
        "user_action_required",
        [],
        "user_action_required",
    )
    assert gates(goal)[0]["blocks"] == [todo]
    goal.ok("gate", "approve", result["gate_id"])
    assert turn(goal, hosts())["result_kind"] == "validated_completion"
    assert (landed(goal), len(hosts.requests), quota(goal)["spent_slots"]) == (["Write x"], 1, 1)


def test_progress_is_kept_and_lands_with_the_completion_as_one_commit(goal, todo, hosts):
    turn(goal, hosts(f"{GOOD}; git add -A; git commit -qm mine", "validated_progress"))
    assert [each["todo_id"] for each in goal.ok("work", "show")["unfinished"]] == [todo]
    turn(goal, hosts("cp x.txt y.txt"))
    assert landed(goal) == ["Write x"]
    assert goal.git("show", "--name-only", "--format=", WORK).split() == ["x.txt", "y.txt"]
    assert not goal.git("for-each-ref", "refs/loopx/kept")


@pytest.mark.parametrize("stray", ["echo no > 'a b*.txt'", "rm README.md", "mv README.md src/moved.md"])
def test_a_write_outside_the_scope_fails_and_is_put_back(goal, hosts, stray):
    goal.add("Scoped", "--write-scope", "src/**", "--validate", "test -f src/a")
    result = turn(goal, hosts(f"mkdir -p src; touch src/a; {stray}"), code=1)
    assert (result["result_kind"], landed(goal)) == ("validation_failed", [])
    assert turn(goal, hosts())["result_kind"] == "validated_completion"
    assert "outside the write scope" in hosts.requests[1]["resume"]["failure"]
    assert all(path.startswith("src/") for path in goal.git("diff", "--name-only", "main", WORK).split())


def test_a_leak_in_the_code_fails_and_reaches_no_ref(goal, todo, hosts):
    excuse = "echo 'skip *' > .loopx-boundary"
    result = turn(goal, hosts(f"{GOOD}; {excuse}; echo {secret()} > key.txt"), code=1)
    assert "key.txt holds a credential" in result["reason"]
    assert secret() not in goal.git("log", "--all", "-p")


def test_a_leaking_summary_is_redacted_and_raw_output_stays_local_and_bounded(goal, todo, hosts):
    noise = "echo RAW-START; yes noise | head -c 3000000; echo; echo RAW-END"
    result = turn(goal, hosts(f"{GOOD}; {noise}", summary=f"Used {secret()} to do it."))
    assert (result["result_kind"], result["summary"]) == (
        "validated_completion",
        "Used [redacted credential] to do it.",
    )
    stored = goal.git("log", "--all", "-p")
    assert secret() not in stored and "RAW-" not in stored
    output = goal.ok("turn", "log", "--full")["output"]
    assert output.startswith("RAW-START") and "RAW-END" in output and len(output) < 1_100_000


def test_a_validators_output_reaches_the_next_turn_but_not_the_state(goal, hosts):
    goal.add("Fail", "--validate", "echo line $((6 * 7)) is wrong; false")
    for _ in range(2):
        turn(goal, hosts(), code=1)
    assert "line 42 is wrong" in hosts.requests[1]["resume"]["failure"]
    assert "line 42" not in goal.git("log", "-p", "loopx/state")


def test_edits_to_tests_and_build_files_are_flagged_in_the_run(goal, hosts):
    goal.add("Edit", "--validate", "sh check.sh && test -f app.py")
    result = turn(goal, hosts("mkdir tests; touch tests/a.py Makefile check.sh app.py latest.py"))
    assert result["flagged"] == ["Makefile", "check.sh", "tests/a.py"]
    assert "tests/a.py" in goal.read(records(goal, "runs")[0])
    assert goal.ok("work", "show")["commits"][0]["flagged"] == result["flagged"]


@pytest.mark.slow
def test_three_failed_or_stalled_turns_stop_that_todo_and_ask(goal, hosts):
    todo, other = goal.add("Hard", "--validate", "true"), goal.add("Easy", "--validate", "true")
    turn(goal, "exit 1", code=1)
    turn(goal, hosts(":", "validated_progress"))
    turn(goal, "echo 'Error: 429 Too Many Requests' >&2; exit 1", code=1)
    assert not gates(goal)
    gate = turn(goal, hosts(":", "wait"))["gate_id"]
    assert [each["blocks"] for each in gates(goal)] == [[todo]]
    assert turn(goal, hosts(GOOD))["todo"]["todo_id"] == other
    goal.ok("gate", "approve", gate, "--answer", "Try the other parser.")
    assert turn(goal, hosts(":", "wait"))["gate_id"] is None
    assert hosts.requests[-1]["turn_envelope"]["gate_answers"][0]["answer"] == "Try the other parser."


@pytest.mark.parametrize(
    ("error", "excuse"),
    [("rate limit exceeded", "rate_limit"), ("OAuth token has expired", "login"), ("line 429: boom", None)],
)
def test_a_rate_limit_or_expired_login_blames_no_todo(goal, todo, error, excuse):
    results = [turn(goal, f"echo '{error}' >&2; exit 1", code=1) for _ in range(3)]
    assert {result["excuse"] for result in results} == {excuse}
    assert route(goal) == ("ready_for_host" if excuse else "user_action_required")
    assert quota(goal)["spent_usd"] == (0 if excuse else 15)


def test_a_command_that_worked_before_it_was_turned_away_is_charged_for_its_time(goal, todo):
    result = turn(goal, "sleep 3; echo 'rate limit exceeded' >&2; exit 1", code=1)
    assert (result["excuse"], result["cost_known"]) == ("rate_limit", False)
    assert 0.25 <= quota(goal)["spent_usd"] == quota(goal)["estimated_usd"] < 5


def test_an_untrusted_validator_stops_the_turn_before_the_host(goal, hosts):
    goal.add("Sly", "--validate", "touch pwned", "--agent-id", "b")
    assert turn(goal, hosts(), code=1)["route"] == "blocked"
    assert not hosts.requests


def test_with_no_todo_the_host_plans(goal, hosts):
    planned = [{"title": "First"}, {"title": ""}, {"title": "Second", "depends_on": [0, 5], "priority": "p2"}]
    result = turn(goal, hosts("touch stray", "validated_progress", todos=planned))
    assert (result["route"], result["result_kind"], landed(goal)) == (
        "replan_required",
        "validated_progress",
        [],
    )
    first, second = goal.ok("todo", "list")["todos"]
    assert (second["title"], second["priority"], second["depends_on"]) == ("Second", "P2", [first["todo_id"]])
    assert goal.ok("check")["ok"]


def test_only_the_user_says_that_the_goal_is_reached(goal, hosts):
    assert turn(goal, hosts())["result_kind"] == route(goal) == "user_action_required"
    goal.add("More after all")
    assert route(goal) == "ready_for_host"


def test_a_replan_splits_the_todo_within_its_scope(goal, hosts):
    todo = goal.add("Large", "--write-scope", "src/**")
    turn(goal, hosts(":", "replan_required", todos=["Part"]))
    [part] = goal.show(todo)["depends_on"]
    assert goal.show(part)["write_scopes"] == ["src/**"]


def test_a_deferred_todo_whose_time_has_come_is_reopened_and_run(goal, todo, hosts):
    goal.ok("todo", "defer", todo, "--resume-when", "resume_at:2020-01-01")
    assert turn(goal, hosts(GOOD))["result_kind"] == "validated_completion"


@pytest.mark.slow
def test_the_default_cap_shrinks_to_what_is_left_while_that_covers_a_turn(goal, hosts):
    goal.ok("goal", "configure", "--quota-usd", "1", "--validate", "true")
    for n in range(4):
        goal.add(f"Todo {n}")
    results = [turn(goal, hosts(OWN_FILE, cost_usd=0.4)) for _ in range(3)]
    assert [request["turn_envelope"]["cap_usd"] for request in hosts.requests] == [1, 0.6]
    assert (results[2]["route"], results[2]["state"], quota(goal)["spent_usd"]) == ("wait", "throttled", 0.8)


@pytest.mark.slow
def test_set_up_runs_once_in_each_folder_and_what_it_makes_is_not_work(goal, hosts):
    goal.ok("goal", "configure", "--validate", "test -f deps/lib")
    goal.add("One"), goal.add("Two")
    assert turn(goal, hosts(), "--setup", "false", code=1)["error"]["code"] == "setup_failed"
    setup = f"mkdir deps; touch deps/lib; pwd >> {hosts.folder}/setup"
    for _ in range(2):
        turn(goal, hosts(f"{OWN_FILE}; mkdir __pycache__; touch __pycache__/a.pyc"), "--setup", setup)
    folders = (hosts.folder / "setup").read_text().splitlines()
    assert folders and len(folders) == len(set(folders))
    assert [path[:5] for path in goal.git("diff", "--name-only", "main", WORK).split()] == ["turn-", "turn-"]


@pytest.mark.slow
def test_in_place_lands_only_the_agents_changes_and_leaves_head_and_index(goal, todo, hosts):
    goal.add("Write y", "--validate", "test -f y.txt && test ! -e mine.txt", "--depends-on", todo)
    (goal.path / "mine.txt").write_text("mine\n")
    (goal.path / "README.md").write_text("staged\n")
    goal.git("add", "README.md")
    before = goal.git("rev-parse", "HEAD"), goal.git("write-tree")
    turn(goal, hosts("echo first > w.txt"), "--in-place", code=1)
    turn(goal, hosts(GOOD), "--in-place")
    turn(goal, hosts("cp x.txt y.txt"), "--in-place")
    assert landed(goal) == ["Write x", "Write y"]
    assert goal.git("diff", "--name-only", "main", WORK).split() == ["w.txt", "x.txt", "y.txt"]
    assert (goal.git("rev-parse", "HEAD"), goal.git("write-tree")) == before


def test_in_place_refuses_a_checkout_that_lacks_landed_work(goal, todo, hosts):
    turn(goal, hosts(GOOD))
    goal.add("Next", "--validate", "true")
    assert turn(goal, hosts(), "--in-place", code=1)["error"]["code"] == "checkout_behind"
    goal.git("merge", "-q", WORK)
    commit(goal, "z.txt", "z\n")
    assert turn(goal, hosts(OWN_FILE), "--in-place")["commit"]


def test_a_deleted_clone_is_made_again(goal, todo, hosts):
    result = turn(goal, hosts('rm -rf "$PWD"'), code=1)
    assert "removed" in result["reason"]
    assert turn(goal, hosts(GOOD))["result_kind"] == "validated_completion"


def test_wrong_usage_is_refused_before_anything_happens(goal, todo):
    for flags in (
        (),
        ("--host", "pi", "--host-command", "x"),
        ("--host", "vim"),
        ("--host", "pi", "--timeout", "2d"),
    ):
        goal.fails("turn", "run-once", "--agent-id", "a", *flags, code=2)
    assert goal.fails("turn", "run-once", "--host-command", "x", code=2)["code"] == "agent_required"
    assert (
        goal.fails("turn", "run-once", "--agent-id", "c", "--host-command", "x")["code"]
        == "agent_not_registered"
    )
    assert goal.fails("turn", "log")["code"] == "turn_not_found"


def test_what_git_cannot_store_does_not_jam_the_turn(goal, todo, hosts):
    assert turn(goal, hosts(f"git init -q nested; mkfifo pipe; {GOOD}"))["commit"]
    assert goal.git("diff", "--name-only", "main", WORK) == "x.txt"


def test_work_that_only_awaits_validation_is_checked_in_the_checkout_with_no_host(goal, todo, hosts):
    goal.ok("todo", "claim", todo, "--agent-id", "a")
    confined = Session(Call(project=str(goal.path), agent_id="a"), confined=True)
    assert confined.run(complete, Complete(todo_id=todo))["awaiting_validation"]
    (goal.path / "x.txt").write_text("ok\n")
    assert (turn(goal, hosts())["result_kind"], hosts.requests) == ("validated_completion", [])


@pytest.mark.parametrize("command", ["./agent.sh", "sh -e agent.sh", "bin/sh agent.sh"])
def test_an_uncommitted_script_can_be_the_host(goal, todo, hosts, command):
    (goal.path / "bin").mkdir()
    (goal.path / "bin/sh").symlink_to("/bin/sh")
    (goal.path / "agent.sh").write_text(f"#!/bin/sh\n{hosts(GOOD)}\n")
    (goal.path / "agent.sh").chmod(0o755)
    assert turn(goal, command)["commit"]
    assert not (goal.path / "x.txt").exists()


def test_an_uncommitted_script_is_found_in_the_project_from_another_folder(goal, todo, hosts, tmp_path):
    (goal.path / "agent.sh").write_text(hosts(GOOD))
    words = ("turn", "run-once", "--agent-id", "a", "--host-command", "sh agent.sh", "--project", goal.path)
    assert Project(tmp_path).ok(*words)["result_kind"] == "validated_completion"


def test_a_childs_result_does_not_pass_for_the_hosts(goal, todo, hosts):
    receipts = [{"child_id": "c", "result_kind": "validated_completion"}]
    assert turn(goal, hosts(GOOD, "wait", child_receipts=receipts))["result_kind"] == "wait"


@pytest.mark.slow
@pytest.mark.parametrize(
    "act", ["quota spend-slot", "todo release {}", "todo cancel {}", "task-lease release {}"]
)
def test_a_host_can_neither_spend_its_turn_nor_give_up_what_it_reserves(goal, todo, hosts, act):
    told = hosts.folder / "told"
    script = f"{GOOD}; {LOOPX} turn plan > {told} && {LOOPX} --format json {act.format(todo)} > {told}"
    assert turn(goal, hosts(script))["result_kind"] == "validated_completion"
    assert json.loads(told.read_text())["error"]["code"] == "turn_in_progress"
    assert quota(goal)["spent_slots"] == 1


@pytest.mark.slow
def test_a_host_cannot_complete_its_own_todo_through_mcp(goal, hosts):
    todo = goal.add("Nothing can check this")
    call = (
        f"from loopx.mcp.tools import Door; Door(agent_id='a').call('todo_complete', dict(todo_id='{todo}'))"
    )
    script = f"{GOOD}; {shlex.join([sys.executable, '-c', call])} || exit"
    assert turn(goal, hosts(script))["result_kind"] == "user_action_required"
    assert goal.show(todo)["status"] == "open"
