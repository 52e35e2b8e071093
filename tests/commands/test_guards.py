"""Guards that must hold whichever way the state came to be as it is."""

import base64
import random
import time

import pytest

TOKEN = "ghp" + "_aB3dE9fG7hJ2kL5mN8pQ1rS4tU6vW0xYz9Ab"


@pytest.fixture
def work(repo):
    repo.ok(
        "bootstrap", "--goal-id", "g", "--objective", "Ship", "--agent", "a", "--agent", "b", "--no-hooks"
    )
    return repo


def rewrite(project, path, change):
    with project.by_hand() as folder:
        (folder / path).write_text(change((folder / path).read_text()))


def gate_on(project, todo):
    return project.ok("gate", "open", "May we?", "--blocks", todo)["gate"]["gate_id"]


def test_a_gate_rejected_by_hand_holds_its_work_and_any_replacement(work):
    todo = work.add("Deploy")
    gate = gate_on(work, todo)
    rewrite(work, work.file_of(gate), lambda text: text.replace("status: open", "status: rejected"))
    assert work.should_run("a")["state"] == "operator_gate"
    work.ok("todo", "supersede", todo, "--agent-id", "a")
    assert work.should_run("a")["state"] == "operator_gate"
    work.ok("gate", "reopen", gate)
    work.ok("gate", "approve", gate)
    assert work.should_run("a")["should_run"]


def test_a_rejection_reaches_work_that_was_cancelled_meanwhile(work):
    todo = work.add("Deploy")
    gate = gate_on(work, todo)
    work.ok("todo", "cancel", todo, "--agent-id", "a")
    work.ok("gate", "reject", gate)
    assert work.show(todo)["status"] == "cancelled"
    assert work.fails("todo", "reopen", todo, "--agent-id", "a")["code"] == "operator_only"
    work.ok("gate", "reopen", gate)
    work.ok("gate", "approve", gate)
    assert work.ok("todo", "reopen", todo, "--agent-id", "a")["todo"]["status"] == "open"


def test_a_gate_that_names_no_todo_fails_the_check(work):
    todo = work.add("Deploy")
    rewrite(work, work.file_of(gate_on(work, todo)), lambda text: text.replace(todo, todo[:9]))
    assert "holds nothing" in work.fails("check")["message"]


def test_an_unreadable_dependency_is_not_called_missing(work):
    first = work.add("First")
    second = work.add("Second", "--depends-on", first)
    rewrite(work, work.file_of(first), lambda text: text + "x: [\n")
    assert work.ok("todo", "show", second)["hold"]["code"] == "dependency"
    assert work.ok("status")["contract"]["warning_diagnostics"] == []


def test_a_replacement_keeps_the_guards_of_what_it_replaces(work):
    work.ok("goal", "configure", "--validate-kind", "deploy=false")
    old, new = work.add("Deploy", "--action-kind", "deploy", "--write-scope", "ops/**"), work.add("Other")
    work.ok("todo", "supersede", old, "--by", new, "--agent-id", "a")
    assert work.ok("todo", "show", new)["required_validators"] == ["false"]
    assert work.show(new)["write_scopes"] == ["ops/**"]
    signing, plain = work.add("Sign", "--role", "user"), work.add("Plain")
    assert (
        work.fails("todo", "supersede", signing, "--by", plain, "--agent-id", "a")["code"] == "operator_only"
    )


def test_a_key_longer_than_the_shown_output_is_masked(work):
    noise = random.Random(1)
    lines = [base64.b64encode(noise.randbytes(48)).decode() for _ in range(50)]
    fence = "-----{} RSA PRIVATE KEY-----".format
    (work.path / "out").write_text("\n".join([fence("BEGIN"), *lines, fence("END"), "1 failed"]))
    message = work.fails("todo", "complete", work.add("Test", "--validate", "cat out; false"))["message"]
    assert "1 failed" in message
    assert not any(line in message for line in lines)


@pytest.mark.parametrize("planted", ["claimed_by: %s", "depends_on: [%s]", "imported: {%s: x}"])
def test_a_secret_in_an_id_or_a_key_is_not_shown(work, planted):
    todo = work.add("Deploy")
    rewrite(work, work.file_of(todo), lambda text: text + planted % TOKEN + "\n")
    for command in ("status", "check", "todo list", f"todo show {todo}", "log", "board", "graph", "export"):
        ran = work.run("--format", "json", *command.split())
        assert ran.code in (0, 1)
        assert TOKEN not in ran.out + ran.err


def test_another_answer_to_a_decided_gate_is_a_conflict(work):
    gate = gate_on(work, work.add("Store it"))
    work.ok("gate", "approve", gate, "--answer", "postgres")
    assert not work.ok("gate", "approve", gate, "--answer", "postgres")["changed"]
    assert work.fails("gate", "approve", gate, "--answer", "sqlite", code=3)["code"] == "gate_decided"


def test_an_agent_of_an_unreadable_goal_hears_the_real_cause(work):
    for command in ("goal list", "log", "check", "status"):
        assert work.fails(*command.split(), "--agent-id", "ghost")["code"] == "agent_not_registered"
    rewrite(work, "goals/g/goal.yaml", lambda text: text + "x: [\n")
    assert work.ok("status", "--agent-id", "a")["contract"]["ok"] is False
    assert "goal.yaml" in work.ok("todo", "list", "--agent-id", "a")["warnings"][0]


def test_a_lease_on_everything_holds_scoped_work_until_it_is_taken(work):
    whole, _ = work.add("Everything"), work.add("Docs", "--write-scope", "docs/**")
    work.ok("task-lease", "acquire", whole, "--agent-id", "a")
    assert work.should_run("b")["state"] == "waiting"
    work.ok("task-lease", "renew", whole, "--agent-id", "a", "--ttl", "0.01s")
    time.sleep(0.02)
    assert work.ok("task-lease", "acquire", whole, "--agent-id", "b")["lease"]["version"] == 3


def test_a_dry_run_names_no_validator_as_passed(work):
    assert (
        work.ok("todo", "complete", work.add("Test", "--validate", "false"), "--dry-run")["validated_by"]
        == []
    )
