"""Lessons as records: who may change one, and how they travel."""

import pytest

from tests.turns.support import two_clones


def remember(project, text, *flags):
    return project.ok("remember", text, *flags)["lesson"]


def texts(project, *flags):
    return [lesson["text"] for lesson in project.ok("lesson", "list", *flags)["lessons"]]


def test_a_lesson_is_kept_once_and_a_person_can_make_an_agents_their_own(goal):
    first = remember(goal, "Run make gen.", "--agent-id", "a")
    remember(goal, "Use tabs")
    assert not goal.ok("remember", "run  MAKE gen", "--agent-id", "b")["changed"]
    assert (texts(goal), texts(goal, "--by", "agents")) == (["Use tabs", "Run make gen."], ["Run make gen."])
    goal.ok("lesson", "retire", first["lesson_id"][:12], "--agent-id", "b")
    assert texts(goal, "--status", "retired") == ["Run make gen."]
    adopted = remember(goal, "Run make gen")
    assert (adopted["lesson_id"], adopted["agent_id"], adopted["status"]) == (
        first["lesson_id"],
        None,
        "active",
    )


def test_an_agent_cannot_write_or_retire_a_persons_lesson_but_may_propose_it(goal, monkeypatch):
    lesson_id = remember(goal, "Use tabs")["lesson_id"]
    assert goal.fails("lesson", "retire", lesson_id, "--agent-id", "a")["code"] == "operator_only"
    goal.ok("lesson", "retire", lesson_id, "--agent-id", "a", "--propose", "spaces")
    assert "retired" in goal.run("proposal", "diff", "spaces").out
    assert texts(goal) == ["Use tabs"]
    goal.ok("proposal", "accept", "spaces")
    assert texts(goal) == []

    monkeypatch.setenv("CLAUDECODE", "1")
    own = remember(goal, "I forgot my id")
    assert own["agent_id"] == "unidentified-agent"
    monkeypatch.setenv("GIT_EDITOR", "sed -i.bak /agent_id/d")
    assert goal.fails("edit", goal.file_of(own["lesson_id"]))["code"] == "operator_only"


@pytest.mark.parametrize(
    ("text", "code", "cause"),
    [(" ", 2, "empty"), ("x" * 2_001, 2, "2,000"), ("ghp_" + "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0hJ2kL4", 1, "")],
    ids=["empty", "long", "secret"],
)
def test_bad_text_is_refused(goal, text, code, cause):
    assert cause in goal.fails("remember", text, code=code)["message"]
    assert texts(goal) == []


def test_lessons_merge_between_clones_with_no_conflict(goal):
    shared = remember(goal, "Shared", "--agent-id", "a")["lesson_id"]
    other = two_clones(goal)
    for clone, reason in ((goal, "Wrong"), (other, "Stale")):
        remember(clone, "Both found this", "--agent-id", "a")
        clone.ok("lesson", "retire", shared, "--reason", reason)
    for clone in (goal, other, goal):
        clone.ok("sync")
    assert goal.ok("conflict", "list")["conflicts"] == []
    assert texts(goal, "--status", "retired") == ["Shared"]
    brief = goal.ok("brief")["brief"]
    assert brief.count("Both found this") == 1
    goal.ok("check")

    goal.ok("lesson", "retire", goal.ok("lesson", "list")["lessons"][0]["lesson_id"])
    assert "Both found this" not in goal.ok("brief")["brief"]


def test_a_lesson_written_by_hand_needs_only_its_text(goal):
    with goal.by_hand() as files:
        (files / "goals/g/lessons").mkdir()
        (files / "goals/g/lessons/tabs.yaml").write_bytes("\ufefftext: Use tabs\r\n".encode())
    assert "A person:\n> Use tabs" in goal.ok("brief")["brief"]
    goal.ok("lesson", "retire", "tabs")
    assert texts(goal) == []
    goal.ok("check")
