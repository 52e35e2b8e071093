import json

import pytest

HOME_PATH = "/home" + "/mallory/notes.txt"


def issue(issue_id, *edges, **fields):
    dependencies = [{"depends_on_id": target, "type": kind} for kind, target in edges]
    usual = {"title": f"About {issue_id}", "status": "open", "created_at": "2025-01-01T00:00:00Z"}
    return {"id": issue_id, **usual, "dependencies": dependencies, **fields}


def ready(project):
    return [todo["todo_id"] for todo in project.ok("todo", "list", "--ready")["todos"]]


@pytest.fixture
def bring(goal, write):
    return lambda *records: goal.ok("import", "beads", write(list(records)))


def test_text_times_labels_priorities_and_edges_carry_over(goal, bring):
    edges = (
        ("blocks", "bd-1"),
        ("parent-child", "bd-1"),
        ("parent-child", "bd-2"),
        ("discovered-from", "bd-2"),
    )
    fields = {
        "title": "Two\nlines",
        "description": "What",
        "design": "How",
        "notes": "A note",
        "comments": [{"author": "ann", "text": "Agreed", "created_at": "2025-01-03T00:00:00Z"}],
        "priority": 0,
        "issue_type": "bug",
        "labels": ["no", "1.10"],
        "owner": "ann",
        "created_at": "2025-01-01T16:00:00.123456789-08:00",
    }
    bring(
        issue("bd-1.1", *edges, **fields), issue("bd-1"), issue("bd-2", status="closed", close_reason="Fixed")
    )
    todo = goal.show("bd-1.1")
    assert (todo["title"], todo["description"]) == ("Two lines", "What\n\n## Design\n\nHow")
    assert (todo["priority"], todo["action_kind"], todo["labels"]) == ("P0", "bug", ["no", "1.10"])
    assert (todo["parent"], todo["depends_on"]) == ("bd-1", ["bd-1"])
    assert todo["links"] == ["parent:bd-2", "discovered-from:bd-2"]
    assert todo["created_at"] == "2025-01-02T00:00:00.123456Z"
    assert [note["text"] for note in todo["notes"]] == ["A note", "Agreed"]
    assert (todo["claimed_by"], todo["imported"]) == (None, {"source": "beads", "owner": "ann"})
    assert (goal.show("bd-2")["status"], goal.show("bd-2")["reason"]) == ("done", "Fixed")


def test_only_what_beads_calls_ready_is_ready(goal, bring):
    result = bring(
        issue("free", assignee="ann"),
        issue("held", ("blocks", "free")),
        issue("child-of-held", ("parent-child", "held")),
        issue("grandchild", ("parent-child", "child-of-held")),
        issue("epic", ("blocks", "part-1"), ("blocks", "part-2")),
        issue("part-1", ("parent-child", "epic")),
        issue("part-2", ("parent-child", "epic")),
        issue("fan-in", ("waits-for", "epic")),
        issue("fallback", ("conditional-blocks", "free")),
        issue("later", defer_until="2999-01-01T00:00:00Z"),
        issue("busy", status="in_progress"),
        issue("hooked", status="hooked"),
        issue("custom", status="review"),
        issue("wisp", ephemeral=True),
        issue("mail", issue_type="message"),
        issue("gone", status="tombstone"),
        issue("orphan", ("blocks", "gone")),
    )
    assert ready(goal) == ["free", "orphan", "part-1", "part-2"]
    assert (result["imported_count"], result["skipped_count"], result["goals"][0]["ready_count"]) == (
        16,
        1,
        4,
    )
    assert goal.show("orphan")["links"] == ["depends_on:gone"]
    assert any("orphan -> gone" in warning for warning in result["warnings"])
    assert goal.show("wisp")["status"] == "deferred"
    assert "ephemeral" in goal.show("wisp")["reason"]


def test_a_second_import_adds_what_is_new_and_undoes_nothing(goal, bring):
    first = issue("bd-1"), issue("bd-2")
    bring(*first)
    goal.ok("todo", "update", "bd-1", "--title", "Mine now")
    goal.ok("todo", "complete", "bd-2")
    assert bring(*first)["changed"] is False
    result = bring(issue("bd-1", status="closed"), first[1], issue("bd-3", ("blocks", "bd-1")))
    assert (result["imported_count"], result["existing_count"]) == (1, 2)
    assert "Closed in Beads but not here" in result["warnings"][0]
    assert (goal.show("bd-1")["title"], goal.show("bd-1")["status"]) == ("Mine now", "open")
    assert (goal.show("bd-2")["status"], goal.show("bd-3")["depends_on"]) == ("done", ["bd-1"])


def test_an_id_that_is_taken_or_unusable_gets_another_and_keeps_its_edges(goal, bring, write):
    goal.ok("todo", "add", "--from", write([{"id": "x", "title": "Local"}]))
    records = (
        issue("x"),
        issue("X"),
        issue("x-2"),
        issue("../up"),
        issue("y", ("blocks", "x"), ("blocks", "../up")),
    )
    result = bring(*records)
    assert "x is now x-3, X is now X-4" in result["warnings"][0]
    renamed = goal.show("y")["depends_on"]
    assert [goal.show(each)["imported"]["id"] for each in renamed] == ["x", "../up"]
    assert goal.show("x")["title"] == "Local"
    assert bring(*records)["changed"] is False


def test_a_cycle_is_cut_and_none_of_it_runs(goal, bring):
    result = bring(
        issue("a", ("blocks", "b")), issue("b", ("blocks", "a")), issue("c", ("parent-child", "c"))
    )
    assert sum("cycle was cut" in warning for warning in result["warnings"]) == 2
    assert ready(goal) == ["c"]
    assert goal.ok("check")["diagnostics"] == []


def test_a_bad_value_is_set_aside_and_named(goal, bring):
    result = bring(
        issue("a", priority=9, updated_at="01/02/2025", description="Nul\0"),
        issue("b", defer_until="soon"),
        {"_type": "memory", "key": "k"},
    )
    assert goal.show("a")["imported"] == {"source": "beads", "priority": "9", "updated_at": "01/02/2025"}
    assert goal.show("a")["description"] == "Nul\ufffd"
    assert goal.show("b")["status"] == "blocked"
    assert all(words in " ".join(result["warnings"]) for words in ("line 3", "a (priority", "b (resume_when"))


def test_private_text_is_redacted_wherever_it_is(goal, bring):
    goal.ok("boundary", "add-term", "nightjar")
    result = bring(
        issue("a", description=f"See {HOME_PATH} and {goal.path}/src", labels=["nightjar"], nightjar="x"),
        issue("nightjar-1"),
        issue("b", ("blocks", "nightjar-1"), ("blocks", "nightjar-2"), password="Zq8" + "xW2mK9vLp4Rt7"),
        issue("clean"),
    )
    assert result["redacted_count"] == 3
    assert goal.show("a")["description"] == "See [redacted home]/notes.txt and src"
    assert goal.ok("scan", "--state")["findings"] == []
    everything = json.dumps(result) + goal.git("log", "-p", "loopx/state")
    assert not any(word in everything for word in ("nightjar", "mallory", "xW2mK9"))


def test_it_starts_the_state_and_the_goal_in_one_commit(repo, write):
    write([issue("bd-1")], "old/.beads/issues.jsonl")
    dry = repo.run("import", "beads", "../old", "--goal-id", "moved", "--dry-run")
    assert "Would import 1 todo from Beads." in dry.out
    assert repo.git("branch", "--list", "loopx/state") == ""
    assert (
        "moved  new goal  1 ready  1 open" in repo.run("import", "beads", "../old", "--goal-id", "moved").out
    )
    assert repo.git("rev-list", "--count", "loopx/state") == "1"
    assert repo.git("status", "--porcelain") == ""


def test_a_broken_file_or_a_closed_goal_is_refused_whole(goal, write):
    before = goal.tip
    assert "line 2" in goal.fails("import", "beads", write(json.dumps(issue("a")) + '\n{"id": "b'))["message"]
    assert "bd export" in goal.fails("import", "beads", write([{"name": "a"}]))["message"]
    assert goal.tip == before
    goal.ok("goal", "archive")
    assert goal.fails("import", "beads", write([issue("a")]))["code"] == "goal_closed"


def test_keys_in_edges_and_comments_may_have_any_case(goal, bring):
    edges = [{"Depends_On_Id": "b", "type": "blocks"}, {"depends_on_id": "c", "Type": "related"}]
    result = bring(
        issue("a", dependencies=edges, comments=[{"Text": "hello", "ID": 1}, "bye"]), *map(issue, "bc")
    )
    todo = goal.show("a")
    assert (todo["depends_on"], todo["links"], result["warnings"]) == (["b"], ["related:c"], [])
    assert todo["notes"] == [{"text": text, "source": "outside"} for text in ("hello", "bye")]
    assert todo["imported"] == {"source": "beads"}


@pytest.mark.parametrize(
    ("key", "entry", "status"),
    [
        ("dependencies", {"depends_on": "b"}, "blocked"),
        ("dependencies", {"issue_id": "b", "depends_on_id": "a"}, "blocked"),
        ("dependencies", {"depends_on_id": "b", "why": "order"}, "open"),
        ("comments", {"body": "b"}, "open"),
        ("comments", {"text": "a", "likes": 2}, "open"),
    ],
)
def test_an_edge_or_comment_that_is_not_read_whole_is_kept_and_named(goal, bring, key, entry, status):
    result = bring(issue("b"), issue("a", **{key: [entry]}))
    todo = goal.show("a")
    assert (json.loads(todo["imported"][key]), todo["status"]) == ([entry], status)
    assert f"a ({key}; input.jsonl, line 2)" in result["warnings"][0]


def test_a_second_spelling_and_a_huge_number_are_kept(goal, write):
    goal.ok("import", "beads", write('{"id": "a", "Title": "Two", "title": "One", "n": ' + "9" * 5000 + "}"))
    todo = goal.show("a")
    assert (todo["title"], todo["imported"]) == ("One", {"source": "beads", "Title": "Two", "n": "9" * 5000})


def test_an_epic_whose_children_are_closed_costs_no_turn(goal, bring):
    result = bring(
        issue("outer", issue_type="epic"),
        issue("inner", ("parent-child", "outer"), issue_type="epic", description="All of billing."),
        issue("part", ("parent-child", "inner"), status="closed"),
        issue("next", ("blocks", "outer")),
        issue("task", description="Wire the parts together."),
        issue("step", ("parent-child", "task"), status="closed"),
    )
    assert sorted(ready(goal)) == ["next", "task"]
    assert (result["goals"][0]["added"], result["goals"][0]["ready_count"]) == ({"open": 2, "done": 4}, 2)
    assert any("outer, inner" in warning for warning in result["warnings"])
    goal.ok("todo", "reopen", "inner")
    assert "inner" in ready(goal)
