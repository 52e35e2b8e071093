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
