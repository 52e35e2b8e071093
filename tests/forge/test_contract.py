"""What the interface promises, on every forge."""

from datetime import UTC, datetime, timedelta

import pytest

from loopx.forge.connecting import connect
from loopx.forge.records import Forbidden, NotFound, NotMergeable
from loopx.forge.safe_text import JOINER
from loopx.git import Repo
from tests.forge.hosting.driver import MAINTAINER, ROBOT, STRANGER
from tests.forge.hosting.gitea import wait_for

SECRET = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


@pytest.fixture
def forge(hosted, repo):
    hosted.attach(repo)
    with connect(Repo.require(str(repo.path))) as connected:
        yield connected


def push(repo, branch, path="app.py", text="one\ntwo\n"):
    """Add a commit to a branch, which starts from main if it is new."""
    repo.git("branch", branch, "main", check=False)
    repo.git("switch", "-q", branch)
    (repo.path / path).write_text(text)
    repo.git("add", ".")
    repo.git("commit", "-qm", f"Change {path}")
    repo.git("push", "-q", "origin", branch)
    return repo.git("rev-parse", "HEAD")


def propose(forge, repo, branch="fix/one"):
    push(repo, branch)
    return forge.open_pull_request(base="main", head=branch, title="Mend it", body="Why").pull


def merge_when_ready(forge, pull):
    """A forge refuses while it still works out whether the branches merge."""

    def merged():
        try:
            forge.merge(pull.number, pull.head_commit)
        except NotMergeable as refusal:
            assert "try again later" in refusal.message
            return False
        return True

    wait_for(merged)


def test_it_knows_who_may_write(forge):
    assert forge.me == ROBOT
    logins = (MAINTAINER, ROBOT, STRANGER, "nobody-at-all", "helper[bot]", "")
    assert [login for login in logins if forge.can_write(login)] == [MAINTAINER, ROBOT]


def test_issues_are_listed_by_label_until_they_close(hosted, forge, repo):
    wanted = hosted.open_issue("Wanted", "It breaks", by=STRANGER)
    other = hosted.open_issue("Other")
    hosted.label(wanted, "good & ready")
    hosted.label(other, "later")
    (issue,) = forge.issues("good & ready")
    assert (issue.number, issue.title, issue.body, issue.author) == (wanted, "Wanted", "It breaks", STRANGER)
    assert (issue, issue.url) == (forge.issue(wanted), forge.link("issue", wanted))
    assert forge.issues("no such label") == []
    for _ in range(2):
        forge.close_issue(wanted)
    assert (forge.issue(wanted).state, hosted.issue(wanted).state) == ("closed", "closed")
    assert forge.issues("good & ready") == []


def test_the_history_says_who_labelled_and_who_edited(hosted, forge):
    number = hosted.open_issue("First", "Text", by=STRANGER)

    def history():
        return forge.issue_history(forge.issue(number), "loopx")

    assert (history().labelled, history().edits) == (None, ())
    hosted.label(number, "loopx", by=ROBOT)
    hosted.unlabel(number, "loopx")
    hosted.label(number, "loopx")
    hosted.label(number, "other", by=ROBOT)
    hosted.comment("issue", number, "Thanks", by=STRANGER)
    assert (history().labelled.by, history().edits) == (MAINTAINER, ())
    hosted.next_second()
    hosted.edit_issue(number, body="Changed", by=STRANGER)
    hosted.next_second()
    hosted.edit_issue(number, title="Second")
    hosted.edit_issue(number, body="Tidied")
    edits = history().edits
    last_editor = STRANGER if hosted.kind == "gitea" else MAINTAINER  # Gitea does not say, so the worst case
    assert (edits[0].by, sorted(edit.by for edit in edits[1:])) == (STRANGER, [MAINTAINER, last_editor])
    assert history().labelled.at < edits[0].at < edits[1].at


@pytest.mark.parametrize("topic", ["issue", "pull"])
def test_comments_are_posted_as_text_edited_and_deleted(hosted, forge, repo, topic):
    number = hosted.open_issue("One")
    if topic == "pull":
        number = propose(forge, repo).number
    assert forge.comments(topic, number) == []
    hosted.comment(topic, number, "Hello", by=STRANGER)
    ours = forge.post(topic, number, f"/close\n@{STRANGER} {SECRET} <!-- mark -->")
    assert ours.body.startswith(f"{JOINER}/close\n@{JOINER}{STRANGER} ") and SECRET not in ours.body
    assert ours.body.endswith("<!-- mark -->") and ours.url.startswith(forge.link(topic, number))
    assert forge.edit_comment(topic, number, ours.id, "Done, @all").id == ours.id
    said = [(comment.author, comment.body) for comment in forge.comments(topic, number)]
    assert said == [(STRANGER, "Hello"), (ROBOT, f"Done, @{JOINER}all")]
    forge.delete_comment(topic, number, ours.id)
    assert [comment.body for comment in hosted.comments(topic, number)] == ["Hello"]
    with pytest.raises(NotFound):
        forge.edit_comment(topic, number, ours.id, "Again")


def test_a_pull_request_is_opened_once_edited_and_closed(hosted, forge, repo):
    assert forge.find_pull_request("fix/one") is None
    pull = propose(forge, repo)
    assert (pull.state, pull.author, pull.base, pull.head) == ("open", ROBOT, "main", "fix/one")
    assert (pull.url, pull.from_fork, pull.merge_commit) == (forge.link("pull", pull.number), False, None)
    again = forge.open_pull_request(base="main", head="fix/one", title="Other", body="")
    assert (again.pull.number, again.created) == (pull.number, False)
    forge.edit_pull_request(pull.number, body="Better")
    forge.edit_pull_request(pull.number, title="--web $(id)")
    newer = push(repo, "fix/one", "more.py", "three\n")
    wait_for(lambda: forge.standing(pull.number).pull.head_commit == newer)
    assert [(seen.title, seen.body) for seen in hosted.pulls()] == [("--web $(id)", "Better")]
    wait_for(lambda: forge.changes(pull.number) == (3, 0, 2, [("app.py", 2, 0), ("more.py", 1, 0)]))
    assert [listed.number for listed in forge.open_pull_requests()] == [pull.number]
    forge.close_pull_request(pull.number)
    assert forge.find_pull_request("fix/one").state == "closed"
    assert [*forge.open_pull_requests(), *forge.merged_pull_requests(None)] == []


def test_only_the_latest_run_of_each_check_counts(hosted, forge, repo):
    pull = propose(forge, repo)
    assert forge.standing(pull.number).outcome == "none"
    hosted.set_status(pull.head_commit, "test", "cancelled")
    assert forge.standing(pull.number).outcome == "failing"
    hosted.set_status(pull.head_commit, "test", "pending")
    assert forge.standing(pull.number).outcome == "pending"
    hosted.set_status(pull.head_commit, "test", "passing")
    assert forge.standing(pull.number).outcome == "passing"
    hosted.set_status(pull.head_commit, "lint", "failing", f"\x1b[31mE501\x1b[0m with {SECRET}")
    checks = {check.name: check for check in forge.standing(pull.number).checks}
    assert {name: check.outcome for name, check in checks.items()} == {"test": "passing", "lint": "failing"}
    log = forge.check_log(checks["lint"])
    assert log.startswith("E501 with ") and SECRET not in log


def test_only_a_writers_latest_review_counts(hosted, forge, repo):
    number = propose(forge, repo).number
    hosted.review(number, "approved", by=STRANGER)
    assert forge.standing(number).review == "none"
    hosted.review(number, "changes_requested", "No", line=("app.py", 2, "Not two"))
    assert forge.standing(number).review == "changes_requested"
    verdicts = [(review.author, review.verdict) for review in forge.reviews(number)]
    assert verdicts == [(STRANGER, "approved"), (MAINTAINER, "changes_requested")]
    (remark,) = forge.line_comments(number)
    assert (remark.author, remark.path, remark.line, remark.body) == (MAINTAINER, "app.py", 2, "Not two")
    assert "Not two" not in [comment.body for comment in forge.comments("pull", number)]
    hosted.review(number, "approved")
    hosted.review(number, "none", "One more thought")
    assert forge.standing(number).review == "approved"


def test_a_merge_needs_the_given_head_and_the_forges_rules_even_for_an_admin(hosted, forge, repo):
    issue = hosted.open_issue("Stays open")
    first = propose(forge, repo)
    forge.edit_pull_request(first.number, title=f"Fixes #{issue}", body=f"Closes: {hosted.path}#{issue}")
    hosted.protect("main", approvals=1, checks=["test"])
    head = push(repo, "fix/one", text="three\n")
    wait_for(lambda: forge.standing(first.number).pull.head_commit == head)
    wait_for(lambda: not forge.standing(first.number).conflicts)
    hosted.set_status(head, "test", "passing")
    hosted.log_in(MAINTAINER)
    with connect(Repo.require(str(repo.path))) as admin, pytest.raises(NotMergeable):
        admin.merge(first.number, head)
    hosted.review(first.number, "approved")
    with pytest.raises(NotMergeable):
        forge.merge(first.number, first.head_commit)
    merge_when_ready(forge, forge.standing(first.number).pull)
    merged = forge.find_pull_request("fix/one")
    repo.git("fetch", "-q")
    assert (merged.state, merged.merge_commit) == ("merged", repo.git("rev-parse", "origin/main"))
    assert (repo.git("show", "origin/main:app.py"), hosted.issue(issue).state) == ("three", "open")
    hour = timedelta(hours=1)
    assert [pull.number for pull in forge.merged_pull_requests(datetime.now(UTC) - hour)] == [first.number]
    assert list(forge.merged_pull_requests(datetime.now(UTC) + hour)) == []


def test_a_squash_is_a_merge_and_leaves_a_rival_in_conflict(hosted, forge, repo):
    first = propose(forge, repo)
    push(repo, "fix/two", text="other\n")
    rival = forge.open_pull_request(base="main", head="fix/two", title="Rival", body="").pull
    hosted.merge(first.number, "squash")
    wait_for(lambda: forge.standing(rival.number).conflicts)
    repo.git("fetch", "-q")
    found = forge.standings([first.number, 99, rival.number])
    assert {number: each.pull.state for number, each in found.items()} == {1: "merged", 2: "open"}
    assert (found[1].pull.merge_commit, found[1].conflicts) == (repo.git("rev-parse", "origin/main"), False)
    with pytest.raises(NotMergeable):
        forge.merge(rival.number, rival.head_commit)


def test_may_not_read_is_not_the_same_as_not_found(hosted, forge, repo):
    number = propose(forge, repo).number
    for read in (forge.standing, forge.issue):
        with pytest.raises(NotFound):
            read(99)
    hosted.make_private()
    hosted.log_in(STRANGER)
    with connect(Repo.require(str(repo.path))) as outsider:
        for read in (lambda: outsider.standings([number]), lambda: outsider.issues("loopx")):
            with pytest.raises(Forbidden):
                read()
