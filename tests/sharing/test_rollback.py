import shutil

import pytest

from tests.attention.support import TOKEN, add_goal, gate, ids, plant
from tests.support import Project


def plan(project, revision=None, *flags):
    return project.ok("rollback", "plan", revision or project.tip, *flags)["packet"]["packet_id"]


def undo(project, revision=None):
    return project.ok("rollback", "apply", plan(project, revision))


def refusal(project, revision):
    packet, tip = plan(project, revision), project.tip
    error = project.fails("rollback", "apply", packet, code=3)
    assert (error["code"], project.tip) == ("rollback_overlap", tip)
    return error["message"]


def test_a_plan_changes_nothing_and_an_operator_applies_it_as_a_new_commit(goal):
    todo = goal.add("Right")
    wrong = goal.ok("todo", "update", todo, "--title", "Wrong", "--label", "x")["revision"]
    goal.ok("todo", "update", todo, "--priority", "P0", "--label", "y", "--note", "Later")
    other = goal.add("Unrelated")
    packet = goal.ok("rollback", "plan", wrong[:10], "--agent-id", "a", "--step", "Tell the team")["packet"]
    assert (packet["schema_version"], packet["scope"]["todo_ids"]) == ("rollback_packet_v0", [todo])
    assert [(step["kind"], step["manual"]) for step in packet["plan"]] == [
        ("state_compensation", False),
        ("external_cleanup", True),
    ]
    assert goal.show(todo)["title"] == "Wrong"
    risks = goal.ok("global-risks")
    assert ids(risks["groups"]["rollback_candidates"], "packet_id") == [packet["packet_id"]]
    assert "rollback_candidate_source_unavailable" not in ids(risks["omissions"], "kind")
    assert goal.fails("rollback", "apply", packet["packet_id"], "--agent-id", "a")["code"] == "operator_only"

    before = goal.tip
    assert "Tell the team" in goal.run("rollback", "apply", packet["packet_id"]).out
    assert goal.git("rev-parse", "loopx/state^") == before
    after = goal.show(todo)
    assert (after["title"], after["priority"], after["labels"]) == ("Right", "P0", ["y"])
    assert after["notes"] and goal.show(other)["status"] == "open"
    assert goal.ok("global-risks")["groups"]["rollback_candidates"] == []
    assert goal.ok("rollback", "apply", packet["packet_id"])["changed"] is False


def test_planning_twice_gives_one_packet_which_can_be_discarded(goal):
    todo, added = goal.add("Stays"), goal.tip
    packet = plan(goal, added)
    assert plan(goal, added) == packet
    goal.ok("rollback", "discard", packet)
    assert goal.fails("rollback", "apply", packet, code=3)["code"] == "rollback_decided"
    assert goal.show(todo) and goal.ok("global-risks")["groups"]["rollback_candidates"] == []


def test_an_addition_is_removed_and_a_rollback_can_be_rolled_back(goal):
    todo = goal.add("Mistake")
    applied = undo(goal)["revision"]
    assert goal.ok("todo", "list", "--status", "all")["todos"] == []
    undo(goal, applied)
    assert goal.show(todo)["title"] == "Mistake"


@pytest.mark.parametrize(
    ("mistake", "later", "said"),
    [
        ("todo update T --title Two", "todo update T --title Three", "title has changed"),
        ("todo claim T --agent-id a", "todo complete T --agent-id a", "closed since"),
        ("", "todo claim T --agent-id a", "has changed"),
        ("", "todo add Next --depends-on T", "refers to"),
        ("", "gate open Ask --blocks T", "refers to"),
        ("agent add c", "todo claim T --agent-id c", "would not be registered"),
    ],
)
def test_a_later_change_that_overlaps_is_refused(goal, mistake, later, said):
    todo = goal.add("One")
    revision = goal.ok(*mistake.replace(" T ", f" {todo} ").split())["revision"] if mistake else goal.tip
    goal.ok(*(todo if word == "T" else word for word in later.split()))
    assert said in refusal(goal, revision)


def test_an_overlap_that_comes_after_the_plan_is_refused_too(goal):
    todo = goal.add("One")
    packet = plan(goal)
    goal.ok("todo", "update", todo, "--title", "Two")
    goal.fails("rollback", "apply", packet, code=3)
    assert goal.show(todo)["title"] == "Two"


def test_an_undo_that_would_close_a_cycle_is_refused(goal):
    first = goal.add("First")
    second = goal.add("Second", "--depends-on", first)
    freed = goal.ok("todo", "update", second, "--unset", "depends_on")["revision"]
    goal.ok("todo", "update", first, "--depends-on", second)
    assert "cycle" in refusal(goal, freed)


def test_a_completion_is_reopened_and_its_successor_goes(goal):
    todo = goal.add("Work", "--claimed-by", "a")
    goal.ok("todo", "complete", todo, "--agent-id", "a", "--next", "Then this", "--evidence", "None")
    undo(goal)
    assert ids(goal.ok("todo", "list", "--status", "all")["todos"]) == [todo]
    found = goal.show(todo)
    assert (found["status"], found["evidence"], bool(found["reopened_at"])) == ("open", None, True)
    assert goal.should_run("a")["selected_todo"]["todo_id"] == todo and goal.ok("check")


def test_an_approval_and_a_lease_are_taken_back(goal):
    todo = goal.add("Deploy")
    approved = goal.ok("gate", "approve", asked := gate(goal, "Deploy?", "--blocks", todo))["revision"]
    goal.ok("task-lease", "acquire", todo, "--agent-id", "a")
    undo(goal)
    assert goal.ok("task-lease", "acquire", todo, "--agent-id", "b")["lease"]["owner"] == "b"
    undo(goal, approved)
    assert ids(goal.ok("global-gates")["gates"], "gate_id") == [asked]
    assert goal.should_run("b")["state"] == "operator_gate"


def test_neither_a_spend_nor_a_run_is_undone(goal):
    spent = goal.ok("quota", "spend-slot", "--agent-id", "a", "--cost-usd", "2")["revision"]
    run = goal.ok("refresh-state")["run"]["run_id"]
    undo(goal)
    assert "never refunded" in undo(goal, spent)["kept"][0]
    quota = goal.should_run("a")["quota"]
    assert (quota["spent_slots"], quota["spent_usd"]) == (1, 2)
    assert ids(goal.ok("history")["runs"], "run_id") == [run]


def test_a_new_goal_goes_only_while_it_is_empty(goal):
    add_goal(goal, "h")
    undo(goal)
    add_goal(goal, "i")
    added = goal.tip
    goal.add("Work", "--goal-id", "i")
    assert "archive it instead" in refusal(goal, added)
    assert ids(goal.ok("status")["goals"], "goal_id") == ["g", "i"]


def test_edits_made_with_plain_git_are_undone_by_line(goal):
    todo, page = goal.add("Work"), "goals/g/STATE.md"
    path = goal.file_of(todo)
    plant(goal, {page: "one\n\ntwo\n\nthree\n", "notes.txt": "kept\n"})
    plant(goal, {page: "ONE\n\ntwo\n\nthree\n", "notes.txt": "lost\n", path: "title: [\n"})
    mistake = goal.tip
    plant(goal, {page: "ONE\n\ntwo\n\nTHREE\n"})
    third = goal.tip
    undo(goal, mistake)
    assert (goal.read(page), goal.read("notes.txt")) == ("one\n\ntwo\n\nTHREE\n", "kept\n")
    assert goal.show(todo)["title"] == "Work"
    plant(goal, {page: "one\n\ntwo\n\n3\n"})
    assert "STATE.md has changed" in refusal(goal, third)


@pytest.mark.parametrize("form", ["description: use {}\n", "# use {}\n"])
def test_a_leak_is_removed_and_revoking_it_is_left_to_a_person(goal, form):
    path = goal.file_of(goal.add("Work"))
    plant(goal, {path: goal.read(path) + form.format(TOKEN)})
    packet = undo(goal)["packet"]
    assert packet["trigger"] == "public_boundary_leak" and TOKEN not in str(packet)
    manual = [(step["kind"], step["destructive"]) for step in packet["plan"] if step["manual"]]
    assert manual == [("external_cleanup", False), ("history_rewrite", True)]
    assert TOKEN not in goal.read(path) and goal.ok("check")


def test_landed_code_is_listed_and_never_reverted(goal):
    head, path = goal.git("rev-parse", "HEAD"), goal.file_of(goal.add("Work"))
    plant(goal, {path: goal.read(path).replace("status: open", f"status: done\ncommit: '{head}'")})
    assert undo(goal)["packet"]["plan"][-1]["action"].endswith(f"git revert {head}")
    assert goal.git("rev-parse", "HEAD") == head


def test_only_a_later_commit_of_the_state_can_be_planned(goal):
    assert goal.fails("rollback", "plan", "HEAD")["code"] == "revision_not_found"
    assert goal.fails("rollback", "plan", "nonsense")["code"] == "revision_not_found"
    assert goal.fails("rollback", "plan", goal.tip)["code"] == "first_revision"
    assert goal.fails("rollback", "apply", "rollback-x")["code"] == "packet_not_found"


def test_history_that_was_deleted_by_hand_comes_back(goal):
    goal.ok("quota", "spend-slot", "--agent-id", "a")
    run = goal.ok("refresh-state")["run"]["run_id"]
    with goal.by_hand() as folder:
        for part in ("spend", "runs"):
            shutil.rmtree(folder / "goals/g" / part)
    undo(goal)
    assert goal.should_run("a")["quota"]["spent_slots"] == 1
    assert run in ids(goal.ok("history")["runs"], "run_id")


def test_a_rollback_reaches_a_clone_that_has_unpushed_work(goal, tmp_path):
    goal.git("init", "-q", "--bare", hub := tmp_path / "hub.git")
    goal.git("remote", "add", "origin", hub)
    goal.ok("remote", "set", "origin")
    todo = goal.add("Work")
    completed = goal.ok("todo", "complete", todo)["revision"]
    other = Project(hub).clone(tmp_path / "other")
    other.ok("init", "--no-hooks")
    other.ok("remote", "set", "origin")
    own = other.add("Unpushed")
    undo(goal, completed)
    other.ok("sync")
    assert ids(other.ok("todo", "list")["todos"]) == [todo, own]
