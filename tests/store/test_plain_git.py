"""Plain git is a supported editor."""

import difflib
import random
from dataclasses import replace

import pytest

from loopx.store import codec
from tests.support import Project

HAND_WRITTEN = """\
# Why this matters
Title:   'Port the parser'   # agreed on Monday
ticket: {system: other, number: 1.10}
priority: p2 # not urgent
labels:
    - parser  # first
    - no

description: >
  Folded prose,
  as people write it.
status: Open
"""


def plant(goal, path, content):
    with goal.by_hand() as files:
        (files / path).parent.mkdir(parents=True, exist_ok=True)
        (files / path).write_bytes(content if isinstance(content, bytes) else content.encode())


def new_lines(before, after):
    changes = difflib.ndiff(before.splitlines(), after.splitlines())
    return [line for line in changes if line[0] in "+-" and "updated_at" not in line]


@pytest.mark.parametrize("dress", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n"), str.rstrip])
def test_a_rewrite_changes_only_the_lines_it_means_to(goal, dress):
    plant(goal, "goals/g/todos/port.yaml", dress(HAND_WRITTEN))
    todo = goal.show("port")
    assert (todo["priority"], todo["labels"], todo["status"]) == ("P2", ["parser", "no"], "open")
    before = goal.read("goals/g/todos/port.yaml")
    goal.ok("todo", "update", "port", "--priority", "P0", "--label", "new")
    after = goal.read(goal.file_of("port"))
    assert new_lines(before, after) == [
        "- priority: p2 # not urgent",
        "+ priority: P0 # not urgent",
        "+     - new",
    ]
    goal.ok("todo", "complete", "port")
    assert "# agreed on Monday" in goal.read(goal.file_of("port"))
    goal.ok("check")


def test_a_status_changed_by_hand_counts_wherever_the_file_is(goal):
    first, closed = goal.add("first"), goal.add("closed")
    goal.add("second", "--depends-on", first)
    goal.ok("todo", "complete", closed)
    with goal.by_hand() as files:
        for todo, old, new in ((first, "open", "done"), (closed, "done", "open")):
            file = files / goal.file_of(todo)
            file.write_text(file.read_text().replace(f"status: {old}", f"status: {new}"))
    assert [todo["title"] for todo in goal.ok("todo", "list", "--ready")["todos"]] == ["closed", "second"]
    assert goal.ok("status")["goals"][0]["todo_counts"] == {
        "open": 2,
        "blocked": 0,
        "deferred": 0,
        "done": 1,
        "cancelled": 0,
    }
    goal.ok("todo", "claim", closed, "--agent-id", "a")
    assert "/todos/" in goal.file_of(closed)
    goal.ok("check")


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("title: ok\nlabels: [@name]\n", 2, "invalid YAML"),
        ("title: ok\npriority: urgent\n", 2, "P0"),
        ("title: a\ntitle: b\n", 2, "twice"),
        ("a: &a [x, x]\nb: [*a, *a]\n", 2, "aliases"),
        ("title: " + "[" * 5000, 1, "nested"),
        ("todo_id: other\ntitle: a copy\n", 1, "file's name"),
        (b"title: ok\nreason: caf\xe9\n", 2, "UTF-8"),
    ],
)
def test_a_broken_todo_is_named_holds_its_dependents_and_is_never_replaced(goal, content, line, cause):
    broken = goal.add("to be broken")
    goal.add("dependent", "--depends-on", broken)
    goal.add("unrelated")
    path = goal.file_of(broken)
    plant(goal, path, content)
    blob = goal.git("rev-parse", f"loopx/state:{path}")
    listed = goal.ok("todo", "list", "--ready")
    assert [todo["title"] for todo in listed["todos"]] == ["unrelated"]
    assert f"{path}:{line}" in listed["warnings"][0]
    assert cause in goal.fails("check")["message"]
    assert goal.ok("status")["contract"]["error_diagnostics"][0]["line"] == line
    assert goal.fails("todo", "cancel", broken)["code"] == "unreadable_record"
    goal.add("another")
    assert goal.git("rev-parse", f"loopx/state:{path}") == blob


@pytest.mark.parametrize("path", ["gates/x.yaml", "leases/x.yaml", "spend/2027-01-01/x.yaml", "goal.yaml"])
def test_an_unreadable_guard_stops_its_goal_and_no_other(goal, path):
    goal.add("x")
    goal.ok("bootstrap", "--goal-id", "h", "--objective", "Other", "--agent", "a")
    plant(goal, f"goals/g/{path}", "{")
    answer = goal.run("--format", "json", "quota", "should-run", "--goal-id", "g", "--agent-id", "a").json
    assert not answer.get("should_run")
    assert goal.should_run("a", "--goal-id", "h")["should_run"]
    item = goal.ok("status")["attention_queue"]["items"][0]
    assert (item["goal_id"], item["severity"]) == ("g", "high")


def test_a_cycle_or_a_duplicate_made_by_hand_is_reported(goal):
    plant(goal, "goals/g/todos/x.yaml", "title: x\ndepends_on: y\n")
    plant(goal, "goals/g/todos/old.yaml", "title: old\nstatus: cancelled\nsuperseded_by: x\n")
    plant(goal, "goals/g/todos/y.yaml", "title: y\ndepends_on: [old]\n")
    assert "x -> y -> x" in goal.fails("check")["message"]
    plant(goal, "goals/g/todos/copy/y.yaml", "title: y again\n")
    assert "second file" in goal.fails("check")["message"]


def test_a_checkout_of_the_branch_is_kept_in_step_so_its_commit_reverts_nobody(goal, tmp_path):
    mine = goal.add("mine")
    goal.git("worktree", "add", "-q", tmp_path / "state", "loopx/state")
    checkout = Project(tmp_path / "state")
    file = checkout.path / goal.file_of(mine)
    file.write_text(file.read_text().replace("title: mine", "title: edited"))
    goal.add("an agent's", "--agent-id", "a")
    assert "git switch --detach" in goal.fails("todo", "claim", mine, "--agent-id", "a")["hint"]
    checkout.git("commit", "-qam", "Edit")
    goal.ok("todo", "claim", mine, "--agent-id", "a")
    assert [todo["title"] for todo in goal.ok("todo", "list")["todos"]] == ["edited", "an agent's"]
    assert checkout.git("status", "--porcelain") == ""


def test_the_main_checkout_can_switch_to_the_branch_and_back(goal):
    goal.git("switch", "-q", "loopx/state")
    goal.add("x")
    assert goal.git("status", "--porcelain") == ""
    goal.git("switch", "-q", "main")
    assert goal.ok("todo", "list")["matched_count"] == 1


def test_edit_validates_and_keeps_the_text_when_it_cannot_commit(goal, monkeypatch):
    todo = goal.add("x")
    monkeypatch.setenv("GIT_EDITOR", "echo 'labels: [@oops' >>")
    error = goal.fails("edit", todo)
    assert error["code"] == "invalid_record"
    assert "@oops" in (goal.path / error["hint"].split()[-1].rstrip(".")).read_text()
    monkeypatch.setenv("GIT_EDITOR", "echo 'labels: [ok] # mine' >>")
    assert goal.fails("edit", todo, "--agent-id", "a")["code"] == "operator_only"
    goal.ok("edit", todo)
    assert goal.show(todo)["labels"] == ["ok"]
    assert "# mine" in goal.read(goal.file_of(todo))


def test_edit_mends_an_unreadable_goal(goal, monkeypatch):
    plant(goal, "goals/g/goal.yaml", "{")
    monkeypatch.setenv("GIT_EDITOR", "echo 'objective: Mended' >")
    goal.ok("edit", "goals/g/goal.yaml")
    goal.ok("check")


STYLES = {
    "title": ["title: x", "title:\tx\t", "title: 'x' # why", 'Title: "x"', "title: >-\n  x", "title:\n  x"],
    "priority": ["priority: P0\t", "priority:\tp0", "priority: 0\t# soon", "priority: !!str P0"],
    "labels": [
        *("labels: [True]", "labels: [1.10, no, 0x1F]", "labels: 2027-02-31", "labels: [a,\tc]"),
        *("labels:\n- 2027-02-31\n- ~x", "labels:\n  - 'a\tb' # c\n  - 1_000", "labels: &x [a]", "labels:"),
    ],
    "description": ["description: |\n  a\tb", "description: >\n  a\n  b", "description: |+\n  a\n"],
}


@pytest.mark.slow
def test_every_readable_style_can_be_rewritten():
    rng, path = random.Random(1), "goals/g/todos/k.yaml"
    for _ in range(400):
        entries = [rng.choice(STYLES[key]) for key in rng.sample(list(STYLES), len(STYLES))]
        text = "# mine\nticket: 7\n" + "\n".join(entries) + rng.choice(["", "\n", "\n...\n"])
        old = codec.decode(path, text.encode())
        changes = {
            "title": "y",
            "priority": "P3",
            "labels": (*old.labels, "n"),
            "description": "z\n",
            "reason": "r",
        }
        new = replace(old, **dict(rng.sample(list(changes.items()), rng.randint(1, 3))))
        content = codec.rewrite(text.encode(), old, new)
        assert codec.decode(path, content) == new, text
        assert content.startswith(b"# mine\nticket: 7\n")


def test_a_tab_keeps_its_comment_through_a_rewrite(goal):
    plant(goal, "goals/g/todos/k.yaml", "title: x\npriority: P0\t# soon\ndescription: |\n  abc")
    goal.ok("todo", "update", "k", "--priority", "P2")
    assert "priority: P2 # soon\ndescription: |\n  abc\n" in goal.read(goal.file_of("k"))


@pytest.mark.parametrize(
    ("key", "meant"),
    [("validate", "validators"), ("excluded_agent", "excluded_agents"), ("dependsOn", "depends_on")],
)
def test_a_misspelt_guard_is_named_and_its_todo_is_not_offered(goal, key, meant):
    plant(goal, "goals/g/todos/k.yaml", f"title: x\nnote: mine\nestimate: 3\n{key}: a\n")
    for words in (("check",), ("todo", "show", "k"), ("todo", "claim", "k", "--agent-id", "a")):
        assert (
            f"k.yaml:4: {key.lower()} would guard nothing; the key is {meant}"
            in goal.fails(*words)["message"]
        )


def test_records_in_a_misnamed_folder_are_reported(goal):
    plant(goal, "goals/g/notes/ideas.yaml", "a: b\n")
    goal.ok("check")
    plant(goal, "goals/g/Gate/q.yaml", "question: May we?\n")
    assert goal.fails("check")["hint"] == "Move its files into gates/ with git."


def test_an_unreadable_gate_does_not_look_like_an_empty_list(goal):
    plant(goal, "goals/g/gates/q.yaml", "question: May: we?\n")
    assert goal.run("gate", "list").out == "Some files could not be read.\n"


def test_a_credential_in_a_files_name_is_shown_nowhere(goal):
    secret = "ghp_" + "".join(random.Random(1).choices("aBcD3fGh7jKq9", k=36))
    before = goal.tip
    plant(goal, f"goals/g/todos/{secret}.yaml", "title: x\n")
    reads = (
        "status",
        "check",
        "todo list",
        "board",
        "export",
        "graph",
        "review-packet",
        "log",
        f"diff {before}",
    )
    for words in reads:
        ran = goal.run(*words.split(), "--format", "json")
        assert secret not in ran.out + ran.err, words
    assert "its name holds a credential" in goal.fails("check")["message"]


def test_a_resume_condition_on_a_cancelled_todo_asks_for_a_person(goal):
    first = goal.add("first")
    second = goal.add("second", "--resume-when", f"todo_done:{first}")
    goal.ok("todo", "cancel", first)
    status = goal.ok("status")
    assert status["attention_queue"]["items"][0]["waiting_on"] == "user_or_controller"
    goal.ok(*status["contract"]["warning_diagnostics"][0]["hint"].split()[1:])
    assert goal.should_run("a")["selected_todo"]["todo_id"] == second


@pytest.mark.parametrize(
    ("text", "field", "line"),
    [
        ("title: Fix bug #12 in the parser", "title", 1),
        ("title: Café ☕ for #general\r\npriority: P1", "title", 1),
        ("title: x\nreason: #12 broke it", "reason", 2),
        ("title: x\ndescription: The cause of\n  #12 is known", "description", 3),
        ("title: x\nlabels:\n- ok\n- colour #fff", "labels", 4),
        ("title: x\nvalidators: grep -c #include main.c", "validators", 2),
        ("title: x\nlabels: [area:api]\nnotes:\n- text: See PR  #7", "notes", 4),
    ],
)
def test_text_that_a_comment_cuts_short_is_named_and_still_opens(goal, text, field, line):
    base = goal.tip
    plant(goal, "goals/g/todos/k.yaml", text + "\n")
    for flags in ((), ("--base", base, "--head", "loopx/state")):
        [found] = goal.run("check", *flags, "--format", "json").json["diagnostics"]
        assert (found["code"], found["line"]) == ("text_cut_short", line) and field in found["message"]
    base = goal.tip
    goal.ok("todo", "claim", "k", "--agent-id", "a")
    assert goal.fails("check")["code"] == "unhealthy"
    goal.ok("check", "--base", base, "--head", "loopx/state")


def test_a_deliberate_comment_and_a_quoted_hash_are_legal(goal):
    lines = [
        "#12 asked for this",
        "title: Port C#  # as agreed",
        "priority: P0 #urgent",
        "reason: 'Bug #12' #why",
        "#description: later",
        "description: |",
        "  See #12",
        "labels: #mine",
        "- a  #first",
        "ticket: see #7",
    ]
    plant(goal, "goals/g/todos/k.yaml", "\n".join(lines) + "\n")
    goal.add("Fix bug #12 in the parser")
    goal.ok("check")


def test_edit_refuses_text_that_is_cut_short_and_a_command_mends_it(goal, monkeypatch):
    monkeypatch.setenv("GIT_EDITOR", "sed -i.bak 's/^title: .*/title: Fix bug #12 in the parser/'")
    assert goal.fails("edit", goal.add("Work"))["code"] == "text_cut_short"
    plant(goal, "goals/g/todos/k.yaml", "title: Fix bug #12 in the parser\n")
    goal.ok("todo", "update", "k", "--title", "Fix bug #12 in the parser")
    assert goal.show("k")["title"] == "Fix bug #12 in the parser"
    goal.ok("check")
