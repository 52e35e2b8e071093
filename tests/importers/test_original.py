import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from hashlib import sha256

import pytest

REPO = "/home" + "/mallory/shop"
KEY = sha256(b"shop").hexdigest()
NOW = datetime.now(UTC).isoformat()
STATE = """\
---
objective: "Sell things"
---

## Non-Goals

- [ ] Not a todo

## User Todo

- [ ] Go live?
  <!-- loopx:todo todo_id=live task_class=user_gate blocks_agent=bo -->
- [x] Rewrite it?
  <!-- loopx:todo todo_id=rewrite task_class=user_gate global_gate=true decision_outcome=reject -->

## Agent Todo

- [ ] [P0] Build the
  cart
  <!-- loopx:todo todo_id=cart validation_command=make%20test required_write_scopes=a%2F%2A%2A%2Cb -->
- [ ] Written by hand
- [ ] Announce
  <!-- loopx:todo todo_id=announce resume_when=todo_done:live -->
- [ ] The bank is down
  <!-- loopx:todo todo_id=bank task_class=blocker -->

## Completed Work Archive

- [x] Old work
  <!-- loopx:todo todo_id=old status=done -->
"""
COMMAND = ("import", "loopx", "../old", "--runtime-root", "../runtime", "--no-hooks")


@pytest.fixture(autouse=True)
def old(write):
    entry = {
        "id": "shop",
        "repo": REPO,
        "state_file": f"{REPO}/STATE.md",
        "next_probe": f"ls {REPO}/src",
        "coordination": {"registered_agents": ["al", "bo"]},
        "quota": {"compute": 0.5, "window_hours": 2},
    }
    write([{"common_runtime_root": "/nowhere", "goals": [entry]}], "old/.loopx/registry.json")
    write(STATE, "old/STATE.md")
    lease = {"todo_id": "cart", "owner": "al", "version": 3, "expires_at": "2999-01-01", "status": "active"}
    write([lease], "runtime/goals/shop/task-leases/cart.json")


def titles(project):
    return [todo["title"] for todo in project.ok("todo", "list", "--status", "all")["todos"]]


def test_markdown_state_becomes_a_goal_with_todos_gates_and_leases(repo):
    assert repo.ok(*COMMAND)["imported_count"] == 5
    goal = repo.ok("goal", "show")["goal"]
    assert (goal["objective"], goal["agents"], goal["next_probe"]) == ("Sell things", ["al", "bo"], "ls src")
    assert (goal["allowed_slots"], goal["quota_window"]) == (60, "2h")
    assert repo.read("goals/shop/STATE.md") == "## Non-Goals\n\n- [ ] Not a todo\n"
    cart = repo.show("cart")
    assert (cart["title"], cart["write_scopes"], cart["claimed_by"]) == (
        "Build the cart",
        ["a/**", "b"],
        "al",
    )
    assert repo.ok("task-lease", "inspect", "cart")["lease"]["version"] == 3
    assert (repo.show("bank")["status"], repo.show("old")["status"]) == ("blocked", "done")
    assert repo.should_run("al")["selected_todo"]["todo_id"] == "cart"
    assert repo.should_run("bo")["state"] == "operator_gate"
    assert repo.ok("todo", "show", "announce")["hold"]["code"] == "gate"
    repo.ok("gate", "approve", "live")
    assert repo.ok("todo", "show", "announce")["hold"] is None


def test_imported_commands_wait_for_trust_and_a_repeat_undoes_nothing(repo):
    repo.ok(*COMMAND)
    assert repo.fails("todo", "complete", "cart", "--agent-id", "al")["code"] == "untrusted_command"
    repo.ok("todo", "cancel", "cart", "--reason", "No")
    repo.ok("gate", "approve", "live")
    repo.ok("goal", "configure", "--quota-slots", "7")
    assert repo.ok(*COMMAND)["changed"] is False


def test_spends_count_and_voids_take_them_back(repo, write):
    def run(name, kind, time, **event):
        path = write([{"quota_event": event}], f"runtime/goals/shop/runs/{name}.json")
        return {"generated_at": time, "classification": kind, "json_path": f"C:\\old\\{path.name}"}

    repo.ok(*COMMAND)
    index = [
        run("a", "quota_slot_spent", NOW[:19], slots=5),
        run("b", "quota_slot_spent", NOW, slots=2),
        run("c", "quota_slot_voided", NOW, voided_run_generated_at=NOW[:19]),
        {"classification": "undated"},
    ]
    write(index, "runtime/goals/shop/runs/index.jsonl")
    assert repo.fails(*COMMAND, "--agent-id", "al")["code"] == "operator_only"
    result = repo.ok(*COMMAND)
    assert (result["goals"][0]["added"], result["skipped_count"]) == ({"run": 3, "spend": 3}, 1)
    assert repo.should_run("al")["quota"]["spent_slots"] == 2


HEAD = {"todos": [{"todo_id": "new", "text": "[P2] In the store", "completion_validation_required": True}]}


def test_the_store_wins_over_its_markdown_copy_even_while_it_is_open(repo, write, tmp_path):
    write([{"provider": "sqlite"}], f"runtime/authority/provider-{KEY}.json")
    assert "Markdown copy" in " ".join(outcome(repo)[1])
    path = write(b"", f"runtime/authority/sqlite-v0/authority-{KEY}.sqlite")
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript("pragma journal_mode=wal; create table head (projection text)")
        database.execute("insert into head values (?)", [json.dumps(HEAD)])
        assert "not in the goal's store (7): Go live?" in " ".join(repo.ok(*COMMAND)["warnings"])
    assert titles(repo) == ["In the store"]
    assert "validator" in repo.show("new")["reason"]
    path.write_text("not a database" * 100)
    assert "cannot be read" in repo.fails(*COMMAND)["message"]


def test_a_file_store_and_its_validators_are_read(repo, write):
    write([{}], f"runtime/authority-transition/file-v0/legacy-writer-fence-{KEY[:16]}.json")
    write([{"head": HEAD}], f"runtime/authority/file-v0/authority-store-{KEY[:16]}.json")
    declared = {"declaration": {"validation_command_argv": [f"{REPO}/check", "a b"]}}
    write([declared], "runtime/goals/shop/todo-validation-declarations/new.json")
    repo.ok(*COMMAND)
    assert (repo.show("new")["status"], repo.show("new")["validators"]) == ("open", ["./check 'a b'"])


def test_a_missing_runtime_folder_is_said_and_the_goal_can_be_renamed(repo):
    assert "--runtime-root" in repo.fails("import", "loopx", "../old", "--runtime-root", ".")["message"]
    result = repo.ok("import", "loopx", "../old", "--goal-id", "store", "--no-hooks")
    assert "--runtime-root" in result["warnings"][0]
    assert repo.show("cart")["goal_id"] == "store"


def test_a_state_file_outside_the_project_is_not_read(repo, write):
    write("Private words", "elsewhere.md")
    write([{"goals": [{"id": "shop", "state_file": "../elsewhere.md"}]}], "old/.loopx/registry.json")
    assert "not in the project" in repo.ok(*COMMAND)["warnings"][0]
    assert "Private words" not in repo.read("goals/shop/STATE.md")


def outcome(repo):
    result = repo.ok(*COMMAND, "--dry-run")
    return result["goals"], result["warnings"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("## Agent Todo\n", "## Agent Todo\n\n### Now\n"),
        ("## User Todo", "## Questions"),
        ("## Completed Work Archive", "Old\n---"),
        ("  <!--", "<!--"),
        ("  <!--", "\n<!--"),
        ("\n  <!--", " <!--"),
        ("  cart", "cart"),
        (" task_class=", "\ntask_class="),
        ("loopx:todo ", "loopx: "),
        ("task_class=user_gate", 'Task_Class="user_gate"'),
        ("\n- [ ] Go", "\n• [ ] Go"),
    ],
)
def test_small_edits_to_the_markdown_change_nothing(repo, write, before, after):
    clean = outcome(repo)[0]
    assert before in STATE
    write(STATE.replace(before, after), "old/STATE.md")
    assert repo.ok(*COMMAND)["goals"] == clean
    assert (repo.show("cart")["title"], repo.show("cart")["claimed_by"]) == ("Build the cart", "al")
    assert repo.should_run("bo")["state"] == "operator_gate"


def test_what_is_no_todo_stays_in_the_document_and_is_named(repo, write):
    text = STATE.replace("## Agent Todo", "## Tasks").replace(
        "## User Todo\n", "## User Todo\nAsk Ann first."
    )
    write(text.replace("[x] Old", "[ ] Old"), "old/STATE.md")
    warnings = " ".join(repo.ok(*COMMAND)["warnings"])
    assert "shop/STATE.md, line 7, shop/STATE.md, line 21." in warnings
    assert "stays in STATE.md (1): shop/STATE.md, line 10." in warnings
    assert "the comment wins (1): shop/STATE.md, line 29." in warnings
    assert all(
        words in repo.read("goals/shop/STATE.md") for words in ("Ask Ann first.", "- [ ] Written by hand")
    )
    assert (repo.show("cart")["role"], repo.show("old")["status"]) == ("agent", "done")


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("- [ ] Go live?", "- Go live?", "line 12: a loopx:todo comment has no"),
        ("- [x] Rewrite it?\n", "", "line 13: a loopx:todo comment has no"),
        ("blocks_agent=bo -->", "blocks_agent=bo ->", "line 11: this todo's comment is not closed"),
    ],
)
def test_a_comment_that_cannot_be_placed_is_refused(repo, write, before, after, words):
    write(STATE.replace(before, after), "old/STATE.md")
    assert words in repo.fails(*COMMAND)["message"]


@pytest.mark.parametrize("claim", ["al", "bo"])
def test_a_second_import_brings_the_lease_or_names_it(repo, write, claim):
    write(STATE.replace("todo_id=cart", f"todo_id=cart claimed_by={claim}"), "old/STATE.md")
    repo.ok("import", "loopx", "../old", "--no-hooks")
    result = repo.ok(*COMMAND)
    assert result["goals"][0]["added"] == ({"lease": 1} if claim == "al" else {})
    assert any("cart (al)" in each for each in result["warnings"]) == (claim == "bo")


def test_history_that_cannot_be_brought_is_named(repo, write):
    write([{}], "runtime/goals/shop/runs/stray.json")
    index = [
        {"generated_at": NOW, "classification": "quota_slot_voided", "mood": "good"},
        {
            "generated_at": NOW,
            "classification": "x",
            "json_path": "gone.json",
            "operator_gate": {"gate": "g"},
        },
    ]
    write(index, "runtime/goals/shop/runs/index.jsonl")
    warnings = " ".join(outcome(repo)[1])
    expected = "runs/stray.json", "voids was not found", "file is missing", "no known decision", "run.mood"
    assert all(words in warnings for words in expected)


def test_a_registry_that_was_cut_is_named_where_it_ends(repo, write):
    write('{\n  "goals": [\n    {"id": "shop",\n', "old/.loopx/registry.json")
    assert "registry.json, line 3: invalid JSON: the file ends too soon" in repo.fails(*COMMAND)["message"]
