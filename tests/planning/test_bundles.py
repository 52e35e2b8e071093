import pytest

from tests.turns.support import OWN_FILE, Hosts, turn, two_clones


def finish(project, todo, agent):
    project.ok("todo", "claim", todo, "--agent-id", agent)
    project.ok("todo", "complete", todo, "--agent-id", agent, "--evidence", f"By {agent}")


def test_a_bundles_coordinator_is_temporary_and_gains_no_other_right(goal, tmp_path):
    first, second = goal.add("First"), goal.add("Second")
    bundle = goal.ok("bundle", "create", first, second, "--title", "Both")["bundle"]
    name, chief = bundle["bundle_id"], bundle["coordinator"]
    [peer] = {"a", "b"} - {chief}
    assert goal.ok("bundle", "create", second, first)["changed"] is False
    goal.fails("bundle", "create", first, code=3)
    lanes = goal.ok("bundle", "show", name)["eligible_lanes"]
    assert [(each["agent_id"], each["todo_id"]) for each in lanes] == [("a", first), ("b", second)]

    goal.ok("todo", "claim", first, "--agent-id", peer)
    goal.fails("todo", "cancel", first, "--agent-id", chief, code=3)
    gate = goal.ok("gate", "open", "Sure?", "--blocks", second)["gate"]["gate_id"]
    assert goal.fails("gate", "approve", gate, "--agent-id", chief)["code"] == "operator_only"
    finish(goal, first, peer)
    assert f"By {peer}" in goal.run("bundle", "show", name[:10]).out
    assert goal.fails("bundle", "close", name, "--agent-id", peer)["code"] == "operator_only"
    assert goal.ok("bundle", "close", name, "--agent-id", chief)["bundle"]["coordinator"] is None
    assert f"{first} done: By {peer}" in goal.ok("history")["runs"][0]["summary"]
    assert (goal.show(second)["status"], goal.ok("bundle", "list")["bundles"]) == ("open", [])
    assert goal.ok("check")


def test_the_coordinator_is_named_or_follows_from_the_set_of_todos(goal):
    todos = [goal.add(f"Todo {n}") for n in range(3)]

    def chosen(*args):
        return goal.ok("bundle", "create", *args, "--dry-run")["bundle"]["coordinator"]

    derived = chosen(*todos)
    [other] = {"a", "b"} - {derived}
    assert chosen(*reversed(todos)) == derived
    assert chosen(*todos, "--coordinator", other) == other
    goal.fails("bundle", "create", *todos, "--coordinator", "stranger")
    goal.ok("goal", "configure", "--coordinator", other)
    assert chosen(*todos) == other


@pytest.mark.slow
@pytest.mark.parametrize("validators", [("--validate", "true"), ()])
def test_the_coordinator_gets_a_turn_that_gathers_the_results_and_ends_the_bundle(goal, tmp_path, validators):
    goal.ok("goal", "configure", "--coordinator", "b", *validators)
    first, second = goal.add("First", "--validate", "true"), goal.add("Second")
    name = goal.ok("bundle", "create", first, second, "--title", "Both")["bundle"]["bundle_id"]
    hosts = Hosts(tmp_path / "calls")
    turn(goal, hosts(OWN_FILE, summary="The parser reads dates."))
    assert [todo["title"] for todo in goal.ok("todo", "list")["todos"]] == ["Second"]
    goal.ok("todo", "cancel", second, "--reason", "Not needed")
    assert goal.should_run("a")["selected_todo"] is None

    result = goal.ok("run", "--until-idle", "--host-command", hosts(summary="Dates work; nothing is left."))
    assert (result["completed_count"], result["open_gate_count"]) == (1, 0)
    envelope = hosts.requests[-1]["turn_envelope"]
    assert (envelope["agent_id"], envelope["task"]["title"]) == ("b", "Gather the results of Both")
    assert "First: The parser reads dates." in envelope["task"]["description"]
    assert "cancelled. Second: Not needed" in envelope["task"]["description"]
    bundle = goal.ok("bundle", "show", name)["bundle"]
    assert (bundle["status"], bundle["summary"]) == ("closed", "Dates work; nothing is left.")
    assert [run["classification"] for run in goal.ok("history")["runs"]].count("bundle_closed") == 1
    assert goal.ok("check")


def test_closing_a_finished_bundle_by_hand_spares_the_gathering_turn(goal):
    todo = goal.add("Only")
    name = goal.ok("bundle", "create", todo)["bundle"]["bundle_id"]
    finish(goal, todo, "a")
    gathering = goal.ok("bundle", "close", name)["bundle"]["gathering_todo_id"]
    assert goal.show(gathering)["status"] == "cancelled"
    assert [run["classification"] for run in goal.ok("history")["runs"]].count("bundle_closed") == 1


@pytest.mark.slow
def test_two_clones_that_each_find_a_bundle_finished_gather_it_once(goal):
    first, second = goal.add("First"), goal.add("Second")
    goal.ok("bundle", "create", first, second)
    finish(goal, first, "a")
    other = two_clones(goal)
    for clone in (goal, other):
        clone.ok("remote", "unset")
        clone.ok("todo", "cancel", second, "--reason", "Not needed")
        clone.ok("remote", "set", "origin")
    for clone in (goal, other, goal):
        clone.ok("sync")
    assert [todo["title"][:6] for todo in goal.ok("todo", "list")["todos"]] == ["Gather"]
    assert goal.ok("check")
