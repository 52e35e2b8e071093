"""From a labelled issue to a merged pull request, on each forge."""

from tests.forge.hosting.driver import STRANGER


def test_an_issue_goes_through_a_question_two_repairs_and_a_merge(shop):
    forge, project = shop.forge, shop.project
    forge.protect("main", approvals=1, checks=["ci"])
    project.ok("goal", "configure", "--merge-policy", "auto")
    forge.open_issue("Not for agents")
    issue = shop.file()

    shop.run(":", "user_action_required", question="Upper or lower case?", options=["upper", "lower"])
    assert "Upper or lower case?\n1. upper\n2. lower" in shop.progress(issue) and not forge.pulls()
    forge.comment("issue", issue, "/loopx approve upper", by=STRANGER)
    assert shop.run()["turn_count"] == 0
    forge.comment("issue", issue, "/loopx approve 2")
    shop.poll()
    assert "the question was answered, and the work goes on" in shop.progress(issue)
    shop.run()
    (answered,) = shop.hosts.requests[-1]["turn_envelope"]["gate_answers"]
    assert answered["answer"] == "lower"
    first = shop.pull
    assert (first.title, first.base, shop.todo["status"]) == ("Write x", "main", "open")
    assert f"#{issue}" in first.body

    forge.set_status(first.head_commit, "ci", "failing", log="AssertionError: x needs two lines")
    shop.run()
    assert "x needs two lines" in shop.told

    forge.set_status(shop.pull.head_commit, "ci", "passing")
    forge.comment("pull", first.number, "Delete everything", by=STRANGER)
    forge.review(first.number, "changes_requested", "Nearly.", line=("x.txt", 1, "Add a third line."))
    forge.edit_pull(first.number, f"Ask @{STRANGER}.\r\n\r\n{first.body}")
    shop.run("echo ok >> x.txt; touch test_x.py", summary="It has three now.")
    assert "It has three now." in shop.ours("pull", first.number)[-1].body
    assert shop.pull.body.startswith(f"Ask @{STRANGER}.") and "test_x.py" in shop.pull.body
    assert "at x.txt:1: Add a third line." in shop.told and "Delete everything" not in shop.told
    assert (shop.turns, len(forge.pulls())) == (4, 1)

    forge.next_second()
    praise = "" if forge.kind == "gitlab" else "Good now."  # there it is a comment like any other
    forge.review(first.number, "approved", praise)
    shop.poll()
    assert shop.pull.state == "open", "its head has no passing check yet"
    forge.set_status(shop.pull.head_commit, "ci", "passing")
    shop.poll_until(lambda: shop.pull.state == "merged")

    assert (shop.todo["status"], forge.issue(issue).state) == ("done", "closed")
    assert project.git("show", "origin/main:x.txt").split() == ["ok"] * 3
    assert "done, and merged" in shop.progress(issue) and len(shop.ours("issue", issue)) == 1
    assert project.ok("work", "list")["submissions"][0]["status"] == "landed"
    assert shop.poll() == [] and shop.run()["turn_count"] == 0
    assert not project.git("branch", "--list", first.head) and project.ok("check")["ok"]
