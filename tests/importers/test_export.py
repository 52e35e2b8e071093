import json

from tests.support import Project


def fresh(tmp_path, *goal_ids):
    project = Project.create(tmp_path / "other")
    for goal_id in goal_ids:
        project.ok("bootstrap", "--goal-id", goal_id, "--objective", "Go on", "--no-hooks")
    return project


def test_an_export_reads_back_whole(goal, write, tmp_path):
    first = goal.add(
        "翻译 no", "--description", "\x1b[31m a\u2028b\x85\n\n", "--validate", "true", "--label", "1.10"
    )
    later = goal.add("Later", "--claimed-by", "a", "--resume-when", "resume_at:2030-01-01")
    goal.ok("todo", "update", first, "--depends-on", later, "--note", "Seen")
    goal.ok("todo", "complete", goal.add("Done"), "--evidence", "It works", "--next", "Review")
    goal.ok("todo", "cancel", goal.add("Dropped"), "--reason", "No")
    text = goal.run("export").out
    assert len(text.splitlines()) == 5
    assert "\x1b" not in text
    assert "翻译" in text
    other = fresh(tmp_path, "moved")
    other.fails("todo", "add", "--from", write(text), "--label", "x", code=2)
    result = other.ok("todo", "add", "--from", write(text))
    assert "loopx agent add a" in result["warnings"][0]
    assert other.run("export").out == text.replace('"goal_id": "g"', '"goal_id": "moved"')
    assert other.show(first)["description"] == goal.show(first)["description"]
    assert other.ok("todo", "add", "--from", write(text))["changed"] is False


def test_each_goals_todos_go_back_to_that_goal(goal, write, tmp_path):
    goal.ok("bootstrap", "--goal-id", "h", "--objective", "More")
    lines = [{"goal_id": goal_id, "id": "same", "title": f"In {goal_id}"} for goal_id in "gh"]
    goal.ok("todo", "add", "--from", write(lines))
    goal.ok("goal", "archive", "h")
    other = fresh(tmp_path, "g")
    path = write(json.dumps(goal.ok("export")))
    assert "no goal h" in other.fails("todo", "add", "--from", path)["message"]
    other.ok("bootstrap", "--goal-id", "h", "--objective", "More")
    other.ok("todo", "add", "--from", path)
    assert other.run("export").out == goal.run("export").out
    assert [todo["title"] for todo in other.ok("export", "--goal-id", "h")["todos"]] == ["In h"]


def test_an_export_that_leaves_something_out_says_so(goal):
    held, broken = goal.add("Held"), goal.add("Broken")
    goal.ok("gate", "open", "May I?", "--blocks", held)
    with goal.by_hand() as checkout:
        (checkout / goal.file_of(broken)).write_text("title: [")
    ran = goal.run("export")
    assert (ran.code, json.loads(ran.out)["todo_id"]) == (1, held)
    assert broken in ran.err
    assert "gates are not exported" in ran.err
    failed = goal.run("export", "--format", "json").json
    assert (failed["ok"], failed["error"]["code"], len(failed["todos"])) == (False, "unreadable_record", 1)


def test_other_unreadable_files_do_not_fail_an_export(goal):
    todo = goal.add("Whole")
    with goal.by_hand() as checkout:
        (checkout / "goals/g/runs").mkdir(exist_ok=True)
        for name in ("STATE.md", "goal.yaml", "runs/run-1.md"):
            (checkout / "goals/g" / name).write_bytes(b"\xff")
    result = goal.ok("export")
    assert ([each["todo_id"] for each in result["todos"]], result["warnings"]) == ([todo], [])


def test_keys_that_a_person_added_are_named(goal):
    todo = goal.add("Mine")
    with goal.by_hand() as checkout, (checkout / goal.file_of(todo)).open("a") as file:
        file.write("estimate: 3\nAction-Kind: fix\nnotes:\n  - text: Seen\n    mood: good\n")
    expected = f"{goal.file_of(todo)}: unknown keys are not exported: estimate, notes.mood."
    assert goal.ok("export")["warnings"] == [expected]
