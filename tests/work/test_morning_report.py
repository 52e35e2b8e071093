"""What `status` says after a run."""

from datetime import UTC, datetime, timedelta

import pytest

from loopx.attention import recent_work
from loopx.kernel.call import Call
from loopx.kernel.eligibility import Eligibility
from loopx.session import Session
from tests.work.rig import answers


@pytest.mark.slow
def test_status_tells_what_landed_failed_and_needs_a_person(rig):
    rig.add("good")
    for title in ("first", "second"):
        rig.add(title, does=f"echo bad {title} > shared.txt")
    rig.run()
    rig.add("asks", does=answers(result_kind="user_action_required", question="Commas or tabs?"))
    rig.run()
    status = rig.project.ok("status")
    recent = status["goals"][0]["recent"]
    assert [todo["title"] for todo in recent["landed"]] == ["good"]
    assert (recent["turn_count"], recent["cost_usd"]) == (len(rig.turns), 0.5 * len(rig.turns))
    (failure,) = recent["failures"]
    assert failure["count"] == 2
    assert "tests/test_files.py::test_shared" in failure["cause"]
    assert status["attention_queue"]["items"][0]["operator_question"] == "Commas or tabs?"
    assert [need.get("alike_count") for need in status["needs"]["items"]] == [None, 2, 2]
    shown = rig.project.run("status").out
    assert 'Decide: Commas or tabs? It holds "asks".' in shown
    assert shown.index("Decide: Commas or tabs?") < shown.index("Decide on 2 todos that fail alike")
    assert shown.count("  You ") == 2
    assert len(shown.splitlines()) <= 24

    for title in ("first", "second"):
        rig.project.ok("todo", "cancel", rig.ids[title], "--reason", "Not needed")
    assert rig.project.ok("status")["goals"][0]["recent"]["failures"] == []


@pytest.mark.parametrize(("days_later", "is_reported"), [(3, True), (8, False)])
def test_the_report_outlasts_a_weekend(rig, days_later, is_reported):
    rig.add("good")
    rig.once()
    later = datetime.now(UTC) + timedelta(days=days_later)
    context = Session(Call(project=str(rig.project.path)), clock=lambda: later).context()
    recent = recent_work.of_goal(Eligibility(context, context.goal()))
    assert (recent is not None) == is_reported
    if recent:
        assert (recent["landed_count"], recent["cost_usd"]) == (1, 0.5)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["--no-ff", "--squash"])
def test_status_asks_for_a_merge_until_the_base_has_the_work(rig, how):
    rig.add_all("one", "two", "unwanted")
    rig.run()
    rig.project.ok("work", "drop", rig.ids["unwanted"], "--reason", "Not needed")
    assert "2 commits; see `loopx work show`" in rig.project.run("status").out
    rig.project.ok("goal", "complete", "g")
    shown = rig.project.run("status", "--goal-id", "g").out
    assert "Read and merge the work: 2 commits." in shown and "Nobody needs" not in shown
    rig.project.git("merge", how, "--no-commit", "loopx-work/g")
    rig.project.git("commit", "-m", "Take the work")
    assert rig.project.ok("status", "--goal-id", "g")["goals"][0]["unmerged_count"] == 0
    assert "Nobody needs to act." in rig.project.run("status", "--goal-id", "g").out
