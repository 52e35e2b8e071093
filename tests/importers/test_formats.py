"""Each format that `todo add --from` reads, as its tool writes it and as people save it."""

import csv
import io
import json
import random
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from loopx.importers import acceptance, formats
from loopx.store.yamltext import BadText
from tests.importers.test_fuzz import damaged, reshaped

SAMPLES = Path(__file__).parent / "samples"


class Added:
    """The todos that a file gave, by title, with titles in place of the ids that they refer to."""

    def __init__(self, goal, path, *options):
        self.warnings = " ".join(goal.ok("todo", "add", "--from", path, *options)["warnings"])
        todos = goal.ok("export")["todos"]
        titles = {todo["todo_id"]: todo["title"] for todo in todos}
        self.todos = {todo["title"]: todo for todo in todos}
        self.parents = {todo["title"]: titles[todo["parent"]] for todo in todos if "parent" in todo}
        self.waits = {
            todo["title"]: [titles[each] for each in todo["depends_on"]]
            for todo in todos
            if "depends_on" in todo
        }

    def column(self, field):
        return [todo.get(field) for todo in self.todos.values()]


def test_jira(goal):
    added = Added(goal, SAMPLES / "jira.csv")
    assert added.column("todo_id") == ["SHOP-1", "SHOP-2", "SHOP-3", "SHOP-4", "SHOP-5"]
    assert added.column("status") == ["open", "open", "open", "cancelled", "blocked"]
    assert added.column("priority") == ["P1", "P0", "P2", "P4", "P3"]
    assert added.column("parent") == [None, "SHOP-1", "SHOP-1", None, None]
    assert added.waits == {"Show totals, with tax": ["Store the basket"]}
    story = added.todos["Store the basket"]
    assert (story["labels"], story["acceptance"]) == (["web", "db"], ["It survives a restart", "It expires"])
    assert story["imported"]["Created"] == "04/Sep/26 9:05 AM"
    assert "Created" in added.warnings


def test_linear(goal):
    added = Added(goal, SAMPLES / "linear.csv")
    assert added.column("status") == ["open", "open", "done", "blocked"]
    assert added.column("priority") == ["P0", "P2", "P3", "P1"]
    assert added.todos["Add coupons"]["description"] == "Steps:\n- [ ] parse the code\n- [ ] apply it"
    assert added.todos["Add coupons"]["labels"] == ["Feature", "Web"]
    assert (added.parents, added.waits) == (
        {"Expire coupons": "Add coupons"},
        {"Expire coupons": ["Add a clock"]},
    )
    assert added.todos["Report on coupons"]["links"] == ["parent:ENG-90", "depends_on:ENG-91"]
    assert "ENG-91" in added.warnings


@pytest.mark.parametrize(
    ("delimiter", "encoding", "above"),
    [
        (",", "utf-8-sig", ""),
        (";", "cp1252", ""),
        ("\t", "utf-16", ""),
        (";", "utf-8", "sep=;\r\n"),
        (",", "utf-8", "Task,,,,\r\n,,,,\r\n"),
    ],
)
def test_a_spreadsheet_however_it_is_saved(goal, write, delimiter, encoding, above):
    saved = io.StringIO()
    rows = csv.reader((SAMPLES / "sheet.csv").read_text("utf-8").splitlines())
    csv.writer(saved, delimiter=delimiter).writerows([*rows, [""] * 5])
    added = Added(goal, write((above + saved.getvalue()).encode(encoding), "Plan.CSV"))
    assert list(added.todos) == ["Réparer la connexion", "Größe prüfen, dann senden", "Añadir búsqueda"]
    assert (added.column("priority"), added.column("status")) == (
        ["P1", "P2", "P3"],
        ["open", "open", "done"],
    )
    assert added.waits == {"Größe prüfen, dann senden": ["Réparer la connexion"]}
    assert ("above the header" in added.warnings) == bool(above)


@pytest.mark.parametrize(
    ("title", "encoding"),
    [
        ("Don’t crash – ever", "cp1252"),
        ("Исправить вход", "cp1251"),
        ("修复登录", "gbk"),
        ("更新文件", "big5"),
    ],
)
def test_a_windows_code_page_is_read_and_named(goal, write, title, encoding):
    added = Added(goal, write(f"title,priority\r\n{title},P1\r\n".encode(encoding), "plan.csv"))
    assert list(added.todos) == [title]
    assert "is not UTF-8" in added.warnings


def test_utf_8_is_recognised_however_late_it_shows(goal, write):
    added = Added(goal, write("\n" * 300_000 + "- [ ] Größe\n", "plan.md"))
    assert (list(added.todos), added.warnings) == (["Größe"], "")


def test_a_total_row_is_no_task_and_a_title_with_a_comma_is_one_reference(goal, write):
    text = 'Task,Blocked by,Hours\n"Mix, then bake",,1\nServe,"Mix, then bake",2\nTotal,,3\n'
    added = Added(goal, write(text, "plan.csv"))
    assert (list(added.todos), added.waits) == (["Mix, then bake", "Serve"], {"Serve": ["Mix, then bake"]})
    assert "left out: 4." in added.warnings


def test_yaml(goal):
    added = Added(goal, SAMPLES / "list.yaml")
    assert list(added.todos) == ["Ship the basket", "Store it", "Fuzz it", "1.10"]
    assert added.parents == {"Store it": "Ship the basket", "Fuzz it": "Ship the basket"}
    first = added.todos["Ship the basket"]
    assert (first["labels"], first["status"], first["imported"]) == (
        ["bug", "api"],
        "open",
        {"estimate": "3"},
    )
    assert added.todos["Fuzz it"]["optional"] is True
    assert "estimate" in added.warnings


def test_github_issues(goal):
    added = Added(goal, SAMPLES / "issues.json")
    assert added.column("todo_id") == ["gh-12", "gh-9", "gh-8", "gh-7"]
    assert added.column("status") == ["open", "open", "cancelled", "open"]
    issue = added.todos["Totals are wrong"]
    assert (issue["labels"], issue["acceptance"]) == (["bug"], ["Totals add up"])
    assert (issue["parent"], issue["depends_on"], issue["links"]) == ("gh-7", ["gh-9"], ["depends_on:gh-2"])
    assert (issue["notes"][0]["text"], issue["notes"][0]["by"]) == ("Me too", "octocat")


def test_taskmaster(goal):
    added = Added(goal, SAMPLES / "taskmaster.json")
    assert added.column("todo_id") == ["task-1", "task-2", "task-2.1", "task-2.2", "search-1"]
    assert added.waits == {"Build the basket": ["Set up"], "Model": ["Set up"], "Routes": ["Model", "Set up"]}
    assert added.parents == {"Model": "Build the basket", "Routes": "Build the basket"}
    assert added.column("acceptance")[1:3] == [
        ["Add two items and read them back."],
        ["It has a total", "It has items"],
    ]
    assert added.todos["Build the basket"]["description"] == "Hold items.\n\nUse SQLite."


def test_ralph(goal):
    added = Added(goal, SAMPLES / "prd.json")
    assert added.column("todo_id") == ["US-001", "US-002", "US-003"]
    assert (added.column("status"), added.waits) == (["done", "open", "open"], {"Show it": ["Fill it"]})
    assert added.todos["Fill it"]["acceptance"] == ["Items are saved", "Typecheck passes"]
    assert "project, branchName" in added.warnings


def numbers(titles):
    return {title.split()[0]: [each.split()[0] for each in others] for title, others in titles.items()}


def test_kiro(goal):
    added = Added(goal, SAMPLES / "kiro.md")
    assert numbers(added.waits) == {"1.2": ["1.1"], "1.3": ["1.1"], "2.": ["1."], "2.2": ["1."]}
    assert [parent[:2] for parent in added.parents.values()] == ["1.", "1.", "1.", "2.", "2."]
    assert added.todos["1.2 Fuzz the model"]["optional"] is True
    assert added.todos["1.1 Add the model"]["acceptance"] == ["It meets requirements 1.1, 2.3."]
    assert (added.todos["1. Build the basket"]["status"], added.warnings) == ("open", "")


def test_spec_kit(goal):
    added = Added(goal, SAMPLES / "spec-kit.md")
    assert numbers(added.waits) == {
        "T002": ["T001"],
        "T003": ["T001"],
        "T004": ["T002", "T003"],
        "T005": ["T004"],
        "T006": ["T004", "T002", "T003"],
        "T007": ["T005", "T006"],
    }
    service = added.todos["T005 Add the service"]
    assert (service["labels"], service["acceptance"]) == (["US1"], ["Two items show in the basket"])
    assert (added.column("priority")[5], added.warnings) == ("P2", "")


def test_each_phase_waits_for_the_open_work_of_the_last(goal, write):
    text = "## Phase 1\n- [ ] a\n- [ ] b\n- [-] c\n## Phase 2\n- [x] d\n"
    text += "## Phase 3\n- [ ] e\n  - [ ] f\n## Ideas\n- [ ] g"
    assert Added(goal, write(text, "plan.md")).waits == {"e": ["a", "b"], "f": ["a", "b"]}


@pytest.mark.parametrize(
    "text", ["- a\n- b\n", "1. a\n2. b", "a\r\n\r\nb\r\n", "# Plan\n\n• a\n• b", "- [/] a\n- [ ] b"]
)
def test_a_plain_list(goal, write, text):
    added = Added(goal, write(text, "todo.txt"))
    assert (list(added.todos), added.column("status")) == (["a", "b"], ["open", "open"])
    assert (added.waits, added.warnings) == ({}, "")


@pytest.mark.parametrize("heading", ["## {}", "**{}**", "{}:", "\n{}\n---"])
@pytest.mark.parametrize("bullet", ["- [ ] ", "- "])
def test_closed_items_are_not_open_work(goal, write, heading, bullet):
    done, dropped = heading.format("Done"), heading.format("Won’t do")
    text = f"{bullet}a\n{bullet}~~b~~\n{done}\n{bullet}c\n{dropped}\n{bullet}d\n"
    added = Added(goal, write(text, "plan.md"))
    assert list(added.todos) == ["a", "b", "c", "d"]
    assert added.column("status") == ["open", "cancelled", "done", "cancelled"]


def test_an_unknown_status_blocks_and_an_unknown_part_is_kept(goal, write):
    added = Added(goal, write([{"title": "a", "status": "QA", "notes": {"text": "x", "who": "y"}}]))
    assert added.column("status") == ["blocked"]
    assert '"who": "y"' in added.todos["a"]["imported"]["notes.who"]
    assert "QA" in added.warnings
    assert "notes.who" in added.warnings


def test_private_text_in_an_extra_column_is_redacted(goal, write):
    added = Added(goal, write("title,log\na,/home" + "/mallory/notes.txt\n", "plan.csv"))
    assert "mallory" not in json.dumps(added.todos)
    assert "redacted" in added.warnings


def test_the_option_names_the_format_of_stdin(goal):
    process = goal.spawn("todo", "add", "--from", "-", "--from-format", "csv", stdin=subprocess.PIPE)
    assert json.loads(process.communicate("title\nA\nB\n")[0])["added_count"] == 2


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "A,P1\nB,P2\n", "line 1: no column is called Title"),
        ("a.csv", "title,priority\nA, B,P1\n", "line 2: more cells than the header"),
        ("a.csv", 'title\nA\n"B\nC\n', "line 3: invalid CSV"),
        ("a.csv", "title,parent\nA,\nA,\nB,A\n", "line 4: several tasks are called 'A'"),
        ("a.csv", "title,parent\nA,Ship it\n", "line 2: no task in the file is called 'Ship it'"),
        ("a.csv", "Key,Type\nA-1,Task\nA-2,Bug\n", "line 1: no column is called Title"),
        ("a.yaml", "- title: A\n- title: Fix bug #12\n", "line 2: YAML would drop"),
        ("a.yaml", "- title: A\n- title: B\n  priority: 9\n", "line 2: priority"),
        ("a.yaml", "- " + "[" * 100, "nested deeper"),
    ],
)
def test_an_unclear_file_is_refused_with_its_cause(goal, write, name, text, cause):
    assert cause in goal.fails("todo", "add", "--from", write(text, name))["message"]


@pytest.mark.parametrize("sample", sorted(SAMPLES.iterdir()), ids=lambda path: path.name)
def test_a_damaged_sample_gives_tasks_or_a_message(sample):
    rng, text, read = random.Random(8), sample.read_text("utf-8"), 0
    for _ in range(200):
        changed = damaged(rng, text).replace("\r", "\n")
        if sample.suffix == ".json" and rng.random() < 0.7:
            changed = json.dumps(reshaped(rng, json.loads(text)))
        with suppress(BadText):
            read += len(formats.read(sample.name, changed, None).tasks)
    assert read


@pytest.mark.parametrize(
    "description",
    [
        "## Acceptance Criteria (Optional)\n\n- [x] a\n- [ ] b\n\n## Notes\n- c",
        "## Acceptance criteria\n### Core\n- a\n### Edges\n- b\n## Notes\n- c",
        "Words.\n\n**Acceptance criteria:**\n1. a\n2. b\n\nNotes:\n- c",
        "**Acceptance**: a\nOther words.\n- Acceptance: b",
    ],
)
def test_acceptance_is_found_in_a_description(description):
    assert acceptance.in_description(description) == ["a", "b"]


def test_acceptance_comes_from_beads_and_backlog_and_survives_an_export(goal, write):
    goal.ok("import", "beads", write([{"id": "b-1", "title": "A", "acceptance_criteria": "- One\n- Two"}]))
    task = "---\nid: task-1\ntitle: B\n---\n## Acceptance Criteria\n"
    task += "<!-- AC:BEGIN -->\n- [x] #1 Three\n<!-- AC:END -->\n\n## Plan\n- No"
    goal.ok("import", "backlog-md", write(task, "backlog/tasks/t.md").parents[1])
    exported = goal.run("export").out
    goal.ok("bootstrap", "--goal-id", "h", "--objective", "More")
    goal.ok("todo", "add", "--from", write(exported), "--goal-id", "h")
    restored = {todo["title"]: todo["acceptance"] for todo in goal.ok("export", "--goal-id", "h")["todos"]}
    assert restored == {"A": ["One", "Two"], "B": ["Three"]}
