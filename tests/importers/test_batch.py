import json
import subprocess

import pytest

from loopx import catalog
from loopx.errors import Refused
from loopx.importers import files
from loopx.kernel.call import Call
from loopx.session import Session


def listed(project, *flags):
    return project.ok("todo", "list", "--limit", "0", *flags)["todos"]


def test_many_todos_are_one_commit_in_the_files_order(goal, write):
    before = goal.tip
    titles = [f"Step {number}" for number in range(45)]
    result = goal.ok("todo", "add", "--from", write([{"title": title} for title in titles]))
    assert (result["added_count"], result["matched_count"], result["truncated"]) == (45, 45, True)
    assert [todo["title"] for todo in result["todos"]] == titles[:20]
    assert [todo["title"] for todo in listed(goal)] == titles
    assert goal.git("rev-parse", "loopx/state^") == before


def test_a_line_takes_fields_and_flags_and_the_command_gives_defaults(goal, write):
    lines = [
        {"id": "one", "Title": "One", "priority": 0, "label": "x", "excluded-agent": "a", "claimed_by": None},
        {"todo_id": "two", "title": "Two", "validate": "true", "write_scope": ["src/**"], "status": "Done"},
    ]
    goal.ok("todo", "add", "--from", write(lines), "--priority", "P3", "--label", "y")
    one, two = goal.show("one"), goal.show("two")
    assert (one["priority"], one["labels"], one["excluded_agents"]) == ("P0", ["x"], ["a"])
    assert (two["priority"], two["labels"], two["validators"]) == ("P3", ["y"], ["true"])
    assert (two["write_scopes"], two["status"], bool(two["closed_at"])) == (["src/**"], "done", True)


def test_lines_refer_to_earlier_later_and_stored_todos(goal, write):
    stored = goal.add("Stored")
    lines = [
        {"id": "epic", "title": "Epic", "depends_on": "part"},
        {"id": "part", "title": "Part", "parent": "epic", "depends_on": [stored[:9]]},
    ]
    goal.ok("todo", "add", "--from", write(lines))
    assert goal.show("epic")["depends_on"] == ["part"]
    assert (goal.show("part")["parent"], goal.show("part")["depends_on"]) == ("epic", [stored])


CHECKLIST = """\
# Plan

Some prose.

- [ ] [P0] Ship it
  Before Friday.

  - a remark
  - [x] Write the code
  - [ ] Test it [p3]
\t\t* [-] On Windows
1. [ ] [Read this](https://example.com)
- a bullet
- [x](https://example.com)

```
- [ ] an example
```
<!--
- [ ] commented out
-->
"""


def test_a_checklist_gives_parents_priorities_states_and_descriptions(goal, write):
    result = goal.ok("todo", "add", "--from", write(CHECKLIST, "plan.md"))
    todos = [goal.show(card["todo_id"]) for card in result["todos"]]
    titles = {todo["todo_id"]: todo["title"] for todo in todos}
    assert [(t["title"], t["priority"], t["status"], titles.get(t["parent"])) for t in todos] == [
        ("Ship it", "P0", "open", None),
        ("Write the code", "P1", "done", "Ship it"),
        ("Test it", "P3", "open", "Ship it"),
        ("On Windows", "P1", "deferred", "Test it"),
        ("[Read this](https://example.com)", "P1", "open", None),
    ]
    assert todos[0]["description"] == "Before Friday.\n\n- a remark"
    assert result["warnings"][0].endswith("left out: 3, 13, 14, 16, 19.")


@pytest.mark.parametrize(
    "second",
    [
        "• [ ] b",
        "> - [ ] b",
        "> > 1. [ ] b",
        "[ ] b",
        "– [ ] b",
        "\ufeff- [ ] b",
        "-\xa0[\xa0]\xa0b",
        "☐ b",
        "a. [ ] b",
        "- \\[ \\] b",
    ],
)
def test_a_box_is_an_item_whatever_its_bullet(goal, write, second):
    assert goal.ok("todo", "add", "--from", write(f"- [ ] a\n{second}\n", "plan.md"))["warnings"] == []
    assert [(t["title"], goal.show(t["todo_id"])["parent"]) for t in listed(goal)] == [
        ("a", None),
        ("b", None),
    ]


def test_wrapped_lines_and_code_stay_with_their_item(goal, write):
    text = "- [ ] a long title\nwrapped here\n- [ ] b\n  Some\nwords\n  ```\n  make\n  ```\n"
    assert goal.ok("todo", "add", "--from", write(text, "plan.md"))["warnings"] == []
    first, second = listed(goal)
    assert first["title"] == "a long title wrapped here"
    assert goal.show(second["todo_id"])["description"].split() == ["Some", "words", "```", "make", "```"]


@pytest.mark.parametrize("second", ["## [ ] b", "> b", "2. b", "**b**", "- b"])
def test_a_line_that_is_in_no_item_is_named(goal, write, second):
    result = goal.ok("todo", "add", "--from", write(f"- [ ] a\n{second}\n", "plan.md"))
    assert [todo["title"] for todo in result["todos"]] == ["a"]
    assert result["warnings"] == ["plan.md: these lines are part of no task, and are left out: 2."]


def test_notes_are_read_as_people_write_them(goal, write):
    goal.ok(
        "todo", "add", "--from", write([{"id": "a", "title": "A", "notes": ["x", {"Text": "y", "By": "z"}]}])
    )
    assert goal.show("a")["notes"] == [{"text": "x"}, {"text": "y", "by": "z"}]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[\n{"title": "A"},\n{"title": "B"},\n', "line 3: invalid JSON: the file ends too soon"),
        ('{\n"title": "A",\n"labels": [x]\n}', "line 3: invalid JSON"),
        ('{\n"title": "A",\n<<<<<<< HEAD\n}', "line 3: a merge conflict"),
        ('{"title": "A"\n{"title": "B"}', "line 1: invalid JSON"),
    ],
)
def test_broken_json_is_named_where_it_breaks(goal, write, text, words):
    assert words in goal.fails("todo", "add", "--from", write(text))["message"]


@pytest.mark.parametrize(
    ("second", "code", "exit_code", "words"),
    [
        ('{"title": "B"', "invalid_input", 1, "invalid JSON"),
        ('{"titel": "B"}', "invalid_input", 1, "try title"),
        ('{"title": "B", "depend_on": "first"}', "invalid_input", 1, "try depends_on"),
        ('{"title": ' + "9" * 5000 + "}", "invalid_input", 1, "title: longer than the limit"),
        ('{"priority": "P1"}', "invalid_input", 1, "title: is missing"),
        ('{"title": "B", "title": "C"}', "invalid_input", 1, "twice"),
        ('{"title": "B", "label": "x", "labels": "y"}', "invalid_input", 1, "two spellings"),
        ('{"title": "B", "priority": "soonish"}', "invalid_input", 1, "not a priority"),
        ('{"title": "B", "id": "../up"}', "invalid_input", 1, "not an id"),
        ('{"title": "B", "id": "FIRST"}', "invalid_input", 1, "also on line 1"),
        ('{"title": "B", "exported": 99}', "invalid_input", 1, "newer loopx"),
        ('{"title": "B", "labels": ' + "[" * 100_000, "invalid_input", 1, "nested deeper"),
        ("<<<<<<< HEAD", "invalid_input", 1, "merge conflict"),
        ('{"title": "B", "depends_on": "nope"}', "todo_not_found", 1, "nope"),
        ('{"title": "B", "claimed_by": "z"}', "agent_not_registered", 1, "z"),
        ('{"title": "B", "id": "b", "depends_on": "b"}', "cycle", 1, "b -> b"),
        ('{"title": "B", "id": "b", "parent": "b"}', "cycle", 1, "parent cycle"),
        ('{"title": "See /home' + '/mallory/notes.txt"}', "boundary_violation", 1, "title"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_line_is_named_and_nothing_is_added(goal, write, second, code, exit_code, words):
    before = goal.tip
    path = write('{"title": "A", "id": "first"}\n\n' + second + "\n")
    error = goal.fails("todo", "add", "--from", path, code=exit_code)
    assert error["code"] == code
    assert error["message"].startswith("input.jsonl, line 3: ")
    assert words in error["message"]
    assert goal.tip == before


def test_an_id_that_is_taken_is_a_conflict(goal, write):
    path = write([{"id": "one", "title": "One"}])
    goal.ok("todo", "add", "--from", path)
    assert goal.fails("todo", "add", "--from", path, code=3)["code"] == "already_exists"


CLEAN = '{"title": "no", "priority": "P2"}\n{"title": "1.10", "priority": "P2"}\n'


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("\n", "\n\ufeff"),
        CLEAN.replace("P2", "p2").replace('"1.10"', "1.10").rstrip(),
        json.dumps([json.loads(line) for line in CLEAN.splitlines()], indent=2),
        "\ufeff- [ ] [p2] no\r\n\r\n - [] [P2] 1.10  \r\n",
        "* [ ] [P2] no\r* [ ] [P2] 1.10\r",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(goal, write, saved):
    goal.ok("todo", "add", "--from", write(saved, "todos"))
    todos = [goal.show(card["todo_id"]) for card in listed(goal)]
    assert [(t["title"], t["priority"], t["parent"]) for t in todos] == [
        ("no", "P2", None),
        ("1.10", "P2", None),
    ]


def test_a_file_that_cannot_be_used_says_why(goal, write, tmp_path, monkeypatch):
    def cause(path):
        return goal.fails("todo", "add", "--from", path)["message"]

    assert "save a workbook as CSV" in cause(write(b"PK\x03\x04\x14\x00" + bytes(range(256)), "plan.xlsx"))
    assert "--from-format csv" in cause(write("title,priority\nA,P1\n", "todos"))
    assert "--from-format yaml" in cause(write("- title: A\n", "todos"))
    assert "line 2: this block is never closed" in cause(write("- [ ] A\n```\n- [ ] B\n", "plan.md"))
    assert "No such file" in cause(tmp_path / "absent")
    monkeypatch.setattr(files, "MAX_RECORDS", 1)
    assert "limit of 1 records" in cause(write(CLEAN))


@pytest.mark.parametrize("text", ["\n", "[]\n"])
def test_an_empty_file_changes_nothing(goal, write, text):
    result = goal.ok("todo", "add", "--from", write(text))
    assert (result["changed"], result["added_count"]) == (False, 0)
    assert result["warnings"] == ["input.jsonl holds no todo."]


def test_a_dash_reads_stdin(goal):
    out, _ = goal.spawn("todo", "add", "--from", "-", stdin=subprocess.PIPE).communicate(CLEAN)
    assert json.loads(out)["added_count"] == 2


def test_an_idempotency_key_covers_what_the_file_holds(goal, write):
    command = ("todo", "add", "--from", write(CLEAN), "--idempotency-key", "k")
    first, again = goal.ok(*command), goal.ok(*command)
    assert (again["changed"], again["todos"]) == (False, first["todos"])
    write([{"title": "Other"}])
    goal.fails(*command, code=3)


def test_only_commands_that_an_operator_wrote_are_trusted(goal, write):
    goal.ok("todo", "add", "--from", write([{"id": "own", "title": "A", "validate": "true"}]))
    goal.ok(
        "todo", "add", "--from", write([{"id": "old", "title": "B", "validate": "true 1", "exported": 1}])
    )
    goal.ok(
        "todo", "add", "--agent-id", "a", "--from", write([{"id": "its", "title": "C", "validate": "true 2"}])
    )
    goal.ok("todo", "complete", "own")
    for todo_id in ("old", "its"):
        assert goal.fails("todo", "complete", todo_id)["code"] == "untrusted_command"


def test_an_agent_cannot_declare_the_goal_finished_in_a_batch(goal, write):
    path = write([{"title": "A", "status": "done", "no_follow_up": True}])
    assert goal.fails("todo", "add", "--from", path, "--agent-id", "a")["code"] == "operator_only"


def test_a_confined_door_reads_no_file(goal, write):
    operation = catalog.find("todo add")
    session = Session(Call(project=str(goal.path)), confined=True)
    with pytest.raises(Refused, match="command line"):
        session.run(operation, operation.request_type(source=str(write(CLEAN))))


def test_a_bare_parent_whose_children_are_finished_is_added_as_done(goal, write):
    text = "- [ ] Finished\n  - [x] One\n- [ ] Begun\n  - [x] Two\n  - [ ] Three\n"
    result = goal.ok("todo", "add", "--from", write(text, "plan.md"))
    assert [todo["status"] for todo in result["todos"]] == ["done", "done", "open", "done", "open"]
    assert result["todos"][0]["todo_id"] in result["warnings"][0]
    assert [todo["title"] for todo in goal.ok("todo", "list", "--ready")["todos"]] == ["Three"]


def test_a_yaml_title_with_a_colon_is_named_as_the_cause(goal, write):
    error = goal.fails("todo", "add", "--from", write("- Docs: rewrite the intro\n- Ship\n", "plan.yaml"))
    assert "'Docs'" in error["message"] and "quotes" in error["message"]


def test_a_done_column_is_not_said_to_be_unread(goal, write):
    result = goal.ok("todo", "add", "--from", write("Task,Done\nOne,TRUE\nTwo,FALSE\n", "sheet.csv"))
    assert [todo["status"] for todo in result["todos"]] == ["done", "open"]
    assert not result.get("warnings")
