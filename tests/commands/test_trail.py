"""Ids that name their goal, the audit trail of any record, and edits under a key."""

import pytest


@pytest.fixture
def work(repo):
    repo.ok("bootstrap", "--goal-id", "g", "--objective", "Ship", "--agent", "a", "--no-hooks")
    return repo


def test_a_repeated_keyed_edit_opens_no_editor(work, monkeypatch):
    monkeypatch.setenv("GIT_EDITOR", "echo more >>")
    first = work.ok("edit", "--idempotency-key", "k")
    monkeypatch.setenv("GIT_EDITOR", "false")
    assert work.ok("edit", "--idempotency-key", "k") == {**first, "changed": False, "replayed": True}


def test_the_id_of_a_run_or_spend_says_which_goal(work):
    run, spend = (
        work.ok("refresh-state")["run"]["run_id"],
        work.ok("quota", "spend-slot")["spend"]["spend_id"],
    )
    work.ok("bootstrap", "--goal-id", "another", "--objective", "More")
    assert [each["operation"] for each in work.ok("log", run)["events"]] == ["refresh-state"]
    assert [each["operation"] for each in work.ok("log", spend)["events"]] == ["quota spend-slot"]
    assert work.ok("reward", "--run-id", run)["run"]["goal_id"] == "g"
    assert work.ok("quota", "void-slot", spend)["quota"]["spent_slots"] == 0


def test_a_removed_todo_keeps_its_trail(work):
    todo = work.add("Mistake")
    work.ok("rollback", "apply", work.ok("rollback", "plan", work.tip)["packet"]["packet_id"])
    assert [each["operation"] for each in work.ok("log", todo)["events"]] == ["rollback apply", "todo add"]
    assert work.fails("log", "todo-never")["code"] == "not_found"


def test_the_log_shows_where_long_text_changed(work):
    todo = work.add("Write", "--description", "Same words.\n" * 30 + "Use sqlite.")
    work.ok("todo", "update", todo, "--description", "Same words.\n" * 30 + "Use postgres.")
    [change] = work.ok("log", todo)["events"][0]["changes"]
    assert change["fields"]["description"] == ["…Use sqlite.", "…Use postgres."]


def test_a_scan_says_what_it_read_or_that_it_could_not(work):
    assert work.ok("scan", "--state")["revision"] == work.tip
    assert work.fails("scan", "no-such-file", code=4)["code"] == "no_such_path"


def test_a_new_address_replaces_the_hash_of_the_old(work):
    work.ok("authority", "add", "spec", "--ref", "https://example.com/a", "--boundary", "local_private")
    [source] = work.ok("authority", "add", "spec", "--ref", "docs/a.md", "--boundary", "public")["sources"]
    assert source == {"source_id": "spec", "rank": 1, "ref": "docs/a.md", "boundary": "public"}
