"""From format 1 to format 2, on states and local files that the last release of format 1 made."""

import pytest

from tests.support import Project
from tests.turns.support import GOOD, Hosts, landed, quota, records, turn

CHECK = ("--validate", "grep -q ok x.txt")


@pytest.fixture
def host(tmp_path):
    return Hosts(tmp_path / "host")


def stored_format(project):
    return int(project.read("loopx.yaml").split()[1])


def subjects(project):
    return project.git("log", "--format=%s", "loopx/state").splitlines()


def money(project):
    used = quota(project)
    return used["spent_slots"], used["spent_usd"], used["reserved_slots"], used["reserved_usd"]


def share(old, folder):
    """Share the state, and return a second clone on the old release."""
    bare = old.clone(folder / "remote.git", "--bare")
    old.git("remote", "add", "origin", bare.path)
    old.ok("remote", "set", "origin")
    old.ok("sync")
    other = type(old)(bare.clone(folder / "other").path)
    other.ok("init", "--no-hooks")
    other.ok("remote", "set", "origin")
    other.ok("trust", "--yes")
    return other


def test_only_a_real_write_upgrades(repo, old, monkeypatch):
    todo = old.add("First")
    before = repo.tip
    repo.ok("status")
    assert repo.ok("todo", "add", "Dry", "--dry-run")["revision"] == before
    assert repo.ok("todo", "update", todo, "--title", "First")["revision"] == before
    repo.fails("todo", "claim", "missing", "--agent-id", "a")
    repo.ok("todo", "add", "Proposed", "--propose", "later", "--agent-id", "a")
    assert repo.tip == before
    old.ok("status")

    keyed = ("todo", "claim", todo, "--agent-id", "a", "--if-revision", before, "--idempotency-key", "k")
    claimed = repo.ok(*keyed)
    assert repo.ok(*keyed)["revision"] == claimed["revision"]
    assert subjects(repo)[1] == "Upgrade the state to format 2"
    assert repo.git("rev-parse", "loopx/state~2") == before
    assert "format 1 to 2" in repo.run("diff", before, "loopx/state").out
    assert repo.ok("check", "--base", before, "--head", "loopx/state")["error_count"] == 0
    assert repo.fails("rollback", "plan", "loopx/state~1")["code"] == "format_upgrade"
    assert old.fails("status")["code"] == "format_too_new"
    assert old.fails("todo", "add", "Late")["code"] == "format_too_new"

    repo.ok("proposal", "accept", "later")
    assert repo.ok("todo", "list")["matched_count"] == 2
    assert subjects(repo).count("Upgrade the state to format 2") == 1
    monkeypatch.setenv("GIT_EDITOR", "sed -i s/format:.2/format:\\ 1/")
    assert repo.fails("edit", "loopx.yaml")["code"] == "illegal_transition"


@pytest.mark.slow
def test_a_proposal_holds_nothing_that_the_old_release_would_misread(repo, old):
    todo = old.add("First")
    newer = [
        ("todo", "add", "Scoped", "--write-scope", "!secrets/**"),
        ("todo", "update", todo, "--accept", "It is quick."),
        ("goal", "configure", "--validate-path", "web/**=npm test"),
    ]
    for words in newer:
        assert repo.fails(*words, "--propose", "later")["code"] == "format_too_old"
    repo.ok("todo", "cancel", todo, "--reason", "Not needed", "--propose", "plain")
    repo.ok("goal", "configure", "--quota-usd", "5", "--propose", "plain")
    old.ok("proposal", "accept", "plain")
    assert old.show(todo)["status"] == "cancelled"

    repo.ok("refresh-state")
    for words in newer:
        repo.ok(*words, "--propose", "later")


@pytest.mark.parametrize("first_write", ["accept", "rollback", "edit"])
def test_any_write_can_be_the_first(repo, old, first_write, monkeypatch):
    old.add("First")
    before = repo.tip
    if first_write == "accept":
        old.ok("todo", "add", "Proposed", "--propose", "later")
        repo.ok("proposal", "accept", "later")
        assert repo.ok("todo", "list")["matched_count"] == 2
        assert repo.ok("proposal", "list")["proposals"] == []
    elif first_write == "rollback":
        repo.ok("rollback", "apply", old.ok("rollback", "plan", before)["packet"]["packet_id"])
        assert repo.ok("todo", "list")["matched_count"] == 0
    else:
        monkeypatch.setenv("GIT_EDITOR", "sed -i /quota/d")
        repo.ok("edit", "loopx.yaml")
    assert stored_format(repo) == 2
    assert repo.ok("check", "--base", before, "--head", "loopx/state")["error_count"] == 0


@pytest.mark.parametrize("step", ["started", "answered", "captured", "landed", "judged"])
def test_a_crashed_turn_goes_on(repo, old, host, step):
    todo = old.add("Write it", *CHECK)
    command = host(GOOD, cost_usd=0.5)
    old.turn(command, crash=step)
    before = repo.tip
    assert money(repo) == (0, 0, 1, 2)
    assert repo.tip == before

    assert turn(repo, command)["result_kind"] == "validated_completion"
    assert len(host.requests) == 1
    assert landed(repo) == ["Write it"]
    assert repo.show(todo)["commit"] == repo.git("rev-parse", "loopx-work/g")
    lost = 2 * (step == "started")  # nobody knows what that attempt cost, so it counts as its cap
    assert money(repo) == (1, 0.5 + lost, 0, 0)
    assert repo.git("for-each-ref", "refs/loopx/kept") == ""
    assert repo.ok("check", "--base", before, "--head", "loopx/state")["error_count"] == 0


@pytest.mark.slow
def test_work_that_the_old_release_landed_is_listed_with_the_rest(repo, old, host):
    old.add("Before", *CHECK)
    old.turn(host(GOOD, cost_usd=0.5))
    repo.add("After", *CHECK)
    turn(repo, host("echo ok > y.txt", cost_usd=0.25))
    listed = repo.ok("work", "list", "--status", "landed")["submissions"]
    assert [(each["title"], each["files"], each["cost_usd"], each["agent_id"]) for each in listed] == [
        ("After", ["y.txt"], 0.25, "a"),
        ("Before", ["x.txt"], 0.5, "a"),
    ]


def test_a_crashed_planning_turn_goes_on(repo, old, host):
    command = host(kind="validated_progress", cost_usd=0.5, todos=[{"title": "Planned"}])
    old.turn(command, crash="answered")
    before = repo.tip
    assert money(repo) == (0, 0, 1, 2)
    assert "a is planning" in repo.ok("turn", "plan", "--agent-id", "b")["reason"]
    assert turn(repo, command)["result_kind"] == "validated_progress"
    assert (len(host.requests), money(repo)) == (1, (1, 0.5, 0, 0))
    assert repo.ok("check", "--base", before, "--head", "loopx/state")["error_count"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("crash", [None, "judged"])
def test_kept_work_and_its_failure_reach_the_next_turn(repo, old, host, crash):
    old.add("Write it", "--validate", "cat half.txt && grep -q ok x.txt")
    old.turn(host("echo the-first-half > half.txt"), crash=crash)
    if crash:
        assert turn(repo, "false", code=1)["result_kind"] == "validation_failed"
    assert turn(repo, host(GOOD))["result_kind"] == "validated_completion"
    assert "the-first-half" in host.requests[1]["resume"]["failure"]
    assert repo.git("show", "loopx-work/g:half.txt") == "the-first-half"


@pytest.mark.parametrize(
    ("script", "stage"),
    [
        (GOOD, "unwritten"),
        (GOOD, "asked"),
        (GOOD, "approved"),
        (GOOD, "captured"),
        (GOOD, "landed"),
        (":", "asked"),
        (":", "approved"),
    ],
)
def test_work_that_waits_for_sign_off_lands_unpaid(repo, old, host, script, stage):
    todo = old.add("Write it")
    command = host(script, cost_usd=0.5)
    before = repo.tip
    if stage == "unwritten":
        old.turn(command, crash="judged")
        turn(repo, command)
    else:
        gate = old.turn(command)["gate_id"]
    if stage not in ("unwritten", "asked"):
        old.ok("gate", "approve", gate)
    if stage in ("captured", "landed"):
        old.turn(command, crash=stage)
    (held,) = repo.ok("work", "list")["submissions"]
    assert (held["status"], held["file_count"]) == ("held", script == GOOD)
    assert held["files"] == ["x.txt"] * (script == GOOD)
    assert repo.ok("check")["error_count"] == 0

    if stage in ("unwritten", "asked"):
        assert repo.ok("work", "approve", todo)["submission"]["status"] == "landed"
    else:
        assert turn(repo, command)["result_kind"] == "validated_completion"
    assert repo.show(todo)["status"] == "done"
    assert len(landed(repo)) == (script == GOOD)
    assert bool(repo.show(todo)["commit"]) == (script == GOOD)
    assert (len(host.requests), money(repo)) == (1, (1, 0.5, 0, 0))
    assert repo.ok("check", "--base", before, "--head", "loopx/state")["error_count"] == 0


@pytest.mark.slow
def test_a_rejection_reaches_the_next_turn(repo, old, host):
    todo = old.add("Write it")
    old.ok("gate", "reject", old.turn(host(GOOD))["gate_id"], "--reason", "Too short")
    repo.ok("todo", "reopen", todo)
    turn(repo, host("cp x.txt y.txt"))
    assert "Too short" in host.requests[1]["resume"]["failure"]
    repo.ok("work", "approve", todo)
    assert repo.git("show", "loopx-work/g:y.txt") == "ok"


@pytest.mark.slow
def test_two_clones_upgrade_at_once_and_only_one_has_the_work(repo, old, host, tmp_path):
    todo = old.add("Write it")
    other = Project(share(old, tmp_path).path)
    old.turn(host(GOOD, cost_usd=0.5))
    other.ok("sync")
    before = repo.tip
    assert stored_format(other) == 1
    repo.add("Here", "--role", "user")
    other.add("There", "--role", "user")
    assert not other.ok("work", "approve", todo)["submission"]["in_this_clone"]
    assert "files unknown" in other.run("work", "list").out
    assert not other.should_run("a")["should_run"]
    assert repo.ok("sync")["conflicts"] == []
    assert turn(repo, host(GOOD))["result_kind"] == "validated_completion"
    assert (len(host.requests), money(repo)) == (1, (1, 0.5, 0, 0))
    other.ok("sync")
    assert other.ok("check", "--base", before, "--head", "loopx/state")["error_count"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("turn_ends", [False, True])
def test_an_old_clones_turn_arrives_after_the_upgrade(repo, old, host, tmp_path, turn_ends):
    old.add("Write it", *CHECK)
    other = share(old, tmp_path)
    before = repo.tip
    command = host(GOOD, cost_usd=0.5)
    if turn_ends:
        other.turn(command, crash="answered")
        repo.ok("sync")
    repo.add("Upgrades this clone alone", "--role", "user")
    other.turn(command, crash=None if turn_ends else "answered")

    assert repo.ok("sync")["conflicts"] == []
    assert len(records(repo, "reservations")) == (not turn_ends)
    assert money(repo) == ((1, 0.5, 0, 0) if turn_ends else (0, 0, 1, 2))
    assert repo.ok("check", "--base", before, "--head", "loopx/state")["error_count"] == 0
    assert other.fails("sync")["code"] == "format_too_new"
    if not turn_ends:
        assert turn(Project(other.path), command)["result_kind"] == "validated_completion"
        assert len(host.requests) == 1
