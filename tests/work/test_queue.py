"""Submissions and the landing queue, through the command line."""

import pytest

from tests.turns.support import WORK, quota, response, wait_for

pytestmark = pytest.mark.slow

ALONE = ("--agent", "a")


def test_an_agent_goes_on_while_its_work_waits_with_a_claim_and_a_slot_but_no_money(rig):
    rig.configure("--quota-usd", "100")
    rig.add_all("one", "two", "three")
    run = rig.start_paused("--until-idle", *ALONE, waiting=3)
    wait_for(lambda: rig.work()["one"]["status"] == "validating")
    assert rig.files() == []
    assert (rig.todo("one")["status"], rig.todo("one")["claimed_by"]) == ("open", "a")
    waiting = quota(rig.project)
    assert (waiting["spent_slots"], waiting["reserved_slots"]) == (0, 3)
    assert (waiting["spent_usd"], waiting["reserved_usd"]) == (1.5, 0)

    rig.resume()
    summary = response(run)
    assert (summary["completed_count"], summary["landed_count"], summary["cost_usd"]) == (3, 3, 1.5)
    assert rig.landed() == ["one", "two", "three"]
    row = rig.work()["three"]
    assert (row["status"], row["files"], row["cost_usd"]) == ("landed", ["three.txt"], 0.5)
    assert row["commit"] == rig.project.git("rev-parse", WORK)
    after = quota(rig.project)
    assert (after["spent_slots"], after["reserved_slots"], after["spent_usd"]) == (3, 0, 1.5)


def test_work_that_no_validator_can_judge_lands_when_it_is_approved(rig):
    rig.configure("--unset", "validators")
    todo_id = rig.add("one")
    assert rig.project.fails("work", "approve", todo_id)["code"] == "no_submission"
    rig.run()
    assert rig.work()["one"]["status"] == "held"
    assert "No validator" in rig.work()["one"]["reason"]
    assert rig.files() == []
    assert rig.project.ok("work", "approve", todo_id)["submission"]["status"] == "landed"
    assert (rig.files(), rig.todo("one")["status"], rig.turns) == (["one.txt"], "done", ["one"])
    assert rig.gates() == []


@pytest.mark.parametrize("limit", ["max_turns", "max_usd", "stop", "until", "slots"])
def test_every_limit_lets_the_queue_drain(rig, limit):
    rig.add("one")
    flags = {
        "max_turns": ("--max-turns", "1"),
        "max_usd": ("--max-usd", "0.7", "--turn-usd", "0.5"),
        "stop": ("--max-turns", "9"),
        "until": ("--until", "4s"),
        "slots": ("--until-idle",),
    }[limit]
    if limit in ("stop", "until"):
        rig.add("two", "--depends-on", rig.ids["one"])
    else:
        rig.add("two")
    if limit == "slots":
        rig.configure("--quota-slots", "1")
    if limit == "until":
        rig.validator_also("if [ -e one.txt ]; then sleep 4; fi")
    run = rig.start_paused(*flags, *ALONE, waiting=1)
    if limit == "stop":
        assert rig.project.ok("run", "--stop")["stopping"] == ["a"]
    rig.resume()
    summary = response(run)
    assert summary["stopped_by"] == limit.replace("slots", "idle")
    assert (summary["completed_count"], rig.turns, rig.files()) == (1, ["one"], ["one.txt"])


def leave_queued(rig, count):
    """Kill a run whose work waits, so that the next one finds all of it in the queue at once."""
    run = rig.start_paused("--until-idle", *ALONE, waiting=count)
    run.terminate()
    response(run)
    rig.resume()


def take_turns(rig):
    """Make the validator one that cannot overlap, so that the queue has to batch."""
    rig.validator_also(
        'exec 9> "$RIG/port"; flock -n 9 || { echo "Address already in use"; exit 1; }; sleep 0.3'
    )


def test_a_batch_lands_on_one_run_and_its_commits_name_the_one_that_passed(rig):
    take_turns(rig)
    rig.add_all("one", "two", "three")
    leave_queued(rig, 3)
    before = len(rig.lines("passed"))
    assert rig.run()["turn_count"] == 0
    tip = rig.project.git("rev-parse", WORK)
    assert rig.lines("passed")[before:] == [rig.tree(tip)]
    work = rig.work()
    assert [work[title]["validated_with"] for title in rig.ids] == [tip, tip, None]
    assert rig.landed() == ["one", "two", "three"]


def test_a_batch_that_landed_just_before_a_crash_is_recorded_and_not_landed_again(rig, monkeypatch):
    def crash(*_):
        raise KeyboardInterrupt

    take_turns(rig)
    rig.add_all("one", "two", "three")
    leave_queued(rig, 3)
    with monkeypatch.context() as patched:
        patched.setattr("loopx.work.outcomes.Outcomes.landed", crash)
        rig.project.run("turn", "run-once", "--agent-id", "a", "--host-command", rig.host)
    tip = rig.project.git("rev-parse", WORK)
    assert (rig.landed(), rig.todo("one")["status"]) == (["one", "two", "three"], "open")
    summary = rig.run()
    assert (summary["turn_count"], summary["completed_count"]) == (0, 3)
    assert rig.project.git("rev-parse", WORK) == tip
    assert [rig.work()[title]["validated_with"] for title in rig.ids] == [tip, tip, None]


def test_a_goal_can_have_every_commit_validated(rig):
    take_turns(rig)
    rig.configure("--validate-every-commit")
    rig.add_all("one", "two", "three")
    leave_queued(rig, 3)
    rig.run()
    for row in rig.work().values():
        assert (row["status"], row["validated_with"]) == ("landed", None)
        assert rig.tree(row["commit"]) in rig.lines("passed")


def test_a_batch_that_fails_is_split_and_only_the_guilty_todo_goes_back(rig):
    take_turns(rig)
    rig.add("one")
    rig.add("two", first="echo bad > two.txt")
    rig.add("three")
    leave_queued(rig, 3)
    rig.run()
    assert rig.turns == ["one", "two", "three", "two"]
    assert rig.landed() == ["one", "three", "two"]


def test_what_a_formatter_rewrites_in_a_batch_lands_and_has_passed(rig):
    take_turns(rig)
    rig.configure("--validate", "sed -i 's/ok  *$/ok/' *.txt README.md || true", "--validate", rig.validator)
    for title in ("one", "two", "three"):
        rig.add(title, does=f"echo 'ok  ' > {title}.txt; echo 'ok  ' > {title}.keep")
    leave_queued(rig, 3)
    rig.run()
    assert rig.project.git("grep", "-l", "ok $", WORK, "--", "*.txt", check=False) == ""
    assert rig.project.git("grep", "-l", "ok  $", WORK, "--", "*.txt", check=False) == ""
    assert rig.tree(WORK) in rig.lines("passed")
    assert rig.turns == rig.landed() == ["one", "two", "three"]


def test_a_todo_cannot_pass_on_the_work_of_one_that_is_then_cancelled(rig):
    rig.add("unwanted")
    rig.add("leans", "--validate", "test -e unwanted.txt")
    run = rig.start_paused("--max-turns", "2", *ALONE, waiting=2)
    rig.project.ok("todo", "cancel", rig.ids["unwanted"], "--reason", "Not wanted")
    rig.resume()
    response(run)
    assert (rig.files(), rig.work()["leans"]["status"]) == ([], "returned")


def test_a_path_validator_runs_only_for_work_that_changes_its_paths(rig):
    rig.configure("--validate-path", "docs/**=grep -q Title docs/page.md")
    rig.add("code")
    rig.add("page", first="mkdir docs; echo x > docs/page.md", does="echo Title > docs/page.md")
    rig.run(*ALONE)
    assert rig.turns == ["code", "page", "page"]
    assert "grep -q Title" in rig.requests("page")[1]["resume"]["failure"]
    assert rig.text("docs/page.md") == "Title"


def test_the_stored_set_up_runs_again_only_when_a_manifest_changes(rig):
    rig.commit({"package.json": "1\n", ".gitignore": "installed\n"})
    rig.configure("--setup", f"cp package.json installed; echo ran >> {rig.folder}/setups")
    rig.validator_also("cmp package.json installed || exit 1")
    rig.add("one", does="cmp package.json installed && echo ok > one.txt")
    rig.add("two")
    rig.add("bump", does="echo 2 > package.json")
    rig.once()
    before = len(rig.lines("setups"))
    rig.once()
    assert len(rig.lines("setups")) == before
    assert rig.once()["result_kind"] == "validated_completion"
    assert len(rig.lines("setups")) == before + 1
    assert rig.files() == [".gitignore", "one.txt", "package.json", "two.txt"]


def test_a_set_up_that_loses_the_network_blames_no_todo(rig, monkeypatch):
    monkeypatch.setattr("loopx.work.setup.RETRY_PAUSES", ())
    rig.commit({"package.json": "1\n"})
    offline = rig.folder / "offline"
    rig.configure("--setup", f"if [ -e {offline} ]; then echo 'Could not resolve host: x'; exit 1; fi")
    rig.add("bump", does='echo 2 > package.json; touch "$RIG/offline"')
    assert rig.once()["error"]["code"] == "setup_failed"
    assert rig.work()["bump"]["status"] == "queued"
    offline.unlink()
    assert rig.once()["result_kind"] == "validated_completion"
    assert (rig.turns, rig.text("package.json")) == (["bump"], "2")


def test_work_that_breaks_the_set_up_goes_back_and_can_be_repaired(rig):
    rig.commit({"package.json": "good\n"})
    rig.configure("--setup", "grep -q good package.json || { echo no such package; exit 1; }")
    rig.add("bump", first="echo typo > package.json", does="echo good again > package.json")
    rig.run(*ALONE)
    assert "no such package" in rig.requests("bump")[1]["resume"]["failure"]
    assert rig.text("package.json") == "good again"


def test_the_todo_that_holds_up_the_most_work_goes_first(rig):
    rig.add("leaf")
    rig.add("root")
    rig.add("next", "--depends-on", rig.ids["root"], does="test -e root.txt && echo ok > next.txt")
    rig.add("urgent", "--priority", "P0")
    rig.run(*ALONE)
    assert rig.turns == ["urgent", "root", "leaf", "next"]
    assert "next.txt" in rig.files()


def test_scopes_are_kept_apart_but_no_agent_idles_for_that(rig):
    rig.add("api1", "--write-scope", "api*", does="await api2.requests; echo ok > api1.txt")
    rig.add("api2", "--write-scope", "api*")
    rig.add("web", "--write-scope", "web*")
    rig.run()
    assert sorted(rig.turns[:2]) == ["api1", "web"]
    assert rig.landed()[0] == "web"
    assert len({line.split()[1] for line in rig.lines("turns") if line.startswith("api")}) == 2


def test_an_idle_agent_takes_over_the_repair_of_a_busy_one(rig):
    rig.validator_also("if grep -qs bad flawed.txt; then await long.requests; fi")
    rig.add("flawed", first="echo bad > flawed.txt; echo ok > kept.txt", does="echo ok > flawed.txt")
    rig.add("long", "--excluded-agent", "b", does="await repaired; echo ok > long.txt")
    rig.script("flawed", does='echo ok > flawed.txt; touch "$RIG/repaired"')
    rig.add("other", "--claimed-by", "b", does="await long.requests; echo ok > other.txt")
    rig.run()
    assert [line for line in rig.lines("turns") if "flawed" in line] == ["flawed a", "flawed b"]
    assert rig.files() == ["flawed.txt", "kept.txt", "long.txt", "other.txt"]


def test_two_single_turns_share_one_queue(rig):
    rig.add_all("one", "two")
    rig.touch("paused")
    processes = [rig.start("turn", "run-once", "--agent-id", agent) for agent in "ab"]
    rig.wait_for_queue(2)
    rig.resume()
    assert [response(process)["result_kind"] for process in processes] == ["validated_completion"] * 2
    assert sorted(rig.landed()) == ["one", "two"]
    assert rig.tree(WORK) in rig.lines("passed")


def test_two_runs_share_one_queue_and_each_counts_its_own_work(rig):
    for title, agent in (("one", "a"), ("two", "b"), ("three", "b")):
        rig.add(title, "--claimed-by", agent)
    rig.touch("paused")
    processes = [rig.start("run", "--until-idle", "--agent", agent) for agent in "ab"]
    rig.wait_for_queue(3)
    rig.resume()
    summaries = [response(process) for process in processes]
    assert [(each["turn_count"], each["completed_count"]) for each in summaries] == [(1, 1), (2, 2)]
    assert sorted(rig.landed()) == ["one", "three", "two"]


def test_a_todo_that_is_gated_cancelled_or_reworded_while_its_work_waits(rig):
    rig.add_all("gated", "cancelled", "plain")
    rig.add("reworded", first="echo old > reworded.txt")
    run = rig.start_paused("--until-idle", *ALONE, waiting=4)
    project = rig.project
    gate_id = project.ok("gate", "open", "May it?", "--blocks", rig.ids["gated"])["gate"]["gate_id"]
    project.ok("todo", "cancel", rig.ids["cancelled"], "--reason", "Not wanted")
    project.ok("todo", "update", rig.ids["reworded"], "--description", "Say ok")
    rig.resume()
    response(run)
    statuses = {title: row["status"] for title, row in rig.work().items()}
    assert statuses == {"gated": "held", "cancelled": "dropped", "plain": "landed", "reworded": "landed"}
    assert (rig.files(), rig.text("reworded.txt")) == (["plain.txt", "reworded.txt"], "ok")
    assert "reworded" in rig.requests("reworded")[1]["resume"]["failure"]

    project.ok("gate", "approve", gate_id)
    summary = rig.run()
    assert (summary["turn_count"], summary["completed_count"]) == (0, 1)
    assert rig.todo("gated")["status"] == "done"


def test_an_agent_does_not_conflict_with_its_own_queued_work(rig):
    for title in ("one", "two", "three"):
        rig.add(title, does=f"echo {title} >> log.txt")
    run = rig.start_paused("--until-idle", *ALONE, waiting=3)
    rig.resume()
    assert response(run)["turn_count"] == 3
    assert rig.text("log.txt").split() == rig.landed() == ["one", "two", "three"]


def test_work_on_top_of_returned_work_lands_without_it_or_comes_back_with_no_strike(rig):
    rig.add("one", first="echo bad > one.txt; echo true > lib", does="echo ok > one.txt")
    rig.add("apart")
    rig.add("user", does="echo ok > user.txt; touch needs-lib")
    rig.validator_also("[ ! -e needs-lib ] || [ -e lib ] || exit 1")
    run = rig.start_paused("--max-turns", "3", *ALONE, waiting=3)
    rig.resume()
    response(run)
    assert (rig.landed(), rig.files()) == (["apart"], ["apart.txt"])
    assert rig.work()["user"]["status"] == "returned"
    runs = [rig.project.read(path) for path in rig.project.state_files() if "/runs/" in path]
    assert [rig.ids["one"] in run for run in runs if "strikes: 1" in run] == [True]
