import json
import os
import pty
import re
import subprocess
import sys

import pytest

from loopx import catalog
from tests.reference import REFERENCE, reference
from tests.support import LOOPX, ROOT, Project, cli


@pytest.mark.slow
def test_every_command_is_in_help_and_in_the_reference():
    top, page = cli("--help-all").out, REFERENCE.read_text()
    for operation in catalog.operations():
        noun, _, verb = operation.name.partition(" ")
        assert f"\n  {noun} " in top
        listing = cli(noun, "--help").out
        assert not verb or f"\n  {verb} " in listing or f"{operation.name}`" in " ".join(listing.split())
        assert operation.help.split()[0] in cli(*operation.name.split(), "--help").out
        assert f"### loopx {operation.name}\n" in page
    assert all(map(catalog.under, catalog.NOUNS))
    assert page == reference(), "run `make docs`"


def test_help_shows_the_everyday_commands_and_how_to_list_the_rest():
    text = cli("--help").out
    shown = re.findall(r"^  ([a-z][a-z-]+)  ", text, re.MULTILINE)
    assert len(shown) <= 20 and "--help-all" in text
    assert shown.index("bootstrap") < shown.index("run") < shown.index("work")


def test_bare_loopx_says_where_things_stand_and_what_to_do_next(repo, tmp_path):
    for place in (repo, Project(tmp_path)):
        ran = place.run()
        assert ran.code == 0 and 'loopx plan "' in ran.out
    repo.ok("bootstrap", "--goal-id", "g", "--objective", "Tidy up", "--agent", "a")
    repo.add("Fix the links")
    out = repo.run().out
    assert "Tidy up" in out and "1 ready" in out and "loopx run --goal-id g" in out


def test_imports_point_inward():
    command = [os.path.join(os.path.dirname(sys.executable), "lint-imports"), "--no-cache"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    "words",
    [
        "nonsense",
        "loop-global-summary",
        "todo",
        "todo nonsense",
        "todo show",
        "todo add x --nonsense",
        "todo add two words",
        "todo add x --priority P9",
        "todo list --limit -1",
        "todo list --limit",
        "todo claim",
        "quota spend-slot --cost-usd nan",
        "task-lease acquire x --ttl soon",
        "bootstrap --goal-id ../up --objective x",
        "bootstrap --goal-id con --objective x",
    ],
)
def test_wrong_usage_is_exit_2_with_one_json_document(goal, words):
    tip = goal.tip
    assert goal.fails(*words.split(), code=2)["hint"]
    text = goal.run(*words.split())
    assert (text.code, text.out, "error:" in text.err, goal.tip) == (2, "", True, tip)


def test_common_options_work_anywhere_and_from_the_environment(goal, tmp_path, monkeypatch):
    todo = goal.add("x")
    for words in (
        ("--format", "json", "--project", goal.path, "todo", "list"),
        ("todo", "--format=json", "list", f"--project={goal.path}"),
    ):
        assert cli(*words, cwd=tmp_path).json["matched_count"] == 1
    monkeypatch.setenv("LOOPX_AGENT_ID", "b")
    assert goal.ok("todo", "claim", todo)["todo"]["claimed_by"] == "b"


def test_a_warning_goes_to_stderr_and_leaves_the_json_whole(goal):
    with goal.by_hand() as files:
        (files / "goals/g/todos").mkdir()
        (files / "goals/g/todos/x.yaml").write_text("{")
    ran = goal.run("todo", "list", "--format", "json")
    assert ran.json["ok"] and ran.out.count("\n") == 1
    assert ran.err.startswith("warning:")


def test_stored_text_cannot_drive_a_terminal(goal):
    todo = goal.add("a\x1b]0;title\x07b\x9b2J", "--description", "\u202eevil\x1b[2J")
    goal.ok("gate", "open", "\x1b[31m?")
    for words in (("todo", "list"), ("todo", "show", todo), ("status",), ("log",), ("gate", "list")):
        assert not {*"\x1b\x07\x9b\u202e"} & {*goal.run(*words).out}
    assert "\x1b" in goal.show(todo)["title"]


def test_text_that_is_not_utf8_or_too_long_is_refused(goal):
    assert "UTF-8" in goal.fails("todo", "add", "caf\udce9", code=2)["message"]
    assert "limit" in goal.fails("todo", "add", "x" * 5000, code=2)["message"]


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_is_only_for_a_terminal(goal, no_color, coloured):
    goal.add("x")
    assert "\x1b" not in goal.run("todo", "list").out
    ours, theirs = pty.openpty()
    subprocess.run(
        [*LOOPX, "todo", "list"],
        cwd=goal.path,
        stdout=theirs,
        env={**os.environ, "NO_COLOR": no_color, "TERM": "xterm"},
    )
    assert (b"\x1b[" in os.read(ours, 4096)) == coloured


@pytest.mark.parametrize(
    ("line", "expected"),
    [("loopx to", "todo"), ("loopx todo cl", "claim"), ("loopx todo add --pri", "--priority")],
)
def test_shell_completion(line, expected):
    asked = {"_LOOPX_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    assert subprocess.run(
        LOOPX, env={**os.environ, **asked}, capture_output=True, text=True
    ).stdout.split() == [expected]


@pytest.mark.slow
def test_default_output_stays_small(goal, tmp_path):
    goal.ok("agent", "add", *(f"agent-{number}" for number in range(1, 8)))
    for agent in ("agent-1", "agent-2"):
        goal.ok(
            "gate",
            "open",
            "Approve it?",
            "--blocks-agent",
            agent,
            "--blocks",
            goal.add("Build", "--claimed-by", agent),
        )
    sizes = {
        ("todo", "add", "Extra"): 1024,
        ("quota", "should-run", "--agent-id", "a"): 2048,
        ("status",): 4096,
    }
    for words, most in sizes.items():
        assert len(goal.run("--format", "json", *words).out) <= most
    batch = tmp_path / "many.jsonl"
    batch.write_text(
        "\n".join(json.dumps({"title": f"Todo {n} " + "word " * 40, "claimed_by": "a"}) for n in range(3000))
    )
    goal.ok("todo", "add", "--from", batch)
    for words in (("status",), ("todo", "list"), ("history",), ("log",)):
        assert len(goal.run("--format", "json", *words).out) <= 12 * 1024


def imported_by(project, *words):
    """The modules that a command loads, and the processes that it starts."""
    script = (
        "import sys; started = [];"
        "sys.addaudithook(lambda e, a: e == 'subprocess.Popen' and started.append(a));"
        "from loopx.cli.app import main; main(sys.argv[1:]); print('\\n', len(started), *sys.modules)"
    )
    out = subprocess.run(
        [sys.executable, "-c", script, *words], cwd=project.path, capture_output=True, text=True
    ).stdout
    started, *modules = out.splitlines()[-1].split()
    return set(modules), int(started)


@pytest.mark.slow
def test_warm_commands_load_no_heavy_library_and_reads_start_no_process(goal):
    todo = goal.add("x")
    for words in (("todo", "add", "y"), ("todo", "claim", todo, "--agent-id", "a"), ("refresh-state",)):
        assert not {"pydantic", "pygit2", "rich", "typer"} & imported_by(goal, *words)[0]
    for words in (
        ("status",),
        ("todo", "list", "--limit", "200"),
        ("todo", "show", todo),
        ("quota", "should-run"),
    ):
        modules, started = imported_by(goal, *words)
        assert (started, {"pydantic", "pygit2", "rich", "ruamel.yaml", "typer"} & modules) == (0, set())


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("x", "--prio", "1"), "--priority"),
        (("x", "-z"), "No such option: -z"),
        (("x", "--priority"), "--priority option requires"),
        (("x", "--dry-run=yes"), "does not take a value"),
        (("two", "words"), "quote text that has spaces"),
        (("x", "two words"), "it needs an option before it"),
    ],
)
def test_a_malformed_command_line_names_its_fault_and_writes_nothing(goal, words, said):
    done = goal.run("todo", "add", *words)
    assert (done.code, said in done.err, "Usage: loopx todo add" in done.err) == (2, True, True)
    assert goal.ok("todo", "list")["todos"] == []


def test_values_may_start_with_a_dash_and_options_go_anywhere(goal):
    added = goal.ok("todo", "add", "--description", "--flag", "--label=a", "--label", "b", "--", "-x")
    todo = goal.ok("todo", "show", added["todo"]["todo_id"])["todo"]
    assert (todo["title"], todo["description"], todo["labels"]) == ("-x", "--flag", ["a", "b"])


@pytest.mark.parametrize("words", [("conflict", "list"), ("proposal", "list"), ("diff", "loopx/state")])
def test_an_unregistered_agent_is_refused_by_project_wide_reads(goal, words):
    assert goal.fails(*words, "--agent-id", "zz")["code"] == "agent_not_registered"


def test_the_status_page_does_not_replace_a_file_of_another_kind(goal):
    (goal.path / "notes.md").write_text("precious")
    goal.fails("status", "--html", "notes.md", code=2)
    assert (goal.path / "notes.md").read_text() == "precious"
