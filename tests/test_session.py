from concurrent.futures import ThreadPoolExecutor

from loopx import catalog, local
from loopx.git import commits
from loopx.kernel.call import Call
from loopx.session import Session


def add(session, title):
    operation = catalog.find("todo add")
    return session.run(operation, operation.request_type(title=title))["todo"]["todo_id"]


def test_children_look_up_the_identity_and_the_clone_id_once(goal, monkeypatch):
    calls = []

    def count(module, name):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda repo: calls.append(name) or real(repo))

    count(commits, "identity")
    count(local, "clone_id")
    count(local, "known_clone_id")
    parent = Session(Call(project=str(goal.path)))
    todo_ids = {add(parent.child(agent_id="a"), f"Todo {number}") for number in range(3)}
    assert len(todo_ids) == 3
    assert sorted(calls) == ["clone_id", "identity"]


def test_a_new_clone_gets_its_id_at_the_first_write_of_any_child(goal, tmp_path):
    clone = goal.clone(tmp_path / "clone")
    parent = Session(Call(project=str(clone.path)))
    assert parent.actor.clone is None
    add(parent.child(), "First")
    assert parent.actor.clone == local.known_clone_id(parent.repo) is not None


def test_threads_write_through_stores_of_their_own(goal):
    parent = Session(Call(project=str(goal.path)))
    sessions = [parent.for_thread(agent_id=agent) for agent in "abab"]
    assert len({id(session.store) for session in (parent, *sessions)}) == 5
    with ThreadPoolExecutor(4) as pool:
        added = set(pool.map(add, sessions, ["One", "Two", "Three", "Four"]))
    assert {todo["todo_id"] for todo in goal.ok("todo", "list")["todos"]} == added
    assert len(added) == 4
