"""A parent waits for its children, and closes with them if it has no work of its own."""

import json
import random

import pytest

from loopx.kernel.family import Family, is_pending_part
from loopx.kernel.graph import cycles, reachable
from loopx.model.todo import Todo


def ready(goal):
    return [todo["title"] for todo in goal.ok("todo", "list", "--ready")["todos"]]


def status(goal, todo):
    return goal.show(todo)["status"]


def done(goal, *todos):
    for todo in todos:
        goal.ok("todo", "complete", todo)


def test_a_parent_is_neither_offered_nor_completed_before_its_children(goal):
    parent = goal.add("parent", "--description", "Wire the parts together.")
    child = goal.add("child", "--parent", parent)
    assert ready(goal) == ["child"]
    assert goal.ok("todo", "show", parent)["hold"]["ref"] == child
    assert goal.fails("todo", "claim", parent, "--agent-id", "a")["code"] == "children"
    assert goal.fails("todo", "complete", parent)["code"] == "children"
    goal.ok("todo", "block", child)
    assert ready(goal) == []
    done(goal, child)
    assert ready(goal) == ["parent"]


def test_deferred_and_optional_children_monitors_and_follow_ups_hold_nothing(goal):
    parent = goal.add("parent")
    goal.ok("todo", "defer", goal.add("later", "--parent", parent))
    extra = goal.add("extra", "--parent", parent, "--optional")
    goal.add("watch", "--parent", parent, "--cadence", "1h")
    between = goal.add("between", "--depends-on", parent)
    goal.add("after", "--parent", parent, "--depends-on", between)
    assert ready(goal) == ["parent", "watch"]
    done(goal, extra)
    assert status(goal, parent) == "open", "an extra does none of the parent's work"


@pytest.mark.parametrize("verb", ["complete", "cancel", "defer"])
def test_bare_parents_close_in_the_commit_that_ends_the_last_child(goal, verb):
    top = goal.add("top", "--action-kind", "epic", "--description", "All about baskets.")
    middle = goal.add("middle", "--parent", top)
    one, two = (goal.add(title, "--parent", middle) for title in ("one", "two"))
    goal.add("next", "--depends-on", top)
    done(goal, one)
    assert ready(goal) == ["two"]
    before = goal.tip
    goal.ok("todo", verb, two)
    assert goal.git("rev-parse", "loopx/state^") == before
    assert (status(goal, middle), status(goal, top), ready(goal)) == ("done", "done", ["next"])
    goal.ok("check", "--base", before, "--head", goal.tip)
    goal.ok("todo", "reopen", two)
    assert (status(goal, middle), status(goal, top), ready(goal)) == ("open", "open", ["two"])
    done(goal, two)
    assert status(goal, top) == "done"


@pytest.mark.parametrize("own", ["--description", "--accept", "--validate"])
def test_a_parent_with_work_of_its_own_stays_open(goal, own):
    parent = goal.add("parent", own, "true")
    done(goal, goal.add("child", "--parent", parent))
    assert ready(goal) == ["parent"]


def test_a_parent_whose_children_were_all_cancelled_is_cancelled(goal):
    top = goal.add("top")
    middle = goal.add("middle", "--parent", top)
    goal.ok("todo", "cancel", goal.add("child", "--parent", middle))
    assert (status(goal, middle), status(goal, top)) == ("cancelled", "cancelled")


def test_a_held_parent_closes_when_its_gate_and_dependency_let_go(goal):
    first = goal.add("first")
    parent = goal.add("parent", "--depends-on", first)
    gated = goal.add("gated", "--depends-on", parent)
    gate = goal.ok("gate", "open", "Ship?", "--blocks", gated)["gate"]["gate_id"]
    done(goal, goal.add("child", "--parent", parent), goal.add("child", "--parent", gated))
    assert status(goal, parent) == "open"
    done(goal, first)
    assert (status(goal, parent), status(goal, gated)) == ("done", "open")
    goal.ok("gate", "approve", gate)
    assert status(goal, gated) == "done"


def test_what_is_left_after_an_agent_splits_its_todo_is_still_work(goal):
    parent = goal.add("parent")
    goal.ok("todo", "claim", parent, "--agent-id", "a")
    child = goal.add("child", "--parent", parent, "--agent-id", "a")
    assert goal.fails("todo", "complete", parent, "--agent-id", "a")["code"] == "children"
    goal.ok("todo", "release", parent, "--agent-id", "a")
    done(goal, child)
    assert ready(goal) == ["parent"]


def test_a_reopened_parent_stays_open(goal):
    parent = goal.add("parent")
    done(goal, goal.add("child", "--parent", parent))
    goal.ok("todo", "reopen", parent)
    assert goal.ok("todo", "claim", "--next", "--agent-id", "a")["todo"]["todo_id"] == parent


def test_a_replacement_takes_the_place_of_a_parent_or_a_child(goal):
    parent = goal.add("parent")
    one, two = (goal.add(title, "--parent", parent) for title in ("one", "two"))
    done(goal, one)
    parent = goal.ok("todo", "supersede", parent, "--next", "new parent")["successor"]["todo_id"]
    other = goal.add("other")
    goal.ok("todo", "supersede", two, "--by", other)
    assert ready(goal) == ["other"]
    goal.ok("todo", "cancel", other)
    assert status(goal, parent) == "done"


def test_a_parent_follows_a_hand_edit_before_work_is_handed_out(goal):
    parent = goal.add("parent")
    one, two = (goal.add(title, "--parent", parent) for title in ("one", "two"))
    done(goal, one)
    with goal.by_hand() as folder:
        file = folder / goal.file_of(two)
        file.write_text(file.read_text().replace("status: open", "status: done"))
    assert goal.ok("todo", "claim", "--next", "--agent-id", "a")["todo"] is None
    assert status(goal, parent) == "done"
    late = goal.add("late")
    with goal.by_hand() as folder:
        file = folder / goal.file_of(late)
        file.write_text(file.read_text() + f"parent: {parent}\n")
    assert goal.ok("todo", "claim", "--next", "--agent-id", "a")["todo"]["todo_id"] == late
    assert status(goal, parent) == "open"


@pytest.mark.slow
def test_turns_are_spent_on_the_children_alone(goal):
    goal.ok("goal", "configure", "--validate", "true")
    parent = goal.add("parent")
    children = [goal.add(title, "--parent", parent) for title in ("one", "two")]
    answer = json.dumps({"result_kind": "validated_completion", "summary": "ok", "cost_usd": 0})
    host = f"echo more >> README.md; echo '{answer}'"
    goal.ok("run", "--agent", "a", "--until-idle", "--host-command", host)
    assert [run["todo_id"] for run in goal.ok("history")["runs"]] == children[::-1]
    assert (status(goal, parent), goal.show(parent)["last_landed_part"]) == ("done", children[1])
    assert "stale_latest_run_projection" not in json.dumps(goal.ok("status"))
    after = goal.add("after", "--depends-on", parent)
    assert ready(goal) == ["after"]
    goal.git("update-ref", "refs/heads/loopx-work/g", "HEAD")
    assert goal.ok("todo", "show", after)["hold"]["code"] == "missing_work"


def test_a_run_does_a_checklists_child_first_and_closes_the_parent_with_it(goal, tmp_path):
    (tmp_path / "list.md").write_text("- [ ] parent\n  - [ ] child\n")
    parent, child = goal.ok("todo", "add", "--from", tmp_path / "list.md")["todos"]
    goal.ok("goal", "configure", "--validate", "true")
    answer = json.dumps({"result_kind": "validated_completion", "summary": "ok", "cost_usd": 0})
    goal.ok("run", "--until-idle", "--host-command", f"echo more >> README.md; echo '{answer}'")
    assert [run["todo_id"] for run in goal.ok("history")["runs"]] == [child["todo_id"]]
    assert status(goal, parent["todo_id"]) == "done"


@pytest.mark.slow
def test_a_delegating_parent_is_selected_once_and_closes_after_its_children(goal):
    delegating = ("--orchestration", "multi_subagent", "--spawn-allowed", "--max-children", "2")
    goal.ok("goal", "configure", "--validate", "true", *delegating)
    parent = goal.add("parent", "--description", "Wire it up.")
    child = goal.add("child", "--parent", parent)
    answer = json.dumps({"result_kind": "validated_completion", "summary": "ok", "cost_usd": 0})
    turn = ("turn", "run-once", "--agent-id", "a", "--host-command", f"echo x >> README.md; echo '{answer}'")
    first = goal.ok(*turn)
    assert (first["todo"]["todo_id"], first["todo"]["status"]) == (parent, "open")
    assert goal.ok(*turn)["todo"]["todo_id"] == child
    last = goal.ok(*turn)
    assert (last["action"], last["todo"]["status"]) == ("validate", "done")


def test_optional_work_is_done_only_when_it_is_asked_for(goal):
    extra = goal.add("extra", "--optional")
    goal.add("part of the extra", "--parent", extra)
    wanted = goal.add("wanted", "--optional")
    needed = goal.add("needed", "--optional")
    last = goal.add("last", "--depends-on", needed)
    assert ready(goal) == ["needed"]
    goal.ok("todo", "claim", wanted, "--agent-id", "a")
    assert goal.should_run("a")["selected_todo"]["todo_id"] == wanted
    done(goal, wanted, needed)
    goal.ok("todo", "complete", last, "--no-follow-up")
    assert goal.should_run("a")["state"] == "terminal"
    goal.ok("todo", "update", extra, "--no-optional")
    assert ready(goal) == ["part of the extra"]


def family_of(todos):
    return Family.of(list(todos), lambda todo_id: todo_id)


def test_an_inner_parent_still_waits_when_its_child_needs_the_outer_one():
    todos = [
        Todo(goal_id="g", todo_id="outer", title="t"),
        Todo(goal_id="g", todo_id="inner", title="t", parent="outer"),
        Todo(goal_id="g", todo_id="leaf", title="t", parent="inner", depends_on=("outer",)),
    ]
    assert family_of(todos).awaited == {"outer": [], "inner": ["leaf"]}


@pytest.mark.parametrize("seed", range(100))
def test_waits_never_deadlock_and_are_dropped_only_to_avoid_that(seed):
    rng = random.Random(seed)
    ids = [f"t{number}" for number in range(12)]
    todos = {}
    for place, todo_id in enumerate(ids):
        needs = tuple(each for each in ids[:place] if rng.random() < 0.12)
        parent = rng.choice([None, *ids])
        todos[todo_id] = Todo(goal_id="g", todo_id=todo_id, title="t", depends_on=needs, parent=parent)
    awaited = family_of(todos.values()).awaited

    def waits(todo_id):
        return [*todos[todo_id].depends_on, *awaited.get(todo_id, ())]

    assert list(cycles(ids, waits)) == []
    for child in filter(is_pending_part, todos.values()):
        if child.todo_id not in awaited[child.parent]:
            assert child.parent in reachable([child.todo_id], waits)
    assert {key: set(value) for key, value in family_of(reversed(todos.values())).awaited.items()} == {
        key: set(value) for key, value in awaited.items()
    }


def test_ten_thousand_levels_need_no_recursion():
    todos = [Todo(goal_id="g", todo_id=f"t{n}", title="t", parent=f"t{n - 1}") for n in range(10_000)]
    todos.append(Todo(goal_id="g", todo_id="leaf", title="t", parent="t9999", depends_on=("t0",)))
    assert [parent for parent, children in family_of(todos).awaited.items() if not children] == ["t0"]
