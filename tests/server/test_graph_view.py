"""The graph: what it says holds the work, and that no edge passes behind a box."""

import json
import random
from itertools import pairwise

import pytest

from loopx.attention import drawing
from loopx.kernel.graph import reachable
from tests.server.looking import button, expect, expect_usable, link, view
from tests.support import DATA

# The edges that pass behind a box other than their own two.
CROSSINGS = """() => [...document.querySelectorAll("[data-source]")].flatMap((edge) => {
  const others = [...document.querySelectorAll(".node")]
    .filter((node) => ![edge.dataset.source, edge.dataset.target].includes(node.dataset.node))
    .map((node) => [node.offsetLeft, node.offsetTop, node.offsetWidth, node.offsetHeight]);
  const length = Math.ceil(edge.getTotalLength() / 25);
  const points = Array.from({ length }, (_, at) => edge.getPointAtLength(at * 25));
  const inside = ({ x, y }) => others.some(([l, t, w, h]) => x > l && x < l + w && y > t && y < t + h);
  return points.some(inside) ? [`${edge.dataset.source} ${edge.dataset.target}`] : [];
})"""


def add_all(project, needs, tmp_path):
    rows = ({"todo_id": name, "title": f"Do {name}", "depends_on": needed} for name, needed in needs.items())
    (tmp_path / "todos.jsonl").write_text("\n".join(map(json.dumps, rows)))
    project.ok("todo", "add", "--from", tmp_path / "todos.jsonl")


def tangle(seed, count):
    chance = random.Random(seed)
    names = [f"t{number}" for number in range(count)]
    return {name: chance.sample(names[:at], min(at, chance.randrange(4))) for at, name in enumerate(names)}


@pytest.mark.parametrize("seed", range(3))
def test_holds_and_the_critical_path_agree_with_a_plain_search(goal, server, tmp_path, seed):
    needs = tangle(seed, 40)
    add_all(goal, needs, tmp_path)
    depth = {}
    for name, needed in needs.items():
        depth[name] = 1 + max((depth[each] for each in needed), default=0)
    holds = {name: sum(name in reachable(needed, needs.get) for needed in needs.values()) for name in needs}
    nodes = goal.ok("graph", "--limit", 0)["nodes"]
    assert {node["id"]: node["holds"] for node in nodes} == holds
    picture = server.get("dashboard/graph").json
    path = [node["id"] for node in picture["critical_path"]]
    assert len(path) == max(depth.values())
    assert all(earlier in needs[later] for earlier, later in pairwise(path))
    assert set(path) == {node["id"] for node in nodes if node["critical"]}
    assert picture["holding_most"][0]["holds"] == max(holds.values())


def test_gates_and_parents_count_and_done_work_holds_nothing(goal, server, tmp_path):
    add_all(goal, {"done": [], "first": ["done"], "parent": [], "after": ["parent"]}, tmp_path)
    goal.ok("todo", "complete", "done")
    goal.ok("todo", "update", "first", "--parent", "parent")
    gate = goal.ok("gate", "open", "May I?", "--blocks", "first")["gate"]["gate_id"]
    picture = server.get("dashboard/graph").json
    assert [node["id"] for node in picture["critical_path"]] == [gate, "first", "parent", "after"]
    holds = {box["id"]: box["holds"] for box in picture["sheet"]["boxes"]}
    assert holds == {gate: 3, "first": 2, "parent": 1, "after": 0, "done": 0}
    around = server.get("dashboard/graph", around=gate).json["sheet"]["boxes"]
    assert [box["id"] for box in around] == [gate, "first", "parent", "after"]


def test_a_cycle_made_by_hand_is_drawn(goal, server, tmp_path):
    add_all(goal, {"spare": [], "one": ["spare"], "two": ["one"]}, tmp_path)
    path = goal.file_of("/one.")
    with goal.by_hand() as folder:
        (folder / path).write_text((folder / path).read_text().replace("spare", "two"))
    arrows = server.get("dashboard/graph").json["sheet"]["arrows"]
    assert [(arrow["source"], arrow["target"]) for arrow in arrows] == [("one", "two"), ("two", "one")]


def test_a_long_chain_with_many_shortcuts_is_drawn_in_part(goal, server, tmp_path):
    """All of it would take Graphviz half a minute."""
    needs = tangle(1, 300)
    for earlier, later in pairwise(needs):
        needs[later] = sorted({*needs[later], earlier})
    add_all(goal, needs, tmp_path)
    picture = server.get("dashboard/graph", limit=300).json
    assert 40 < len(picture["sheet"]["boxes"]) < 120
    assert (picture["critical_path_count"], picture["truncated"]) == (300, True)


def test_edges_go_around_boxes_and_the_drawing_zooms_and_narrows(goal, server, page, tmp_path):
    needs = tangle(1, 120)
    add_all(goal, needs, tmp_path)
    page.goto(view(server, "graph"))
    expect(page.locator(".node")).to_have_count(80)
    assert page.evaluate(CROSSINGS) == []
    expect_usable(page)
    width = page.locator(".node").first.bounding_box()["width"]
    page.locator(".graph").press("+")
    assert page.locator(".node").first.bounding_box()["width"] == pytest.approx(width * 1.25)
    button(page, "Fit").click()
    assert page.locator(".graph").evaluate("(frame) => frame.scrollWidth <= frame.clientWidth + 1")

    held = page.locator(".ranking .around").last
    most = page.locator(".ranking .id").last.inner_text()
    held.click()
    expect(link(page, "Show the whole graph")).to_be_visible()
    linked = {name for name in needs if most in reachable([name], needs.get)}
    expect(page.locator(".node")).to_have_count(min(len(linked), 80))


@pytest.mark.skipif(not DATA.exists(), reason="needs the real backlogs")
def test_no_edge_passes_behind_a_box_in_a_real_backlog(goal, server, page):
    goal.ok("import", "beads", DATA / "beads/issues.jsonl", "--goal-id", "g")
    page.goto(view(server, "graph"))
    expect(page.locator(".node")).to_have_count(80)
    assert page.evaluate(CROSSINGS) == []


def test_without_the_library_the_lists_remain(goal, server, page, monkeypatch):
    monkeypatch.setattr(drawing, "find_spec", lambda name: None)
    goal.add("Second", "--depends-on", goal.add("First"))
    page.goto(view(server, "graph"))
    expect(page.locator(".problem")).to_contain_text("pygraphviz")
    expect(page.locator(".steps")).to_have_text("FirstSecond")
