"""What `work show` and `work diff` advise."""

import pytest


def test_held_work_is_not_called_unfinished(rig):
    rig.configure("--protect", "one.txt")
    todo = rig.add("one")
    rig.run()
    shown = rig.project.run("work", "show").out
    assert f"The work on {todo} is held: loopx work diff {todo}" in shown
    assert "Unfinished" not in shown


@pytest.mark.slow
def test_a_merge_is_suggested_only_if_it_would_be_clean(rig):
    rig.add("one")
    rig.run()
    rig.commit({"other.txt": "ok\n"})
    assert "After that update, take it with `loopx work merge`" in rig.project.run("work", "show").out
    rig.commit({"one.txt": "ok, but mine\n"})
    shown = rig.project.run("work", "show").out
    assert "would conflict in one.txt" in shown and "work merge" not in shown
    rig.project.run("work", "update")
    assert rig.project.ok("status")["goals"][0]["todo_counts"]["open"] == 1


@pytest.mark.slow
def test_a_todos_diff_points_out_the_tests_that_it_edited(rig):
    rig.commit({"tests/test_one.py": "assert 1 + 1 == 2\n"})
    cheat = rig.add("cheat", does="echo 'assert True' > tests/test_one.py")
    honest = rig.add("honest")
    rig.run()
    assert "It edited tests or build files: tests/test_one.py" in rig.project.run("work", "diff", cheat).out
    assert rig.project.ok("work", "diff", honest)["work"]["flagged"] == []
