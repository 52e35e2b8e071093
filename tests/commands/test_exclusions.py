"""`!GLOB` in a write scope holds wherever scopes are read."""

import json
import random
from itertools import product

import pytest

from loopx.model import scopes

NO_TESTS = ("--write-scope", "**", "--write-scope", "!tests/**")


@pytest.mark.parametrize(
    ("scope", "path", "allowed"),
    [
        (("**", "!tests/**"), "tests/a.py", False),
        (("!tests/**", "**"), "tests/a.py", False),
        (("!tests",), "src/a.py", True),
        (("!/tests/",), "tests/a.py", False),
        (("!./tests",), "tests/a.py", False),
        (("src", "!**/*.lock"), "src/deep/a.lock", False),
        (("src", "!tests"), "docs/a.md", False),
    ],
)
def test_an_exclusion_wins(scope, path, allowed):
    assert scopes.contains(scope, path) is allowed


def test_what_is_said_of_scopes_is_true_of_their_files():
    rng = random.Random(1)
    paths = ["/".join((*folders, "file")) for depth in range(4) for folders in product("abc", repeat=depth)]

    def scope():
        globs = ("/".join(rng.choices(["a", "b", "*", "**"], k=rng.randint(1, 2))) for _ in range(3))
        return [rng.choice(["", "!"]) + glob for glob in globs if rng.random() < 0.7]

    def files(globs):
        return {path for path in paths if scopes.contains(globs, path)}

    for _ in range(500):
        one, other = scope(), scope()
        assert scopes.overlap(one, other) or not files(one) & files(other), (one, other)
        assert scopes.widens(one, other) or files(other) <= files(one), (one, other)
        if not scopes.outside(one, other):
            assert files(scopes.narrowed(one, other)) == files(one) & files(other), (one, other)


@pytest.mark.parametrize("on_goal", [True, False])
def test_a_turn_cannot_empty_an_excluded_test(goal, on_goal):
    (goal.path / "tests").mkdir()
    (goal.path / "tests" / "test_a.py").write_text("assert False\n")
    goal.git("add", ".")
    goal.git("commit", "-qm", "Add a test")
    goal.ok("goal", "configure", "--validate", "true", *(NO_TESTS if on_goal else ()))
    todo = goal.add("Fix it", *(("--write-scope", "**") if on_goal else NO_TESTS))
    told = goal.ok("turn", "plan", "--agent-id", "a")["turn_envelope"]["boundary"]["write_scopes"]
    assert told == ["**", "!tests/**"]
    answer = json.dumps({"result_kind": "validated_completion", "summary": "ok"})
    host = f": > tests/test_a.py; echo '{answer}'"
    ran = goal.run("turn", "run-once", "--agent-id", "a", "--host-command", host)
    assert ran.code == 1
    assert "tests/test_a.py is outside the write scope" in ran.out + ran.err
    assert goal.show(todo)["status"] == "open"


def test_neither_a_todo_nor_a_lease_gets_past_the_goals_exclusion(goal):
    goal.ok("goal", "configure", *NO_TESTS)
    assert goal.fails("todo", "add", "t", "--write-scope", "tests/unit")["code"] == "write_scope"
    acquire = ("task-lease", "acquire", goal.add("t", "--write-scope", "**"), "--agent-id", "a")
    assert goal.fails(*acquire, "--write-scope", "tests/**")["code"] == "write_scope"
    assert goal.ok(*acquire)["lease"]["write_scopes"] == ["**", "!tests/**"]


def test_a_lease_leaves_what_it_excludes_to_others(goal):
    code = goal.add("code", "--write-scope", "!tests/**")
    tests, docs = (goal.add(name, "--write-scope", f"{name}/**") for name in ("tests", "docs"))
    goal.ok("task-lease", "acquire", code, "--agent-id", "a")
    goal.ok("task-lease", "acquire", tests, "--agent-id", "b")
    goal.fails("task-lease", "acquire", docs, "--agent-id", "b", code=3)


def test_an_agent_may_add_an_exclusion_but_not_lift_one(goal):
    update = ("todo", "update", goal.add("t", *NO_TESTS), "--agent-id", "a")
    assert goal.fails(*update, "--write-scope", "**")["code"] == "operator_only"
    assert goal.fails(*update, "--unset", "write_scope=!tests/**")["code"] == "operator_only"
    goal.ok(*update, "--add", "--write-scope", "!docs/**")
    goal.ok(*update, "--write-scope", "src/**")
