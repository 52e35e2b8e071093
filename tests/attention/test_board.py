from tests.attention.support import gate, ids, plant


def lanes(project, *flags):
    return {lane["lane"]: ids(lane["cards"]) for lane in project.ok("board", *flags)["lanes"]}


def test_each_todo_is_in_the_one_lane_that_its_state_gives(goal):
    ready, mine = goal.add("Ready"), goal.add("Mine", "--claimed-by", "a")
    gated, errand = goal.add("Gated"), goal.add("Errand", "--role", "user")
    waiting = goal.add("Waiting", "--depends-on", ready)
    blocked, deferred, done = (goal.add(title) for title in ("Blocked", "Deferred", "Done"))
    gate(goal, "May I?", "--blocks", gated)
    for verb, todo in (("block", blocked), ("defer", deferred), ("complete", done)):
        goal.ok("todo", verb, todo)
    assert lanes(goal) == {
        "ready": ids(goal.ok("todo", "list", "--ready")["todos"]),
        "in_progress": [mine],
        "needs_you": [gated, errand],
        "waiting": [waiting],
        "blocked": [blocked],
        "deferred": [deferred],
        "done": [done],
    }
    assert lanes(goal, "--agent-id", "b")["in_progress"] == []
    assert "Needs you (2)" in goal.run("board").out
    goal.ok("goal", "pause")
    assert lanes(goal)["waiting"] == [ready, mine, waiting]


def test_a_cut_lane_keeps_its_count_and_shows_the_latest_closed(goal):
    todos = [goal.add(f"Work {number}") for number in range(5)]
    for todo in todos[:4]:
        goal.ok("todo", "complete", todo)
    plant(goal, {goal.file_of(todos[4]): "title: By hand\nstatus: done\nclosed_at: 2999-01-01\n"})
    found = goal.ok("board", "--limit", "3")
    closed = found["lanes"][-1]
    assert (ids(closed["cards"]), closed["matched_count"], found["truncated"]) == (todos[:1:-1], 5, True)


def test_the_graph_links_dependencies_parents_and_gates(goal):
    alone, first = goal.add("Alone"), goal.add("First")
    second = goal.add("Second", "--depends-on", first)
    part = goal.add("Part", "--parent", second)
    asked = gate(goal, "May I?", "--blocks", part)
    goal.ok("todo", "complete", first)
    found = goal.ok("graph")
    assert {(edge["source"], edge["target"], edge["kind"]) for edge in found["edges"]} == {
        (first, second, "depends_on"),
        (second, part, "parent"),
        (asked, part, "gate"),
    }
    assert {node["id"]: node["lane"] for node in found["nodes"]}[first] == "done"
    assert ids(found["nodes"], "id")[-1] == alone and alone not in ids(goal.ok("graph", part)["nodes"], "id")
    cut = goal.ok("graph", "--limit", "2")
    assert (len(cut["nodes"]), len(cut["edges"]), cut["matched_count"]) == (2, 1, 5)


def test_a_title_stays_text_in_mermaid_and_dot(goal):
    plant(goal, {"goals/g/todos/end.yaml": "title: 'a\"] <img> `b` \\'\ndepends_on: [lost]\n"})
    mermaid = goal.run("graph", "--format", "mermaid").out
    assert mermaid == goal.run("graph").out
    assert '"a#34;#93; #60;img#62; #96;b#96; #92;<br>end, waiting"' in mermaid and "lost, missing" in mermaid
    assert r'label="a\"] <img> `b` \\\nend, waiting"' in goal.run("graph", "--format", "dot").out
